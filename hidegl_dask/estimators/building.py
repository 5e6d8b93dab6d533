"""The part of the algorithm that never sees a label: from features to the graph."""

from dataclasses import replace

from hidegl_dask.estimators.checkpoint import Checkpoint
from hidegl_dask.estimators.fitted import Origin, RowCache, Structure
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.features.projection import Projection
from hidegl_dask.maths.prior import build_diffusion_map
from hidegl_dask.passes import anchoring, projecting
from hidegl_dask.passes.tasks import fetch, field, gathered, keep
from hidegl_dask.progress import Clock
from hidegl_dask.reading import Features, RowIndex


def build(
    features: Features, origin: Origin, settings: GraphSettings, checkpoint: Checkpoint, clock: Clock
) -> tuple[Structure, RowCache]:
    blocks, sizes = features.blocks, features.index.sizes
    projection, anchor_tree = checkpoint.anchors()

    if projection is None:
        with clock.stage("sampling"):
            projection = projecting.sample_projection(blocks, sizes, features.n_features, settings)
    with clock.stage("projecting"):
        points = projecting.project(blocks, sizes, projection, *fetch(field(projection, "rank"))).kept()

    if anchor_tree is None:
        with clock.stage("seeding anchors"):
            anchor_tree = anchoring.seed(points, projection, settings)
        with clock.stage("refining anchors"):
            anchor_tree = anchoring.refine(points, anchor_tree, settings)
            checkpoint.save_anchors(projection, anchor_tree)

    with clock.stage("placing rows"):
        placements = anchoring.place(points, anchor_tree).kept()
    with clock.stage("linking anchors"):
        structure = gathered(_structure, origin, projection, anchoring.connect(placements, anchor_tree))
        return fetch(structure)[0], RowCache(placements, _with_kept_ids(features.index), structure)


def _structure(origin: Origin, projection: Projection, graph: Graph) -> Structure:
    return Structure(origin, projection, graph, build_diffusion_map(graph))


def _with_kept_ids(index: RowIndex) -> RowIndex:
    return index if index.ids is None else replace(index, ids=tuple(keep(index.ids)))
