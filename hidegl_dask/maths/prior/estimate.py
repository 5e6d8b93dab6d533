"""The first guess, from the labels to each row's log-odds:

    odds = w1 · field + w2 · planes + w3 · bumps + the classes' shares and widths

The planes and bumps are fitted to the labels alone, and the field brings in the unlabelled rows. Labels that
are held out choose the weights.
"""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.labelled import FOLDS, LabelledRows, deal_folds
from hidegl_dask.maths.numerics.softmax import softmax
from hidegl_dask.maths.numerics.sparse import multiply
from hidegl_dask.maths.numerics.threads import spread_over
from hidegl_dask.maths.prior import pooling
from hidegl_dask.maths.prior.columns import Columns, choose_columns
from hidegl_dask.maths.prior.diffusion_map import DiffusionMap
from hidegl_dask.maths.prior.field import Cloud, Field
from hidegl_dask.maths.prior.rule import Bumps, Space, fit_bumps, fit_planes
from hidegl_dask.maths.prior.shares import read_shares, share_odds
from hidegl_dask.maths.prior.stiffness import SolvedField, best_field, borders_of

FIDELITY = 30.0
"""λ2. The guess is smooth already, so the L system need add little."""
ODDS_PER_SHARE = 6.0
"""The log-odds that one unit of Y_u stands for."""

_ENOUGH_HELD_OUT = 1000
_ROUNDS_IN_FOLDS = 3
_LONGEST_ODDS = 48


@dataclass(frozen=True)
class Prior:
    """Y_u = Z · guess + offsets · slopes. It is linear in the log-odds, so a plane stays a plane."""

    columns: Columns
    guess: np.ndarray
    """k x m, with rows that sum to 1."""
    slopes: np.ndarray
    """r x c"""
    held_out: np.ndarray
    """l x m probabilities without each label's clump; NaN for a label that was not held out."""
    held_out_classes: np.ndarray
    """l x m: the classes of those."""
    shares: np.ndarray
    chosen: dict[str, float | str]


def estimate_prior(
    graph: Graph,
    diffusion_map: DiffusionMap,
    labelled: LabelledRows,
    known_shares: np.ndarray | None,
    hold_out_all: bool = False,
) -> Prior:
    """Unless `hold_out_all`, only as many folds are run as it takes to choose the weights."""
    cloud = Cloud.of(graph, diffusion_map)
    space, columns = Space.of(cloud), choose_columns(diffusion_map.walk, cloud.blurred, labelled)
    planes, bumps = fit_planes(space, columns, labelled), fit_bumps(space, columns, labelled)
    field, by_planes = Field.of(cloud, columns, labelled), planes.odds(space.anchors, columns)
    solved = best_field(field, *read_shares(field, labelled, by_planes, known_shares))
    shares = solved.shares

    def terms_of(fold: np.ndarray | None) -> np.ndarray:
        if fold is None:
            return np.stack([solved.odds, by_planes, bumps.odds(space.anchors)])
        return _held_out_terms(space, field, bumps, solved, labelled[~fold], labelled[fold])

    folds = deal_folds(labelled.codes, labelled.clumps, seed=0)
    folds = folds if hold_out_all else folds[: 1 + int(_ENOUGH_HELD_OUT * FOLDS / field.counts.sum())]
    terms, *by_fold = spread_over(terms_of, [None, *folds])
    tried = np.concatenate([np.zeros(0, int), *map(np.flatnonzero, folds)])
    held_terms, rows = np.concatenate([terms[:, :0], *by_fold], axis=1), columns[labelled.nearest]

    gain = solved.borders.gain_over(borders_of(field, by_planes), cloud.dimension)
    expected = pooling.expected_weights(solved.is_stiff, gain, field.per_class)
    weights = pooling.fit_weights(held_terms, rows[tried], labelled[tried], expected)
    odds = pooling.pool(terms, weights) + field.out_of_range
    by_share = share_odds(field, shares, labelled, odds) * (1 - weights[0] / (weights.sum() + 1e-9))
    by_share[field.counts == 0] = -_LONGEST_ODDS

    held_out = np.full(rows.classes.shape, np.nan, np.float32)
    held_out[tried] = softmax(pooling.pool(held_terms, weights) + rows[tried].lay_out(by_share))
    odds += columns.lay_out(by_share)
    odds = np.maximum(odds - odds.max(axis=1, keepdims=True), -_LONGEST_ODDS)
    slopes = float(weights[1]) * (planes.slopes * space.scales).T
    chosen = {
        f"weight_{name}": round(weight, 3)
        for name, weight in zip(pooling.TERMS, weights.tolist(), strict=True)
    }
    return Prior(
        columns,
        _centred(odds) + 1 / columns.width,
        _centred(slopes),
        held_out,
        rows.classes,
        shares.of_class,
        {"field": "stiff" if solved.is_stiff else "supple", "gain": round(gain, 3), **chosen},
    )


def _held_out_terms(
    space: Space,
    field: Field,
    bumps: Bumps,
    solved: SolvedField,
    seen: LabelledRows,
    unseen: LabelledRows,
) -> np.ndarray:
    """terms x unseen rows x m, from the `seen` labels alone."""
    columns, planes = field.columns, fit_planes(space, field.columns, seen)
    field = Field.of(field.cloud, columns, seen)
    terms = (
        multiply(unseen.weights, field.solve(solved.shares, solved.is_stiff, _ROUNDS_IN_FOLDS)),
        planes.odds(space.place(unseen), columns[unseen.nearest]),
        bumps.without(unseen.clumps).odds(multiply(unseen.weights, space.anchors)),
    )
    return np.stack(terms, dtype=np.float32)


def _centred(odds: np.ndarray) -> np.ndarray:
    return (odds - odds.mean(axis=1, keepdims=True)) / ODDS_PER_SHARE
