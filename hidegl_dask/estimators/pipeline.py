"""The algorithm, from features to classes.

`stage(name, function, *args)` calls the function; `run.py` times it, and resumes it from a checkpoint.
`gathered(function, *args)` runs a k-sized step in one task, and the functions of `passes` run on every chunk.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.run import Stage
from hidegl_dask.estimators.settings import PropagationSettings, class_shares
from hidegl_dask.estimators.state import Origin, PlacedExamples, RowCache, Solution, State, Structure
from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.labelled import LabelledRows, evidence_of
from hidegl_dask.maths.anchoring.offsets import decode
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.context import Context
from hidegl_dask.maths.context.polygons import weigh_polygons
from hidegl_dask.maths.features.projection import Points, Projection
from hidegl_dask.maths.inference.l_system import PUBLISHED_FIDELITY, LSystem, pose, with_prior
from hidegl_dask.maths.inference.scores import Scores, anchor_classes
from hidegl_dask.maths.inference.walk import build_walk
from hidegl_dask.maths.numerics.threads import together
from hidegl_dask.maths.prior import FIDELITY, DiffusionMap, Prior, estimate_prior
from hidegl_dask.maths.prior.columns import column_count
from hidegl_dask.maths.prior.diffusion_map import sharpened_walk
from hidegl_dask.maths.trust.accuracy import Result, assess, sample_rows
from hidegl_dask.maths.trust.classifier import Known
from hidegl_dask.maths.trust.clumps import find_clumps
from hidegl_dask.maths.trust.groups import Seeds
from hidegl_dask.maths.trust.hierarchy import build_hierarchies
from hidegl_dask.maths.trust.holdout import HeldOut
from hidegl_dask.maths.trust.novelty import measure_novelty
from hidegl_dask.passes import anchoring, projecting
from hidegl_dask.passes.batches import Batches
from hidegl_dask.passes.context import Pixels, project_in_context, sample_with_context
from hidegl_dask.passes.solving import conjugate_gradients, restricted_solve
from hidegl_dask.passes.tasks import constant, fetch, field, gathered, keep, side_by_side, task
from hidegl_dask.passes.windows import map_axes
from hidegl_dask.reading import Features, Labels, RowIndex
from hidegl_dask.storage.row_index import keep_ids

Infer = Callable[[RowCache, Delayed, np.ndarray], Delayed]
"""A method's own step: the `Inference` for some `LabelledRows` of these classes."""

_SMALL_INPUT_BYTES = 2**27


def build_graph(features: Features, origin: Origin, settings: GraphSettings, stage: Stage) -> State:
    """The half that never sees a label: the anchors C, their tree G, the weights Z, and ZᵀZ."""
    sampled, features = _two_reads(features)
    projection = stage("sampling", _sample, sampled, settings)
    points, index = stage("projecting", project, features, projection), features.index
    del sampled, features
    seeds = stage("seeding anchors", anchoring.seed, points, projection, settings)
    anchor_tree = stage("refining anchors", anchoring.refine, points, seeds, settings)
    placements = stage("placing rows", anchoring.place(points, anchor_tree).kept)
    del points  # They take more room than all that follows.
    return stage("linking anchors", _link, origin, index, projection, anchor_tree, placements)


def solve(cache: RowCache, labels: Labels, infer: Infer, examples: PlacedExamples | None = None) -> Solution:
    """The half that never reads the features: the scores F, and how far to trust them."""
    placement = cache.placements.take(labels.rows)
    labelled = gathered(labelled_rows, cache.structure, placement, labels, constant(examples))
    inference = infer(cache, labelled, labels.classes)
    sample = cache.placements.take(sample_rows(cache.placements.n_rows, labels.rows))
    lone = examples.points.lone if examples else np.zeros(0, bool)
    (solution,) = fetch(gathered(_calibrated, cache.structure, labels, labelled, lone, inference, sample))
    return replace(solution, examples=examples)


def propagate(
    settings: PropagationSettings, cache: RowCache, labelled: Delayed, classes: np.ndarray
) -> Delayed:
    """HiDeGL's `Infer`: minimise trace(FᵀLF) + (λ2/2)|F - Y|² on the graph W = Z M Zᵀ."""
    graph, diffusion_map = field(cache.structure, "graph"), field(cache.structure, "diffusion_map")
    walk = task(build_walk, graph, settings.damping, settings.tree_weight, settings.approximate)
    fidelity = settings.fidelity or (FIDELITY if settings.informed else PUBLISHED_FIDELITY)
    if settings.restricted:
        scores = restricted_solve(cache.placements, graph, walk, labelled, fidelity)
        return gathered(_inference, graph, scores, None, fidelity)

    system = task(pose, graph, walk, task(LabelledRows.without_examples, labelled), fidelity)
    if settings.informed:
        shares = class_shares(settings.class_prior, classes)
        guess = task(estimate_prior, graph, diffusion_map, labelled, shares, whole_worker=True)
        prior, system = side_by_side(guess, system)
        system, n_columns = gathered(LSystem.informed, system, prior), column_count(len(classes))
    else:
        prior, (system,), n_columns = None, side_by_side(system), len(classes)
    scores = conjugate_gradients(cache.placements, field(graph, "anchor_tree"), system, n_columns)
    return gathered(_inference, graph, scores, prior, fidelity)


@dataclass(frozen=True)
class Inference:
    """What a method makes of one set of labels."""

    scores: Scores
    prior: Prior | None
    chosen: dict[str, Any]


def project_rows(features: Features, projection: Delayed, rank: int, context: Context | None) -> Batches:
    """Not yet computed. Rows that are not the pixels of a map have no neighbours, and stand alone."""
    if context and (pixels := _pixels(features)):
        return project_in_context(pixels, projection, context)
    return projecting.project(features.blocks, features.index.sizes, projection, rank)


def labelled_rows(
    structure: Structure, placement: Placement, labels: Labels, examples: PlacedExamples | None = None
) -> LabelledRows:
    """The labelled rows that have features, and then any examples."""
    known = Known(labels.rows, labels.codes, labels.clumps)[placement.present]
    for name in labels.classes[np.setdiff1d(labels.codes, known.codes)].tolist():
        raise InputError(f"No row labelled {name!r} has any features. Label another row of that class.")
    anchor_tree, placement = structure.graph.anchor_tree, placement[placement.present]
    codes = known.codes
    clumps = clumps_of(structure, placement, known) if len(codes) else codes
    evidence = weigh_polygons(evidence_of(clumps), codes, known.clumps)
    if examples and len(outside := examples.points):
        points = Points(outside.coordinates, np.zeros(len(outside), np.float32))
        placement = placement.followed_by(anchor_tree.place(points))
        codes, evidence = np.r_[codes, outside.codes], np.r_[evidence, outside.strength.astype(np.float32)]
        clumps = np.r_[clumps, clumps.max(initial=-1) + 1 + np.unique(outside.clumps, return_inverse=True)[1]]
    z, offsets = anchor_tree.z(placement), decode(placement.offsets, anchor_tree.spread)
    n_classes, n_examples = len(labels.classes), len(codes) - len(known.codes)
    return LabelledRows(z, placement.nearest[:, 0], offsets, codes, clumps, evidence, n_classes, n_examples)


def _pixels(features: Features) -> Pixels | None:
    axes = map_axes(features.index.dims)
    return axes and Pixels(features.blocks, features.index.sizes, features.index.tiles, axes)


def _two_reads(features: Features) -> tuple[Features, Features]:
    """The features for the sample, and for the projection. Small ones are held, and so read only once."""
    if len(features.index.sizes) * features.task_bytes <= _SMALL_INPUT_BYTES:
        held = replace(features, make_blocks=lambda: keep(features.blocks))
        return held, held
    # A copy makes its own tasks. A scheduler would run those that it knows from the sample first, and
    # each block would wait in memory for the rest of its batch.
    return replace(features), features


def _sample(features: Features, settings: GraphSettings) -> Delayed:
    pixels = _pixels(features) if settings.context else None
    if pixels and (projection := sample_with_context(pixels, features.n_features, settings)) is not None:
        return projection
    return projecting.sample_projection(features.blocks, features.index.sizes, features.n_features, settings)


def project(features: Features, projection: Delayed) -> Batches:
    rank, context = fetch(field(projection, "rank"), field(projection, "context"))
    return project_rows(features, projection, rank, context).kept()


def clumps_of(structure: Structure, placement: Placement, known: Known) -> np.ndarray:
    return find_clumps(structure.graph, placement, known.codes, known.clumps)


def _link(
    origin: Origin, index: RowIndex, projection: Delayed, anchor_tree: Delayed, placements: Batches
) -> State:
    structure = gathered(structure_of, origin, projection, anchoring.connect(placements, anchor_tree))
    index = index if index.ids is None else replace(index, ids=keep_ids(index.ids))
    return State(fetch(structure)[0], cache=RowCache(placements, index, structure))


def structure_of(origin: Origin, projection: Projection, graph: Graph) -> Structure:
    walk, degrees, weights = sharpened_walk(graph)
    diffusion_map, hierarchies = together(
        lambda: DiffusionMap.of(walk, degrees, weights), lambda: build_hierarchies(graph, walk)
    )
    return Structure(origin, projection, graph, diffusion_map, hierarchies)


def _inference(graph: Graph, scores: Scores, prior: Prior | None, fidelity: float) -> Inference:
    chosen: dict[str, Any] = {"fidelity": float(fidelity)}
    if prior is None:
        return Inference(scores, None, chosen)
    scores = with_prior(scores, prior, fidelity, graph.anchor_tree)
    return Inference(scores, prior, prior.chosen | chosen)


def _calibrated(
    structure: Structure,
    labels: Labels,
    labelled: LabelledRows,
    lone: np.ndarray,
    inference: Inference,
    sample: Placement,
) -> Solution:
    """`lone` marks the examples that do not vouch for the rows around them."""
    graph, diffusion_map, hierarchies = structure.graph, structure.diffusion_map, structure.hierarchies
    scores, prior, given = inference.scores, inference.prior, anchor_classes(graph, inference.scores)
    firm = labelled[np.r_[np.ones(len(labelled) - len(lone), bool), ~lone]]
    seeds = Seeds.of(firm.nearest, firm.codes, firm.clumps, len(labels.classes))
    novelty = measure_novelty(graph, diffusion_map.walk, hierarchies, given, seeds)
    result = Result(graph, diffusion_map, hierarchies.places, labelled, prior, given)
    return Solution(
        labels.classes,
        Known(labels.rows, labels.codes, labels.clumps),
        scores,
        inference.chosen,
        assess(result, scores, sample),
        novelty,
        held_out=HeldOut.of(prior, labelled) if prior else None,
    )
