"""What `append` costs, and how its accuracy compares with that of a fresh fit.

python -m benchmarks.append accuracy FOLDER [NAME ...]     FOLDER holds NAME.npz, with X and y
python -m benchmarks.append cost STORE.zarr CLASSES.npy    a large Zarr array, and each row's class
"""

import argparse
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np

from benchmarks import workloads
from benchmarks.speed.processes import print_header, print_row
from hidegl_dask import HiDeGL, load

SETS = ("usps", "pendigits", "letter", "banking77", "agnews", "pbmc3k")
PLANS = {
    "1 of a fifth": (5 / 6, 1),
    "1 that doubles": (1 / 2, 1),
    "10 that double": (1 / 2, 10),
    "10, tenfold": (1 / 10, 10),
}
"""The share of the rows that is fitted, and the number of appends that bring the rest."""
PER_CLASS = 5


def grown(X, share, appends):
    first = round(share * len(X))
    model = HiDeGL(verbose=False).fit(X[:first])
    for more in np.array_split(X[first:], appends):
        model.append(more, warn=False)
    return model


def scored(model, y, drawn):
    """Mean accuracy, with a star if the model says that a rebuild is due."""
    scores = [
        workloads.accuracy(model.relabel(workloads.hide(y, rows)).transduction_, y, rows) for rows in drawn
    ]
    return f"{np.mean(scores):.1f}" + "*" * ("rebuild" in str(model.summary()))


def accuracy(folder, names, draws):
    print_header("Appends", "Fresh fit", *PLANS, "1 of new classes")
    for name in names or SETS:
        X, y = workloads.load(name, folder)
        order = np.random.default_rng(0).permutation(len(X))
        X, y = X[order], y[order]
        drawn = [workloads.draw(y, PER_CLASS, trial) for trial in range(draws)]
        cells = [scored(HiDeGL(verbose=False).fit(X), y, drawn)]
        cells += [scored(grown(X, *plan), y, drawn) for plan in PLANS.values()]
        # A quarter of the classes come last, and the same rows are labelled.
        is_late = y % 4 == 3
        order = np.argsort(is_late, kind="stable")
        model = grown(X[order], 1 - is_late.mean(), 1)
        print_row(name, *cells, scored(model, y[order], [np.argsort(order)[rows] for rows in drawn]))


def cost(store, classes):
    X, y = da.from_zarr(store), np.load(classes)
    first = len(X) * 9 // 10
    rows = workloads.draw(y[:first], PER_CLASS, 0)
    labels = dict(zip(rows.tolist(), y[rows].tolist(), strict=True))
    HiDeGL(verbose=False).fit(X[:20_000], {0: 0, 1: 1}).append(X[20_000:21_000])  # loads the kernels

    def timed(what, work, show=True):
        start = time.process_time()
        model = work()
        seconds = time.process_time() - start
        found = np.asarray(model.transduction_) if show else None
        print_row(what, seconds, workloads.accuracy(found, y[: len(found)], rows) if show else "")
        return model

    print_header("Work", "CPU seconds", "Accuracy")
    timed(f"Fit {len(X):,} rows", lambda: HiDeGL(verbose=False).fit(X, labels))
    model = timed(f"Fit {first:,} rows", lambda: HiDeGL(verbose=False).fit(X[:first], labels))
    timed("Relabel them", lambda: model.relabel(labels))
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.zarr"))
        for added in (len(X) // 1000, len(X) - first):
            model = load(path).relabel(labels)
            timed(
                f"Append {added:,}", lambda model=model, added=added: model.append(X[first : first + added])
            )
        timed("Save it over the old model", lambda: model.save(path, overwrite=True), show=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["accuracy", "cost"])
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--draws", type=int, default=5)
    given = parser.parse_args()
    if given.what == "accuracy":
        accuracy(given.paths[0], given.paths[1:], given.draws)
    else:
        cost(*given.paths)


if __name__ == "__main__":
    main()
