"""Time one call beside its peers, after checking that they give the same answer."""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from experiments.benchmarks.textbook import plain

MOST_BYTES = 12e9  # on wide rows, some peers hold a matrix for each point


def same_values(ours, theirs):
    """Loosely: in float32 the peers are often the less accurate side."""
    for a, b in zip(jax.tree.leaves(plain(ours)), jax.tree.leaves(theirs), strict=True):
        b = np.asarray(b)
        np.testing.assert_allclose(
            a, b, rtol=0, atol=5e-3 * np.abs(b).max() + 1e-3, equal_nan=False
        )


def same_law(ours, theirs):
    """The first and the last entry of two sets of draws agree in mean, within sampling error."""
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        a, b = (np.asarray(x, float).reshape(len(x), -1)[:, [0, -1]] for x in (a, b))
        assert (np.abs(a.mean(0) - b.mean(0)) <= 6 * np.sqrt((a.var(0) + b.var(0)) / len(a))).all()


class Contest(NamedTuple):
    """Each side is a `partial` with its arguments bound."""

    work: str
    size: str
    ours: partial
    peers: dict[str, partial]
    target: float = 1.0
    agree: Callable | None = same_values
    floor: float | None = None  # the seconds that the machine's limit allows


class Result(NamedTuple):
    work: str
    size: str
    seconds: float
    peer: str
    ratio: float
    target: float
    compile_seconds: float
    temporary_bytes: int
    share_of_limit: float | None


def once(call):
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return time.perf_counter() - start, result


def median_seconds(call, budget=0.25):
    """After a pause, since each library's idle threads spin for a moment."""
    time.sleep(0.15)
    times = []
    while len(times) < 3 or (sum(times) < budget and len(times) < 200):
        times.append(once(call)[0])
        if sum(times) > 8 * budget:
            break
    return float(np.median(times))


def temporary_bytes(call):
    program = call.func if isinstance(call.func, jax.stages.Wrapped) else jax.jit(call.func)
    return program.lower(*call.args).compile().memory_analysis().temp_size_in_bytes


def run(contest):
    first, answer = once(contest.ours)
    seconds, peers = median_seconds(contest.ours), {}
    for name, peer in contest.peers.items():
        if isinstance(peer.func, jax.stages.Wrapped) and temporary_bytes(peer) > MOST_BYTES:
            print(f"{name} is left out of {contest.work}: too much memory", file=sys.stderr)
            continue
        theirs = once(peer)[1]
        if contest.agree:
            contest.agree(answer, theirs)
        peers[name] = median_seconds(peer)
    peer = min(peers, key=peers.get)
    return Result(
        contest.work,
        contest.size,
        seconds,
        peer,
        peers[peer] / seconds,
        contest.target,
        max(first - seconds, 0),
        temporary_bytes(contest.ours),
        contest.floor and contest.floor / seconds,
    )


class Limits(NamedTuple):
    """What this machine can do at best, through JAX."""

    bytes_per_second: float
    flops: float

    @classmethod
    def measure(cls):
        size = 1500 if jax.default_backend() == "cpu" else 8192
        square, long = jax.numpy.ones((size, size)) * 0.37, jax.numpy.ones((size * 16, size // 4))
        read, multiply = (
            partial(jax.jit(jax.numpy.sum), long),
            partial(jax.jit(jax.numpy.matmul), square, square),
        )
        once(read), once(multiply)
        return cls(long.nbytes / median_seconds(read), 2 * size**3 / median_seconds(multiply))

    def floor(self, x, product=True):
        """One read of the rows, or a triangular product with them, whichever takes longer."""
        return max(x.nbytes / self.bytes_per_second, product * x.size * x.shape[-1] / self.flops)
