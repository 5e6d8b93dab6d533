"""Groups of rows that no label speaks for.

Were a group part of the class that it is given, some of that class's labels would have fallen in it. Its
*surprise* is how many should have. Of the rows whose class does have labels, only a share e^-s lie by chance
in a group of surprise s or more.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.directions import class_sums, unit_rows
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.sparse import multiply
from hidegl_dask.maths.trust.hierarchy import Hierarchies, largest_groups_without

_SMOOTHING_STEPS = 10
_LEAST_SURPRISE = 0.3
"""Added to every group's, so that one which is very unlike its class needs little more."""
_THRESHOLD = 2.35
"""The evidence at which novelty is one half, with `_USUAL_LABELS` in a class."""
_USUAL_LABELS = 10
_INFLATION = 0.6
"""A class may look about e^this times too large because it has swallowed the group."""
_STEEPNESS = 3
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
    rates = _label_rates(mass, given, seeds.counts)
    groups = [largest_groups_without(parents, seeds.anchors) + 1 for parents in hierarchies.parents]
    surprise = np.sqrt(
        np.mean([(np.bincount(each, rates)[each] * (each > 0)) ** 2 for each in groups], axis=0)
    )
    means = unit_rows(class_sums(hierarchies.places[seeds.anchors], seeds.codes, len(seeds.counts)))
    unlikeness = _smoothed(walk, -np.einsum("kr,kr->k", hierarchies.places, means[given]), _SMOOTHING_STEPS)
    evidence = _smoothed(walk, surprise, 2 * _SMOOTHING_STEPS) + _LEAST_SURPRISE
    evidence *= np.exp(_standardised(unlikeness) / 3)
    # A missed class's surprise grows with the labels, and few labels tell a gap from a class less well.
    ratio = seeds.counts[seeds.counts > 0].mean() / _USUAL_LABELS
    odds = (evidence / (_THRESHOLD * max(ratio**0.75, ratio**-0.5))) ** _STEEPNESS
    return odds / (1 + odds)


def gather(graph: Graph, places: np.ndarray, novel: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """The groups of linked anchors most of whose `rows` are `novel`: largest first, typical anchors first."""
    anchors = np.flatnonzero(2 * novel > rows)
    if len(anchors) == 0:
        return []
    count, groups = connected_components(graph.overlap[anchors][:, anchors], directed=False)
    sizes = np.bincount(groups, novel[anchors])
    likeness = np.einsum(
        "kr,kr->k", places[anchors], unit_rows(class_sums(places[anchors], groups, count))[groups]
    )
    members = np.split(anchors[np.lexsort((-likeness, groups))], np.bincount(groups).cumsum()[:-1])
    return [members[group] for group in np.argsort(-sizes, kind="stable") if sizes[group] >= _FEWEST_ROWS]


def _label_rates(mass: np.ndarray, given: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How many labels each anchor would have, were each class's spread evenly over its rows."""
    shares, by_labels = mass / mass.sum(), (counts + 1e-9) / counts.sum()
    excess = np.log((np.bincount(given, shares, len(counts)) + 1e-9) / by_labels)
    sizes = by_labels * np.exp(excess**3 / (excess**2 + _INFLATION**2))
    # A class grows round its first label, so that one is no evidence of where the class ends.
    return shares * (np.maximum(counts - 1, 0) / sizes)[given]


def _smoothed(walk: csr_array, values: np.ndarray, steps: int) -> np.ndarray:
    column = values.astype(np.float32)[:, None]
    for _ in range(steps):
        column = multiply(walk, column)
    return column[:, 0]


def _standardised(values: np.ndarray) -> np.ndarray:
    low, middle, high = np.quantile(thinned(values, 4096), (0.25, 0.5, 0.75))
    return np.clip((values - middle) / max(high - low, 0.02), -4, 4)
