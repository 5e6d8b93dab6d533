"""Scores on labels that the solve never saw: held out in turn, or given apart."""

import unicodedata

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.answering import Infer, labelled_rows
from hidegl_dask.estimators.evaluation import Evaluation
from hidegl_dask.estimators.fitted import Answer, Inference, RowCache, Structure
from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.trust.scoring import Score, deal_folds, has_company
from hidegl_dask.maths.trust.supervised import baselines_for
from hidegl_dask.passes.spilling import identity
from hidegl_dask.passes.tasks import constant, fetch, gathered, task
from hidegl_dask.reading import Labels

Predictions = dict[str, np.ndarray]
"""Class codes by method. The model's own are under `_OURS`."""

_OURS = ""


def cross_validate(cache: RowCache, answer: Answer, infer: Infer, seed: int) -> Evaluation:
    """Solve each fold from the other labels alone, so that nothing is tuned on the held-out ones."""
    rows, codes, placement, notes = _with_features(cache, answer.known.rows, answer.known.codes)
    alone = int((~has_company(codes)).sum())
    if 2 * alone > len(codes):
        notes.append(
            "Too few labels to estimate from. Label two or more rows per class, or give test labels."
        )
        return Evaluation(answer.classes, codes[:0], codes[:0], {}, "held-out labels", tuple(notes))
    if alone:
        notes.append(
            f"Classes with one label ({alone:,}) cannot be predicted without it, and count as wrong."
        )
    notes += _bias(rows, cache.suggested)

    predictions: Predictions = {}
    for held in deal_folds(codes, seed):
        seen, unseen = _rows_of(placement, ~held), _rows_of(placement, held)
        labelled = gathered(labelled_rows, cache.structure, seen, codes[~held], answer.classes)
        inference = infer(cache, labelled, answer.classes)
        for name, found in _predictions(cache, inference, seen, codes[~held], unseen, len(codes)).items():
            predictions.setdefault(name, np.full(len(codes), -1))[held] = found
    return _evaluation(answer.classes, codes, predictions, "held-out labels", notes)


def against(cache: RowCache, answer: Answer, test: Labels) -> Evaluation:
    """Score the model as it stands on other labels of its rows."""
    fresh = ~np.isin(test.rows, answer.known.rows)
    classes, recoded = _joined(answer.classes, test.classes)
    if not fresh.any():
        raise InputError("Every test row is among the model's own labels. Give labels of other rows.")
    rows, truth, unseen, notes = _with_features(cache, test.rows[fresh], recoded[test.codes[fresh]])
    if not fresh.all():
        notes.append(f"Test rows that are among the model's own labels ({(~fresh).sum():,}) are left out.")
    if strange := [repr(name) for name in classes[len(answer.classes) :].tolist()]:
        notes.append(f"The model has no label of {', '.join(strange[:10])}, so those rows count as wrong.")
    notes += _bias(rows, cache.suggested)

    _, codes, seen, _ = _with_features(cache, answer.known.rows, answer.known.codes)
    predictions = _predictions(cache, constant(answer.inference), seen, codes, unseen, len(codes))
    return _evaluation(classes, truth, predictions, "test labels", notes)


def _with_features(
    cache: RowCache, rows: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Delayed, list[str]]:
    """The rows that have features, with their codes, their `Placement` and a note on the others."""
    placement = gathered(identity, cache.placements.take(rows))
    (present,) = fetch(task(getattr, placement, "present"))
    if not present.any():
        raise InputError("None of these labelled rows has any features.")
    notes = [] if present.all() else [f"Labelled rows with no features ({(~present).sum():,}) are left out."]
    return rows[present], codes[present], _rows_of(placement, present), notes


def _rows_of(placement: Delayed, mask: np.ndarray) -> Delayed:
    return task(Placement.__getitem__, placement, mask)


def _predictions(
    cache: RowCache, inference: Delayed, seen: Delayed, codes: np.ndarray, unseen: Delayed, n_labels: int
) -> Predictions:
    return fetch(gathered(_predict, cache.structure, inference, seen, codes, unseen, n_labels))[0]


def _predict(
    structure: Structure,
    inference: Inference,
    seen: Placement,
    codes: np.ndarray,
    unseen: Placement,
    size: int,
) -> Predictions:
    anchor_tree, n_classes = structure.graph.anchor_tree, codes.max() + 1
    ours = [
        inference.scores.of(z, unseen.offsets[rows]).argmax(axis=1)
        for rows, z in anchor_tree.tiles(unseen, n_classes)
    ]
    points, queries = anchor_tree.points(seen), anchor_tree.points(unseen)
    others = {name: method(points, codes, queries) for name, method in baselines_for(size, n_classes).items()}
    return {_OURS: np.concatenate(ours), **others}


def _joined(classes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`classes` followed by those of `others` that it lacks, and where each of `others` then stands.

    They are compared as text, since a file may spell as 7 what another spells as "7".
    """
    places = {_spelling(name): place for place, name in enumerate(classes.tolist())}
    new = [name for name in others.tolist() if _spelling(name) not in places]
    places |= {_spelling(name): place for place, name in enumerate(new, len(classes))}
    joined = np.array([*classes.tolist(), *new], object) if new else classes
    return joined, np.array([places[_spelling(name)] for name in others.tolist()])


def _spelling(name: object) -> str:
    return unicodedata.normalize("NFC", str(name))


def _bias(rows: np.ndarray, suggested: np.ndarray) -> list[str]:
    if (count := np.isin(rows, suggested).sum()) < len(rows) / 200:
        return []
    return [
        f"{count:,} of these {len(rows):,} labels came from suggest, which does not draw at random. "
        "That biases the scores. For a fair estimate, label some random rows and give them as test labels."
    ]


def _evaluation(
    classes: np.ndarray, truth: np.ndarray, predictions: Predictions, basis: str, notes: list[str]
) -> Evaluation:
    baselines = {name: Score(classes, truth, found) for name, found in predictions.items() if name != _OURS}
    return Evaluation(classes, truth, predictions[_OURS], baselines, basis, tuple(notes))
