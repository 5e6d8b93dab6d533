"""The default method, as it comes and with one thing changed. These have the form of the peers."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np

from hidegl_dask import HiDeGL
from hidegl_dask.maths.prior import (
    columns,
    diffusion,
    diffusion_map,
    estimate,
    field,
    pooling,
    shares,
    stiffness,
)


def hidegl(data, **settings):
    model = HiDeGL(verbose=False, **settings).fit(data.features)

    def predict(rows, classes):
        labels = dict(zip(data.positions[rows].tolist(), classes.tolist(), strict=True))
        return model.relabel(labels).transduction_[data.positions]

    return predict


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


def _without(term):
    """This term gets no weight, and the others are fitted without it."""
    kept, fit = np.array(pooling.TERMS) != term, pooling.fit_weights

    def fit_others(odds, rows, held, expected):
        return kept * fit(odds * kept[:, None, None], rows, held, kept * (expected + 1e-3))

    return _changed((pooling, "fit_weights", fit_others))


def _nothing(*_):
    return None


def _supple_field(field, shares, majority):
    return stiffness.solve_field(field, shares, stiff=False)


def _equal_shares(field, labelled, by_planes, given):
    return shares.Shares(np.full(labelled.n_classes, 1 / labelled.n_classes)), None


ABLATIONS = {
    "always Euclidean": _changed(metric="euclidean"),
    **{f"no {term}": _without(term) for term in pooling.TERMS},
    "no blur": _changed((diffusion, "BLUR", 0)),
    "long links as they are": _changed((diffusion_map, "SHORTNESS", 0)),
    "no mixture": _changed((field, "CONCENTRATION", 0)),
    "no pull": _changed((field, "PULL", 0)),
    "never stiff": _changed((estimate, "best_field", _supple_field)),
    "gaps taken for granted": _changed((stiffness, "GAPLESS", 1e9)),
    "equal shares": _changed((estimate, "read_shares", _equal_shares)),
    "no test for a large class": _changed((shares, "_majority", _nothing), (shares, "_central", _nothing)),
    "no widths": _changed((field, "find_background", _nothing)),
    "no labels held out": _changed((pooling, "CAUTION", 1e9)),
    "a column for each class": _changed((columns, "FEW_CLASSES", 10**6)),
}
