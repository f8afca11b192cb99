"""Set runs saved with `--save` side by side, as a table and a chart. File names are the labels."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np


def cell(result):
    ratio = np.format_float_positional(result["ratio"], 2, fractional=False, trim="-")
    return ratio + " *short*" * (result["ratio"] < result["target"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="made with one seed and one --only")
    runs = {path.stem: json.loads(path.read_text()) for path in parser.parse_args().runs}
    rows = sorted(zip(*runs.values(), strict=True), key=lambda row: row[0]["work"])

    header = ["work", "size", "fastest peer", "target", *runs]
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        peers = ", ".join(sorted({r["peer"] for r in row}))
        ratios = list(map(cell, row))
        cells = [row[0]["work"], row[0]["size"], peers, f"{row[0]['target']:.2g}", *ratios]
        print("| " + " | ".join(cells) + " |")

    figure, ax = plt.subplots(figsize=(9, 1.2 + 0.24 * len(rows)), layout="constrained")
    places = np.arange(len(rows))
    ax.scatter([row[0]["target"] for row in rows], places, 130, "k", marker="|", label="target")
    for k, label in enumerate(runs):
        ax.scatter([row[k]["ratio"] for row in rows], places, 22, marker="os^D"[k % 4], label=label)
    ax.axvline(1, color="0.6", linewidth=1, zorder=0)
    ax.set_yticks(places, [f"{row[0]['work']}, {row[0]['size']}" for row in rows], fontsize=8)
    ax.set(xscale="log", xlabel="the fastest peer's time over ours", ylim=(len(rows), -1))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=5, frameon=False, fontsize=8)
    Path("figures").mkdir(exist_ok=True)
    figure.savefig("figures/speed.png", dpi=100)


if __name__ == "__main__":
    main()
