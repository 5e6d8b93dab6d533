"""How large the classes are."""

import numpy as np
from scipy.special import betaincinv

from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.numerics.search import divide, find_nearest, squared_lengths
from hidegl_dask.maths.numerics.sparse import multiply
from hidegl_dask.maths.prior.diffusion import SHORT_TIME, smooth
from hidegl_dask.maths.prior.field import Field, Shares

REGION_NOISE = 0.35
"""The variance of the logarithm of a region's size among equal classes, at one label per class."""
UNDERSTATEMENT = 1.3
"""Errors move rows from large classes to small ones, so regions understate real differences by this power."""
ESTIMATED = (0.6, 0.85)
"""How much of the estimated shares is put into the log-odds, and how much of the labels' is taken out."""
FALSE_ALARM = 0.2
"""The level of the test for a class that holds most of the rows."""

_MOST_LABELS = 3000
_FEWEST_OTHERS = 6
_SUSPECTS = 4
_IN_PATCHES = 0.2
_NO_LABEL = -48


def read_shares(
    field: Field, labelled: LabelledRows, given: np.ndarray | None
) -> tuple[Shares, Shares | None]:
    """The classes' shares, and a second reading if one class seems to hold most of the rows."""
    if given is not None:
        return Shares(given.clip(1e-9), given=True), None
    labelled, present = labelled.thinned(_MOST_LABELS), field.counts > 0
    regions, shares = _regions(field, labelled), np.full(len(present), 1e-9)
    shares[present] = _shrunken(regions[present], field.counts[present])
    if (background := field.background) and background.share:
        return Shares(_raised(shares, background.code, min(background.share, 0.99)), has_majority=True), None
    if majority := _majority(field, labelled, regions):
        return Shares(shares), Shares(_raised(shares, *majority), has_majority=True)
    central = _central(field, labelled)
    return Shares(_raised(shares, *central) if central else shares), None


def share_odds(shares: Shares, labelled: LabelledRows, by_field: float) -> np.ndarray:
    """Bayes' correction from the labels' shares to the rows', for the odds that are not the field's.

    Estimated shares count in part, which also keeps a small class from vanishing beside a large one.
    """
    counts = labelled.counts()
    if not shares.given and labelled.evidence.mean() < _IN_PATCHES:
        # Whoever drew large patches gave the shares by their areas, and the rule has learnt those.
        return np.where(counts > 0, 0, _NO_LABEL)
    # At one label a class, a large region is as often the planes' own bias, which this would double.
    seasoned = 1 - 1 / max(counts[counts > 0].mean(), 1)
    to_rows, from_labels = (1, 1) if shares.given else (seasoned * ESTIMATED[0], ESTIMATED[1])
    odds = to_rows * np.log(shares.of_class) - from_labels * np.log(counts + 1e-3)
    return np.where(counts > 0, (1 - by_field) * odds, _NO_LABEL)


def _raised(shares: np.ndarray, code: int, least: float) -> np.ndarray:
    share = max(shares[code], least)
    return np.where(np.arange(len(shares)) == code, share, shares * (1 - share) / (1 - shares[code] + 1e-12))


def _regions(field: Field, labelled: LabelledRows) -> np.ndarray:
    """The share of the rows that the planes and the nearest label give to each class.

    Where classes overlap, both lean towards the labels' own shares. Where they do not, neither does.
    """
    anchors, points = field.cloud.points, multiply(labelled.weights, field.cloud.points)
    nearest = labelled.codes[find_nearest(anchors, points, 1, divide(points))[0][:, 0]]
    owners = np.r_[nearest, field.columns.best(field.planes + field.out_of_range)]
    return np.bincount(owners, np.tile(field.weights / 2, 2), labelled.n_classes)


def _shrunken(regions: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Drawn towards equal shares, by as much of their variance as few labels would give by chance."""
    logarithms = np.log(regions + 0.05 / len(regions))
    logarithms -= logarithms.mean()
    per_class = max(counts.mean(), 1)
    noise = REGION_NOISE / per_class + min(np.log(counts).var(), 1 / per_class)
    variance = max(logarithms.var(), regions @ logarithms**2, 1e-9)
    shares = np.exp(logarithms * np.clip(UNDERSTATEMENT * (1 - noise / variance), 0, 1.1))
    return shares / shares.sum()


def _majority(field: Field, labelled: LabelledRows, regions: np.ndarray) -> tuple[int, float] | None:
    """A class that reaches most of the rows before it reaches the other classes' labels, and its share.

    Among equal classes those labels would be spread over the rows, so that their ranks were Beta distributed.
    """
    n_classes, weights = labelled.n_classes, field.weights
    firsts = np.unique(labelled.clumps, return_index=True)[1]
    anchors, codes = labelled.nearest[firsts], labelled.codes[firsts]
    suspects = np.argsort(-regions, kind="stable")[:_SUSPECTS]
    columns, is_other = field.columns.of_class[suspects], codes[:, None] != suspects
    passed = _passed(field.reach[:, columns] * (field.columns.classes[:, columns] == suspects), weights)
    # A stray label beside the large class reaches it as well, but meets other labels sooner.
    best = np.argmax((passed[anchors] * is_other).sum(axis=0) / np.maximum(is_other.sum(axis=0), 1))
    if is_other[:, best].sum() < _FEWEST_OTHERS:
        return None

    # The nearer rows, smoothed, fill the group that the class lies in.
    group = smooth(field.cloud.diffusion_map, (passed[:, [best]] < 0.4).astype(np.float32), 4 * SHORT_TIME)
    others = np.sort(_passed(group, weights)[anchors[is_other[:, best]], 0])
    ranks = np.arange(1, len(others) // 3 + 2)
    by_chance = betaincinv(ranks, len(others) + 1 - ranks, [[1 - FALSE_ALARM / n_classes], [0.5]])
    bounds, estimates = (others[ranks - 1] - by_chance) / (1 - by_chance)
    share = float(estimates[bounds.argmax()])
    return (int(suspects[best]), share) if bounds.max() > 1.5 / n_classes and share > 0.5 else None


def _central(field: Field, labelled: LabelledRows) -> tuple[int, float] | None:
    """In many dimensions, a class towards which the rows' mean lies far from the mean of lone labels.

    Among equal classes the squared distance between those means is χ² distributed, about 1/c of a row's.
    """
    cloud, n_classes = field.cloud, len(labelled)
    if field.per_class > 1 or not _FEWEST_OTHERS < n_classes <= labelled.n_classes:
        return None
    anchors = cloud.graph.anchors
    points = labelled.points(anchors) - field.weights @ anchors
    mean = points.mean(axis=0)
    excess = n_classes * (mean @ mean) / (squared_lengths(points).mean() + 1e-30) - 1
    # A long tail moves the mean too, but by an amount that does not grow with the classes.
    if excess < max(3 * (2 / cloud.dimension) ** 0.5, n_classes / 30):
        return None
    return int(labelled.codes[(points @ mean).argmin()]), 0.5


def _passed(closeness: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each anchor and column, the share of the rows that are closer."""
    order, passed = np.argsort(-closeness.T, axis=1), np.empty(closeness.T.shape, np.float32)
    np.put_along_axis(passed, order, weights[order].cumsum(axis=1) - weights[order], axis=1)
    return passed.T
