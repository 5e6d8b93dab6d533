"""Which rows to label next, and which labels to check. Both read the row cache, never the features."""

from collections.abc import Sequence

import numpy as np

from hidegl_dask.estimators.inputs import columns_of
from hidegl_dask.estimators.positions import identify, positions_of, unreserved
from hidegl_dask.estimators.settings import require_count
from hidegl_dask.estimators.state import Solution, State, Structure
from hidegl_dask.estimators.validation import OwnLabels, second_opinions
from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.trust.classifier import NONE_KNOWN
from hidegl_dask.maths.trust.coverage import coordinates, cover, graph_places, need_of_label
from hidegl_dask.maths.trust.pool import Pool, pool_of
from hidegl_dask.passes.tasks import constant, fetch, gathered, task, total
from hidegl_dask.storage.source import as_tuple

MAX_SUGGESTIONS = 10_000
_SMALLEST_POOL = 4096

Table = dict[str, np.ndarray]


def suggest(state: State, count: int) -> np.ndarray:
    """One pass gathers a pool of typical unlabelled rows, and one task chooses among them."""
    require_count(0, MAX_SUGGESTIONS, n=count)
    solution, cache = state.solution, state.rows
    known, batches = solution.known if solution else NONE_KNOWN, cache.placements
    size = max(len(state.structure.graph.anchors), 2 * count, _SMALLEST_POOL)
    # An audit stays fair only while the model does not learn from its rows.
    barred = np.unique(np.concatenate([known.rows, *(audit.rows for audit in state.history.audits)]))
    pools = [
        task(pool_of, part, start, barred[slice(*barred.searchsorted((start, stop)))] - start, size)
        for part, (start, stop) in zip(batches.parts, batches.bounds(), strict=True)
    ]
    labelled = batches.take(known.rows) if len(known.rows) else None
    return fetch(gathered(_choose, cache.structure, total(pools), constant(solution), labelled, count))[0]


def suspects(state: State, count: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their positions, the classes that they were given, and those that the other labels point to."""
    if count is not None:
        require_count(0, n=count)
    own, classes = OwnLabels.of(state), state.solved.classes
    held_out = second_opinions(state, own)
    listed = held_out.doubts(count, own.known.clumps)
    positions = positions_of(own.known.rows[listed], state.rows.index)
    return positions, classes[own.known.codes[listed]], classes[held_out.predicted[listed]]


def rows_table(state: State, positions: np.ndarray, show: Sequence[str], facts: Table | None = None) -> Table:
    """These rows as columns for a person: where they are, any `facts`, and the features' columns `show`."""
    table = identify(positions, state.rows.index) | (facts or {})
    shown = columns_of(state.structure.origin, as_tuple(show), table["row"]) if show else {}
    return table | {unreserved(name, table): values for name, values in shown.items()}


def suspects_table(state: State, show: Sequence[str]) -> Table:
    positions, given, likely = suspects(state, None)
    return rows_table(state, positions, show, {"labelled": given, "looks like": likely})


def _choose(
    structure: Structure, pool: Pool, solution: Solution | None, labelled: Placement | None, count: int
) -> np.ndarray:
    if len(pool.rows) == 0:
        return pool.rows
    anchor_tree, anchors = structure.graph.anchor_tree, pool.placement.nearest[:, 0]
    places = graph_places(structure.diffusion_map.walk, structure.hierarchies.places)
    points = coordinates(anchor_tree, places, pool.placement)
    weights, covered = structure.graph.mass[anchors] / np.bincount(anchors)[anchors], points[:0]
    if solution is not None:
        verdicts = solution.classifier(structure).verdicts(pool.placement, runners_up=1)
        weights *= need_of_label(verdicts["confidence"], verdicts["confidence_2"], verdicts["novelty"])
    if labelled is not None and labelled.present.any():
        # One label stands for all those of its anchor, so that the cost does not grow with the labels.
        labelled = labelled[labelled.present]
        covered = coordinates(
            anchor_tree, places, labelled[np.unique(labelled.nearest[:, 0], return_index=True)[1]]
        )
    return pool.rows[cover(points, weights, covered, count, anchor_tree.settings.seed + len(covered))]
