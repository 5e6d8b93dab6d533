"""Which field to keep, and how far to believe it, judged by the links that its borders cut."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.threads import spread_over
from hidegl_dask.maths.prior.field import Field, Shares

GAPLESS = 0.03
"""Borders that leak this much for each dimension of the rows run through no gap."""


@dataclass(frozen=True)
class Borders:
    by_class: np.ndarray
    """The share of each class's links that leave it."""
    cut: float
    """The share of all links that cross a border."""

    @classmethod
    def of(cls, graph: Graph, classes: np.ndarray, present: np.ndarray) -> "Borders":
        """Between these classes of the anchors. `present` marks the classes that have labels."""
        links = graph.overlap
        own = np.repeat(classes, np.diff(links.indptr))
        crossing = np.flatnonzero(own != classes[links.indices])
        leaving = np.bincount(own[crossing], links.data[crossing], len(present)) + 1e-9
        volumes = np.bincount(classes, np.maximum(graph.mass - links.diagonal(), 0), len(present)) + 1e-9
        return cls((leaving / volumes)[present], float(leaving.sum() / volumes.sum()))

    @property
    def leakage(self) -> float:
        """The normalised cut."""
        return float(self.by_class.mean())

    def gain_over(self, others: "Borders", dimension: float) -> float:
        """Near 1 if these run through gaps that the `others` miss. 0 if they are no better, or find none."""
        # A tiny class leaks much when it is kept to its size, which must not hide what most classes gain.
        of_most = np.quantile(self.by_class / others.by_class, 0.5, method="higher")
        ratio = min(self.leakage / others.leakage, float(of_most))
        return max(1 - ratio - self.leakage / (GAPLESS * dimension), 0)


@dataclass(frozen=True)
class SolvedField:
    shares: Shares
    is_stiff: bool
    odds: np.ndarray
    borders: Borders


def best_field(field: Field, shares: Shares, majority: Shares | None) -> SolvedField:
    """The supple field, unless a stiff one gains more on it than noise would explain.

    A `majority` is believed if it leaves fewer links to cut, and there is a gap round it. Without one, a
    label that lies where the rows are dense says nothing of its class's size.
    """
    cloud, present = field.cloud, field.counts > 0
    readings = [shares] if cloud.noisiness < 1 else []
    # Lone labels can claim very unequal regions of equal clusters.
    if readings and field.per_class < 2 and not shares.are_sure:
        readings.append(Shares(np.maximum(present / present.sum(), 1e-9), are_sure=True))
    attempts = [(shares, False), *((each, True) for each in readings)]
    if majority and not any(each is majority for each in readings):
        attempts.append((majority, True))
    best, *stiff_ones = spread_over(lambda attempt: solve_field(field, *attempt), attempts)

    if readings:
        stiff = min(stiff_ones[: len(readings)], key=lambda each: each.borders.leakage)
        doubt = cloud.noisiness / field.per_class**0.5
        best = stiff if stiff.borders.gain_over(best.borders, cloud.dimension) > doubt else best
    if majority:
        large = stiff_ones[-1]
        has_gap = large.borders.leakage < GAPLESS * cloud.dimension * (1 - cloud.noisiness)
        if has_gap and large.borders.cut < best.borders.cut:
            return large
    return best


def borders_of(field: Field, odds: np.ndarray) -> Borders:
    return Borders.of(field.cloud.graph, field.columns.best(odds), field.counts > 0)


def solve_field(field: Field, shares: Shares, stiff: bool) -> SolvedField:
    odds = field.solve(shares, stiff)
    return SolvedField(shares, stiff, odds, borders_of(field, odds))
