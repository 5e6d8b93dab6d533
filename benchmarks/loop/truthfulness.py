"""Whether the model tells the truth about its result. Each part returns one draw's figures, in percent."""

import numpy as np
from scipy import ndimage

from benchmarks.loop.choosing import grow
from hidegl_dask.maths.trust.survey import wilson

SURE = 0.8


def calibration_gaps(confidence, right, bins=15):
    """Each bin of confidence's part of the gap between mean confidence and accuracy, in points."""
    which = np.minimum(confidence * bins, bins - 1).astype(int)
    return 100 * np.bincount(which, confidence - right, bins) / len(right)


def calibration_error(confidence, right):
    """The expected calibration error, in points."""
    return np.abs(calibration_gaps(confidence, right)).sum()


def missing(problem, rng):
    """Ten labels for each class but one, for four choices of that one."""
    outcomes = []
    for code in rng.permutation(problem.n_classes)[:4]:
        absent, rows = problem.y == code, problem.by_class(10, rng)
        if len(set(problem.y[rows := rows[~absent[rows]]])) < 2:
            return {}
        problem.label(rows)
        novel, sure = problem.read("novelty_") > 0.5, problem.read("confidence_") >= SURE
        visited = absent[problem.suggest(5)].any()
        outcomes.append([novel[absent].mean(), sure[absent].mean(), novel[~absent].mean(), visited])
    names = "its rows flagged", "sure and wrong", "other rows flagged", "among 5 suggestions"
    return dict(zip(names, 100 * np.mean(outcomes, axis=0), strict=True))


def confidence(problem, rng):
    """For each number of labels a class, means over two sets of them."""
    figures = {}
    for count in (1, 5, 25):
        accuracies, gaps = [], []
        for _ in range(2):
            problem.label(rows := problem.by_class(count, rng))
            right = np.delete(problem.read("transduction_") == problem.y, rows)
            accuracies.append(100 * right.mean())
            gaps.append(calibration_gaps(np.delete(problem.read("confidence_"), rows), right))
        figures[f"accuracy {count}"], figures[f"gaps {count}"] = np.mean(accuracies), np.mean(gaps, axis=0)
        figures[f"error {count}"] = np.abs(gaps).sum(axis=1).mean()
    return figures


def confidence_figures(means):
    """Pooling the draws' rows lets their luck cancel, and leaves the error that is built in."""
    figures = {
        "accuracy at 1": means["accuracy 1"],
        "its confidence": means["accuracy 1"] + means["gaps 1"].sum(),
    }
    for count in (5, 25):
        figures[f"error at {count}"] = means[f"error {count}"]
        figures[f"pooled at {count}"] = np.abs(means[f"gaps {count}"]).sum()
    return figures


def evaluate(problem, rng):
    """Five labels a class on average, and at least 100."""
    count, figures, covered, widths = max(5, -(-100 // problem.n_classes)), {}, [], []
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
        widths.append(100 * np.ptp(result.interval))
        if name == "random":
            problem.label(more := np.union1d(rows, problem.at_random(len(rows), rng)))
            gains = {"gain foreseen": 100 * result.gain, "gain found": problem.accuracy(more) - truth}
    return figures | {"interval covers": 100 * np.mean(covered), "its width": np.mean(widths)} | gains


def polygons(problem, rng):
    """Three quarters of each class's training polygons, drawn at random."""
    if problem.polygons is None:
        return {}
    labels = np.full(problem.polygons.shape, -1)
    for code in range(problem.n_classes):
        patches, count = ndimage.label(problem.polygons == code, np.ones((3, 3)))
        labels[np.isin(patches, 1 + rng.permutation(count)[count // 4 :])] = code
    result = problem.model.relabel(labels).evaluate(warn=False)
    truth = problem.accuracy(problem.rows_at(np.flatnonzero(labels >= 0)))
    return {
        "accuracy": truth,
        "estimate": 100 * result.accuracy,
        "error": abs(100 * result.accuracy - truth),
        "interval covers": 100 * (result.interval[0] <= truth / 100 <= result.interval[1]),
        "its width": 100 * np.ptp(result.interval),
    }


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
    if not problem.is_complete:
        return {}
    problem.label(problem.by_class(5, rng))
    y, predicted, count = problem.y, problem.read("transduction_"), problem.n_classes
    truths, outcomes = [each.value for each in _simple_estimates(y, predicted, count)], []
    for _ in range(repeats):
        result = problem.model.evaluate(
            problem.answers(problem.rows_at(problem.model.audit(size, random_state=rng.integers(2**31)))),
            warn=False,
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
