"""Examples of every model, and comparisons between pytrees."""

from typing import NamedTuple

import jax
import numpy as np

import jaxwishart as jw

WISHART_MODELS = ["KnownMean", "NormalWishart", "MatrixNormalWishart"]
MODELS = [*WISHART_MODELS, "KnownPrecision"]


def spd(rng, dim, batch=()):
    """Not diagonal, and with unequal scales: the identity would hide a dropped inverse."""
    root = rng.normal(size=(*batch, dim, 2 * dim + 2)) * np.geomspace(0.3, 1, dim)[:, None]
    return root @ root.mT / dim


def arguments(name, rng, dim, batch=(), num_inputs=2):
    """A model's constructor arguments, with the Wishart's in place of `precision`."""
    mean = {"mean": rng.normal(size=(*batch, dim))}
    wishart = {"df": dim + rng.uniform(0.5, 3, batch), "scale": spd(rng, dim, batch)}
    if name == "KnownMean":
        return mean | wishart
    if name == "NormalWishart":
        return mean | wishart | {"mean_count": rng.uniform(0.5, 2, batch)}
    if name == "KnownPrecision":
        return mean | {"mean_precision": spd(rng, dim, batch), "precision": spd(rng, dim, batch)}
    coef = rng.normal(size=(*batch, num_inputs, dim))
    return wishart | {"coef": coef, "coef_precision": spd(rng, num_inputs, batch)}


def build(name, given):
    given = dict(given)
    if "df" in given:
        given["precision"] = jw.Wishart(df=given.pop("df"), scale=given.pop("scale"))
    return getattr(jw, name)(**given)


class Case(NamedTuple):
    """A prior and data. `inputs` is the keyword argument that its model needs, if any."""

    prior: jw.Model
    x: np.ndarray
    inputs: dict

    def __call__(self, function, rows=slice(None), prior=None, **options):
        inputs = {name: u[rows] for name, u in self.inputs.items()}
        return function(self.prior if prior is None else prior, self.x[rows], **inputs, **options)

    def summary(self, rows=slice(None), **options):
        return self(lambda _, x, **given: jw.summarize(x, **given), rows, **options)

    def score(self, model, row):
        return self(lambda _, x, **inputs: jw.predictive(model, **inputs).log_prob(x), row)


def case(name, rng, dim=3, rows=20, batch=()):
    x = rng.normal(size=(rows, dim)) @ np.linalg.cholesky(spd(rng, dim)).T + rng.normal(size=dim)
    inputs = {"inputs": rng.normal(size=(rows, 2))} if name == "MatrixNormalWishart" else {}
    return Case(build(name, arguments(name, rng, dim, batch)), x, inputs)


def take(tree, index):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index], tree)


def assert_close(actual, expected, tolerance=1e-10):
    """Leaf by leaf, relative to the leaf's largest entry or to 1. NaN is never close."""
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        scale = np.abs(b[np.isfinite(b)]).max(initial=1)
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale, equal_nan=False)
