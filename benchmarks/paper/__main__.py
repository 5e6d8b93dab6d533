"""Reproduce the paper's tables and figures. Every draw is saved in --out, so a stopped run resumes."""

import argparse
from pathlib import Path

from benchmarks.paper.datasets import DATASETS
from benchmarks.paper.measuring import Bench
from benchmarks.paper.tables import accuracy_table, lae_table, untuned_table

PARTS = [*DATASETS, "untuned", "lae", "figures"]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder of NAME.npz files (default: download from OpenML)"
    )
    parser.add_argument("--out", type=Path, default=Path("paper-results"), help="delete it to measure afresh")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", metavar="REGEX", help="only the rows that match")
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.data, options.out)
    for part in options.parts:
        if part in DATASETS:
            print(accuracy_table(bench, DATASETS[part], options.only), flush=True)
        elif part == "untuned":
            print(untuned_table(bench, options.only), flush=True)
        elif part == "lae":
            print(lae_table(bench), flush=True)
        else:
            save_figures(bench)


def save_figures(bench):
    from PIL import Image

    from benchmarks.paper import figures

    for name, draw in (("three-moon.png", figures.panels), ("sensitivity.png", figures.sensitivity)):
        path = bench.out / name
        draw(bench).savefig(path, dpi=100)
        # A palette makes the file a fraction of the size.
        Image.open(path).quantize(128).save(path, optimize=True)


if __name__ == "__main__":
    main()
