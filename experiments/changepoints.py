"""Online detection of changes in a covariance: a scan over a batch of posteriors."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import jaxwishart as jw
from experiments import common

HAZARDS = np.array([0.001, 0.003, 0.01, 0.03, 0.1], np.float32)
DISCOUNTS = np.array([0.8, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 1], np.float32)
REGIME = 200  # rows between the simulated changes


@jax.jit
def detect(prior, x, hazard, slots=64):
    """Each row's log density given the past, and the likeliest start of its regime.

    Each slot holds the posterior for one possible start. At every row a new regime begins with
    probability `hazard`, and takes the slot of the least probable old one.
    """

    def step(state, time_and_row):
        (posteriors, starts, log_weights), (time, row) = state, time_and_row
        slot = log_weights.argmin()
        posteriors = jax.tree.map(lambda old, new: old.at[slot].set(new), posteriors, prior)
        starts = starts.at[slot].set(time)
        log_weights = (log_weights + jnp.log1p(-hazard)).at[slot].set(jnp.log(hazard))
        joint = jax.nn.log_softmax(log_weights) + jw.predictive(posteriors).log_prob(row)
        score = jax.nn.logsumexp(joint)
        return (jw.update(posteriors, row), starts, joint - score), (score, starts[joint.argmax()])

    posteriors = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (slots, *leaf.shape)), prior)
    state = posteriors, jnp.zeros(slots, int), jnp.full(slots, -jnp.inf, x.dtype)
    return jax.lax.scan(step, state, (jnp.arange(len(x)), x))[1]


def simulate(count):
    """Three columns of variance 1 throughout. Only their correlation changes."""
    rng = np.random.default_rng(0)
    correlations = np.resize([0.0, 0.8, -0.4, 0.5], count // REGIME)
    blocks = [
        rng.multivariate_normal(np.zeros(3), rho + (1 - rho) * np.eye(3), REGIME)
        for rho in correlations
    ]
    return pd.DataFrame(np.concatenate(blocks))


def evaluate(frame):
    """Choose the prior, the hazard and the rival's discount on one half, and score the other."""
    x, half = frame.to_numpy(np.float32), len(frame) // 2
    prior = jw.KnownMean.from_data(x[:half], mean=0)
    scores, starts = max((detect(prior, x, h) for h in HAZARDS), key=lambda r: r[0][:half].sum())
    discounted = np.asarray(jw.sequential_update(prior, x, discount=DISCOUNTS)[1])
    methods = {
        "no forgetting": discounted[-1],
        "exponential forgetting": discounted[discounted[:, :half].sum(1).argmax()],
        "change points": scores,
    }
    tested = {name: common.in_blocks(values[half:]) for name, values in methods.items()}
    return common.compare(tested, "exponential forgetting"), np.asarray(starts)


def main(quick=False):
    count = 1200 if quick else 4000
    data = {
        "simulated": simulate(count),
        "stocks": common.stock_returns()[["JPM", "MSFT", "XOM"]][-count:],
    }
    tables, starts = {}, {}
    figure, axes = plt.subplots(2, 2, figsize=(9, 4), sharex="col", height_ratios=[1, 1.4])
    for (top, bottom), (name, frame) in zip(axes.T, data.items(), strict=True):
        tables[name], starts[name] = evaluate(frame)
        tested = slice(count // 2, None)
        top.plot(frame[tested], lw=0.4)
        bottom.plot(frame.index[tested], (np.arange(count) - starts[name])[tested], "k.", ms=1)
    changes = np.arange(count // 2, count, REGIME)
    for change in changes:
        axes[1, 0].axvline(change, color="C3", lw=0.8, ls=":")
    axes[0, 0].set(title="Simulated: only the correlation changes (dotted)", ylabel="data")
    axes[0, 1].set(title="Daily returns of JPM, MSFT and XOM, %")
    axes[1, 0].set(ylabel="likeliest age of the regime", xlabel="row")

    table = pd.concat(tables)
    common.show("Log density of the next row, in the second half", table)
    # A change counts as found once the likeliest start is within 10 rows of it.
    found = [np.abs(starts["simulated"][c : c + REGIME] - c) <= 10 for c in changes]
    delays = [int(hits.argmax()) for hits in found if hits.any()]
    print(f"Found {len(delays)} of {len(changes)} simulated changes, after {delays} rows.")
    print(f"The likeliest start was right on {np.mean(found):.1%} of the rows.")
    common.save(figure, "changepoints.png")
    return table, delays


if __name__ == "__main__":
    common.run(main)
