import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxwishart as jw
from jaxwishart.tuning import unconstrain
from tests.tuning import reference
from tests.tuning.reference import COVARIANCE, DIM

MEAN = np.array([1.0, -2.0, 300.0])


def build(model):
    """A prior with df < D, and every name that can be free at once."""
    wishart, matrix = jw.Wishart.from_covariance(COVARIANCE, df=2.5), np.linalg.inv(COVARIANCE)
    if model == "KnownMean":
        return jw.KnownMean(mean=MEAN, precision=wishart), ("df", "diagonal", "mean")
    if model == "NormalWishart":
        prior = jw.NormalWishart(mean=MEAN, mean_count=2, precision=wishart)
        return prior, ("df", "full", "mean", "mean_count")
    if model == "KnownPrecision":
        prior = jw.KnownPrecision(mean=MEAN, mean_precision=2 * matrix, precision=matrix)
        return prior, ("mean", "mean_precision")
    prior = jw.MatrixNormalWishart(
        coef=[MEAN, -MEAN], coef_precision=[[2, 1], [1, 3]], precision=wishart
    )
    return prior, ("df", "scale", "coef", "coef_precision")


@pytest.mark.parametrize(
    "model", ["KnownMean", "NormalWishart", "MatrixNormalWishart", "KnownPrecision"]
)
def test_zero_is_the_prior_and_any_real_params_are_valid(rng, model):
    prior, free = build(model)
    params, rebuild = unconstrain(prior, free=free)
    assert set(params) == set(free)
    sizes = np.repeat([0, 1, 30, 1e4, 1e37], 20)
    rebuilt = rebuild(
        {
            n: (rng.normal(size=(*p.shape, 100)) * sizes).T.reshape(100, *p.shape)
            for n, p in params.items()
        }
    )
    assert type(rebuilt) is type(prior) and rebuilt.batch_shape == (100,)
    for (path, leaf), first in zip(
        jax.tree.leaves_with_path(rebuilt), jax.tree.leaves(prior), strict=True
    ):
        leaf, name = np.asarray(leaf), path[-1].name
        np.testing.assert_allclose(leaf[0], first, rtol=1e-6)
        assert np.isfinite(leaf).all()
        if name.endswith("tril"):
            assert (np.diagonal(leaf, 0, 1, 2) > 0).all() and not np.triu(leaf, 1).any()
        elif name in ("df", "mean_count"):
            assert (leaf > (DIM - 1 if name == "df" else 0)).all()


def test_params_mean_what_the_docs_say():
    prior, _ = build("NormalWishart")
    _, rebuild = unconstrain(prior, free=("df", "scale", "mean", "mean_count"))
    logs = {"df": np.log(10), "scale": np.log(3), "mean_count": np.log(4)}
    moved = rebuild(logs | {"mean": [0.6, 0, 0.8]})
    assert moved.precision.df == pytest.approx(7) and moved.mean_count == pytest.approx(8)
    np.testing.assert_allclose(moved.precision.mean(), 3 * np.linalg.inv(COVARIANCE), rtol=1e-5)
    shift = np.asarray(moved.mean) - MEAN
    assert shift @ np.linalg.solve(COVARIANCE / 2, shift) == pytest.approx(1, rel=1e-4)


def test_an_optax_loop_of_ones_own_reaches_scipys_optimum(rng):
    x = reference.simulate(rng, 40, 20, 12)
    prior = jw.KnownMean(mean=np.zeros(DIM), precision=jw.Wishart.from_covariance(COVARIANCE, df=5))
    params, rebuild = unconstrain(prior)
    optimizer = optax.adam(0.1)

    @jax.jit
    def fit(params, rebuild):
        def step(_, carry):
            params, state = carry
            grads = jax.grad(lambda p: -jw.log_marginal_likelihood(rebuild(p), x).sum())(params)
            updates, state = optimizer.update(grads, state)
            return optax.apply_updates(params, updates), state

        return rebuild(jax.lax.fori_loop(0, 300, step, (params, optimizer.init(params)))[0])

    best = reference.best_df_and_scale(x, COVARIANCE)
    assert reference.evidence_of(fit(params, rebuild), x) == pytest.approx(best, abs=1e-4)


def test_bad_params_are_named():
    params, rebuild = unconstrain(build("KnownMean")[0], free=("df", "diagonal"))
    with pytest.raises(ValueError, match="keys"):
        rebuild({"df": 0})
    with pytest.raises(ValueError, match=r"diagonal must have shape \(\.\.\., 3\)"):
        rebuild(params | {"diagonal": jnp.zeros(1)})
    with pytest.raises(ValueError, match="df holds NaN"):
        rebuild(params | {"df": jnp.nan})
