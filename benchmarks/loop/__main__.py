"""Print the figures of docs/loop.md: python -m benchmarks.loop --data FOLDER"""

import argparse
import json
import warnings
from functools import lru_cache
from pathlib import Path

import numpy as np

from benchmarks.loop import choosing, costs, truthfulness
from benchmarks.loop.problems import DIGITS, USERS, Problem

PARTS = {
    "worth": (choosing.chosen_labels, choosing.random_labels),
    "missing": (truthfulness.missing,),
    "confidence": (truthfulness.confidence,),
    "evaluate": (truthfulness.evaluate,),
    "polygons": (truthfulness.polygons,),
    "suspects": (truthfulness.suspects,),
    "audit": (truthfulness.audit,),
}
"""A measure takes a problem and a generator. It gives one draw's figures, or none if it does not apply."""
FIGURES = {"worth": choosing.figures, "confidence": truthfulness.confidence_figures}
"""From the means over the draws to the columns of a table, where they differ."""
PICTURED = ("banking77", "news152", "agnews", "packages")


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder of .npz files")
    parser.add_argument("--sets", nargs="+", default=[*USERS, *DIGITS])
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "costs"], default=list(PARTS))
    parser.add_argument("--draws", type=int, default=3, help="each has its own graph and its own labels")
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--record", type=Path, help="a file that keeps each draw, so that a run can resume")
    parser.add_argument("--picture", help="where to draw accuracy against the labels spent")
    return parser.parse_args()


def measure_all(given, parts):
    """By set and part, the means over the draws."""
    lines = given.record.read_text().splitlines() if given.record and given.record.exists() else []
    record, load, means = dict(map(json.loads, lines)), lru_cache(1)(Problem.load), {}
    measures = [(part, measure) for part in parts for measure in PARTS[part]]
    for name in given.sets:
        found = {part: {} for part in parts}
        for seed in range(given.seed, given.seed + given.draws):
            for part, measure in measures:
                if (key := f"{name} {measure.__name__} {seed}") not in record:
                    (problem := load(name, given.data, seed)).forget()
                    record[key] = measure(problem, np.random.default_rng(seed))
                    if given.record:
                        with given.record.open("a") as file:
                            print(json.dumps([key, record[key]], default=lambda a: a.tolist()), file=file)
                for column, value in record[key].items():
                    found[part].setdefault(column, []).append(value)
        for part, columns in found.items():
            means[name, part] = {column: np.mean(values, axis=0) for column, values in columns.items()}
    return means


def print_table(title, lines):
    columns = list(next(iter(lines.values())))
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, figures in lines.items():
        cells = (value if isinstance(value, str) else f"{value:.1f}" for value in figures.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    given = arguments()
    warnings.simplefilter("ignore")
    parts = [part for part in given.parts if part in PARTS]
    means = measure_all(given, parts)
    for part in parts:
        figures = FIGURES.get(part, dict)
        if lines := {name: figures(means[name, part]) for name in given.sets if means[name, part]}:
            print_table(part, lines)
    if "costs" in given.parts:
        print_table("CPU seconds", costs.table())
    if given.picture:
        pictured = [name for name in PICTURED if name in given.sets]
        choosing.draw_curves({name: means[name, "worth"] for name in pictured}, given.picture)


if __name__ == "__main__":
    main()
