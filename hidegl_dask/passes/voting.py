"""The results for a scene with context: each pixel is classified, and then its neighbours vote.

The rows that travel hold their coordinates, probabilities, novelty and nearest anchor, side by side.
"""

from functools import partial

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.context import Context
from hidegl_dask.maths.context.voting import VOTE_HALO, vote
from hidegl_dask.maths.trust.classifier import Chances, Classifier, Columns, Known
from hidegl_dask.passes.context import Pixels, in_windows


def ballots(classifier: Classifier, placement: Placement, known: Known) -> np.ndarray:
    points = classifier.anchor_tree.points(placement)
    points[~placement.present] = np.nan
    carried = classifier.novelty.of(placement), placement.nearest[:, 0]
    columns = points, classifier.probabilities(placement, known), *(each[:, None] for each in carried)
    return np.hstack(columns, dtype=np.float32, casting="unsafe")


def counted(pixels: Pixels, context: Context) -> list[Delayed]:
    """From blocks of `ballots`, blocks for `probabilities` or `verdicts`."""
    return in_windows(pixels, "vote", partial(_count, context), VOTE_HALO)


def probabilities(rows: np.ndarray) -> np.ndarray:
    return rows[:, :-2].copy()


def verdicts(rows: np.ndarray, min_confidence: float = 0, runners_up: int = 0) -> Columns:
    """As `Classifier.verdicts`."""
    chances = Chances(probabilities(rows), None, np.zeros(0))
    columns = chances.verdicts(rows[:, -2].copy(), min_confidence, min(runners_up, rows.shape[1] - 3))
    return columns | {"anchor": rows[:, -1].astype(np.int32)}


def _count(context: Context, window: np.ndarray) -> np.ndarray:
    carried = window[VOTE_HALO:-VOTE_HALO, VOTE_HALO:-VOTE_HALO, -2:]
    return np.concatenate([vote(context, window[..., :-2]), carried], axis=-1)
