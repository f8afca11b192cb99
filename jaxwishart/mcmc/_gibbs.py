"""Exact conditional draws of the conjugate block."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax import Array

from jaxwishart import Model, Summary, update
from jaxwishart._base.arrays import ArrayLike, as_array, as_optional_array
from jaxwishart._base.shapes import as_rows
from jaxwishart._inference.arguments import check_model
from jaxwishart.mcmc._simulate import row_distribution

Sites = dict[str, Array]


def gibbs_fn(
    prior: Model | Callable[[Sites], Model],
    x: ArrayLike | Summary | Callable[[Sites], ArrayLike],
    *,
    inputs: ArrayLike | Callable[[Sites], ArrayLike] | None = None,
    weights: ArrayLike | Callable[[Sites], ArrayLike] | None = None,
    observed: ArrayLike | None = None,
    sites: Mapping[str, str] | None = None,
) -> Callable[[Array, Sites, Sites], Sites]:
    """A `gibbs_fn` for NumPyro's `HMCGibbs`, which draws from `update(prior, x)`.

    `prior`, `x`, `inputs` and `weights` may each be a function of a dict of the other sites'
    current values. They must say what the NumPyro model says: nothing can check that.

    Args:
        prior: Any of the four models. Batch axes are groups, each with its own unknowns.
        x: Rows (..., N, D), or their `Summary`, which makes a step cost nothing in N.
        inputs: The regressors (..., N, P) of a `MatrixNormalWishart`.
        weights: The power (..., N) of each row's likelihood.
        observed: A mask like `x`, false at missing entries. Each step first imputes those from the
            current unknowns. The model needs no site for them: score `x` under the same mask.
        sites: The site of each unknown whose name differs, as in `{"precision": "noise"}`.

    Examples:
        >>> import jax
        >>> import jaxwishart as jw
        >>> from jaxwishart import mcmc
        >>> wishart = jw.Wishart(df=2, scale=[[1.0]])
        >>> step = mcmc.gibbs_fn(lambda s: jw.KnownMean(mean=s["mu"], precision=wishart), [1, 2])
        >>> step(jax.random.key(0), {"precision": [[1.0]]}, {"mu": [0.5]})["precision"].shape
        (1, 1)
    """
    if not callable(prior):
        check_model("prior", prior)
    if observed is not None and (weights is not None or isinstance(x, Summary)):
        raise TypeError(
            "observed needs plain rows, without weights or a Summary. "
            "To pad a group, mark whole rows as not observed"
        )
    renamed = dict(sites or {})

    def draw(rng_key: Array, gibbs_sites: Sites, hmc_sites: Sites) -> Sites:
        def now(given: Any) -> Any:
            return given(hmc_sites) if callable(given) else given

        model, rows, regressors, powers = map(now, (prior, x, inputs, weights))
        check_model("prior", model)
        names = _site_names(model, renamed, gibbs_sites)
        impute_key, key = jax.random.split(rng_key)
        if observed is not None:
            current = {name: as_array(site, gibbs_sites[site]) for name, site in names.items()}
            law = row_distribution(model, current, as_optional_array("inputs", regressors))
            rows = as_rows("x", as_array("x", rows), model.dim)
            rows = law.impute(impute_key, rows, observed=observed)
        drawn = update(model, rows, inputs=regressors, weights=powers).sample(key)
        return {site: drawn[name] for name, site in names.items()}

    return draw


def _site_names(model: Model, renamed: dict[str, str], gibbs_sites: Sites) -> dict[str, str]:
    unknowns = list(model._unknowns)
    if stray := [name for name in renamed if name not in unknowns]:
        raise ValueError(f"sites names {stray}, but a {type(model).__name__} has {unknowns}")
    names = {name: renamed.get(name, name) for name in unknowns}
    if set(names.values()) != set(gibbs_sites):
        raise ValueError(
            f"gibbs_sites must be {list(names.values())}, got {list(gibbs_sites)}. "
            "If the model's sites have other names, give them as sites={unknown: site}"
        )
    return names
