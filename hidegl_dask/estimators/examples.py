"""`examples=`: labelled rows from outside the collection. They guide its classes, but are not among them."""

from dataclasses import dataclass, replace
from operator import getitem
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.inputs import open_for
from hidegl_dask.estimators.state import PlacedExamples, RowCache, Structure
from hidegl_dask.maths.alignment import LabelledPoints, align, for_examples
from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.features.projection import Points
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.passes import projecting
from hidegl_dask.passes.memory import WorkerLimits
from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.tasks import fetch, field, gathered, task
from hidegl_dask.reading import Features, FeatureSchema, Labels, match_classes, read_labels
from hidegl_dask.reading.labels.classes import classes_and_codes
from hidegl_dask.storage.source import listed

MOST_EXAMPLES = 20_000
"""A larger reference is thinned, to an equal number for each of its larger classes."""

_TRANSFER = {"transfer": "yes"}


@dataclass(frozen=True)
class Examples:
    features: Features
    labels: Labels
    """Of the rows that are used, in the classes of the whole model."""


def preferred_reading(examples: Any, limits: WorkerLimits) -> FeatureSchema | None:
    """How to open the collection: by its genes, if the examples are an atlas that has genes."""
    if examples is None:
        return None
    wanted = FeatureSchema(chosen=_TRANSFER)
    matrix = open_for(limits, *_pair(examples), wanted).chosen.get("matrix")
    return wanted if matrix and not matrix.startswith("obsm/") else None


def read_examples(
    examples: Any, labels: Labels | None, schema: FeatureSchema, limits: WorkerLimits
) -> tuple[Labels, Examples]:
    """The real labels, which may be none, and the examples, both in the classes that either names."""
    X, y = _pair(examples)
    try:
        features = open_for(limits, X, y, replace(schema, chosen={**schema.chosen, **_TRANSFER}))
        given = read_labels(y, features.index, min_classes=1)
    except InputError as error:
        raise InputError(f"The examples cannot be used. {error}") from None
    if features.n_features != schema.n_features:
        raise InputError(
            f"The examples have {features.n_features:,} features, and X has {schema.n_features:,}."
        )

    labels = labels or Labels(given.rows[:0], given.codes[:0], given.classes[:0])
    new = given.classes[match_classes(given.classes, labels.classes) < 0]
    is_mixed = len(labels.classes) > 0 and (labels.classes.dtype.kind == "U") != (new.dtype.kind == "U")
    names = np.array([*labels.classes.tolist(), *new.tolist()], object)
    classes, codes = classes_and_codes(names, is_mixed, lambda _: "the examples")
    if len(classes) < 2:
        raise InputError(
            f"The labels and examples have only one class, {classes[0].item()!r}. Give two or more."
        )
    kept = _thinned(given.codes)
    used = Labels(given.rows[kept], match_classes(given.classes, classes)[given.codes[kept]], classes)
    return replace(labels, codes=codes[labels.codes], classes=classes), Examples(features, used)


def place(cache: RowCache, examples: Examples, labels: Labels) -> PlacedExamples:
    """Project the examples and move them onto the rows. The real `labels` have a say in where."""
    given, features = examples.labels, examples.features
    inside = [
        given.rows[slice(*np.searchsorted(given.rows, span))] - span[0]
        for span in spans(features.index.sizes)
    ]
    blocks = [
        task(getitem, block, some) for block, some in zip(features.blocks, inside, strict=True) if len(some)
    ]
    projection = gathered(for_examples, field(cache.structure, "projection"))
    sizes, (rank,) = [len(some) for some in inside if len(some)], fetch(field(projection, "rank"))
    points = projecting.project(blocks, sizes, projection, rank).take(np.arange(len(given.rows)))
    placement = cache.placements.take(labels.rows)
    (placed,) = fetch(gathered(_aligned, cache.structure, points, given.codes, labels, placement))

    notes = [f"{len(given.rows):,} examples from outside the rows guide the classes."]
    notes += [f"Examples: {note}" for note in features.notes()]
    if absent := given.classes[np.setdiff1d(given.codes, np.r_[placed.codes, labels.codes])].tolist():
        notes.append(f"No rows resemble the examples of {listed(absent)}, so none is given that class.")
    return PlacedExamples(placed, tuple(notes))


def _pair(examples: Any) -> tuple[Any, Any]:
    if not isinstance(examples, tuple | list) or len(examples) != 2:
        raise InputError("examples must be a pair: (features, classes).")
    return examples[0], examples[1]


def _thinned(codes: np.ndarray) -> np.ndarray:
    """The sorted places of at most about `MOST_EXAMPLES` of these."""
    sizes = np.bincount(codes)
    most = max(1, MOST_EXAMPLES // len(sizes)) if len(codes) > MOST_EXAMPLES else len(codes)
    members = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    return np.sort(np.concatenate([thinned(each, most) for each in members]))


def _aligned(
    structure: Structure, points: Points, codes: np.ndarray, labels: Labels, placement: Placement
) -> LabelledPoints:
    if not points.present.any():
        raise InputError("None of the examples has any features.")
    graph = structure.graph
    rows = graph.anchor_tree.points(placement) if len(placement) else graph.anchors[:0]
    real = LabelledPoints.of(rows, labels.codes)[placement.present]
    examples = LabelledPoints.of(points.coordinates, codes)[points.present]
    placed = align(
        examples, real, len(labels.classes), structure.projection, graph, structure.diffusion_map.walk
    )
    if len(placed) + len(real) == 0:
        raise InputError("No rows resemble any of the examples. Were their features made in the same way?")
    return placed
