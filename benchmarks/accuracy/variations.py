"""The default method, as it comes and with one thing changed. These have the form of the peers."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np

from hidegl_dask import HiDeGL
from hidegl_dask.maths.anchoring import offsets
from hidegl_dask.maths.prior import clusters, diffusion_map, pooling, sizes


def hidegl(data, **settings):
    model = HiDeGL(metric=data.metric, **settings).fit(data.X)
    return lambda rows, classes: (
        model.relabel(dict(zip(rows.tolist(), classes.tolist(), strict=True))).transduction_
    )


def told_the_shares(data):
    return hidegl(data, class_prior=np.bincount(data.y) / len(data.y))


def with_wrong_labels(data):
    """One label in twenty is changed to another class."""
    predict, n_classes = hidegl(data), data.y.max() + 1

    def misled(rows, classes):
        rng = np.random.default_rng(rows)
        wrong = rng.permutation(len(rows)) < round(len(rows) / 20)
        return predict(rows, (classes + wrong * rng.integers(1, n_classes, len(rows))) % n_classes)

    return misled


def _changed(*patches, **settings):
    """Each patch is (module, name, value). They reach the tasks because those run in this process."""

    def patched(function, *arguments, **keywords):
        with ExitStack() as stack:
            for each in patches:
                stack.enter_context(patch.object(*each))
            return function(*arguments, **keywords)

    def prepare(data):
        predict = patched(hidegl, data, **settings)
        return lambda rows, classes: patched(predict, rows, classes)

    return prepare


def _without(*experts):
    """These experts get no weight, and the others are fitted without them."""
    kept = ~np.isin(pooling.EXPERTS, experts)
    expect, fit = pooling.expected_weights, pooling.fit_weights
    return _changed(
        (pooling, "expected_weights", lambda *given: kept * (expect(*given) + 1e-6)),
        (pooling, "fit_weights", lambda scores, *given: kept * fit(scores * kept[:, None, None], *given)),
    )


ABLATIONS = {
    "no PCA": _changed(n_components=None),
    "no tree": _changed((diffusion_map, "TREE_SHARE", 1e-9), tree_pull=0, tree_weight=0),
    "no sharpening": _changed(
        (diffusion_map, "SHARPNESS", 1),
        (diffusion_map, "SHARPNESS_PER_DOUBLING", 0),
        (diffusion_map, "SHORTNESS", 0),
        (diffusion_map, "LINKS", 64),
    ),
    "no rounds": _changed((clusters, "ROUNDS", 0), (clusters, "QUICK_ROUNDS", 0)),
    "no annealing": _changed((sizes, "FEW_LABELS", 0)),
    "equal sizes only": _changed((sizes, "UNEQUAL", np.inf)),
    **{f"no {expert}": _without(expert) for expert in pooling.EXPERTS},
    "no offsets": _changed((offsets, "encode", lambda points, *_: np.zeros(points.shape, np.int8))),
    "no cross-validation": _changed((pooling, "CAUTION", 1e9)),
    "no finish": _changed(fidelity=1e4),
}
