site_name: jaxwishart
theme:
  name: material
  font: false
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            inherited_members: true
            filters: ["!^_"]
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
            heading_level: 3
nav:
  - index.md
  - models.md
  - distributions.md
  - streams.md
  - tuning.md
  - numpyro.md
  - validation.md
  - plots.md
  - examples.md
  - accuracy.md
  - speed.md
  - api.md
  - contributing.md
