"""Whether the classes are clusters of the graph, so that a stiff field should decide alone."""

from dataclasses import dataclass, replace

import numpy as np

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.threads import spread_over
from hidegl_dask.maths.prior.field import Field, Schedule, Shares

TIGHT = 0.05
"""The most that clusters may leak, once that is scaled by how much less they leak than the supple field's."""
FAITHFUL_DIMENSIONS = 30
"""In more dimensions than this, links say less of the classes, and the clusters must be tighter."""
GAPLESS = 0.021
"""Borders that leak this much for each dimension of the rows run through no gap."""
FEW_LABELS = 4
"""Below this many labels per class, the start is poor enough that annealing is worth a try."""


@dataclass(frozen=True)
class SolvedField:
    shares: Shares
    schedule: Schedule
    odds: np.ndarray
    leakage: float
    cut: float
    """The share of all links that cross a border."""
    found_gaps: bool

    @property
    def is_stiff(self) -> bool:
        return self.schedule != "supple"

    @property
    def handicap(self) -> float:
        """Annealing finds a slightly smaller cut even where it is no better."""
        return 1.2 if self.schedule == "annealed" else 1


def best_field(field: Field, shares: Shares, majority: Shares | None) -> SolvedField:
    """The stiff field if it cuts the graph in clearly better places than the supple one.

    A `majority` is believed if it leaves fewer links to cut, and there is a gap round it. Without one, a
    label that lies where the rows are dense says nothing of its class's size.
    """
    anneals = field.per_class < FEW_LABELS and not field.columns.are_shared
    stiff_schedules: list[Schedule] = ["stiff", "annealed"] if anneals else ["stiff"]
    readings = [shares]
    # So few labels can claim very unequal regions of equal clusters.
    if anneals and not (shares.given or shares.has_majority) and np.ptp(np.log(shares.of_class)) > np.log(2):
        readings.append(Shares(np.where(field.counts > 0, 1 / np.count_nonzero(field.counts), 1e-9)))
    attempts = [(each, schedule) for each in (*readings, majority) if each for schedule in stiff_schedules]
    supple, *stiff_ones = spread_over(lambda how: _solve(field, *how), [(shares, "supple"), *attempts])
    stiff = _tightest([each for each in stiff_ones if each.shares is not majority])
    if majority:
        large = _tightest([each for each in stiff_ones if each.shares is majority])
        if large.found_gaps and (large.cut <= stiff.cut or stiff.shares.of_class.max() > 0.5):
            return min(large, stiff, key=lambda each: each.cut)

    gain, doubt = (
        stiff.handicap * stiff.leakage / (supple.leakage + 1e-9),
        max(field.cloud.dimension / FAITHFUL_DIMENSIONS, 1),
    )
    # Small classes fall into tight pieces by chance, and few unlabelled rows add little to the labels.
    chance = (field.columns.n_classes + field.counts.sum()) / field.cloud.graph.n_rows / 4
    is_tight = stiff.leakage * gain * doubt + chance < TIGHT and (gain < 0.95 or stiff.leakage < TIGHT / 2)
    if stiff.found_gaps and (is_tight or shares.has_majority):
        return stiff
    return replace(supple, found_gaps=supple.found_gaps or stiff.found_gaps)


def leakage(graph: Graph, classes: np.ndarray, present: np.ndarray) -> float:
    """The normalised cut of these classes of the anchors: the mean share of a class's links that leave it."""
    return _cuts(graph, classes, present)[0]


def _cuts(graph: Graph, classes: np.ndarray, present: np.ndarray) -> tuple[float, float]:
    links = graph.overlap
    own = np.repeat(classes, np.diff(links.indptr))
    crossing = np.flatnonzero(own != classes[links.indices])
    leaving = np.bincount(own[crossing], links.data[crossing], len(present)) + 1e-9
    volumes = np.bincount(classes, np.maximum(graph.mass - links.diagonal(), 0), len(present)) + 1e-9
    return float(np.mean(leaving / volumes, where=present)), float(leaving.sum() / volumes.sum())


def _solve(field: Field, shares: Shares, schedule: Schedule) -> SolvedField:
    odds = field.solve(shares, schedule)
    # A handful of rows leak wherever their border lies.
    is_sizeable = shares.of_class > 0.2 * np.median(shares.of_class[field.counts > 0])
    leak, cut = _cuts(field.cloud.graph, field.columns.best(odds), is_sizeable)
    return SolvedField(shares, schedule, odds, leak, cut, leak <= GAPLESS * field.cloud.dimension)


def _tightest(fields: list[SolvedField]) -> SolvedField:
    return min(fields, key=lambda each: (each.leakage + 0.01) * each.handicap)
