"""What a label is worth when `suggest` chooses it, from a cold start."""

import numpy as np

from benchmarks.loop import rivals

ROUNDS = 5
MULTIPLES = (0.2, 0.4, 0.6, 1, 2, 4, 8, 16, 32)
"""Numbers of random labels, over the number that were chosen."""


def suggested(problem, labelled, count, rng):
    if len(labelled) == 0:
        problem.forget()
    # Until there are two classes, the model can take no labels, and only a longer list has new rows.
    is_cold = len(set(problem.y[labelled])) < 2
    rows = problem.suggest(count + is_cold * len(labelled))
    return rows[~np.isin(rows, labelled)][:count]


def grow(problem, rng, count, choose=suggested):
    """The rows labelled in five rounds of `count`, and the accuracy after each."""
    rows, accuracies = np.zeros(0, np.int64), []
    for _ in range(ROUNDS):
        rows = np.r_[rows, choose(problem, rows, count, rng)]
        if len(set(problem.y[rows])) < 2:
            accuracies.append(100 * np.mean(problem.y == problem.y[rows[0]]))
        else:
            problem.label(rows)
            accuracies.append(problem.accuracy(rows))
    return rows, accuracies


def chosen_labels(problem, rng):
    """Accuracy by round for each way of choosing."""
    choosers = {"suggest": suggested, "TypiClust": rivals.typiclust, "UHerding": rivals.uherding}
    found = {name: grow(problem, rng, problem.n_classes, choose)[1] for name, choose in choosers.items()}
    return found | {"classes": problem.n_classes}


def random_labels(problem, rng):
    """Accuracy by `MULTIPLES` with no graph."""
    order, scores = rng.permutation(len(problem.y)), []
    for multiple in MULTIPLES:
        count = round(multiple * ROUNDS * problem.n_classes)
        scores.append(rivals.supervised(problem, order[:count]) if count < 0.9 * len(order) else [np.nan] * 2)
    return dict(zip(("logistic regression", "class means"), np.transpose(scores), strict=True))


def figures(mean_curves):
    final = {name: mean_curves[name][-1] for name in ("suggest", "TypiClust", "UHerding")}
    rival = np.maximum(mean_curves["logistic regression"], mean_curves["class means"])
    rival = np.maximum.accumulate(rival[~np.isnan(rival)])
    worth = np.exp(np.interp(final["suggest"], rival, np.log(MULTIPLES[: len(rival)])))
    return final | {"worth": f"over {worth:.0f}" if final["suggest"] > rival[-1] else worth}


def draw_curves(by_set, path):
    """`by_set` maps a data set's name to its mean curves."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.3 * len(by_set), 3.3), layout="constrained")
    lines = {
        "suggest": ("HiDeGL, labels from suggest", "#4269d0", 2.4),
        "logistic regression": ("logistic regression, random labels", "#ff725c", 1.4),
        "class means": ("class means, random labels", "#9498a0", 1.4),
    }
    for ax, (name, found) in zip(
        figure.subplots(1, len(by_set), squeeze=False)[0], by_set.items(), strict=True
    ):
        n_classes = int(found["classes"])
        for method, (label, colour, width) in lines.items():
            rounds = np.arange(1, ROUNDS + 1) if method == "suggest" else ROUNDS * np.array(MULTIPLES)
            ax.plot(n_classes * rounds, found[method], "o-", ms=3, color=colour, lw=width, label=label)
        ax.axhline(found["suggest"][-1], color=lines["suggest"][1], lw=0.8, ls=":")
        ax.set(xscale="log", xlabel="labels", title=f"{name} ({n_classes} classes)")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.xaxis.set_minor_formatter("")
        ax.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("percent right")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(path, dpi=110)
