"""Print the tables of docs/accuracy.md: python -m benchmarks.accuracy --data FOLDER [TABLE ...]"""

import argparse
import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.accuracy import datasets, peers, users, variations
from benchmarks.workloads import accuracy

DEFAULT = {"HiDeGL": variations.hidegl}
UNEQUAL = ["mnist-80%", "usps-80%", "pendigits-80%", "packages-80%", "usps-0.1%", "pendigits-0.1%"]
BALANCED = "{0:.1f} ({2:.1f})"
HEADLINE = {
    "mnist": (1, 10),
    "usps": (1, 10),
    "pendigits": (1, 10),
    "letter": (1, 4),
    "three-moon": (1,),
    "packages": (1, 10, 100),
}


@dataclass(frozen=True)
class Table:
    rows: dict
    """The labels per class to try on each data set."""
    methods: dict
    draws: int
    cell: str = "{0:.1f}"
    """Formats the mean accuracy, its standard deviation and the mean balanced accuracy."""
    on_its_side: bool = False
    of_users: tuple = ()
    """The data sets that are loaded, and drawn from, as `users` does."""


TABLES = {
    "users": Table(
        dict.fromkeys(users.NAMES, (1, 5, 25, "random")),
        DEFAULT | users.RIVALS,
        5,
        BALANCED,
        of_users=users.NAMES,
    ),
    "further": Table(
        dict.fromkeys(users.FURTHER, (1, 5, 25, "random")),
        DEFAULT | users.RIVALS,
        6,
        BALANCED,
        of_users=users.FURTHER,
    ),
    "peers": Table(HEADLINE, DEFAULT | peers.PLAIN, 30, "{0:.1f} ± {1:.1f}"),
    "graphs": Table(HEADLINE, DEFAULT | peers.GRAPH, 10),
    "harm": Table(
        dict.fromkeys(
            [*datasets.BUNDLED, *datasets.GENERATED, "wine-unscaled", "cancer-unscaled"], (1, 10, 100)
        )
        | dict.fromkeys(UNEQUAL, (1, 10, 100, "random")),
        DEFAULT | peers.PLAIN,
        20,
        BALANCED,
    ),
    "more": Table(
        {
            "mnist": (100, 1000),
            "usps": (100,),
            "pendigits": (100,),
            "letter": (10, 100, 385),
            "three-moon": (10, 100),
            "packages": (500,),
        },
        DEFAULT | peers.PLAIN,
        3,
    ),
    "shares": Table(
        {"mnist": (1,), "usps": (1,), "usps-80%": (1,)},
        DEFAULT | {"told the shares": variations.told_the_shares},
        30,
    ),
    "wrong": Table(
        dict.fromkeys(["mnist", "usps", "pendigits", "letter", "packages"], (10,)),
        DEFAULT | {"5% wrong": variations.with_wrong_labels},
        10,
    ),
    "ablation": Table(
        {
            "usps": (1,),
            "pendigits": (10,),
            "agnews": (1,),
            "cifar100-tail": (5,),
            "pbmc3k": (1,),
            "pines": (1, 25),
            "landsat": (25,),
            "usps-80%": (1,),
            "background": (10,),
            "wine-unscaled": (1,),
        },
        DEFAULT | variations.ABLATIONS,
        4,
        on_its_side=True,
        of_users=users.NAMES,
    ),
}


def score(predicted, y, rows):
    """Plain and balanced accuracy on the rows that were not labelled."""
    right, truth = np.delete(np.asarray(predicted) == y, rows), np.delete(y, rows)
    counts = np.bincount(truth)
    return accuracy(predicted, y, rows), 100 * np.mean(
        np.bincount(truth, right)[counts > 0] / counts[counts > 0]
    )


def _key(table, name, labels, method):
    return f"{'users' if name in table.of_users else ''}/{name}/{labels}/{method}"


def measure(table, name, method, load, results):
    """Add the draws that `results` lacks. The graph is built once, and only if there are any."""
    prepared = cache(lambda: table.methods[method](load(name, name in table.of_users)))
    for labels in table.rows[name]:
        scores = results.setdefault(_key(table, name, labels, method), [])
        for trial in range(len(scores), table.draws):
            data = load(name, name in table.of_users)
            rows = data.draw(labels, trial)
            scores.append(
                score(prepared()(rows, data.y[rows]), data.y, rows) if prepared() else (np.nan, np.nan)
            )
            yield


def _summary(means):
    """For cells x methods x (plain, balanced) accuracies, of which the first method is ours."""
    columns = [BALANCED.format(plain, 0, balanced) for plain, balanced in means.mean(axis=0)]
    plain, balanced = np.nanmax(means[:, 1:], axis=1).mean(axis=0)
    return [
        ["Mean", "", *("" if "nan" in cell else cell for cell in columns)],
        ["Mean of the best rival in each cell", "", BALANCED.format(plain, 0, balanced)],
    ]


def markdown(table, methods, results):
    lines, means = [["Data", "Labels per class", *methods]], []
    for name, counts in table.rows.items():
        for labels in counts:
            draws = [
                np.array(results[_key(table, name, labels, method)][: table.draws]) for method in methods
            ]
            cell = BALANCED if name in UNEQUAL else table.cell
            cells = [cell.format(each[:, 0].mean(), each[:, 0].std(), each[:, 1].mean()) for each in draws]
            lines.append([name, str(labels), *("" if "nan" in cell else cell for cell in cells)])
            means.append([each.mean(axis=0) for each in draws])
    if table.cell == BALANCED and len(methods) > 1:
        lines += _summary(np.array(means))
    if table.on_its_side:
        columns = [
            ["Change", *methods],
            *([f"{name}, {labels}", *cells] for name, labels, *cells in lines[1:]),
        ]
        lines = list(zip(*columns, strict=True))
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"some of {', '.join(TABLES)}; all by default")
    parser.add_argument("--data", help="a folder of NAME.npz files; without it, sets come from OpenML")
    parser.add_argument("--sets", nargs="+", help="only these data sets")
    parser.add_argument("--methods", nargs="+", help="only these columns")
    parser.add_argument("--draws", type=int, help="in place of each table's own number")
    parser.add_argument(
        "--results", type=Path, help="a JSON file that keeps every draw, so that a run can resume"
    )
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"no such table: {', '.join(sorted(unknown))}")
    results = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    load = cache(lambda name, of_users: (users if of_users else datasets).load(name, options.data))

    for title in options.tables or TABLES:
        table = TABLES[title]
        # The users' sets are not on OpenML.
        names = [
            name
            for name in table.rows
            if name in (options.sets or [name])
            and (options.data or not name.startswith(users.NAMES + users.FURTHER))
        ]
        table = replace(
            table, rows={name: table.rows[name] for name in names}, draws=options.draws or table.draws
        )
        methods = [method for method in table.methods if method in (options.methods or [method])]
        for name in names:
            for method in methods:
                for _ in measure(table, name, method, load, results):
                    if options.results:
                        draft = options.results.with_suffix(".draft")
                        draft.write_text(json.dumps(results))
                        draft.replace(options.results)
        print(f"\n{title}, {table.draws} draws\n\n{markdown(table, methods, results)}", flush=True)


if __name__ == "__main__":
    main()
