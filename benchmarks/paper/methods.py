"""The rows of the tables, and the search for the settings that the paper does not give."""

import numpy as np
from sklearn.model_selection import ParameterGrid

from benchmarks.paper.datasets import DATASETS, STAND_IN
from hidegl_dask import AnchorGraph, HiDeGL, baselines

VARIANTS = ("L-accurate", "L-approx", "A-accurate", "A-approx")

SEARCH_DRAWS = range(100, 105)
MOON_GRID = {
    "n_anchors": [200, 500],
    "n_neighbors": [8, 16],
    "tree_pull": [100, 500],
    "fidelity": [0.001, 0.01],
}
GRID = {"n_anchors": [2048], "n_neighbors": [3, 5, 8], "fidelity": [0.01, 0.05]}


def search(bench, name):
    """The grid's best settings for L-approx, by mean accuracy at the fewest and the most labels.

    No reported draw takes part. The stand-in takes MNIST's settings.
    """
    dataset = DATASETS["mnist" if name == STAND_IN else name]
    counts = dataset.label_counts[0], dataset.label_counts[-1]

    def merit(settings):
        model = HiDeGL("L-approx", metric=dataset.metric, verbose=False, **settings)
        return np.mean(bench.percents(dataset.name, model, counts, SEARCH_DRAWS))

    return max(ParameterGrid(MOON_GRID if name == "three-moon" else GRID), key=merit)


def methods(dataset, settings):
    """Each row's model. Only the four variants take the searched `settings`; the rest keep their defaults."""
    quiet = {"metric": dataset.metric, "verbose": False}
    out_of_core = {
        "HiDeGL, default": HiDeGL(**quiet),
        **{f"HiDeGL, {variant}": HiDeGL(variant, **quiet, **settings) for variant in VARIANTS},
        "AGR, Gaussian": AnchorGraph("gaussian", **quiet),
        "AGR, LAE": AnchorGraph("lae", **quiet),
    }
    return out_of_core if dataset.name == STAND_IN else out_of_core | _in_memory(dataset)


def _in_memory(dataset):
    metric = dataset.metric
    # The RBF graph costs n² in every step.
    dense = {
        "LGC, RBF graph": baselines.LGC("rbf"),
        "Label propagation, RBF graph": baselines.LabelPropagation("rbf"),
    }
    return {
        "LGC": baselines.LGC(metric=metric),
        "LGC, LLE graph": baselines.LGC("lle", metric=metric),
        **(dense if dataset.name == "three-moon" else {}),
        "Label propagation": baselines.LabelPropagation(metric=metric),
        "Graph regularisation": baselines.GraphRegularization(metric=metric),
        "Total variation, 1 step": baselines.TotalVariation(steps=1, metric=metric),
        "Total variation, 2 steps": baselines.TotalVariation(steps=2, metric=metric),
        **{
            f"Self-training, {strategy}": baselines.SelfTraining(strategy=strategy, metric=metric)
            for strategy in ("confident", "all", "weighted")
        },
        "Propagating 1-NN": baselines.PropagatingNearestNeighbor(metric=metric),
    }
