"""Whether the model tells the truth about its result. Each part returns one draw's figures, in percent."""

import numpy as np

from benchmarks.loop.choosing import grow
from hidegl_dask.maths.trust.survey import wilson

SURE = 0.8


def calibration_error(confidence, right, bins=15):
    """The expected calibration error, in points."""
    which = np.minimum(confidence * bins, bins - 1).astype(int)
    return 100 * np.abs(np.bincount(which, confidence - right)).sum() / len(right)


def missing(problem, rng):
    """Ten labels for each class but one."""
    absent, rows = problem.y == rng.integers(problem.n_classes), problem.by_class(10, rng)
    problem.label(rows := rows[~absent[rows]])
    novel, sure = problem.read("novelty_") > 0.5, problem.read("confidence_") >= SURE
    return {
        "its rows flagged": 100 * novel[absent].mean(),
        "sure and wrong": 100 * sure[absent].mean(),
        "other rows flagged": 100 * novel[~absent].mean(),
        "among 5 suggestions": 100 * absent[problem.suggest(5)].any(),
    }


def confidence(problem, rng):
    figures = {}
    for count in (1, 5, 25):
        problem.label(rows := problem.by_class(count, rng))
        sure = np.delete(problem.read("confidence_"), rows)
        right = np.delete(problem.read("transduction_") == problem.y, rows)
        if count == 1:
            figures |= {"accuracy at 1 a class": 100 * right.mean(), "mean confidence": 100 * sure.mean()}
        else:
            figures[f"calibration error at {count}"] = calibration_error(sure, right)
    return figures


def evaluate(problem, rng):
    """Five labels a class on average, and at least 100."""
    count, figures, covered = max(5, -(-100 // problem.n_classes)), {}, []
    draws = {
        "random": lambda: problem.at_random(count * problem.n_classes, rng),
        "by class": lambda: problem.by_class(count, rng),
        "suggest": lambda: grow(problem, rng, count * problem.n_classes // 5)[0],
    }
    for name, draw in draws.items():
        problem.label(rows := draw())
        result, truth = problem.model.evaluate(warn=False), problem.accuracy(rows)
        figures[f"error, {name}"] = abs(100 * result.accuracy - truth)
        covered.append(result.interval[0] <= truth / 100 <= result.interval[1])
        if name == "random":
            problem.label(more := np.union1d(rows, problem.at_random(len(rows), rng)))
            gains = {"gain foreseen": 100 * result.gain, "gain found": problem.accuracy(more) - truth}
    return figures | {"interval covers": 100 * np.mean(covered)} | gains


def suspects(problem, rng):
    """Ten labels a class: clean, and then with one in twenty changed to another class."""
    problem.label(rows := problem.by_class(10, rng))
    named, classes = len(problem.model.suspects()), problem.y[rows]
    wrong = rng.choice(len(rows), max(1, len(rows) // 20), replace=False)
    classes[wrong] = (classes[wrong] + rng.integers(1, problem.n_classes, len(wrong))) % problem.n_classes
    problem.label(rows, classes)
    found = np.isin(rows[wrong], problem.rows_at(problem.model.suspects()))
    return {"clean labels named": 100 * named / len(rows), "planted errors found": 100 * found.mean()}


def audit(problem, rng, repeats=200, size=300):
    """How often the intervals cover the truth, and their width in percent of a simple random sample's."""
    problem.label(problem.by_class(5, rng))
    y, predicted, count = problem.y, problem.read("transduction_"), problem.n_classes
    truths, outcomes = [each.value for each in _simple_estimates(y, predicted, count)], []
    for _ in range(repeats):
        result = problem.model.evaluate(
            problem.answers(problem.rows_at(problem.model.audit(size))), warn=False
        )
        ends = [
            result.interval,
            *((frame["low"], frame["high"]) for frame in (result.precision, result.recall, result.shares)),
        ]
        rows = problem.at_random(size, rng)
        outcomes.append(
            [
                (
                    np.mean((low <= truth + 1e-9) & (truth <= high + 1e-9)),
                    np.mean(high - low) / np.mean(rival.high - rival.low),
                )
                for (low, high), truth, rival in zip(
                    ends, truths, _simple_estimates(y[rows], predicted[rows], count), strict=True
                )
            ]
        )
    means = zip(("accuracy", "precision", "recall", "shares"), 100 * np.mean(outcomes, axis=0), strict=True)
    return {
        f"{name} {what}": value
        for name, pair in means
        for what, value in zip(("covered", "width"), pair, strict=True)
    }


def _simple_estimates(y, predicted, count):
    """Accuracy, precision, recall and shares, with Wilson's intervals."""
    hits, given, true = (np.bincount(codes, minlength=count) for codes in (y[y == predicted], predicted, y))
    with np.errstate(invalid="ignore"):
        pairs = (hits.sum(), len(y)), (hits, given), (hits, true), (true, len(y))
        return [wilson(events / trials, trials) for events, trials in pairs]
