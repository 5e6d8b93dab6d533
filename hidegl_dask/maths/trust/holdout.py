"""What the other labels say of each label, and which labels they contradict."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.anchoring.labelled import deal_folds
from hidegl_dask.maths.numerics.rows import PerRow

_GAIN_PER_CHANGE = 0.25


@dataclass(frozen=True)
class HeldOut(PerRow):
    """For each labelled row that has features, the result without its clump of labels."""

    predicted: np.ndarray
    """The likeliest class; -1 for a label that could not be held out."""
    confidence: np.ndarray
    """The chance of that class."""
    chance: np.ndarray
    """The chance of the class that the row was labelled with."""

    @classmethod
    def of(cls, probabilities: np.ndarray, codes: np.ndarray) -> "HeldOut":
        """From l x c probabilities, which are NaN for a label that was not held out."""
        rows, best = np.arange(len(codes)), probabilities.argmax(axis=1)
        confidence = probabilities[rows, best]
        return cls(np.where(np.isnan(confidence), -1, best), confidence, probabilities[rows, codes])

    @classmethod
    def none(cls, count: int) -> "HeldOut":
        return cls(np.full(count, -1), np.full(count, np.nan), np.full(count, np.nan))

    def put(self, labels: np.ndarray, found: "HeldOut") -> None:
        for ours, theirs in zip(vars(self).values(), vars(found).values(), strict=True):
            ours[labels] = theirs

    def doubts(self, codes: np.ndarray, count: int | None) -> np.ndarray:
        """The labels that are more likely wrong than right, or else the `count` most doubtful."""
        tried = np.flatnonzero(self.predicted >= 0)
        ranked = tried[np.argsort(self.chance[tried], kind="stable")]
        return ranked[self.predicted[ranked] != codes[ranked]] if count is None else ranked[:count]


def half_of(codes: np.ndarray, clumps: np.ndarray, seed: int) -> np.ndarray:
    """A mask of half of the clumps, with every class among them."""
    return ~deal_folds(codes, clumps, seed, 2)[0]


def gain_from_doubling(changed: float) -> float:
    """What twice the labels add to the accuracy, where half of them would change this share of the result."""
    return _GAIN_PER_CHANGE * changed
