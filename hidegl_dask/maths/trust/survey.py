"""Shares and their 95% intervals, from a stratified sample with unequal weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Z_95 = 1.96


@dataclass(frozen=True)
class Estimate:
    """Values with the two ends of their 95% intervals."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def map(self, rising: Callable[[np.ndarray], np.ndarray]) -> "Estimate":
        return Estimate(rising(self.value), rising(self.low), rising(self.high))

    def at(self, places: np.ndarray) -> list[tuple[float, float, float]]:
        return list(zip(self.value[places], self.low[places], self.high[places], strict=True))


@dataclass(frozen=True)
class Sample:
    """Units are drawn within strata. A unit is a row, or a clump of rows that came together."""

    weights: np.ndarray
    """For each row, how much of the population it stands for."""
    units: np.ndarray
    """Each row's, from 0."""
    strata: np.ndarray
    """Each unit's, from 0."""

    @classmethod
    def of(cls, clumps: np.ndarray) -> "Sample":
        """Rows in these clumps, taken to be drawn at random."""
        distinct, units = np.unique(clumps, return_inverse=True)
        return cls(np.ones(len(units)), units, np.zeros(len(distinct), np.int64))

    def rates(self, events: np.ndarray, domains: np.ndarray, count: int) -> Estimate:
        """In each of `count` domains, the share of rows with the event. NaN where the sample has no row."""
        size = np.bincount(domains, self.weights, count)
        with np.errstate(invalid="ignore"):
            rate = np.bincount(domains, self.weights * events, count) / size
        variance = self._variance((events - rate[domains]) / size[domains], domains, count)
        return _estimate(rate, variance, self.grains(domains, count))

    def shares(self, events: np.ndarray, kinds: np.ndarray, count: int) -> Estimate:
        """For each of `count` kinds, the share of the population that is of it and has the event."""
        parts = events / self.weights.sum()
        share = np.bincount(kinds, self.weights * parts, count)
        return _estimate(share, self._variance(parts, kinds, count), self.grains(np.zeros_like(kinds), 1))

    def grains(self, domains: np.ndarray, count: int) -> np.ndarray:
        """The share of each domain that a typical unit stands for: 1 / n for n equal units."""
        _, domain, weights = _sums(self.units, domains, count, self.weights)
        with np.errstate(invalid="ignore"):
            return np.bincount(domain, weights**2, count) / np.bincount(domain, weights, count) ** 2

    def _variance(self, values: np.ndarray, columns: np.ndarray, count: int) -> np.ndarray:
        """Of Σ weight · value in each column, from how the units of each stratum differ."""
        units, columns, terms = _sums(self.units, columns, count, self.weights * values)
        strata, column, totals = _sums(self.strata[units], columns, count, terms)
        size, squares = (
            np.bincount(self.strata)[strata],
            _sums(self.strata[units], columns, count, terms**2)[2],
        )
        return np.bincount(column, np.maximum(size * squares - totals**2, 0) / np.maximum(size - 1, 1), count)


def combine(function: Callable[[np.ndarray, np.ndarray], np.ndarray], a: Estimate, b: Estimate) -> Estimate:
    """A monotone function of two independent estimates. Their errors on each side add as squares."""
    value = function(a.value, b.value)
    moves = np.array(
        [
            [function(a.low, b.value), function(a.high, b.value)],
            [function(a.value, b.low), function(a.value, b.high)],
        ]
    )
    down, up = np.minimum(moves.min(axis=1) - value, 0), np.maximum(moves.max(axis=1) - value, 0)
    return Estimate(value, np.maximum(value - np.hypot(*down), 0), np.minimum(value + np.hypot(*up), 1))


def wilson(share: np.ndarray, trials: np.ndarray) -> Estimate:
    """The score interval of a share of `trials`. With a NaN share it runs from 0 to 1."""
    share = np.clip(share, 0, 1)
    centre = (share * trials + Z_95**2 / 2) / (trials + Z_95**2)
    half = Z_95 * np.sqrt(trials * share * (1 - share) + Z_95**2 / 4) / (trials + Z_95**2)
    return Estimate(share, np.fmax(centre - half, 0), np.fmin(centre + half, 1))


def _estimate(share: np.ndarray, variance: np.ndarray, grain: np.ndarray) -> Estimate:
    """Wilson's interval for the number of equal trials that would be as exact.

    One more row of typical weight, `grain`, is counted in, since a sample with no event shows no variance.
    """
    return wilson(share, (share * (1 - share) + grain) / (variance + grain**2))


def _sums(rows: np.ndarray, columns: np.ndarray, width: int, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct pairs of a row and a column, and the sum of the values at each."""
    pairs, which = np.unique(rows.astype(np.int64) * width + columns, return_inverse=True)
    return *np.divmod(pairs, width), np.bincount(which, values)
