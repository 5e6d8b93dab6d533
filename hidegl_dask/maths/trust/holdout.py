"""What the other labels say of each label, and which labels they contradict."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.anchoring.labelled import LabelledRows, deal_folds
from hidegl_dask.maths.numerics.rows import PerRow
from hidegl_dask.maths.prior import Prior

_DOUBTFUL, _CONTRADICTED = 0.4, 0.08
"""Under the second support a label is always a suspect, and under the first while the list has room."""
_LABELS_PER_DOUBT = 33
_GAIN_PER_CHANGE = 0.25


@dataclass(frozen=True)
class HeldOut(PerRow):
    """For each labelled row that has features, the result without its clump of labels."""

    predicted: np.ndarray
    """The likeliest class; -1 for a label that could not be held out."""
    support: np.ndarray
    """The odds of the class that the row was labelled with, over those of a class picked blindly."""

    @classmethod
    def of(cls, prior: Prior, labelled: LabelledRows) -> "HeldOut":
        """For the labels of the graph's own rows."""
        chances, classes = prior.held_out[labelled.is_row], prior.held_out_classes[labelled.is_row]
        own = (chances * (classes == labelled.codes[labelled.is_row, None])).sum(axis=1)
        predicted = np.where(np.isnan(own), -1, classes[np.arange(len(own)), chances.argmax(axis=1)])
        return cls(predicted, own / (1.000001 - own) * (labelled.n_classes - 1))

    def doubts(self, count: int | None, polygons: np.ndarray | None) -> np.ndarray:
        """The labels that look more like a slip than like a hard row, or else the `count` most doubtful.

        A polygon was one decision, so its pixel of median support speaks for it.
        """
        tried = np.flatnonzero(self.predicted >= 0)
        if polygons is not None:
            sizes = np.unique(polygons[tried], return_counts=True)[1]
            tried = tried[np.lexsort((self.support[tried], polygons[tried]))][sizes.cumsum() - 1 - sizes // 2]
        ranked = tried[np.argsort(self.support[tried], kind="stable")]
        if count is not None:
            return ranked[:count]
        support = self.support[ranked]
        room = (support < _CONTRADICTED).sum() + max(1, len(ranked) // _LABELS_PER_DOUBT)
        return ranked[support < _DOUBTFUL][:room]


def half_of(codes: np.ndarray, clumps: np.ndarray, seed: int) -> np.ndarray:
    """A mask of half of the clumps, with every class among them."""
    return ~deal_folds(codes, clumps, seed, 2)[0]


def gain_from_doubling(changed: float, accuracy: float) -> float:
    """What twice the labels add to the accuracy, where half of them would change this share of the result."""
    return _GAIN_PER_CHANGE * min(changed, 1 - accuracy)
