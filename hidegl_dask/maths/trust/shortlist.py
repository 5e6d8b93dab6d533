"""With many classes, a row is scored only for those that its anchors find likely."""

import numpy as np

from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.numerics.compiled import kernel, plain
from hidegl_dask.maths.numerics.pruning import largest_places
from hidegl_dask.maths.numerics.sparse import multiply

_MANY_CLASSES = 32
CLASSES_PER_ANCHOR = 8
CLASSES_PER_ROW = 16


def shortlist(graph: Graph, scores: Scores) -> np.ndarray | None:
    """k x 8: each anchor's likeliest classes, in order. None where every class is to be scored."""
    settings = graph.anchor_tree.settings
    if scores.numerator.shape[1] <= _MANY_CLASSES or settings.exact or settings.n_neighbors is None:
        return None
    return largest_places(scores.numerator, CLASSES_PER_ANCHOR)


def anchor_classes(graph: Graph, scores: Scores) -> np.ndarray:
    """A published variant's coefficients mean little one by one, so they are read as an anchor's rows do."""
    is_exact = graph.anchor_tree.settings.exact
    return (multiply(graph.overlap, scores.numerator) if is_exact else scores.numerator).argmax(axis=1)


def score_candidates(scores: Scores, likeliest: np.ndarray, rows: Placement) -> tuple[np.ndarray, np.ndarray]:
    """Each row's candidate classes and their `Scores.of`, both n x 16. Spare places have the score -inf."""
    classes = np.zeros((len(rows), CLASSES_PER_ROW), np.int32)
    values = np.full(classes.shape, -np.inf, np.float32)
    slopes = np.zeros((0, scores.numerator.shape[1])) if scores.slopes is None else scores.slopes
    _score(
        *map(
            plain, (rows.nearest, rows.weights, rows.offsets, likeliest, scores.numerator, scores.denominator)
        ),
        plain(slopes.T, np.float32),
        classes,
        values,
    )
    return classes, values


@kernel
def _score(
    nearest: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    likeliest: np.ndarray,
    numerator: np.ndarray,
    denominator: np.ndarray,
    slopes: np.ndarray,
    classes: np.ndarray,
    values: np.ndarray,
) -> None:
    """The candidates are the first choices of all a row's anchors, then their second choices, and so on."""
    taken_by = np.full(numerator.shape[1], -1)
    offset = np.empty(slopes.shape[1], np.float32)
    for i in range(len(nearest)):
        count, total = 0, np.float32(1e-30)
        for choice in range(likeliest.shape[1]):
            # Past the first few choices, only the nearest anchor is heard.
            for anchor in nearest[i, : nearest.shape[1] if choice < 3 else 1]:
                code = likeliest[anchor, choice]
                if taken_by[code] != i and count < classes.shape[1]:
                    taken_by[code], classes[i, count] = i, code
                    count += 1
        for j in range(nearest.shape[1]):
            total += weights[i, j] * denominator[nearest[i, j]]
        for axis in range(len(offset)):
            offset[axis] = offsets[i, axis]
        for place in range(count):
            code, score = np.uint32(classes[i, place]), np.float32(0)
            for axis in range(len(offset)):
                score += offset[axis] * slopes[code, axis]
            for j in range(nearest.shape[1]):
                score += weights[i, j] * numerator[np.uint32(nearest[i, j]), code]
            values[i, place] = score / total
