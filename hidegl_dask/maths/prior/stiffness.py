"""Whether the classes are clusters of the graph, so that a stiff field should decide alone."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.threads import spread_over
from hidegl_dask.maths.prior.field import Field, Schedule, Shares

TIGHT = 0.045
"""The most that clusters may leak, once that is scaled by how much less they leak than the supple field's."""
FAITHFUL_DIMENSIONS = 30
"""In more dimensions than this, links say less of the classes, and the clusters must be tighter."""
GAPLESS = 0.018
"""Borders that leak this much for each dimension of the rows run through no gap."""
FEW_LABELS = 4
"""Below this many labels per class, the start is poor enough that annealing is worth a try."""


@dataclass(frozen=True)
class SolvedField:
    schedule: Schedule
    odds: np.ndarray
    leakage: float
    found_gaps: bool = True

    @property
    def is_stiff(self) -> bool:
        return self.schedule != "supple"


def best_field(field: Field, shares: Shares) -> SolvedField:
    """The stiff field if it cuts the graph in clearly better places than the supple one."""
    graph, solve = field.cloud.graph, partial(_solve, field, shares)
    anneals = field.per_class < FEW_LABELS and not field.columns.are_shared
    schedules: list[Schedule] = ["supple", "stiff", "annealed"]
    supple, *stiff_ones = spread_over(solve, schedules[: 2 + anneals])
    # Annealing finds a slightly smaller cut even where it is no better.
    stiff = min(
        stiff_ones, key=lambda each: (each.leakage + 0.01) * (1.2 if each.schedule == "annealed" else 1)
    )

    dimension = field.cloud.dimension
    if min(supple.leakage, stiff.leakage) > GAPLESS * dimension:
        return replace(supple, found_gaps=False)
    gain, doubt = stiff.leakage / (supple.leakage + 1e-9), max(dimension / FAITHFUL_DIMENSIONS, 1)
    # Small classes fall into tight pieces by chance, and few unlabelled rows add little to the labels.
    chance = (field.columns.n_classes + field.counts.sum()) / graph.n_rows / 4
    is_tight = stiff.leakage * gain * doubt + chance < TIGHT and (gain < 0.9 or stiff.leakage < TIGHT / 2)
    return stiff if is_tight or shares.has_majority else supple


def leakage(graph: Graph, classes: np.ndarray, present: np.ndarray) -> float:
    """The normalised cut of these classes of the anchors: the mean share of a class's links that leave it."""
    links = graph.overlap
    own = np.repeat(classes, np.diff(links.indptr))
    crossing = np.flatnonzero(own != classes[links.indices])
    leaving = np.bincount(own[crossing], links.data[crossing], len(present))
    volumes = np.bincount(classes, np.maximum(graph.mass - links.diagonal(), 0), len(present))
    return float(np.mean((leaving + 1e-9) / (volumes + 1e-9), where=present))


def _solve(field: Field, shares: Shares, schedule: Schedule) -> SolvedField:
    odds = field.solve(shares, schedule)
    return SolvedField(schedule, odds, leakage(field.cloud.graph, field.columns.best(odds), field.counts > 0))
