"""Scores on labels that the solve never saw: held out in turn, or given apart."""

import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.pipeline import Infer, labelled_rows
from hidegl_dask.estimators.state import RowCache, State, Structure
from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.trust.scoring import Score, deal_folds, has_company
from hidegl_dask.maths.trust.supervised import baselines_for
from hidegl_dask.passes.spilling import identity
from hidegl_dask.passes.tasks import constant, fetch, field, gathered, task
from hidegl_dask.reading import Labels
from hidegl_dask.terminal import aligned, printable

Predictions = dict[str, np.ndarray]
"""Class codes by method. The model's own are under `_OURS`."""

_OURS = ""

Table = list[list[str]]
"""Its first line is the header."""

_CLASSES_SHOWN = 30


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Score):
    """The model's scores, beside those of supervised methods on the same labels."""

    baselines: dict[str, Score]
    basis: str
    """Which labels were scored."""
    notes: tuple[str, ...]
    """Why the scores may mislead."""

    def overall(self) -> Table:
        lines = [
            [name, _percent(s.accuracy, s.interval), _percent(s.balanced_accuracy, s.balanced_interval)]
            for name, s in {"this model": self, **self.baselines}.items()
        ]
        return [
            [f"On {len(self.truth):,} {self.basis}", "accuracy (95% interval)", "balanced accuracy"],
            *lines,
        ]

    def by_class(self) -> Table:
        """Each class with what it was mistaken for. Of many classes, the worst."""
        recalls, counts = self._recalls(), self.counts
        shown = np.flatnonzero(counts)
        if is_cut := len(shown) > _CLASSES_SHOWN:
            shown = np.argsort(recalls, kind="stable")[:_CLASSES_SHOWN]
        lines = [
            [str(self.classes[code]), f"{counts[code]:,}", f"{recalls[code]:.0%}", self._mistakes(code)]
            for code in shown.tolist()
        ]
        return [[f"worst {len(shown)} classes" if is_cut else "class", "rows", "right", "taken for"], *lines]

    def __repr__(self) -> str:
        tables = [aligned(self.overall()), aligned(self.by_class())] if len(self.truth) else []
        return "\n\n".join([*tables, *map(printable, self.notes)])

    def _mistakes(self, code: int) -> str:
        wrong = self.predicted[(self.truth == code) & (self.predicted != code) & (self.predicted >= 0)]
        counts = Counter(wrong.tolist()).most_common()
        named = [f"{self.classes[other]} ({count:,})" for other, count in counts[:4]]
        return ", ".join(named) + (", ..." if len(counts) > len(named) else "")


def cross_validate(state: State, infer: Infer) -> Evaluation:
    """Solve each fold from the other labels alone, so that nothing is tuned on the held-out ones."""
    solution, cache = state.solved, state.rows
    rows, codes, placement, notes = _with_features(cache, solution.known.rows, solution.known.codes)
    alone = int((~has_company(codes)).sum())
    if 2 * alone > len(codes):
        notes.append(
            "Too few labels to estimate from. Label two or more rows per class, or give test labels."
        )
        return Evaluation(solution.classes, codes[:0], codes[:0], {}, "held-out labels", tuple(notes))
    if alone:
        notes.append(
            f"Classes with one label ({alone:,}) cannot be predicted without it, and count as wrong."
        )
    notes += _bias(rows, state.history.suggested)

    predictions: Predictions = {}
    for held in deal_folds(codes, state.structure.graph.anchor_tree.settings.seed):
        seen, unseen = _rows_of(placement, ~held), _rows_of(placement, held)
        labelled = gathered(labelled_rows, cache.structure, seen, codes[~held], solution.classes)
        scores = field(infer(cache, labelled, solution.classes), "scores")
        for name, found in _predictions(cache, scores, seen, codes[~held], unseen, len(codes)).items():
            predictions.setdefault(name, np.full(len(codes), -1))[held] = found
    return _evaluation(solution.classes, codes, predictions, "held-out labels", notes)


def against(state: State, test: Labels) -> Evaluation:
    """Score the model as it stands on other labels of its rows."""
    solution, cache = state.solved, state.rows
    fresh = ~np.isin(test.rows, solution.known.rows)
    classes, recoded = _joined(solution.classes, test.classes)
    if not fresh.any():
        raise InputError("Every test row is among the model's own labels. Give labels of other rows.")
    rows, truth, unseen, notes = _with_features(cache, test.rows[fresh], recoded[test.codes[fresh]])
    if not fresh.all():
        notes.append(f"Test rows that are among the model's own labels ({(~fresh).sum():,}) are left out.")
    if strange := [repr(name) for name in classes[len(solution.classes) :].tolist()]:
        notes.append(f"The model has no label of {', '.join(strange[:10])}, so those rows count as wrong.")
    notes += _bias(rows, state.history.suggested)

    _, codes, seen, _ = _with_features(cache, solution.known.rows, solution.known.codes)
    predictions = _predictions(cache, constant(solution.scores), seen, codes, unseen, len(codes))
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
    cache: RowCache, scores: Delayed, seen: Delayed, codes: np.ndarray, unseen: Delayed, n_labels: int
) -> Predictions:
    return fetch(gathered(_predict, cache.structure, scores, seen, codes, unseen, n_labels))[0]


def _predict(
    structure: Structure,
    scores: Scores,
    seen: Placement,
    codes: np.ndarray,
    unseen: Placement,
    size: int,
) -> Predictions:
    anchor_tree, n_classes = structure.graph.anchor_tree, codes.max() + 1
    ours = [
        scores.of(z, unseen.offsets[rows]).argmax(axis=1) for rows, z in anchor_tree.tiles(unseen, n_classes)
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


def _percent(share: float, interval: tuple[float, float]) -> str:
    return f"{share:.1%} ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})"
