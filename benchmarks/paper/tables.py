"""The tables, as Markdown."""

import re

import numpy as np

from benchmarks.paper.datasets import DATASETS, STAND_IN
from benchmarks.paper.methods import methods, search
from hidegl_dask import AnchorGraph
from hidegl_dask.baselines.estimator import Baseline

# The published row that follows each of ours.
_BESIDE = {
    "HiDeGL, A-approx": "HiDeGL",
    "AGR, Gaussian": "AGR, Gaussian",
    "AGR, LAE": "AGR, LAE",
    "LGC": "LGC",
    "Total variation, 2 steps": "TVRF(2)",
}


def accuracy_table(bench, dataset, only=""):
    """The rows whose names match the pattern `only`."""
    settings, counts, rows = search(bench, dataset.name), dataset.label_counts, []
    for title, model in methods(dataset, settings).items():
        if not re.search(only, title):
            continue
        cells = map(_cell, bench.percents(dataset.name, model, counts))
        rows.append([title, *cells, f"{bench.seconds(dataset.name, model, counts[-1]):.1f}"])
        if published := dataset.published.get(_BESIDE.get(title)):
            figures = [f"*{value}*" if value else "" for value in published]
            rows.append([f"*Paper: {_BESIDE[title]}*", *figures, ""])
    chosen = ", ".join(f"{name}={value!r}" for name, value in settings.items())
    table = _markdown(["Labels", *map(str, counts), "Seconds"], rows)
    return f'### {dataset.title}\n\n`metric="{dataset.metric}"`. The variants have `{chosen}`.\n\n{table}'


def untuned_table(bench, only=""):
    """The methods side by side, with no setting but the metric. MNIST is slow for those in memory."""
    sets, counts, rows = [DATASETS[name] for name in ("usps", "pendigits", "mnist")], (10, 100), {}
    for dataset in sets:
        for title, model in methods(dataset, {}).items():
            is_left_out = title == "HiDeGL, default" or (
                dataset.name == "mnist" and isinstance(model, Baseline)
            )
            if re.search(only, title) and not is_left_out:
                percents = bench.percents(dataset.name, model, counts)
                rows.setdefault(title, [title]).extend(f"{np.mean(each):.1f}" for each in percents)
    header = ["Method", *(f"{each.title}, {count}" for each in sets for count in counts)]
    return _markdown(header, [row + [""] * (len(header) - len(row)) for row in rows.values()])


def lae_table(bench):
    """Seconds for a whole fit of AGR with each kind of weights, at the paper's size."""
    rows = []
    for title, rank in (("After PCA", "auto"), ("All 784 features", None)):
        settings = {"metric": "cosine", "n_anchors": 500, "n_components": rank, "verbose": False}
        gaussian, lae = (
            bench.seconds(STAND_IN, AnchorGraph(weights, **settings), 100) for weights in ("gaussian", "lae")
        )
        rows.append([title, f"{gaussian:.1f}", f"{lae:.1f}", f"{lae / gaussian:.2f}"])
    return _markdown(["Seconds", "Gaussian", "LAE", "Ratio"], rows)


def _cell(values):
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}"


def _markdown(header, rows):
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
