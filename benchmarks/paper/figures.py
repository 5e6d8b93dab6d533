"""The paper's figures, on three-moon."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy import sparse

from benchmarks.paper.methods import VARIANTS, search
from hidegl_dask import AnchorGraph, HiDeGL
from hidegl_dask.baselines import NeighborGraph

_COLOURS = np.array(["#0072b2", "#e69f00", "#009e73", "#cc79a7"])
_SWEEPS = {
    "tree_pull": ("λ1", [0.1, 1, 10, 100, 500, 1000]),
    "bandwidth": ("σ", [0.003, 0.01, 0.03, 0.1, 0.3]),
    "damping": ("α", [0.1, 0.3, 0.5, 0.7, 0.9]),
    "tree_weight": ("η", [0.01, 0.1, 1, 10, 100]),
}


def panels(bench):
    """The data, its 10-neighbour graph, k-means anchors, and high-dense points with their tree."""
    (X, y), settings = bench.load("three-moon"), search(bench, "three-moon")
    means = AnchorGraph(n_anchors=settings["n_anchors"]).fit(X)
    dense = HiDeGL("L-accurate", **settings).fit(X)

    figure = Figure(figsize=(9, 5.2), layout="constrained")
    axes = figure.subplots(2, 2).ravel()
    titles = (
        "The first 2 of 100 features",
        "10-neighbour graph",
        "k-means anchors",
        "High-dense points and tree",
    )
    for panel, title, opacity in zip(axes, titles, (1, 1, 0.25, 0.25), strict=True):
        panel.scatter(*X[:, :2].T, s=4, c=_COLOURS[y], alpha=opacity, linewidths=0, zorder=2)
        panel.set(title=title, aspect="equal", xticks=[], yticks=[])
    _draw_edges(axes[1], X[:, :2], NeighborGraph()(X), colors="0.5", linewidths=0.15, zorder=1)
    for panel, model in ((axes[2], means), (axes[3], dense)):
        panel.scatter(*_anchors_in_plane(model, X).T, s=7, c="black", linewidths=0, zorder=3)
    _draw_edges(axes[3], _anchors_in_plane(dense, X), dense.tree_, colors="#d55e00", zorder=4)
    return figure


def sensitivity(bench):
    """Accuracy with 3 labels as each setting moves and the others stay."""
    settings = search(bench, "three-moon")
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    axes = figure.subplots(1, len(_SWEEPS), sharey=True)
    for panel, (name, (symbol, values)) in zip(axes, _SWEEPS.items(), strict=True):
        for variant, colour, marker in zip(VARIANTS, _COLOURS, "oxs+", strict=True):
            models = (HiDeGL(variant, verbose=False, **settings | {name: value}) for value in values)
            means = [np.mean(bench.percents("three-moon", model, [3])) for model in models]
            panel.plot(values, means, color=colour, marker=marker, fillstyle="none", label=variant)
        panel.set(xlabel=f"{symbol} ({name})", xscale="linear" if name == "damping" else "log")
    axes[0].set_ylabel("Percent correct")
    axes[2].legend(frameon=False, loc="lower left")
    return figure


def _anchors_in_plane(model, X):
    """The anchors in the first two features, by undoing the model's affine projection."""
    points = model._state.structure.projection.apply(X).coordinates
    back = np.linalg.lstsq(np.c_[points, np.ones(len(X))], X[:, :2])[0]
    return model.anchors_ @ back[:-1] + back[-1]


def _draw_edges(panel, places, graph, **style):
    edges = sparse.triu(graph)
    panel.add_collection(LineCollection(np.stack([places[edges.row], places[edges.col]], axis=1), **style))
