"""Time this library beside its peers, and print the ratios, furthest from its target first."""

import argparse
import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import jax
import numpy as np

from experiments.benchmarks import every_call, headline, peers, timing

HEADER = "work", "size", "ours", "peer", "ratio", "target", "compile", "temporaries", "of limit"


def line(r):
    cells = (
        r.work,
        r.size,
        f"{r.seconds * 1e3:.3g} ms",
        r.peer,
        f"{r.ratio:.3g}",
        f"{r.target:.2g}" + (" (short)" if r.ratio < r.target else ""),
        f"{r.compile_seconds:.1f} s",
        f"{r.temporary_bytes / 1e6:.1f} MB",
        f"{r.share_of_limit:.0%}" if r.share_of_limit else "",
    )
    return "| " + " | ".join(cells) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="every call, in every mode (30 minutes)")
    parser.add_argument("--only", default="", help="a regular expression for the rows to run")
    parser.add_argument("--sample", type=int, help="run this many rows, drawn from the seed")
    parser.add_argument("--seed", type=int, default=0, help="draws the sizes and the data")
    parser.add_argument(
        "--batch",
        type=int,
        default=30,
        help="models under vmap in --all; with hundreds, the textbook can deadlock on jax 0.10",
    )
    parser.add_argument("--float64", action="store_true")
    parser.add_argument("--save", type=Path, help="write the results as JSON")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", options.float64)
    jax.config.update("jax_default_matmul_precision", "highest")  # the peers' equal footing

    limits = timing.Limits.measure()
    absent = [name for name in peers.OPTIONAL if not find_spec(name)]
    print(f"jax {jax.__version__}, {jax.devices()[0].device_kind}, {jax.numpy.ones(()).dtype}")
    print(f"limits: {limits.bytes_per_second / 1e9:.0f} GB/s, {limits.flops / 1e9:.0f} GFLOP/s")
    print(f"peers not installed: {', '.join(absent) or 'none'}\n", flush=True)

    rows = list(headline.contests(limits))
    if options.all:
        rows += every_call.contests(options.seed, options.batch)
    chosen = [i for i, (title, _) in enumerate(rows) if re.search(options.only, title)]
    if options.sample:
        chosen = sorted(np.random.default_rng(options.seed).permutation(chosen)[: options.sample])
    results = []
    for index in chosen:
        contest = rows[index][1](np.random.default_rng([options.seed, index]))
        results.append(timing.run(contest))
        print(line(results[-1]), file=sys.stderr, flush=True)
        if options.save:
            options.save.write_text(json.dumps([r._asdict() for r in results]))
        if len(results) % 60 == 0:
            jax.clear_caches()
    print("| " + " | ".join(HEADER) + " |\n" + "|---" * len(HEADER) + "|")
    print(*map(line, sorted(results, key=lambda r: r.ratio / r.target)), sep="\n")
    print(f"\n{sum(r.ratio >= r.target for r in results)} of {len(results)} rows meet their target")


if __name__ == "__main__":
    main()
