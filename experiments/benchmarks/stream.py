"""Stream 1e9 rows through `summarize_chunks`, and report the rate and the peak memory."""

import argparse
import resource
import time

import numpy as np

import jaxwishart as jw


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e9)
    total = int(parser.parse_args().rows)
    rng = np.random.default_rng(0)
    pool = (rng.normal(size=(2_000_000, 4)) @ rng.normal(size=(4, 4)) + 1000).astype(np.float32)
    peaks = []

    def chunks(rounds):
        """The pool again and again, cut anew each time, so that the answer is known."""
        for _ in range(rounds):
            yield from np.split(pool, np.sort(rng.integers(len(pool), size=4)))
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)

    jw.summarize_chunks(chunks(2))  # compile
    rounds, start = max(total // len(pool), 1), time.perf_counter()
    summary = jw.summarize_chunks(chunks(rounds))
    seconds, rows = time.perf_counter() - start, rounds * len(pool)
    exact = np.cov(pool.T.astype(float), bias=True)
    error = np.abs(summary.scatter / summary.count - exact).max() / exact.max()
    print(f"{rows:.3g} rows of 4 columns in {seconds:.1f} s: {rows / seconds:.3g} rows a second")
    print(f"count {float(summary.count):.9g}, relative error of the covariance {error:.1e}")
    print(
        f"peak memory {peaks[2 + rounds // 10]:.0f} MB after a tenth, {peaks[-1]:.0f} MB at the end"
    )


if __name__ == "__main__":
    main()
