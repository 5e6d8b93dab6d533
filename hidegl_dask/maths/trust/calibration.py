"""From scores to probabilities that are right as often as they say."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.numerics.softmax import exponentials, softmax

_BISECTIONS = 12
_LEAST_TRUST = 0.02
"""Enough to keep a novel row's classes in their order."""


@dataclass(frozen=True)
class Calibration:
    """p = trust · softmax(sharpness · scores) + (1 - trust) / c, which keeps each row's best class."""

    sharpness: float = 1.0
    trust: float = 1.0
    relative: bool = False
    """Whether scores are first divided by their range, since they fade with the distance from the labels."""
    cutoff: float | None = None
    """Only in a model of format 1 or 2: the novelty at which its trust is halved, in place of the cap."""

    def probabilities(
        self, scores: np.ndarray, novelty: np.ndarray, n_classes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The chances of the classes that were scored, and of each other one.

        Novelty caps a row's confidence: not at all at 0, halfway at one half, and at an even guess at 1.
        """
        odds = _relative(scores) if self.relative else scores
        chances = exponentials(np.float32(self.sharpness) * odds.astype(np.float32, copy=False))
        best, even = 1 / np.einsum("nc->n", chances), np.float32(1 / n_classes)
        ceiling = (
            (1 - novelty**2 * (3 - 2 * novelty)) * (1 - even) / np.maximum(best - even, np.float32(1e-6))
        )
        trust = np.clip(ceiling, _LEAST_TRUST, self.trust, dtype=np.float32)
        if self.cutoff:
            trust = self.trust * (_LEAST_TRUST + (1 - _LEAST_TRUST) / (1 + (novelty / self.cutoff) ** 12))
        rest = (1 - trust) * even
        chances *= (trust * best)[:, None]
        chances += rest[:, None]
        return chances, rest


def calibrate(
    scores: np.ndarray, n_classes: int, accuracy: float, trust: float, relative: bool
) -> Calibration:
    """The sharpness at which rows with these scores have a mean confidence of `accuracy`."""
    odds, wanted = _relative(scores) if relative else scores, (accuracy - (1 - trust) / n_classes) / trust
    return Calibration(
        root(lambda value: confidence(value * odds).mean() - wanted, 1e-2, 1e4), trust, relative
    )


def confidence(odds: np.ndarray) -> np.ndarray:
    return softmax(odds).max(axis=1)


def root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Where a rising function crosses zero, by bisection on a log scale."""
    for _ in range(_BISECTIONS):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if rising(middle) > 0 else (middle, high)
    return (low * high) ** 0.5


def _relative(scores: np.ndarray) -> np.ndarray:
    gaps = scores - scores.max(axis=1, keepdims=True)
    return gaps / np.maximum(-gaps.min(axis=1, keepdims=True), 1e-30)
