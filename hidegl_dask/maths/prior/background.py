"""Tight classes amid a broad background.

In many dimensions the nearest neighbours of a background row are often those of a tight class, so the graph
alone would hand that class a halo of them. The class's own width rules them out.
"""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.numerics.search import find_nearest, squared_lengths
from hidegl_dask.maths.prior.columns import Columns

BROAD = 4.0
"""A background has this many times a tight class's variance. At half of that, the class's odds fall."""

_FEWEST_LABELS = 3
_NEIGHBOURS = 3


@dataclass(frozen=True)
class Background:
    code: int
    share: float
    """Of the rows, those beyond every tight class."""
    odds: np.ndarray
    """k x m: below zero where an anchor is too far out for a tight class."""


def find_background(
    graph: Graph, weights: np.ndarray, dimension: float, columns: Columns, labelled: LabelledRows
) -> Background | None:
    """The broadest class, if most classes are far tighter and most rows lie beyond them."""
    anchors = graph.anchors
    points, counts = labelled.points(anchors), labelled.counts()
    members = labelled.one_hot().T
    means = members @ (points * labelled.evidence[:, None]) / np.maximum(counts, 1e-9)[:, None]
    scatter = members @ (labelled.evidence * squared_lengths(points - means[labelled.codes]))
    # Too few labels show no scatter, so the spacing of the anchors around them stands in for it.
    is_measured = counts >= _FEWEST_LABELS
    few = ~is_measured[labelled.codes]
    spacing = find_nearest(points[few], anchors, _NEIGHBOURS, graph.anchor_tree.cells)[1][:, -1]
    scatter *= is_measured
    scatter += np.bincount(labelled.codes[few], labelled.evidence[few] * spacing, len(counts))
    variances = scatter / np.maximum(counts - is_measured, 1e-9) + 1e-12
    broadest, is_tight = _broadest_and_tight(variances, counts > 0)
    # A label may lie in a dense pocket by chance, so spacing is believed only if it singles out one class.
    if not 1 < is_tight.sum() == np.count_nonzero(counts) - 1:
        broadest, is_tight = _broadest_and_tight(variances, is_measured)
    if 2 * is_tight.sum() < len(counts):
        return None

    squares = columns.lay_out(squared_lengths(means)) - 2 * columns.products(anchors, means)
    squares += squared_lengths(anchors)[:, None]
    limits = np.where(is_tight, BROAD / 2 * variances * (1 + 1 / np.maximum(counts, 1)), np.inf)
    excess = squares / columns.lay_out(limits)
    share = float(weights @ ((excess > 1) | ~is_tight[columns.classes]).all(axis=1))
    odds = -np.float32(dimension / 2) * np.log(np.maximum(excess, 1))
    # Several broad classes share those rows, so none of them need be large.
    is_alone = is_tight.sum() + 1 == np.count_nonzero(counts)
    return Background(broadest, share * is_alone, odds) if share > 0.5 else None


def _broadest_and_tight(variances: np.ndarray, among: np.ndarray) -> tuple[int, np.ndarray]:
    broadest = int(np.argmax(variances * among))
    return broadest, (BROAD * variances < variances[broadest]) & among
