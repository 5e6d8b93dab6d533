"""A labelled reference, shifted onto the rows.

Only mutual neighbours pull: an example, and an anchor near it whose own nearest example has the same class.
So a class that one side lacks pulls on nothing. No class moves alone: in noisy rows the nearest anchors are
the most central ones, and would draw similar classes onto each other.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.alignment.points import LabelledPoints
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.directions import class_sums
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.search import find_nearest, squared_distances, squared_lengths

NEIGHBOURS = 8
LEAST_AGREEMENT = 0.3
"""A class may be absent from the rows if a smaller share of the anchors around its examples are mutual."""
LEAST_CLAIM = 0.25
"""It is, if its share of the rows, by nearest mean, is also under this part of its share of the examples."""
DRIFT = 0.1
"""Noise alone moves the examples by a squared length of up to this share of the anchors' spacing."""
LONE = 0.07
"""An example is lone where examples are this sparse among the rows, beside the rest of its class."""
CROWD = 3
"""So many examples on one anchor are one clump."""
ENOUGH_EXAMPLES = 5
"""A class with fewer has a mean that is mostly noise."""

_STEPS = 6
_SAMPLE = 2048
_LEAST_STRENGTH = 0.1


@dataclass(frozen=True)
class _Match:
    moves: np.ndarray
    """c x r: the mean step from a class's examples to their mutual neighbours."""
    agreement: np.ndarray
    """For each example, the share of its nearest anchors that are mutual."""
    nearest: np.ndarray
    distance: np.ndarray
    """Squared, from each example to its nearest anchor."""


def shift_reference(
    examples: LabelledPoints, residuals: np.ndarray, graph: Graph, walk: csr_array
) -> LabelledPoints:
    """The examples of the classes that occur among the rows, all moved by one shift.

    `residuals` stand for what the projection discards, which is often all that sets an absent class apart.
    """
    _, codes, sizes = np.unique(examples.codes, return_inverse=True, return_counts=True)
    points, count = examples.coordinates, len(sizes)
    means, hidden = (class_sums(each, codes, count) / sizes[:, None] for each in (points, residuals))
    noise = squared_lengths(residuals - hidden[codes]).sum() / max(len(codes) - count, 1) / sizes
    gaps = _gaps(np.c_[means, hidden], graph)
    heights = (squared_lengths(hidden - np.median(hidden, axis=0)) - noise).clip(0) * (sizes > 1)

    shift = _batch_effect(points, codes, heights, gaps, graph)
    points = points + shift
    match = _match(points, codes, heights, graph.anchors)
    # Either sign alone would drop a class that overlaps its neighbour, or one that is rare among the rows.
    absent = np.bincount(codes, match.agreement) < LEAST_AGREEMENT * sizes
    absent &= _claims(means + shift, heights, graph) < LEAST_CLAIM * sizes / len(codes)
    kept = ((sizes < ENOUGH_EXAMPLES) | ~absent)[codes]
    lone = _are_lone(match.nearest, codes, graph, walk)
    # Examples crowd onto the most central anchors, so several that share one say no more than one does.
    places = match.nearest.astype(np.int64) * count + codes
    turns = np.argsort(places, kind="stable").argsort()
    clumps = turns - (turns - np.searchsorted(np.sort(places), places)) % CROWD
    return LabelledPoints(points.astype(np.float32), examples.codes, examples.strength, clumps, lone)[kept]


def give_way(examples: LabelledPoints, labels: LabelledPoints, graph: Graph) -> LabelledPoints:
    """Weaken the examples around each real label that lies among those of another class."""
    if len(labels) == 0 or len(examples) < 2:
        return examples
    nearest, distance = (each[:, 0] for each in find_nearest(labels.coordinates, examples.coordinates, 1))
    among_examples = find_nearest(examples.coordinates[nearest], examples.coordinates, NEIGHBOURS)[1]
    among_anchors = find_nearest(labels.coordinates, graph.anchors, NEIGHBOURS, graph.anchor_tree.cells)[1]
    is_close = distance <= 2 * np.maximum(among_examples[:, -1], among_anchors[:, -1])
    rival, strength = np.where(is_close, examples.codes[nearest], -1), examples.strength.copy()
    for code in np.unique(rival[is_close & (rival != labels.codes)]):
        own, inside = examples.codes == code, labels[rival == code]
        against = thinned(inside.coordinates[inside.codes != code], 64)
        # Where most labels agree with the examples, the few that do not have no more say than any label.
        dissent = np.mean(inside.codes != code)
        ranks = squared_distances(against, examples.coordinates[own]).argsort().argsort()
        strength[own] *= ((ranks + 1) / own.sum()).prod(axis=0) ** dissent
        if dissent > 0.8 and _are_spread_over(against, examples.coordinates[own]):
            strength[own] = 0
    return replace(examples, strength=strength)[strength > _LEAST_STRENGTH]


def _are_spread_over(labels: np.ndarray, examples: np.ndarray) -> bool:
    """Whether the labels could be a sample of the whole class, and so rename it, rather than of a part."""
    if len(labels) < 2:
        return False
    gap = labels.mean(axis=0) - examples.mean(axis=0)
    return bool(gap @ gap < 3 * labels.var(axis=0, ddof=1).sum() * (1 / len(labels) + 1 / len(examples)))


def _batch_effect(
    points: np.ndarray, codes: np.ndarray, heights: np.ndarray, gaps: np.ndarray, graph: Graph
) -> np.ndarray:
    """Start where the examples are, and again with the two means together, in case the shift is large."""
    sizes, (points, codes) = np.bincount(codes), (thinned(each, _SAMPLE) for each in (points, codes))
    anchors, spacing = (thinned(each, 2 * _SAMPLE) for each in (graph.anchors, graph.anchor_tree.spacing))

    def settle(shift: np.ndarray) -> tuple[np.ndarray, float]:
        for _ in range(_STEPS):
            match = _match(points + shift, codes, heights, anchors)
            # A class that would have to move far, beside the gap to its neighbour, has little say.
            say = np.bincount(codes, match.agreement, len(sizes)) / np.sqrt(sizes) + 1e-9
            say /= (1 + 10 * (squared_lengths(match.moves) + heights) / gaps) ** 2
            shift = shift + say @ match.moves / say.sum()
        return shift, float(np.sqrt(np.maximum(match.distance, spacing[match.nearest])).mean())

    near, near_cost = settle(np.zeros(points.shape[1]))
    far, far_cost = settle(graph.mass @ graph.anchors / graph.mass.sum() - points.mean(axis=0))
    shift = far if far_cost < 0.9 * near_cost else near
    return shift * max(1 - DRIFT * np.median(spacing) / (shift @ shift + 1e-30), 0)


def _match(points: np.ndarray, codes: np.ndarray, heights: np.ndarray, anchors: np.ndarray) -> _Match:
    """`heights` are the classes' squared distances from the space that the anchors span."""
    around, distances = find_nearest(points, anchors, NEIGHBOURS)
    reached, places = np.unique(around, return_inverse=True)
    back = _nearest_above(anchors[reached], points, heights[codes])
    mutual = codes[back][places] == codes[:, None]
    pairs = mutual.sum(axis=1)
    steps = np.einsum("ms,msr->mr", mutual.astype(np.float32), anchors[around]) - pairs[:, None] * points
    moves = class_sums(steps, codes, len(heights)) / np.bincount(codes, pairs, len(heights)).clip(1)[:, None]
    return _Match(moves, mutual.mean(axis=1), around[:, 0], distances[:, 0])


def _claims(means: np.ndarray, heights: np.ndarray, graph: Graph) -> np.ndarray:
    """The share of the rows that is nearest to each class's mean."""
    nearest = _nearest_above(graph.anchors, means, heights)
    return np.bincount(nearest, graph.mass, len(means)) / graph.mass.sum()


def _nearest_above(anchors: np.ndarray, points: np.ndarray, heights: np.ndarray) -> np.ndarray:
    return find_nearest(np.c_[anchors, np.zeros(len(anchors))], np.c_[points, np.sqrt(heights)], 1)[0][:, 0]


def _are_lone(nearest: np.ndarray, codes: np.ndarray, graph: Graph, walk: csr_array) -> np.ndarray:
    """A doublet of the reference may land among rows that it has no class for, and would hide them."""
    both = np.c_[np.bincount(nearest, minlength=len(graph.mass)), graph.mass].astype(np.float32)
    for _ in range(NEIGHBOURS):
        both = walk @ both
    density = both[nearest, 0] / (both[nearest, 1] + 1e-9)
    return density < LONE * (np.bincount(codes, density) / np.bincount(codes))[codes]


def _gaps(means: np.ndarray, graph: Graph) -> np.ndarray:
    """Each class's squared distance to the next, and never less than that between anchors."""
    squares = squared_distances(means, means)
    np.fill_diagonal(squares, np.inf)
    return squares.min(axis=1).clip(min=0.1 * np.median(graph.anchor_tree.spacing))
