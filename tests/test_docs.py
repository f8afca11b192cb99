"""The examples in the README, the docs and the docstrings run."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import matplotlib
import pytest

import jaxwishart

matplotlib.use("Agg")
ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(p.read_text())
]
MODULES = [
    importlib.import_module(found.name)
    for found in pkgutil.walk_packages(jaxwishart.__path__, "jaxwishart.")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for block in BLOCK.findall(page.read_text()):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize(
    "module",
    [m for m in MODULES if ">>>" in Path(m.__file__).read_text()],
    ids=lambda m: m.__name__,
)
def test_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
