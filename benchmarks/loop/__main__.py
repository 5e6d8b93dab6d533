"""Print the figures of docs/loop.md: python -m benchmarks.loop --data FOLDER"""

import argparse
import warnings
from functools import partial

import numpy as np

from benchmarks.loop import choosing, costs, truthfulness
from benchmarks.loop.problems import DIGITS, USERS, Problem

PARTS = ("missing", "confidence", "evaluate", "suspects", "audit", "worth", "costs")
PICTURED = ("banking77", "news152", "agnews", "packages")
FEW_CLASSES = 20


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder of .npz files")
    parser.add_argument("--sets", nargs="+", default=[*USERS, *DIGITS])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:-1])
    parser.add_argument(
        "--draws", type=int, help="by default 3 for a set of few classes, and 1 for the others"
    )
    parser.add_argument("--repeats", type=int, default=200, help="of the audit")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--picture", help="where to draw accuracy against the labels spent")
    return parser.parse_args()


def mean_of(measure, problem, draws, seed):
    found = [measure(problem, np.random.default_rng([seed, draw])) for draw in range(draws)]
    return {name: np.mean([each[name] for each in found], axis=0) for name in found[0]}


def print_table(title, lines):
    columns = list(next(iter(lines.values())))
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, figures in lines.items():
        cells = (value if isinstance(value, str) else f"{value:.1f}" for value in figures.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    given, tables, curves = arguments(), {}, {}
    warnings.simplefilter("ignore")
    parts = [part for part in given.parts if part != "costs"]
    for name in given.sets if parts else ():
        problem = Problem.load(name, given.data)
        draws = given.draws or (3 if problem.n_classes < FEW_CLASSES else 1)
        for part in parts:
            if part == "worth":
                curves[name] = problem.n_classes, mean_of(choosing.curves, problem, draws, given.seed)
                figures = choosing.figures(curves[name][1])
            elif part == "missing":
                figures = mean_of(truthfulness.missing, problem, given.draws or 5, given.seed)
            elif part != "audit":
                figures = mean_of(getattr(truthfulness, part), problem, draws, given.seed)
            elif problem.is_complete:
                figures = mean_of(partial(truthfulness.audit, repeats=given.repeats), problem, 1, given.seed)
            else:
                continue
            tables.setdefault(part, {})[name] = figures
    for part, lines in tables.items():
        print_table(part, lines)
    if "costs" in given.parts:
        print_table("CPU seconds", costs.table())
    if given.picture:
        choosing.draw_curves({name: curves[name] for name in PICTURED if name in curves}, given.picture)


if __name__ == "__main__":
    main()
