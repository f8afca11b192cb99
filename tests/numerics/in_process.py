"""The programs that `test_processes` starts."""

import math
import re
import sys

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jaxwishart as jw
from jaxwishart import tuning

RNG = np.random.default_rng(0)
X = (RNG.normal(size=(40_000, 3)) + 100).astype(np.float32)
WEIGHTS = RNG.uniform(size=len(X)).astype(np.float32)


def prior(dim=3, df=0.0):
    precision = jw.Wishart(df=dim + 1 + df, scale=np.eye(dim) + 0.5)
    return jw.NormalWishart(mean=np.zeros(dim), mean_count=0.1, precision=precision)


def evidence(prior, x, weights):
    return jw.log_marginal_likelihood(prior, x, weights=weights)


def check_against_numpy(summary):
    np.testing.assert_allclose(summary.mean, np.average(X.astype(float), 0, WEIGHTS), rtol=1e-6)
    expected = np.cov(X.T.astype(float), aweights=WEIGHTS, bias=True)
    np.testing.assert_allclose(summary.scatter / summary.count, expected, atol=1e-5)


def mesh():
    jax.config.update("jax_num_cpu_devices", 4)
    program = jax.jit(jax.value_and_grad(evidence, (0, 1, 2)))
    expected = program(prior(), X, WEIGHTS)
    for kind in (AxisType.Auto, AxisType.Explicit):
        rows = NamedSharding(jax.make_mesh((4,), ("rows",), (kind,)), PartitionSpec("rows"))
        data = jax.device_put((X, WEIGHTS), rows)
        compiled = program.lower(prior(), *data).compile()
        moves = re.findall(r"= (.*?) (all-[a-z-]+|collective-permute)\(", compiled.as_text())
        assert moves and {name for _, name in moves} == {"all-reduce"}
        shapes = re.findall(r"\[([\d,]+)\]", " ".join(shape for shape, _ in moves))
        assert max(math.prod(map(int, shape.split(","))) for shape in shapes) <= 16
        for a, b in zip(*map(jax.tree.leaves, (compiled(prior(), *data), expected)), strict=True):
            np.testing.assert_allclose(a, b, atol=1e-3 * np.abs(b).max())
    check_against_numpy(jw.summarize(data[0], weights=data[1]))

    specs = {"in_specs": rows.spec, "out_specs": rows.spec, "mesh": rows.mesh}
    model = prior()
    each = jax.jit(jax.shard_map(lambda x, w: evidence(model, x, w)[None], **specs))(*data)
    np.testing.assert_allclose(
        each, evidence(model, X.reshape(4, -1, 3), WEIGHTS.reshape(4, -1)), 1e-5
    )

    # A prior that all devices share has its gradient summed over them once, with either kernel.
    def total(prior, x):
        return jw.log_marginal_likelihood(prior, x).sum()[None]

    spread = jax.shard_map(total, **specs | {"in_specs": (PartitionSpec(), rows.spec)})
    for groups in (4, 100):
        x = X[: groups * 10].reshape(groups, 10, 3) - 100
        alone = jax.jit(jax.grad(lambda *a: total(*a).sum()))(model, x)
        with jax.set_mesh(rows.mesh):
            gradient = jax.jit(jax.grad(lambda *a: spread(*a).sum()))
            shared = gradient(prior(), jax.device_put(x, rows))
        np.testing.assert_allclose(shared.mean, alone.mean, rtol=1e-3)

    tuned = jax.shard_map(lambda x: tuning.tune(model, x).value[None], **specs)
    each = np.asarray(jax.jit(tuned)(data[0]))
    np.testing.assert_allclose(each[-1], tuning.tune(model, np.split(X, 4)[-1]).value, rtol=1e-5)


def host(port, rank):
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)
    rows = NamedSharding(jax.make_mesh((2,), ("rows",)), PartitionSpec("rows"))
    halves = (np.split(array, 2)[int(rank)] for array in (X, WEIGHTS))
    x, weights = (jax.make_array_from_process_local_data(rows, half) for half in halves)
    assert not x.is_fully_addressable
    check_against_numpy(jw.summarize(x, weights=weights))
    value, gradient = jax.jit(jax.value_and_grad(evidence))(prior(), x, weights)
    expected = jax.jit(jax.value_and_grad(evidence))(prior(), X, WEIGHTS)
    np.testing.assert_allclose(
        (value, gradient.mean_count), (expected[0], expected[1].mean_count), 1e-4
    )


def batches():
    def loss(priors, x):  # two halves that XLA is free to run side by side
        return sum(jw.log_marginal_likelihood(priors, half).sum() for half in (x, 2 * x))

    for count, dim in ((100_000, 4), (10_000, 12)):
        x = RNG.normal(size=(count, 3, dim))
        gradient = jax.jit(jax.grad(loss))(prior(dim, RNG.uniform(size=count)), x)
        assert np.isfinite(gradient.precision.df).all()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
