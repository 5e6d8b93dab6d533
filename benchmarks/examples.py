"""Accuracy from examples outside the collection: class names, and an annotated reference.

python -m benchmarks.examples FOLDER [--only names|transfer|similar] [--trials 3]

FOLDER holds three files. banking77.npz has `X`, `y` and `class_vectors`: PolyAI's questions to a bank
(Casanueva and others, 2020, CC BY 4.0) and their 77 classes' names, embedded with all-MiniLM-L6-v2.
pancreas.npz has `X`, `y` and `batch`: log-normalised cells of Wang and others, 2016, and of Xin and
others, 2016. pbmc3k.npz has `X`, `y` and `classes`: log-normalised cells of 10x Genomics, with the types of
Seurat's tutorial. The rivals in transfer need harmonypy.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from benchmarks.speed.processes import print_header, print_row
from benchmarks.workloads import accuracy, draw, hide
from hidegl_dask import HiDeGL


def names(folder, trials):
    with np.load(folder / "banking77.npz") as arrays:
        X, y, vectors = arrays["X"].astype("f4"), arrays["y"], normalize(arrays["class_vectors"].astype("f4"))
    model, classes = HiDeGL(verbose=False).fit(X), np.arange(len(vectors))
    # Twice as long as the vectors, which sets them further from the rows than CLIP's text is from its images.
    offset = 2 * normalize(np.random.default_rng(0).normal(size=(1, X.shape[1])))
    starts = {"Labels alone": None, "Names": (vectors, classes), "Names, offset": (vectors + offset, classes)}

    def score(rows, examples):
        if examples is None and len(rows) == 0:
            return np.nan
        return accuracy(model.relabel(hide(y, rows), examples=examples).transduction_, y, rows)

    print(f"\nThe nearest name gives {100 * np.mean((X @ vectors.T).argmax(axis=1) == y):.1f}.")
    print_header("Labels per class", *starts, "Least gain in a draw")
    for count in (0, 1, 5):
        draws = [draw(y, count, trial) for trial in range(trials if count else 1)]
        scores = np.array([[score(rows, examples) for examples in starts.values()] for rows in draws])
        print_row(count, *scores.mean(axis=0).tolist(), float((scores[:, 1] - scores[:, 0]).min()))

    print_header("Classes that occur", "Nearest name", "Names")
    rng = np.random.default_rng(1)
    ranks = rng.permutation(len(vectors))[y]
    subsets = {
        "A long tail": rng.random(len(y)) < 50.0 ** (-ranks / ranks.max()),
        "Half": ranks < len(vectors) / 2,
        "Ten": ranks < 10,
    }
    for title, rows in subsets.items():
        found = HiDeGL(verbose=False).fit(X[rows], examples=(vectors, classes)).transduction_
        print_row(
            title, *(accuracy(each, y[rows], []) for each in ((X[rows] @ vectors.T).argmax(axis=1), found))
        )


def transfer(folder, _trials):
    import harmonypy

    with np.load(folder / "pancreas.npz") as arrays:
        X, y, batch = arrays["X"], arrays["y"], arrays["batch"]
    axes = PCA(30, random_state=0).fit_transform(X)
    mixed = np.asarray(
        harmonypy.run_harmony(axes, pd.DataFrame({"batch": batch}), "batch", verbose=False).Z_corr
    )
    mixed = mixed if len(mixed) == len(X) else mixed.T
    rivals = {
        "Harmony, logistic": LogisticRegression(max_iter=1000),
        "Harmony, 15 neighbours": KNeighborsClassifier(15),
    }

    print_header("Reference", *rivals, "HiDeGL", "Shared types flagged", "Other types flagged")
    for study in np.unique(batch):
        reference, query = batch == study, batch != study
        truth = y[query]
        shared = np.isin(truth, y[reference])
        model = HiDeGL(verbose=False).fit(X[query], examples=(X[reference], y[reference]))
        answers = [
            rival.fit(mixed[reference], y[reference]).predict(mixed[query]) for rival in rivals.values()
        ]
        right = [100 * np.mean((answer == truth)[shared]) for answer in (*answers, model.transduction_)]
        flagged = [
            100 * np.mean(model.novelty_[cells] > 0.5) if cells.any() else "none"
            for cells in (shared, ~shared)
        ]
        print_row(study, *right, *flagged)


def similar(folder, trials):
    """Half of the cells are the reference, with each gene scaled at random for a batch effect."""
    with np.load(folder / "pbmc3k.npz") as arrays:
        X, y = arrays["X"].astype("f4"), arrays["classes"][arrays["y"]]

    def scores(cells, rng):
        reference, query = np.array_split(rng.permutation(cells), 2)
        examples = X[reference] * rng.lognormal(0, 0.3, X.shape[1]), y[reference]
        model = HiDeGL(verbose=False).fit(X[query], examples=examples)
        answers = LogisticRegression(max_iter=1000).fit(*examples).predict(X[query]), model.transduction_
        return *(np.mean(answer == y[query]) for answer in answers), model.confidence_.mean()

    print_header("Cells", "Logistic regression", "HiDeGL", "Its mean confidence")
    for title, kept in {
        "All nine types": y != "",
        "Three types of T cell": np.char.endswith(y, " T"),
    }.items():
        found = [scores(np.flatnonzero(kept), np.random.default_rng(trial)) for trial in range(trials)]
        print_row(title, *(100 * np.mean(found, axis=0)).tolist())


if __name__ == "__main__":
    jobs = {"names": names, "transfer": transfer, "similar": similar}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=jobs)
    parser.add_argument("--trials", type=int, default=3)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else jobs:
        jobs[name](arguments.folder, arguments.trials)
