"""Every operation, in Python and as a command, and again with ten times the rows, labels or classes."""

import tempfile
import time
from pathlib import Path

import zarr

from benchmarks.speed.processes import HIDEGL, print_header, print_row, run, seconds
from benchmarks.speed.stores import curved, parser
from hidegl_dask import HiDeGL, load

FEATURES = 96


def calls(store, more, folder):
    """In an order in which each has what it needs."""
    model = HiDeGL(verbose=False)
    writes = {
        f"write, {suffix}": lambda suffix=suffix: model.write(folder / f"result{suffix}")
        for suffix in (".zarr", ".parquet", ".csv")
    }
    return {
        "fit": lambda: model.fit(store.features, store.labels),
        "relabel": lambda: model.relabel(store.labels),
        "summary": model.summary,
        **writes,
        "to_frame": model.to_frame,
        "predict": lambda: model.predict(zarr.open_array(store.features)[:]),
        "evaluate": lambda: model.evaluate(warn=False),
        "suggest": lambda: model.suggest(50),
        "suspects": model.suspects,
        "audit": lambda: model.audit(300, random_state=0),
        "unlabelled_groups": model.unlabelled_groups,
        "report": lambda: model.report(folder / "report.html"),
        "save": lambda: model.save(folder / "saved.zarr"),
        "load": lambda: load(folder / "saved.zarr"),
        "append a tenth": lambda: model.append(more.features),
    }


def commands(store, more, folder):
    model = folder / "model.zarr"
    return {
        "build": ["build", store.features, "--model", model],
        "label, on that graph": ["label", store.features, store.labels, "--model", model, "-o", "first.zarr"],
        "predict": ["predict", model, store.features, "-o", "second.zarr"],
        "evaluate": ["evaluate", model],
        "suggest": ["suggest", model, "-n", 50, "-o", "next.csv"],
        "audit": ["audit", model, "-n", 300, "-o", "audit.csv"],
        "append a tenth": ["append", model, more.features],
    }


def measure(given, rows, classes, labels):
    store, more = (
        curved(given.scratch, size, FEATURES, classes, per_class=labels // classes)
        for size in (rows, rows // 10)
    )
    with tempfile.TemporaryDirectory(dir=given.scratch) as name:
        folder, clock = Path(name).resolve(), time.process_time if given.cpu else time.perf_counter
        times = {name: seconds(call, clock=clock) for name, call in calls(store, more, folder).items()}
        for name, words in commands(store, more, folder).items() if given.commands else ():
            done = run([*HIDEGL, *words], cwd=folder)
            times[f"`hidegl` {name}"] = done.cpu_seconds if given.cpu else done.seconds
    return times


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=100_000)
    options.add_argument("--cpu", action="store_true", help="count CPU seconds, on a busy machine")
    options.add_argument("--no-commands", dest="commands", action="store_false")
    given = options.parse_args()
    sizes = {
        "Seconds": (given.rows, 20, 400),
        "10 times the rows": (10 * given.rows, 20, 400),
        "the labels": (given.rows, 20, 4000),
        "the classes": (given.rows, 200, 400),
    }
    measure(given, 10_000, 40, 400)  # Imports and kernels load here, off the clock.
    columns = [measure(given, *size) for size in sizes.values()]
    print_header(f"{given.rows:,} x {FEATURES}, 20 classes, 400 labels", *sizes)
    for name in columns[0]:
        print_row(name, *(f"{column[name]:.2f}" for column in columns))
