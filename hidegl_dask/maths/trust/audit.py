"""A stratified probability sample of the unlabelled rows.

Rows are lined up by their class and their band of confidence, and the line is cut into strata that each give
two rows at random. Strata are shorter where the result is in doubt and where a class is rare.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.trust.survey import Sample

BANDS = 20
_LEAST_DOUBT = 0.1
"""Every row is drawn as if it had at least this chance of being wrong, and of being right."""
_RARE_CLASS_SHARE = 0.15
"""This share of the sample is spread equally over the classes."""
_FEWEST_ANSWERS = 10


@dataclass(frozen=True)
class Audit:
    """The design of one sample. It holds no prediction, so it stays valid whatever the labels become."""

    rows: np.ndarray
    """In the order of the strata."""
    strata: np.ndarray
    """Each row's, from 0."""
    sizes: np.ndarray
    """How many rows each stratum was drawn from."""
    n_rows: int
    """Of the whole collection at the time."""

    def answered(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of its rows that are among `rows`, with their strata and weights, which average 1.

        A stratum that is left with under two is joined to the next.
        """
        kept = np.isin(self.rows, rows)
        joined, stratum, held = np.empty(len(self.sizes), np.int64), 0, 0
        for place, count in enumerate(np.bincount(self.strata[kept], minlength=len(joined)).tolist()):
            joined[place], held = stratum, held + count
            if held >= 2:
                stratum, held = stratum + 1, 0
        joined = np.minimum(joined, max(stratum - 1, 0))
        strata = joined[self.strata[kept]]
        weights = np.bincount(joined, self.sizes)[strata] / np.bincount(strata)[strata]
        return self.rows[kept], strata, weights / weights.mean()


def cells_of(codes: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Each row's place in the line. Odd classes run backwards, so that neighbours are equally sure."""
    bands = np.minimum(confidence * BANDS, BANDS - 1).astype(np.int32)
    return codes * BANDS + np.where(codes % 2, BANDS - 1 - bands, bands)


def draw_ranks(
    counts: np.ndarray, n: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ranks of `n` rows in a line of cells with these `counts`, their strata, and the strata's sizes."""
    total = int(counts.sum())
    n = min(n, total)
    takes = np.full(max(n // 2, 1), 2)
    takes[-1] += n - takes.sum()
    taken, effort = np.r_[0, takes.cumsum()], np.r_[0, _effort(counts).cumsum()]
    bounds = np.rint(np.interp(taken / n * effort[-1], effort, np.r_[0, counts.cumsum()])).astype(np.int64)
    # Each stratum must have as many rows as it gives.
    bounds[0], bounds[-1] = 0, total
    bounds = taken + np.maximum.accumulate(np.clip(bounds - taken, 0, total - n))
    sizes = np.diff(bounds)
    ranks = [
        start + rng.choice(size, take, replace=False)
        for start, size, take in zip(bounds[:-1], sizes, takes, strict=True)
    ]
    return np.concatenate(ranks), np.repeat(np.arange(len(takes)), takes), sizes


def answered_audits(audits: Sequence[Audit], rows: np.ndarray, n_free: int) -> list[Audit]:
    """The audits that these test rows answer, wholly or partly: they share far more than by chance."""
    found: list[Audit] = []
    while left := [audit for audit in reversed(audits) if not any(audit is each for each in found)]:
        shared = [int(np.isin(audit.rows, rows).sum()) for audit in left]
        audit, count = left[int(np.argmax(shared))], max(shared)
        most, by_chance = min(len(audit.rows), len(rows)), len(audit.rows) * len(rows) / max(n_free, 1)
        if 2 * count <= most + by_chance or count < min(_FEWEST_ANSWERS, len(audit.rows)):
            break
        found.append(audit)
        rows = np.setdiff1d(rows, audit.rows)
    return found


def pooled(audits: Sequence[Audit], rows: np.ndarray) -> tuple[np.ndarray, Sample]:
    """Several audits as one sample, in which each counts by its number of answers."""
    found, strata, weights = zip(*(audit.answered(rows) for audit in audits), strict=True)
    firsts = np.cumsum([0, *(len(audit.sizes) for audit in audits[:-1])])
    apart = np.concatenate([each + first for each, first in zip(strata, firsts, strict=True)])
    return np.concatenate(found), Sample(np.concatenate(weights), np.arange(len(apart)), apart)


def _effort(counts: np.ndarray) -> np.ndarray:
    """Each cell's share of the sample: by Neyman's rule, its rows times the deviation of being right."""
    by_class = counts.reshape(-1, BANDS)
    confidence = np.clip((np.arange(BANDS) + 0.5) / BANDS, _LEAST_DOUBT, 1 - _LEAST_DOUBT)
    neyman = by_class * np.sqrt(confidence * (1 - confidence))
    equal = neyman / np.maximum(neyman.sum(axis=1, keepdims=True), 1e-30)
    return ((1 - _RARE_CLASS_SHARE) * neyman / neyman.sum() + _RARE_CLASS_SHARE * equal / equal.sum()).ravel()
