"""How large the classes are."""

import numpy as np

from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.numerics.search import divide, find_nearest, squared_lengths
from hidegl_dask.maths.numerics.sparse import multiply
from hidegl_dask.maths.prior.diffusion import smooth
from hidegl_dask.maths.prior.field import FIRMNESS, ROUNDS, Field, Shares

REGION_NOISE = 0.35
"""The variance of the logarithm of a region's size among equal classes, at one label per class."""
FALSE_ALARM = 0.2
"""The level of the test for a class that holds most of the rows."""
LEAD = 1.0
"""A class needs no such test if its `_prominence` is this far above the median class's."""

_MOST_LABELS = 3000
_FEWEST_OTHERS = 3
_FILLING = 50
_FAINT_REACH = 0.1
_LEAST_PASSED = 0.55
_LEAST_BOUND = 0.3
_LEAST_SHIFT = 1 / 30


def read_shares(
    field: Field, labelled: LabelledRows, by_planes: np.ndarray, given: np.ndarray | None
) -> tuple[Shares, Shares | None]:
    """The classes' shares, and a second reading if one class seems to hold most of the rows."""
    if given is not None:
        known = Shares(given.clip(1e-9), are_sure=True)
        return known, known if given.max() > 0.5 else None
    labelled, present = labelled.thinned(_MOST_LABELS), field.counts > 0
    regions, shares = _regions(field, labelled, by_planes), np.full(len(present), 1e-9)
    shares[present] = _shrunken(regions[present], field.counts[present])
    if (background := field.background) and background.share:
        return Shares(_raised(shares, background.code, min(background.share, 0.99)), are_sure=True), None
    if field.cloud.noisiness < 1 and (majority := _majority(field, labelled)):
        return Shares(shares), Shares(_raised(shares, *majority), are_sure=True)
    if central := _central(field, labelled):
        return Shares(_raised(shares, *central), are_sure=True), None
    return Shares(shares), None


def share_odds(field: Field, shares: Shares, labelled: LabelledRows, odds: np.ndarray) -> np.ndarray:
    """What to add to each class's `odds`: enough to meet sure shares, or else Bayes' correction."""
    if shares.are_sure:
        return field.columns.balanced(odds, field.weights, shares.of_class, FIRMNESS * ROUNDS)[1]
    # At one label a class, a large region is as often the planes' own bias, which this would double. And
    # whoever drew large patches gave the shares by their areas, which the planes have learnt.
    belief = (1 - 1 / field.per_class) * labelled.evidence.mean()
    return belief * np.log(shares.of_class / (field.counts + 1e-3))


def _raised(shares: np.ndarray, code: int, least: float) -> np.ndarray:
    share = max(shares[code], least)
    return np.where(np.arange(len(shares)) == code, share, shares * (1 - share) / (1 - shares[code] + 1e-12))


def _regions(field: Field, labelled: LabelledRows, by_planes: np.ndarray) -> np.ndarray:
    """The share of the rows that the planes and the nearest label give to each class.

    Where classes overlap, both lean towards the labels' own shares. Where they do not, neither does.
    """
    anchors, points = field.cloud.blurred, multiply(labelled.weights, field.cloud.blurred)
    nearest = labelled.codes[find_nearest(anchors, points, 1, divide(points))[0][:, 0]]
    owners = np.r_[nearest, field.columns.best(by_planes + field.out_of_range)]
    return np.bincount(owners, np.tile(field.weights / 2, 2), labelled.n_classes)


def _shrunken(regions: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The labels' own shares as far as the regions follow them, and then what else the regions show.

    Each part is drawn towards equal shares by as much of its variance as chance would give so few labels.
    """
    sizes, labels = np.log(regions + 0.05 / len(regions)), np.log(counts)
    sizes, labels, chance = sizes - sizes.mean(), labels - labels.mean(), 1 / max(counts.mean(), 1)
    followed = np.clip(sizes @ labels / (labels @ labels + 1e-6), 0, 1) * labels
    rest = sizes - followed
    shares = np.exp(
        followed * max(1 - chance / (labels.var() + 1e-9), 0)
        + rest * max(1 - REGION_NOISE * chance / max(rest.var(), regions @ rest**2, 1e-9), 0)
    )
    return shares / shares.sum()


def _majority(field: Field, labelled: LabelledRows) -> tuple[int, float] | None:
    """A class that reaches most of the rows before it reaches the other classes' labels, and its share.

    Among equal classes those labels would be spread over the rows, so that their ranks were Beta distributed.
    """
    n_classes, weights = labelled.n_classes, field.weights
    labelled = labelled[np.unique(labelled.clumps, return_index=True)[1]]
    prominence = _prominence(field, labelled)
    suspect = int(prominence.argmax())
    anchors, column = labelled.nearest[labelled.codes != suspect], field.columns.of_class[suspect]
    if len(anchors) < _FEWEST_OTHERS:
        return None

    passed = _passed(field.reach[:, column] * (field.columns.classes[:, column] == suspect), weights)
    leads = prominence[suspect] - np.median(prominence[field.counts > 0]) > LEAD
    if not leads and np.quantile(passed[anchors], 1 / 3) < _LEAST_PASSED:
        return None
    from scipy.special import betaincinv  # Slow to import, and seldom needed.

    # The nearer rows, smoothed, fill the group that the class lies in.
    group = smooth(field.cloud.diffusion_map.walk, (passed[:, None] < 0.5).astype(np.float32), _FILLING)
    others = np.sort(_passed(group[:, 0], weights)[anchors])
    ranks = np.arange(1, len(others) // 3 + 2)
    by_chance = betaincinv(ranks, len(others) + 1 - ranks, [[1 - FALSE_ALARM / n_classes], [0.5]])
    bounds, estimates = (others[ranks - 1] - by_chance) / (1 - by_chance)
    share = float(estimates[bounds.argmax()])
    is_sure = leads or bounds.max() > max(_LEAST_BOUND, 1 / n_classes)
    return (suspect, share) if is_sure and share > 0.5 else None


def _prominence(field: Field, labelled: LabelledRows) -> np.ndarray:
    """High for a class whose reach is even, wins many rows, and is faint at the other classes' labels.

    A stray label beside a large class can win as many rows, but its reach piles up in its own small class
    and runs on to the others. A label near the centre is discounted: it is a hub, whatever its class.
    """
    columns, cloud, weights, codes = field.columns, field.cloud, field.weights, labelled.codes
    counts, rows = np.bincount(codes, minlength=labelled.n_classes), columns[labelled.nearest]
    entropy = -columns.totals(field.reach * np.log(field.reach), weights)
    won = np.bincount(columns.best(field.reach), weights, len(counts))

    at_labels = np.log1p(multiply(labelled.weights, field.reach) / _FAINT_REACH)
    at_others = rows.totals(at_labels * (rows.classes != codes[:, None]), np.ones(len(codes), np.float32))
    at_others /= np.maximum(len(codes) - counts, 1)

    radii = squared_lengths(cloud.graph.anchors - weights @ cloud.graph.anchors) + 1e-30
    inward = -np.log(np.clip(radii[labelled.nearest] / (weights @ radii), 0.1, 1))
    hubness = 2 * cloud.noisiness**0.5 * np.bincount(codes, inward, len(counts)) / np.maximum(counts, 1)
    return np.where(counts > 0, entropy + np.log(won + 1e-3) / 6 - at_others - hubness, -np.inf)


def _central(field: Field, labelled: LabelledRows) -> tuple[int, float] | None:
    """In many dimensions, a class towards which the rows' mean lies far from the mean of lone labels.

    Among equal classes the squared distance between those means is χ² distributed, about 1/c of a row's.
    """
    cloud, n_classes = field.cloud, len(labelled)
    if cloud.noisiness < 1 or field.per_class > 1 or not 2 * _FEWEST_OTHERS < n_classes <= labelled.n_classes:
        return None
    anchors = cloud.graph.anchors
    points = labelled.points(anchors) - field.weights @ anchors
    mean = points.mean(axis=0)
    excess = n_classes * (mean @ mean) / (squared_lengths(points).mean() + 1e-30) - 1
    # A long tail moves the mean too, but less.
    if excess < max(3 * (2 / cloud.dimension) ** 0.5, _LEAST_SHIFT * n_classes):
        return None
    return int(labelled.codes[(points @ mean).argmin()]), 0.5


def _passed(closeness: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each anchor, the share of the rows that are closer."""
    order, passed = np.argsort(-closeness), np.empty(len(closeness), np.float32)
    passed[order] = weights[order].cumsum() - weights[order]
    return passed
