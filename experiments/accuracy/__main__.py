"""Print our worst error beside each peer's, against mpmath: `python -m experiments.accuracy`."""

import argparse

import jax

from experiments.accuracy.targets import PEERS, TARGETS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    header = ["case; error", "float32", "allowed", *PEERS, "float64", "allowed"]
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    missed = 0
    for target in TARGETS:
        single = max(target.worst(subject, "float32", seed) for subject in target.ours)
        peers = [target.worst(p, "float32", seed) if p in target.peers else None for p in PEERS]
        with jax.enable_x64(True):
            double = max(target.worst(subject, "float64", seed) for subject in target.ours)
        missed += not (single <= target.float32 and double <= target.float64)
        numbers = [single, target.float32, *peers, double, target.float64]
        cells = ["" if n is None else f"{n:.0e}".replace("e-0", "e-") for n in numbers]
        print("| " + " | ".join([target.title, *cells]) + " |", flush=True)
        jax.clear_caches()
    raise SystemExit(f"{missed} targets missed" if missed else 0)


if __name__ == "__main__":
    main()
