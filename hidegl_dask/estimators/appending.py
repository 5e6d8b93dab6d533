"""More rows for a finished graph. The projection stays, and the old features are never read.

As a rule the new rows are placed among the old anchors and a few new ones. That costs the old rows nothing,
but leaves them with the anchors that they had. So once the rows have grown by a quarter, and while it costs
about as much as the new rows and the k x k steps do, all anchors are found anew from the row cache.
"""

from dataclasses import replace
from operator import getitem

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.estimators import pipeline
from hidegl_dask.estimators.run import Stage
from hidegl_dask.estimators.state import Origin, RowCache, State
from hidegl_dask.maths.anchoring import growth
from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree, Placement
from hidegl_dask.maths.anchoring.graph import Graph, graph_sums
from hidegl_dask.maths.features import drift
from hidegl_dask.maths.features.projection import Points
from hidegl_dask.passes import anchoring
from hidegl_dask.passes.batches import Batches
from hidegl_dask.passes.projecting import SAMPLE_CELLS
from hidegl_dask.passes.spilling import identity
from hidegl_dask.passes.tasks import fetch, field, gathered, task
from hidegl_dask.reading import Features
from hidegl_dask.storage.joined_index import joined

REBUILD_DUE = (
    "The projection was fitted to the first rows and misses much of the appended ones, so their classes are "
    "less sure. A rebuild is due: fit again, to all the rows."
)

_SAMPLE_ROWS = 65_536
_RAW_SAMPLE_ROWS = 768
_RAW_SAMPLE_BLOCKS = 4
_GROWTH_BEFORE_ANCHORING_ANEW = 0.25
_ROWS_AS_DEAR_AS_THE_ANCHORS = 131_072


def append(state: State, features: Features, added: Origin, stage: Stage) -> State:
    """The state with the rows of `features` after its own, and no solution yet."""
    old, cache = state.structure, state.rows
    if old.origin.holds(added):
        raise InputError(f"The model already has the rows of {added.location}.")
    index = joined(cache.index, features.index)
    projection = field(cache.structure, "projection")

    points = stage("projecting", pipeline.project, features, projection)
    sample = _sample(points, old.graph.anchor_tree.settings.seed)
    notes = [REBUILD_DUE] if _has_drifted(old.graph, projection, features, sample) else []
    if cache.index.ids is None and features.index.ids is not None:
        notes.append("The model's rows have no ids, so the appended rows are known by position too.")
    added = replace(added, notes=(*added.notes, *notes))
    origin = replace(
        old.origin,
        n_rows=index.n_rows,
        notes=tuple(dict.fromkeys(old.origin.notes + added.notes)),
        appended=(*old.origin.appended, added),
        n_late=old.origin.n_late + added.n_rows,
    )

    same_parts = {"ids": cache.stored_as.get("ids", ()) if index.id_dtype == cache.index.id_dtype else ()}
    if _should_anchor_anew(old.graph.anchor_tree, origin):
        origin = replace(origin, n_late=0)
        graph, placements = _anchor_anew(state, points, stage)
    else:
        graph, placements = _grow(cache, points, sample, stage)
        same_parts["batches"] = cache.stored_as.get("batches", ())
    structure = stage("linking anchors", gathered, pipeline.structure_of, origin, projection, graph)
    cache = RowCache(placements, index, structure, same_parts)
    return State(fetch(structure)[0], history=state.history, cache=cache, revision=state.revision)


def _has_drifted(graph: Graph, projection: Delayed, features: Features, sample: Delayed) -> bool:
    sizes = features.index.sizes
    chosen = np.unique(np.linspace(0, len(sizes) - 1, _RAW_SAMPLE_BLOCKS).astype(int)).tolist()
    wanted = min(_RAW_SAMPLE_ROWS, SAMPLE_CELLS // features.n_features)
    step = -(-sum(sizes[block] for block in chosen) // wanted)
    raw = [task(getitem, features.blocks[block], slice(None, None, step)) for block in chosen]
    tests = (
        task(drift.loses_more, sample, np.average(graph.discarded, weights=graph.mass)),
        task(drift.drops_a_strong_direction, projection, graph.anchor_tree.spread, *raw),
    )
    return any(fetch(*tests))


def _should_anchor_anew(anchor_tree: AnchorTree, origin: Origin) -> bool:
    """Each time rounds the old rows once more, which is another reason to do it seldom."""
    n_neighbors = anchor_tree.settings.n_neighbors
    if n_neighbors is None or n_neighbors > len(anchor_tree.anchors):
        return True  # Every old row would have a weight on a new anchor.
    has_grown = origin.n_late >= _GROWTH_BEFORE_ANCHORING_ANEW * (origin.n_rows - origin.n_late)
    return has_grown and origin.n_rows <= max(_ROWS_AS_DEAR_AS_THE_ANCHORS, 3 * origin.appended[-1].n_rows)


def _grow(cache: RowCache, points: Batches, sample: Delayed, stage: Stage) -> tuple[Delayed, Batches]:
    graph = field(cache.structure, "graph")
    anchor_tree = stage("seeding anchors", gathered, growth.add_anchors, graph, sample, points.n_rows)
    placements = stage("placing rows", anchoring.place(points, anchor_tree).kept)
    graph = task(
        growth.link_more, graph, anchor_tree, placements.sum(graph_sums, anchor_tree), whole_worker=True
    )
    return graph, _followed_by(cache.placements, placements)


def _anchor_anew(state: State, points: Batches, stage: Stage) -> tuple[Delayed, Batches]:
    settings, structure = state.structure.graph.anchor_tree.settings, state.rows.structure
    old_points = state.rows.placements.map(_points, field(field(structure, "graph"), "anchor_tree"))
    points = _followed_by(old_points.kept(), points)
    seeds = stage("seeding anchors", anchoring.seed, points, field(structure, "projection"), settings)
    anchor_tree = stage("refining anchors", anchoring.refine, points, seeds, settings)
    placements = stage("placing rows", anchoring.place(points, anchor_tree).kept)
    return anchoring.connect(placements, anchor_tree), placements


def _sample(points: Batches, seed: int) -> Delayed:
    rows = np.random.default_rng(seed).choice(points.n_rows, min(points.n_rows, _SAMPLE_ROWS), replace=False)
    return gathered(identity, points.take(np.sort(rows)))


def _points(placement: Placement, anchor_tree: AnchorTree) -> Points:
    is_dense = anchor_tree.settings.n_neighbors is None
    return Points(placement.coordinates if is_dense else anchor_tree.points(placement), placement.discarded)


def _followed_by(first: Batches, second: Batches) -> Batches:
    return Batches(
        [*first.parts, *second.parts], [*first.sizes, *second.sizes], first.is_kept and second.is_kept
    )
