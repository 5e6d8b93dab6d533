"""New rows: project them, place them among the anchors, and read their classes from the stored scores."""

from dataclasses import replace
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.pipeline import project_rows
from hidegl_dask.estimators.results import Results, as_array, class_names
from hidegl_dask.estimators.state import State, Structure
from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.trust.classifier import NONE_KNOWN, Classifier
from hidegl_dask.maths.trust.novelty import Novelty, measure_distance
from hidegl_dask.passes import anchoring
from hidegl_dask.passes.batches import Batches
from hidegl_dask.passes.tasks import constant, task
from hidegl_dask.passes.windows import map_axes
from hidegl_dask.reading import Features, match_classes, read_labels
from hidegl_dask.storage.row_index import take

# Up to here, starting Dask would cost more than it saves.
_ROWS_WITHOUT_DASK = 2048


def classes_of(state: State, features: Features) -> Any:
    if (few := _place_few(state.structure, features)) is not None:
        return class_names(state.classifier.verdicts(few)["label"], state.solved.classes)
    return results_for(state, features).labels()


def probabilities_of(state: State, features: Features) -> Any:
    if (few := _place_few(state.structure, features)) is not None:
        return _classifier(state, features).probabilities(few)
    return results_for(state, features).probabilities()


def novelty_of(state: State, features: Features) -> Any:
    if state.solution:
        return results_for(state, features).values("novelty")
    by_distance = constant(_for_rows(measure_distance(state.structure.graph), state.structure, features))
    index = features.index
    pieces = _place(state.structure, features).split(index.sizes)
    return as_array(
        [task(_novelty, by_distance, batch, span) for batch, span, _ in pieces], index, np.float32
    )


def accuracy_of(state: State, features: Features, y: Any, sample_weight: Any) -> float:
    index = features.index
    truth = read_labels(y, index, min_classes=1, known=state.solved.classes)
    weights = (
        None if sample_weight is None else _weights(sample_weight, index.n_rows, index.positions(truth.rows))
    )
    codes = take(results_for(state, features).column("label", now=False), index.sizes, truth.rows, np.int64)
    right = (codes == match_classes(truth.classes, state.solved.classes)[truth.codes]) & (codes >= 0)
    return float(np.average(right, weights=weights))


def results_for(state: State, features: Features) -> Results:
    classifier, placements = constant(_classifier(state, features)), _place(state.structure, features)
    return Results(
        placements,
        features.index,
        classifier,
        state.solved.classes,
        NONE_KNOWN,
        may_have_gaps=True,
        context=state.structure.projection.context,
    )


def _classifier(state: State, features: Features) -> Classifier:
    return replace(state.classifier, novelty=_for_rows(state.classifier.novelty, state.structure, features))


def _for_rows(novelty: Novelty, structure: Structure, features: Features) -> Novelty:
    """A scene's anchors are averages over fields. A pixel that comes without its map still has its noise."""
    if (context := structure.projection.context) is None or map_axes(features.index.dims):
        return novelty
    return replace(novelty, distance_limit=novelty.distance_limit + np.float32(context.spot))


def _place(structure: Structure, features: Features) -> Batches:
    projection = structure.projection
    points = project_rows(features, constant(projection), projection.rank, projection.context)
    return anchoring.place(points, constant(structure.graph.anchor_tree))


def _place_few(structure: Structure, features: Features) -> Placement | None:
    if features.array is None or not features.index.in_memory or features.index.n_rows > _ROWS_WITHOUT_DASK:
        return None
    return structure.graph.anchor_tree.place(structure.projection.apply(features.array))


def _novelty(novelty: Novelty, batch: Placement, span: slice) -> np.ndarray:
    return novelty.of(batch[span]).astype(np.float32)


def _weights(sample_weight: Any, n_rows: int, labelled: np.ndarray) -> np.ndarray:
    weights = np.asarray(sample_weight, np.float64).ravel()
    if len(weights) != n_rows:
        raise InputError(f"sample_weight has {len(weights):,} numbers, and X has {n_rows:,} rows.")
    weights = weights[labelled]
    if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise InputError("sample_weight must be finite and not negative, and above 0 on some labelled row.")
    return weights
