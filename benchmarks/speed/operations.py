"""Every operation, in Python and as a command, and again with ten times the rows, labels or classes.

With --data, also on a real set of embeddings and on a million blends of its rows.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import zarr

from benchmarks.speed.processes import HIDEGL, print_header, print_row, run, seconds
from benchmarks.speed.stores import blended, copied, curved, parser
from hidegl_dask import HiDeGL, load

FEATURES = 96


def calls(store, new, folder):
    """In an order in which each has what it needs."""
    model, truth, rows = HiDeGL(verbose=False), np.load(store.truth), np.load(new)
    outside = rows[:1000], truth[:1000]

    def audited():
        drawn = model.audit(300, random_state=0)
        model.evaluate(dict(zip(drawn.tolist(), truth[drawn].tolist(), strict=True)), warn=False)

    writes = {
        f"write, {suffix}": lambda suffix=suffix: model.write(folder / f"result{suffix}")
        for suffix in (".zarr", ".parquet", ".csv")
    }
    return {
        "fit": lambda: model.fit(store.features, store.labels),
        "relabel, with 1,000 examples": lambda: model.relabel(store.labels, examples=outside),
        "relabel": lambda: model.relabel(store.labels),
        "summary": model.summary,
        **writes,
        "to_frame": model.to_frame,
        "predict a tenth": lambda: model.predict(rows),
        "predict_proba, likewise": lambda: model.predict_proba(rows),
        "novelty, likewise": lambda: model.novelty(rows),
        "evaluate": lambda: model.evaluate(warn=False),
        "suggest": lambda: model.suggest(50),
        "suspects": model.suspects,
        "audit, and evaluate by it": audited,
        "unlabelled_groups": model.unlabelled_groups,
        "report": lambda: model.report(folder / "report.html"),
        "save": lambda: model.save(folder / "saved.zarr"),
        "load": lambda: load(folder / "saved.zarr"),
        "append a tenth": lambda: model.append(new, warn=False),
    }


def commands(store, new, folder):
    model = folder / "model.zarr"
    label = ["label", store.features, store.labels, "--model", model]
    return {
        "build": ["build", store.features, "--model", model],
        "label, on that graph": [*label, "-o", "first.zarr"],
        "label --report": [*label, "-o", "first.parquet", "--report", "page.html"],
        "predict": ["predict", model, store.features, "-o", "second.zarr"],
        "evaluate": ["evaluate", model],
        "suggest": ["suggest", model, "-n", 50, "-o", "next.csv"],
        "audit": ["audit", model, "-n", 300, "-o", "audit.csv"],
        "append a tenth": ["append", model, new],
    }


def measure(given, store):
    with tempfile.TemporaryDirectory(dir=given.scratch) as name:
        folder, clock = Path(name).resolve(), time.process_time if given.cpu else time.perf_counter
        features, new = zarr.open_array(store.features), folder / "new.npy"
        np.save(new, features[: features.shape[0] // 10])
        times = {name: seconds(call, clock=clock) for name, call in calls(store, new, folder).items()}
        for name, words in commands(store, new, folder).items() if given.commands else ():
            done = run([*HIDEGL, *words], cwd=folder)
            times[f"`hidegl` {name}"] = done.cpu_seconds if given.cpu else done.seconds
    return times


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=200_000)
    options.add_argument("--set", default="banking77", help="the embeddings in --data")
    options.add_argument("--cpu", action="store_true", help="count CPU seconds, on a busy machine")
    options.add_argument("--no-commands", dest="commands", action="store_false")
    given = options.parse_args()

    def sheets(rows, classes, labels):
        return curved(given.scratch, rows, FEATURES, classes, per_class=labels // classes)

    stores = {
        f"{given.rows:,} x {FEATURES}, 20 classes, 1,000 labels": sheets(given.rows, 20, 1000),
        "10 times the rows": sheets(10 * given.rows, 20, 1000),
        "the labels": sheets(given.rows, 20, 10_000),
        "the classes": sheets(given.rows, 200, 1000),
    }
    if given.data:
        stores[given.set] = copied(given.scratch, given.data, given.set)
        stores["a million blends"] = blended(given.scratch, given.data, given.set)
    measure(given, sheets(10_000, 40, 400))  # Imports and kernels load here, off the clock.
    columns = [measure(given, store) for store in stores.values()]
    print_header("CPU seconds" if given.cpu else "Seconds", *stores)
    for name in columns[0]:
        print_row(name, *(f"{column[name]:.2f}" for column in columns))
