"""From scores to probabilities that are right as often as they say."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.prior import ODDS_PER_SHARE, DiffusionMap, Prior
from hidegl_dask.maths.prior.balance import softmax
from hidegl_dask.maths.trust.slow_modes import clusteredness
from hidegl_dask.maths.trust.survey import Estimate

_SAMPLE_ROWS = 1024
_SAMPLE_CELLS = 100_000
_CAUTION = 10
"""How many held-out labels it takes to move the temperature by a factor of e."""
_FEW_LABELS = 12
_GAIN_FROM_ALL_LABELS = 0.15
_BISECTIONS = 12
_HALF_TRUSTED = 0.4
"""The novelty at which half of a row's probability is spread evenly."""


@dataclass(frozen=True)
class Calibration:
    """p = trust · softmax(sharpness · scores) + (1 - trust) / c, which keeps each row's best class."""

    sharpness: float = 1.0
    trust: float = 1.0
    relative: bool = False
    """Whether scores are first divided by their range, since they fade with the distance from the labels."""
    accuracy: Estimate | None = None
    """Of the result on the unlabelled rows, where the solve held labels out to estimate it."""

    def probabilities(
        self, scores: np.ndarray, novelty: np.ndarray, n_classes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The chances of the classes that were scored, and of each other one. Novelty lowers the trust."""
        odds = _relative(scores) if self.relative else scores
        shares = softmax(np.float32(self.sharpness) * odds.astype(np.float32, copy=False))
        trust = np.float32(self.trust) * (0.02 + 0.98 / (1 + np.square(np.square(novelty / _HALF_TRUSTED))))
        rest = (1 - trust) / n_classes
        shares *= trust[:, None]
        shares += rest[:, None]
        return shares, rest


def calibrate(
    graph: Graph, diffusion_map: DiffusionMap, labelled: LabelledRows, prior: Prior, scores: Scores
) -> Calibration:
    """Make the mean confidence equal the chance that the cross-validated prior gives to the same classes."""
    count = min(_SAMPLE_ROWS, max(64, _SAMPLE_CELLS // labelled.n_classes))
    sample = np.searchsorted(graph.mass.cumsum(), (np.arange(count) + 0.5) / count * graph.mass.sum())
    relative = graph.anchor_tree.settings.exact
    if relative:
        # A published variant's coefficients mean little one by one, so read them as an anchor's rows do.
        odds = _relative(scores.of(graph.overlap[sample]))
    else:
        odds = scores.numerator[sample] / scores.denominator[sample, None]

    tried = np.flatnonzero(~np.isnan(prior.held_out[:, 0]))
    tried = tried[:: 1 + len(tried) // (2 * count)]
    temperature = _temperature(prior.held_out[tried], prior.columns.of_class[labelled.codes[tried]])
    clustered = clusteredness(diffusion_map, prior.guess)
    # The folds lack a fifth of the labels. That tells most where a few labels must reach many clusters.
    temperature /= 1 + _GAIN_FROM_ALL_LABELS * clustered * min(
        10 * labelled.n_classes / len(labelled.codes), 1
    )
    chances = softmax(ODDS_PER_SHARE / temperature * prior.guess[sample])
    best = odds.argmax(axis=1) if scores.columns else prior.columns.of_class[odds.argmax(axis=1)]
    expected = chances[np.arange(count), best].mean()
    sharpness = _root(lambda value: _confidence(value * odds).mean() - expected, 1e-2, 1e4)
    return Calibration(sharpness, _trust(labelled.codes, clustered), relative)


def _temperature(held_out: np.ndarray, codes: np.ndarray) -> float:
    """The one at which held-out labels are right as often as they are expected to be, drawn towards 1."""
    odds, right = np.log(held_out + np.float32(1e-30)), (held_out.argmax(axis=1) == codes).sum()
    return _root(lambda value: right - _confidence(odds / value).sum() + _CAUTION * np.log(value), 0.2, 20)


def _trust(codes: np.ndarray, clustered: float) -> float:
    """1 where enough labels could be held out. Short of that, less, unless the classes are clear clusters."""
    counts = np.bincount(codes)
    alone = (counts == 1).sum()
    untested = max(np.exp((alone - counts.sum()) / _FEW_LABELS), alone / counts.sum())
    return float(1 - untested * (0.75 - 0.6 * clustered**4))


def _relative(scores: np.ndarray) -> np.ndarray:
    gaps = scores - scores.max(axis=1, keepdims=True)
    return gaps / np.maximum(-gaps.min(axis=1, keepdims=True), 1e-30)


def _confidence(odds: np.ndarray) -> np.ndarray:
    return softmax(odds)[np.arange(len(odds)), odds.argmax(axis=1)]


def _root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Where a rising function crosses zero, by bisection on a log scale."""
    for _ in range(_BISECTIONS):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if rising(middle) > 0 else (middle, high)
    return (low * high) ** 0.5
