"""Which rows to label next, and which labels to check. Both read the row cache, never the features."""

import numpy as np

from hidegl_dask.estimators.answering import labelled_rows
from hidegl_dask.estimators.fitted import Answer, Inference, RowCache, Structure
from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.trust.calibration import Calibration
from hidegl_dask.maths.trust.classifier import NONE_KNOWN, Known
from hidegl_dask.maths.trust.coverage import cover, embed, need_of_label
from hidegl_dask.maths.trust.doubts import second_opinions
from hidegl_dask.maths.trust.novelty import measure_distance
from hidegl_dask.maths.trust.pool import Pool, pool_of
from hidegl_dask.maths.trust.slow_modes import clusteredness
from hidegl_dask.passes.tasks import constant, fetch, gathered, task, total

_SMALLEST_POOL = 4096


def suggest(cache: RowCache, answer: Answer | None, n_anchors: int, count: int) -> np.ndarray:
    """One pass gathers a pool of typical unlabelled rows, and one task chooses among them."""
    known, batches = answer.known if answer else NONE_KNOWN, cache.placements
    size = max(n_anchors, 2 * count, _SMALLEST_POOL)
    pools = [
        task(pool_of, part, start, known.within(start, stop).rows, size)
        for part, (start, stop) in zip(batches.parts, batches.bounds(), strict=True)
    ]
    labelled = batches.take(known.rows) if answer else None
    return fetch(gathered(_choose, cache.structure, total(pools), constant(answer), labelled, count))[0]


def suspects(cache: RowCache, answer: Answer, count: int | None) -> tuple[np.ndarray, ...]:
    """Rows, with the codes that they were given and those that the other labels point to."""
    placement = cache.placements.take(answer.known.rows)
    doubts = gathered(_doubt, cache.structure, placement, constant(answer.known), answer.classes, count)
    return fetch(doubts)[0]


def blank_answer(structure: Structure) -> Answer:
    """One class for every row, and novelty by distance alone."""
    k, novelty = len(structure.graph.mass), measure_distance(structure.graph)
    inference = Inference(Scores(np.zeros((k, 1), np.float32), np.ones(k, np.float32)), None, {})
    return Answer(np.zeros(1, np.int64), NONE_KNOWN, inference, Calibration(), novelty)


def _choose(
    structure: Structure, pool: Pool, answer: Answer | None, labelled: Placement | None, count: int
) -> np.ndarray:
    if len(pool.rows) == 0:
        return pool.rows
    anchor_tree, diffusion_map, anchors = (
        structure.graph.anchor_tree,
        structure.diffusion_map,
        pool.placement.nearest[:, 0],
    )
    places = embed(
        diffusion_map, clusteredness(diffusion_map, answer.inference.scores.numerator) if answer else 1
    )
    weights, covered = structure.graph.mass[anchors] / np.bincount(anchors)[anchors], places[:0]
    if answer is not None and labelled is not None:
        verdicts = answer.classifier(structure).verdicts(pool.placement)
        weights *= need_of_label(verdicts["confidence"], verdicts["novelty"])
        covered = anchor_tree.interpolate(labelled[labelled.present], places)
    points = anchor_tree.interpolate(pool.placement, places)
    return pool.rows[cover(points, weights, covered, count, anchor_tree.settings.seed + len(covered))]


def _doubt(
    structure: Structure, placement: Placement, known: Known, classes: np.ndarray, count: int | None
) -> tuple[np.ndarray, ...]:
    labelled = labelled_rows(structure, placement, known.codes, classes)
    chances, likely = second_opinions(structure.graph, structure.diffusion_map, labelled)
    listed = ~np.isnan(chances) & ((likely != labelled.codes) | (count is not None))
    order = np.flatnonzero(listed)[np.argsort(chances[listed], kind="stable")[:count]]
    return known.rows[placement.present][order], labelled.codes[order], likely[order]
