"""Groups of rows that no label speaks for.

Were a group part of the class that it is given, some of that class's labels would have fallen in it. Its
*surprise* is minus the logarithm of the chance that none did. Of the rows whose class does have labels, only
a share e^-s lie by chance in a group of surprise s or more.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.search import divide, find_nearest
from hidegl_dask.maths.numerics.sparse import from_rows, multiply, multiply_transposed
from hidegl_dask.maths.trust.hierarchy import Hierarchies, largest_groups_without, unit_rows

_SMOOTHING_STEPS = 10
_LEAST_SURPRISE = 0.3
"""Added to every group's, so that one which is very unlike the labels needs little more."""
_FEW_LABELS = 8
"""Novelty is one half at a surprise of √(labels per class), or of √this. More labels leave more gaps."""
_STEEPNESS = 4
_FEWEST_ROWS = 5
"""Fewer novel rows than this are outliers, and no group."""


@dataclass(frozen=True)
class Seeds:
    """The labels as the anchors see them."""

    anchors: np.ndarray
    """The nearest to each label."""
    codes: np.ndarray
    counts: np.ndarray
    """How many independent labels each class has. A clump counts as one."""

    @classmethod
    def of(cls, anchors: np.ndarray, codes: np.ndarray, clumps: np.ndarray, n_classes: int) -> "Seeds":
        return cls(anchors, codes, np.bincount(codes, 1 / np.bincount(clumps)[clumps], n_classes))


def neglect(
    hierarchies: Hierarchies, walk: csr_array, mass: np.ndarray, given: np.ndarray, seeds: Seeds
) -> np.ndarray:
    """From 0 to 1 for each anchor, of the class `given`: how surely it lies in a group with no label."""
    # A class grows round its first label, so that one is no evidence of where the class ends.
    anchors, codes, counts = seeds.anchors, seeds.codes, np.maximum(seeds.counts - 1, 0)
    surprise = np.mean(
        [
            _surprise(largest_groups_without(each, anchors), mass, given, counts)
            for each in hierarchies.parents
        ],
        axis=0,
    )
    signs = np.column_stack([surprise, *_unlikeness(hierarchies.places, given, anchors, codes)])
    signs = signs.astype(np.float32)
    for _ in range(_SMOOTHING_STEPS):
        signs = multiply(walk, signs)
    evidence = (signs[:, 0] + _LEAST_SURPRISE) * np.exp(_standardised(signs[:, 1:]).mean(axis=1) / 2)
    odds = (evidence / np.sqrt(max(counts[seeds.counts > 0].mean(), _FEW_LABELS))) ** _STEEPNESS
    return odds / (1 + odds)


def gather(graph: Graph, places: np.ndarray, novel: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """The groups of linked anchors most of whose `rows` are `novel`: largest first, typical anchors first."""
    anchors = np.flatnonzero(2 * novel > rows)
    if len(anchors) == 0:
        return []
    count, groups = connected_components(graph.overlap[anchors][:, anchors], directed=False)
    sizes = np.bincount(groups, novel[anchors])
    likeness = np.einsum(
        "kr,kr->k", places[anchors], _mean_directions(places[anchors], groups, count)[groups]
    )
    members = np.split(anchors[np.lexsort((-likeness, groups))], np.bincount(groups).cumsum()[:-1])
    return [members[group] for group in np.argsort(-sizes, kind="stable") if sizes[group] >= _FEWEST_ROWS]


def _mean_directions(places: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    members = from_rows(groups.astype(np.int32)[:, None], np.ones((len(groups), 1), np.float32), count)
    return unit_rows(multiply_transposed(members, places).astype(np.float32))


def _surprise(groups: np.ndarray, mass: np.ndarray, given: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Σ -count · log(1 - the group's share of the class), over the classes in each anchor's group."""
    shares = mass / (np.bincount(given, mass)[given] + 1e-30) * (groups >= 0)
    pairs, which = np.unique((groups.astype(np.int64) + 1) * len(counts) + given, return_inverse=True)
    group, code = np.divmod(pairs, len(counts))
    terms = -counts[code] * np.log1p(-np.minimum(np.bincount(which, shares), 0.95))
    return np.bincount(group, terms)[groups + 1]


def _unlikeness(
    places: np.ndarray, given: np.ndarray, anchors: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far each anchor is from the mean of its class's labels, and from the nearest label."""
    means = _mean_directions(places[anchors], codes, max(given.max(), codes.max()) + 1)
    labelled = places[np.unique(anchors)]
    squares = find_nearest(places, labelled, 1, divide(labelled))[1][:, 0]
    return -np.einsum("kr,kr->k", places, means[given]), np.log(0.04 + squares)


def _standardised(columns: np.ndarray) -> np.ndarray:
    low, middle, high = np.quantile(thinned(columns, 4096), (0.25, 0.5, 0.75), axis=0)
    return np.clip((columns - middle) / np.maximum(high - low, 0.02), -4, 4)
