"""From the graph and the labels to the scores: the k x k steps in one task, the matvecs on the chunks."""

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.maths.inference.a_system import degree_overlap, solve_a
from hidegl_dask.maths.inference.l_system import LSystem, row_norms, smoothed_rows
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.inference.walk import Walk
from hidegl_dask.passes.batches import Batches
from hidegl_dask.passes.tasks import fetch, field, gathered, task

CLASSES_PER_BLOCK = 64
_MAX_PASSES = 200


def conjugate_gradients(cache: Batches, anchor_tree: Delayed, system: Delayed, n_classes: int) -> Delayed:
    """The `Scores` that solve an `LSystem`. The driver sees one flag for each step."""
    delta = gathered(getattr, system, "delta")
    solutions, residual, passes = [], 0.0, 0
    for start in range(0, n_classes, CLASSES_PER_BLOCK):
        state = first = gathered(LSystem.begin, system, slice(start, start + CLASSES_PER_BLOCK))
        for _ in range(_MAX_PASSES):
            product = cache.sum(smoothed_rows, anchor_tree, delta, task(LSystem.direction, system, state))
            state, passes = gathered(LSystem.advance, system, state, product), passes + 1
            if fetch(task(LSystem.settled, system, first, state))[0]:
                break
        rows = task(LSystem.row_residuals, system, first, state, whole_worker=True)
        measured = task(LSystem.relative_residual, system, rows, cache.sum(row_norms, anchor_tree, rows))
        residual, passes = max(residual, *fetch(measured)), passes + 1
        solutions.append(gathered(getattr, state, "solution"))
    return gathered(_scores, delta, residual, passes, *solutions)


def restricted_solve(
    cache: Batches, graph: Delayed, walk: Delayed, labelled: Delayed, fidelity: float
) -> Delayed:
    """The `Scores` of the A variant, after one pass for Zᵀ diag(deg) Z."""
    weighted = cache.sum(degree_overlap, field(graph, "anchor_tree"), task(Walk.degrees, walk, graph))
    return gathered(solve_a, graph, walk, weighted, labelled, fidelity)


def _scores(delta: np.ndarray, residual: float, passes: int, *solutions: np.ndarray) -> Scores:
    return Scores(np.hstack(solutions, dtype=np.float32), delta.astype(np.float32), residual, passes)
