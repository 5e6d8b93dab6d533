"""The part of the algorithm that never sees a label: from features to the graph."""

from dataclasses import replace

from hidegl_dask.estimators.checkpoint import Checkpoint
from hidegl_dask.estimators.fitted import Origin, RowCache, Structure
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.features.projection import Projection
from hidegl_dask.maths.prior import label_free
from hidegl_dask.maths.recipe import Recipe
from hidegl_dask.passes import anchoring, projecting
from hidegl_dask.passes.tasks import fetch, field, gathered, keep
from hidegl_dask.progress import Clock
from hidegl_dask.reading import Features, RowIndex


def build(
    features: Features, origin: Origin, recipe: Recipe, checkpoint: Checkpoint, clock: Clock
) -> tuple[Structure, RowCache]:
    blocks, sizes = features.blocks, features.index.sizes
    projection, backbone = checkpoint.anchors()

    if projection is None:
        with clock.stage("sampling"):
            projection = projecting.sample_projection(blocks, sizes, features.n_features, recipe)
    with clock.stage("projecting"):
        points = projecting.project(blocks, sizes, projection, *fetch(field(projection, "rank"))).kept()

    if backbone is None:
        with clock.stage("seeding anchors"):
            backbone = anchoring.seed(points, projection, recipe)
        with clock.stage("refining anchors"):
            backbone = anchoring.refine(points, backbone, recipe)
            checkpoint.save_anchors(projection, backbone)

    with clock.stage("placing rows"):
        placements = anchoring.place(points, backbone).kept()
    with clock.stage("linking anchors"):
        structure = gathered(_structure, origin, projection, anchoring.connect(placements, backbone))
        return fetch(structure)[0], RowCache(placements, _with_kept_ids(features.index), structure)


def _structure(origin: Origin, projection: Projection, graph: Graph) -> Structure:
    return Structure(origin, projection, graph, label_free(graph))


def _with_kept_ids(index: RowIndex) -> RowIndex:
    return index if index.ids is None else replace(index, ids=tuple(keep(index.ids)))
