"""Four experts score the anchors, and held-out labels decide how much each one counts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.anchoring.graph import Graph, LabelledRows
from hidegl_dask.maths.numerics.sparse import multiply
from hidegl_dask.maths.prior import clusters, geometric, pooling, sizes
from hidegl_dask.maths.prior.balance import softmax
from hidegl_dask.maths.prior.diffusion_map import DiffusionMap
from hidegl_dask.maths.prior.examples import Examples
from hidegl_dask.maths.prior.logistic import logistic

FOLDS = 5
ENOUGH_HELD_OUT = 1000
"""Folds are run until they have held out this many labels."""
UNTESTED_LEAKAGE = 0.1
"""What clusters that found no gap are taken to leak, when no label can be held out to test them."""
FLOOR = 0.01
"""Added to an expert's probabilities, so that it cannot rule a class out alone."""
FIDELITY = 1.0
"""λ2 where the clusters decide alone. The finish smooths as they do, so it fades as they count for less."""
ODDS_PER_SHARE = 6.0
"""softmax(ODDS_PER_SHARE · shares) gives probabilities on the scale of `held_out`."""

_LONGEST_ODDS = 48


@dataclass(frozen=True)
class Prior:
    """Y_u = Z · shares + offsets · slopes. It is linear in the log-odds, so a plane stays a plane."""

    shares: np.ndarray
    """k x c, with rows that sum to 1."""
    slopes: np.ndarray
    """r x c, with rows that sum to 0."""
    fidelity: float
    """λ2 for the finish."""
    held_out: np.ndarray
    """l x c cross-validated probabilities. NaN for a class's only label, and in folds that were not run."""
    chosen: dict[str, float]

    def chances(self, rows: LabelledRows) -> np.ndarray:
        return softmax(ODDS_PER_SHARE * (multiply(rows.weights, self.shares) + rows.offsets @ self.slopes))


@dataclass(frozen=True)
class _Opinions:
    on_anchors: list[np.ndarray]
    """k x c log-odds from each of `pooling.EXPERTS`."""
    slopes: np.ndarray
    """The logistic expert's."""

    def of(self, rows: Examples) -> np.ndarray:
        """experts x rows x c"""
        scores = np.stack([rows.read(each) for each in self.on_anchors])
        scores[pooling.LOGISTIC] += rows.offsets @ self.slopes
        return scores


def estimate_prior(
    graph: Graph, diffusion_map: DiffusionMap, labelled: LabelledRows, class_shares: np.ndarray | None
) -> Prior:
    examples, directions = Examples.of(labelled), geometric.directions(diffusion_map)
    nearest = geometric.nearest_label(diffusion_map, examples)
    found = sizes.tightest(diffusion_map, graph.overlap, examples, nearest, class_shares)

    def consult(known: Examples, guess: np.ndarray, nearest: np.ndarray) -> _Opinions:
        planes, slopes = logistic(graph.anchor_tree, known)
        centroids = geometric.centroids(diffusion_map, directions, known)
        return _Opinions([np.log(guess + FLOOR), centroids, planes, np.log(nearest + FLOOR)], slopes)

    def consult_afresh(known: Examples) -> _Opinions:
        first = clusters.first_scores(diffusion_map, known)
        guess = clusters.cluster(diffusion_map, known, found.attempt, first, quick=True)
        return consult(known, guess, geometric.nearest_label(diffusion_map, known))

    tried, held_scores = _cross_validate(consult_afresh, examples)
    opinions = consult(examples, found.guess, nearest)
    # Small classes split into tight pieces by chance, and few unlabelled rows add little to the labels.
    leakage = found.leakage + (examples.n_classes + len(examples)) / graph.mass.sum()
    leakage += 0 if len(tried) else UNTESTED_LEAKAGE * found.gapless**2
    prominence = geometric.prominence(diffusion_map, opinions.on_anchors[pooling.CENTROIDS])
    weights = pooling.expected_weights(leakage, prominence, examples.per_class)
    held_out = np.full((len(examples), examples.n_classes), np.nan, np.float32)
    if len(tried):
        weights = pooling.fit_weights(held_scores, examples.codes[tried], weights)
        held_out[tried] = softmax(pooling.pool(held_scores, weights))

    # The clusters have leant towards the class sizes already.
    loose = float(1 - weights[pooling.CLUSTERS] / (weights.sum() + 1e-9))
    odds = pooling.pool(opinions.on_anchors, weights)
    odds += loose * sizes.size_odds(examples, found.attempt.sizes, class_shares is not None)
    odds = np.maximum(odds - odds.max(axis=1, keepdims=True), -_LONGEST_ODDS)
    chosen = {f"weight_{name}": weight for name, weight in zip(pooling.EXPERTS, weights, strict=True)}
    return Prior(
        _centred(odds) + 1 / examples.n_classes,
        _centred(float(weights[pooling.LOGISTIC]) * opinions.slopes),
        FIDELITY / (1.05 - loose) ** 2,
        held_out,
        {name: round(float(value), 4) for name, value in (chosen | {"leakage": found.leakage}).items()},
    )


def _cross_validate(
    consult: Callable[[Examples], _Opinions], examples: Examples
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that were held out, and the experts x rows x c scores that they got."""
    folds = examples.folds(FOLDS)[: -(-ENOUGH_HELD_OUT * FOLDS // len(examples))]
    if not folds:
        return np.zeros(0, int), np.zeros(0)
    scores = examples.each(lambda fold: consult(examples[~fold]).of(examples[fold]), folds)
    return np.concatenate([np.flatnonzero(fold) for fold in folds]), np.concatenate(scores, axis=1)


def _centred(odds: np.ndarray) -> np.ndarray:
    return (odds - odds.mean(axis=1, keepdims=True)) / ODDS_PER_SHARE
