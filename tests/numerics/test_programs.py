"""Properties of the compiled programs: precision on CUDA, memory, and freedom from callbacks."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxwishart as jw
from tests.support import case, take

pytestmark = pytest.mark.optimized

KEY = jax.random.key(0)


def everything(prior, x, weights, inputs):
    posterior = jw.update(prior, x, weights=weights, **inputs)
    t = jw.predictive(posterior, **inputs)
    results = (
        jw.log_marginal_likelihood(prior, jw.merge(*[jw.summarize(x, **inputs)] * 2)),
        jw.leave_one_out(prior, x, **inputs),
        jw.sequential_update(prior, x, **inputs),
        jw.sequential_update(prior, x, discount=weights[0], **inputs),
        jw.forget(jw.downdate(posterior, x[0], **jax.tree.map(lambda u: u[0], inputs)), prior, 0.5),
        jw.kl_divergence(posterior, prior),
        posterior.log_prob(posterior.sample(KEY, 2)),
        posterior.expected_log_likelihood(x, **inputs),
        t.log_prob(t.impute(KEY, t.sample(KEY), observed=x > 0)),
        t.affine(x[: (prior.dim + 1) // 2]).condition([0], x[:, :1]).covariance(),
    )
    return sum(leaf.sum() for leaf in jax.tree.leaves(results))


@pytest.mark.parametrize(
    ("name", "dim"), [("MatrixNormalWishart", 42), ("KnownPrecision", 12), ("NormalWishart", 3)]
)
@pytest.mark.slow
def test_every_product_is_full_precision_on_cuda(rng, name, dim):
    prior, x, inputs = case(name, rng, dim, 200)
    program = jax.jit(jax.value_and_grad(everything, (0, 1, 2, 3)))
    text = jax.export.export(program, platforms=["cuda"])(
        prior, x, np.ones(200), inputs
    ).mlir_module()
    products = re.findall(r"stablehlo\.(?:dot|convolution).*", text)
    assert len(products) > 20
    assert [p for p in products if "[HIGHEST, HIGHEST]" not in p] == []
    assert "callback" not in text


def test_cpu_blocking_does_not_reach_cuda(rng):
    t = jw.predictive(case("KnownMean", rng, 50).prior)
    rows = jax.ShapeDtypeStruct((10**6, 50), jnp.float32)
    for platform in ("cpu", "cuda"):
        exported = jax.export.export(jax.jit(t.log_prob), platforms=[platform])(rows)
        assert ("stablehlo.while" in exported.mlir_module()) == (platform == "cpu")


def test_an_exported_update_runs(rng):
    prior, x, _ = case("NormalWishart", rng)
    exported = jax.export.export(jax.jit(jw.update))(prior, x)
    np.testing.assert_allclose(exported.call(prior, x).mean, jw.update(prior, x).mean, rtol=1e-6)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="blocking is for the CPU")
@pytest.mark.parametrize("dim", [3, 50])
def test_no_temporary_grows_with_the_rows(rng, dim):
    prior, _, inputs = case("MatrixNormalWishart", rng, dim)
    rows = 10**7
    x, u, w = (jax.ShapeDtypeStruct(s, jnp.float32) for s in ((rows, dim), (rows, 2), (rows,)))
    update = jax.jit(lambda x, u, w: jw.update(prior, x, inputs=u, weights=w)).lower(x, u, w)
    assert update.compile().memory_analysis().temp_size_in_bytes < 2**24
    log_prob = jax.jit(jw.predictive(prior, **take(inputs, 0)).log_prob).lower(x)
    assert log_prob.compile().memory_analysis().temp_size_in_bytes < 2**24 + 4 * rows * (dim > 3)


def test_new_values_do_not_recompile(rng, caplog):
    def run(df, factor):
        prior = jw.KnownMean(mean=[0, 0], precision=jw.Wishart(df=df, scale=np.eye(2) * df))
        return jw.forget(jw.update(prior, rng.normal(size=(5, 2))), prior, factor)

    run(3, 1)
    with jax.log_compiles():
        run(4.5, 0.5)
    assert "Compiling" not in caplog.text
