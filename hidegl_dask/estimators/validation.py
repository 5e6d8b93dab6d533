"""Scoring a model on labels that it never saw: its own held out in turn, test labels, or an audit."""

from dataclasses import dataclass

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.evaluation import AUDITED, Evaluation
from hidegl_dask.estimators.pipeline import Infer, clumps_of, labelled_rows, solve
from hidegl_dask.estimators.state import PlacedExamples, RowCache, Solution, State, Structure
from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.anchoring.labelled import deal_folds, has_company
from hidegl_dask.maths.inference.scores import anchor_classes
from hidegl_dask.maths.prior import estimate_prior
from hidegl_dask.maths.trust.accuracy import FEWEST_ROWS, expected_accuracy
from hidegl_dask.maths.trust.audit import Audit, answered_audits, pooled
from hidegl_dask.maths.trust.classifier import Classifier, Known
from hidegl_dask.maths.trust.holdout import HeldOut, gain_from_doubling, half_of
from hidegl_dask.maths.trust.scoring import Census, Score
from hidegl_dask.maths.trust.supervised import baselines_for
from hidegl_dask.maths.trust.survey import Sample
from hidegl_dask.passes.classifying import Tally
from hidegl_dask.passes.spilling import identity
from hidegl_dask.passes.tasks import constant, fetch, gathered, task
from hidegl_dask.reading import Labels, match_classes
from hidegl_dask.storage.row_index import take

Predictions = dict[str, np.ndarray]
"""Class codes by method."""

_FOLD_SEED = 0
"""That of the first guess, so that the baselines are scored on the same folds."""
_HELD_OUT = "held-out labels"
_TOO_FEW = "Too few labels to estimate from. Label two or more separate rows per class, or audit the result."


@dataclass(frozen=True)
class OwnLabels:
    """A model's labelled rows that have features, with their clumps."""

    known: Known
    clumps: np.ndarray
    placement: Delayed

    @classmethod
    def of(cls, state: State) -> "OwnLabels":
        present, placement = _with_features(state.rows, state.solved.known.rows)
        known = state.solved.known[present]
        if not present.any():
            return cls(known, known.codes, placement)
        return cls(known, fetch(gathered(clumps_of, state.rows.structure, placement, known))[0], placement)


def cross_validate(state: State, infer: Infer) -> Evaluation:
    """Estimate the result's accuracy from its own labels, and what more of them would add."""
    solution, own, tally = state.solved, OwnLabels.of(state), state.results.tally()
    classes, codes, clumps = solution.classes, own.known.codes, own.clumps
    sizes, census = _sizes(tally, len(classes)), Census(np.zeros(len(classes)))
    alone = len(np.unique(clumps[~has_company(codes, clumps)]))
    if len(codes) == 0 or 2 * alone > clumps.max() + 1:
        none = codes[:0]
        return Evaluation(classes, none, none, Sample.of(none), census, {}, _HELD_OUT, (_TOO_FEW,), sizes)
    notes = _left_out("Labelled rows with no features", len(solution.known.rows) - len(codes))
    notes += _left_out("Classes with one label or one clump of labels", alone)

    # The default method held labels out as it solved. For the others, each fold is solved anew.
    folds, held_out = deal_folds(codes, clumps, _FOLD_SEED), solution.held_out
    predicted = _solve_by_fold(state, own, folds, infer) if held_out is None else held_out.predicted
    tried = (predicted >= 0) & has_company(codes, clumps)
    folds = [fold for fold in folds if tried[fold].any()]
    (others,) = fetch(gathered(_baselines_by_fold, state.rows.structure, own.placement, codes, folds))
    truth, sample = codes[tried], Sample.of(clumps[tried])
    baselines = {name: Score(classes, truth, each[tried], sample, census) for name, each in others.items()}
    scored = classes, truth, predicted[tried], sample, census
    n_free = int(tally.per_class.sum()) - len(codes)
    if held_out is None or n_free < FEWEST_ROWS:
        expected = Score(*scored).estimate
        notes += _bias(own.known.rows, state.history.suggested)
    else:
        novel = tally.novel - tally.novel_labels
        expected = expected_accuracy(tally.doubt / max(n_free - novel, 1), novel / n_free, Score(*scored))
    gain = gain_from_doubling(_change_by_halving(state, own, infer), float(expected.value))
    return Evaluation(*scored, baselines, _HELD_OUT, tuple(notes), sizes, expected, gain)


def second_opinions(state: State, own: OwnLabels) -> HeldOut:
    """What the default's first guess says of each label. A solve holds out only as many as it needs."""
    solution = state.solved
    if (
        solution.held_out
        and (solution.held_out.predicted >= 0)[has_company(own.known.codes, own.clumps)].all()
    ):
        return solution.held_out
    labels, examples = _labels(state, own.known), constant(solution.examples)
    return fetch(gathered(_hold_out_all, state.rows.structure, own.placement, labels, examples))[0]


def against(state: State, test: Labels) -> Evaluation:
    """Score the model as it stands on other labels of its rows. An audit's rows count by their weights."""
    solution, cache = state.solved, state.rows
    classes, recoded = _joined(solution.classes, test.classes)
    fresh = ~np.isin(test.rows, solution.known.rows)
    if not fresh.any():
        raise InputError("Every test row is among the model's own labels. Give labels of other rows.")
    present = _with_features(cache, test.rows[fresh])[0]
    if not present.any():
        raise InputError("None of these labelled rows has any features.")
    rows = test.rows[fresh][present]
    notes = _left_out("Test rows that are among the model's own labels", (~fresh).sum())
    notes += _left_out("Labelled rows with no features", (~present).sum())
    if strange := [repr(name) for name in classes[len(solution.classes) :].tolist()]:
        notes.append(f"The model has no label of {', '.join(strange[:10])}, so those rows count as wrong.")

    sizes, census = _sizes(state.results.tally(), len(classes)), Census(np.zeros(len(classes)))
    n_rows, known = state.structure.graph.n_rows, solution.known
    if audits := answered_audits(state.history.audits, rows, n_rows - len(known.rows)):
        scored, sample = pooled(audits, rows)
        notes += _left_out("Test rows that are not of the audit", len(np.setdiff1d(rows, scored)))
        notes += _audit_notes(state, audits, scored)
        census = Census(np.bincount(known.codes, minlength=len(classes)) / n_rows, sizes)
    else:
        scored, sample = rows, Sample.of(rows if test.clumps is None else test.clumps[fresh][present])
        notes += _bias(rows, state.history.suggested)

    distinct, which = np.unique(scored, return_inverse=True)
    places = cache.placements.take(known.rows), cache.placements.take(distinct)
    (others,) = fetch(gathered(_baselines, cache.structure, len(solution.classes), known.codes, *places))
    ours = take(state.results.column("label"), cache.index.sizes, distinct, np.int32)
    truth = recoded[test.codes[np.searchsorted(test.rows, scored)]]
    baselines = {
        name: Score(classes, truth, each[which], sample, Census(census.labelled))
        for name, each in others.items()
    }
    basis = AUDITED if audits else "test labels"
    return Evaluation(classes, truth, ours[which], sample, census, baselines, basis, tuple(notes), sizes)


def _with_features(cache: RowCache, rows: np.ndarray) -> tuple[np.ndarray, Delayed]:
    """A mask of the rows that have features, and the `Placement` of those."""
    placement = gathered(identity, cache.placements.take(rows))
    (present,) = fetch(task(getattr, placement, "present"))
    return present, task(Placement.__getitem__, placement, present)


def _labels(state: State, known: Known) -> Labels:
    return Labels(known.rows, known.codes, state.solved.classes, known.clumps)


def _solve_with(state: State, known: Known, infer: Infer) -> Solution:
    return solve(state.rows, _labels(state, known), infer, state.solved.examples)


def _solve_by_fold(state: State, own: OwnLabels, folds: list[np.ndarray], infer: Infer) -> np.ndarray:
    predicted = np.full(len(own.clumps), -1)
    for held in folds:
        classifier = constant(_solve_with(state, own.known[~held], infer).classifier(state.structure))
        rows = task(Placement.__getitem__, own.placement, held)
        predicted[held] = fetch(task(Classifier.verdicts, classifier, rows))[0]["label"]
    return predicted


def _change_by_halving(state: State, own: OwnLabels, infer: Infer) -> float:
    """How much of the result changes when half of the labels are taken away."""
    graph, half = state.structure.graph, half_of(own.known.codes, own.clumps, _FOLD_SEED)
    halved = _solve_with(state, own.known[half], infer)
    changed = anchor_classes(graph, halved.scores) != anchor_classes(graph, state.solved.scores)
    return float(np.average(changed, weights=graph.mass))


def _hold_out_all(
    structure: Structure, placement: Placement, labels: Labels, examples: PlacedExamples | None
) -> HeldOut:
    labelled = labelled_rows(structure, placement, labels, examples)
    prior = estimate_prior(structure.graph, structure.diffusion_map, labelled, None, hold_out_all=True)
    return HeldOut.of(prior, labelled)


def _baselines_by_fold(
    structure: Structure, placement: Placement, codes: np.ndarray, folds: list[np.ndarray]
) -> Predictions:
    points, methods = (
        structure.graph.anchor_tree.points(placement),
        baselines_for(len(codes), codes.max() + 1),
    )
    predictions = {name: np.full(len(codes), -1) for name in methods}
    for held in folds:
        for name, method in methods.items():
            predictions[name][held] = method(points[~held], codes[~held], points[held])
    return predictions


def _baselines(
    structure: Structure, n_classes: int, codes: np.ndarray, seen: Placement, unseen: Placement
) -> Predictions:
    if not seen.present.any():
        return {}
    points, queries = map(structure.graph.anchor_tree.points, (seen[seen.present], unseen))
    methods = baselines_for(len(codes), n_classes)
    return {name: method(points, codes[seen.present], queries) for name, method in methods.items()}


def _sizes(tally: Tally, n_classes: int) -> np.ndarray:
    """The result's own shares. Classes that only the test labels have come last."""
    counts = tally.per_class
    return np.pad(counts, (0, n_classes - len(counts))) / counts.sum()


def _joined(classes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`classes` followed by those of `others` that it lacks, and where each of `others` then stands."""
    places = np.array(match_classes(others.tolist(), classes))
    new = others[places < 0].tolist()
    places[places < 0] = len(classes) + np.arange(len(new))
    return np.array([*classes.tolist(), *new], object) if new else classes, places


def _left_out(what: str, count: int) -> list[str]:
    return [f"{what} ({count:,}) are left out."] if count else []


def _bias(rows: np.ndarray, suggested: np.ndarray) -> list[str]:
    if (count := np.isin(rows, suggested).sum()) < len(rows) / 200:
        return []
    return [
        f"{count:,} of these {len(rows):,} labels came from suggest, which does not draw at random. "
        "That biases the scores. For a fair estimate, audit the result."
    ]


def _audit_notes(state: State, audits: list[Audit], answers: np.ndarray) -> list[str]:
    rows, notes = np.unique(np.concatenate([audit.rows for audit in audits])), []
    if used := np.isin(rows, state.solved.known.rows).sum():
        notes.append(
            f"The model has learnt from {used:,} of the audit's rows, which may bias it. Draw a new one."
        )
    if missing := len(np.setdiff1d(rows, answers)) - used:
        notes.append(
            f"{missing:,} of the audit's {len(rows):,} rows have no class. "
            "If they were skipped for being hard, the scores are too high."
        )
    if (fewest := min(audit.n_rows for audit in audits)) < state.rows.index.n_rows:
        notes.append(
            f"The audit was drawn from the first {fewest:,} rows, and says nothing of the later ones."
        )
    return notes
