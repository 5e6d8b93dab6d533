"""Every operation, in Python and as a command, and again with ten times the rows, labels or classes.

With --data, also on a real set of embeddings and on a million blends of its rows. A second table has a scene
and an atlas, in two sizes each.
"""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import zarr

from benchmarks.atlases import write_atlas
from benchmarks.scenes import read, write_farmland
from benchmarks.speed.processes import HIDEGL, print_header, print_row, run, seconds
from benchmarks.speed.stores import blended, copied, curved, parser
from hidegl_dask import HiDeGL, Source, load

FEATURES = 96


@dataclass(frozen=True)
class Job:
    features: Path
    labels: Path
    truth: np.ndarray
    new: Path
    """A tenth as many rows."""
    rows: Any
    """The same, as `predict` is given them."""
    examples: Any = None
    no_label: str | None = None

    @property
    def is_map(self):
        return self.features.suffix == ".tif"


def matrix(store, folder):
    features, truth = zarr.open_array(store.features), np.load(store.truth)
    np.save(new := folder / "new.npy", rows := features[: features.shape[0] // 10])
    return Job(store.features, store.labels, truth, new, rows, (rows[:1000], truth[:1000]))


def scene(side, folder):
    (folder / "new").mkdir()
    write_farmland(folder, side)
    write_farmland(folder / "new", round(side / 10**0.5))
    truth, new = read(folder / "truth.tif").astype(int).ravel(), folder / "new/scene.tif"
    return Job(folder / "scene.tif", folder / "survey.gpkg", truth, new, new)


def atlas(n_cells, folder):
    write_atlas(path := folder / "atlas.h5ad", n_cells)
    cells = anndata.read_h5ad(path, backed="r")
    truth, some = np.asarray(cells.obs["truth"]), cells[: n_cells // 10].to_memory()
    cells.file.close()
    some.obs_names = "new-" + some.obs_names
    some.write_h5ad(new := folder / "new.h5ad")
    return Job(path, path / "obs/cell_type", truth, new, some, (some[:1000].copy(), truth[:1000]), "Unknown")


def calls(job, folder):
    """In an order in which each has what it needs. None stands for one that this input does not take."""
    model, truth, rows = HiDeGL(verbose=False), job.truth, job.rows
    labels = Source(job.labels, no_label=job.no_label) if job.no_label else job.labels

    def audited():
        drawn = model.audit(300, random_state=0)
        model.evaluate(dict(zip(drawn.tolist(), truth[drawn].tolist(), strict=True)), warn=False)

    writes = {
        f"write, {suffix}": lambda suffix=suffix: model.write(folder / f"result{suffix}")
        for suffix in (".zarr", ".parquet", ".csv", *[".tif"] * job.is_map)
    }
    return {
        "fit": lambda: model.fit(job.features, labels),
        "relabel, with 1,000 examples": job.examples
        and (lambda: model.relabel(labels, examples=job.examples)),
        "relabel": lambda: model.relabel(labels),
        "summary": model.summary,
        **writes,
        "to_frame": model.to_frame,
        "predict a tenth": lambda: np.asarray(model.predict(rows)),
        "predict_proba, likewise": lambda: np.asarray(model.predict_proba(rows)),
        "novelty, likewise": lambda: np.asarray(model.novelty(rows)),
        "evaluate": lambda: model.evaluate(warn=False),
        "suggest": lambda: model.suggest(50),
        "suspects": model.suspects,
        "audit, and evaluate by it": audited,
        "unlabelled_groups": model.unlabelled_groups,
        "report": lambda: model.report(folder / "report.html"),
        "save": lambda: model.save(folder / "saved.zarr"),
        "load": lambda: load(folder / "saved.zarr"),
        "append a tenth": None if job.is_map else lambda: model.append(job.new, warn=False),
    }


def commands(job, folder):
    model, suffix = folder / "model.zarr", ".tif" if job.is_map else ".zarr"
    label = ["label", job.features, job.labels, "--model", model]
    label += ["--no-label", job.no_label] if job.no_label else []
    return {
        "build": ["build", job.features, "--model", model],
        "label, on that graph": [*label, "-o", f"first{suffix}"],
        "label --report": [*label, "-o", "first.parquet", "--report", "page.html"],
        "predict": ["predict", model, job.features, "-o", f"second{suffix}"],
        "evaluate": ["evaluate", model],
        "suggest": ["suggest", model, "-n", 50, "-o", "next.csv"],
        "audit": ["audit", model, "-n", 300, "-o", "audit.csv"],
        "append a tenth": None if job.is_map else ["append", model, job.new],
    }


def measure(given, make_job, source):
    with tempfile.TemporaryDirectory(dir=given.scratch) as name:
        folder, clock = Path(name).resolve(), time.process_time if given.cpu else time.perf_counter
        job = make_job(source, folder)
        times = {name: call and seconds(call, clock=clock) for name, call in calls(job, folder).items()}
        for name, words in commands(job, folder).items() if given.commands else ():
            done = words and run([*HIDEGL, *words], cwd=folder)
            times[f"`hidegl` {name}"] = done and (done.cpu_seconds if given.cpu else done.seconds)
    return times


def print_table(given, inputs):
    columns = [measure(given, *each) for each in inputs.values()]
    print_header("CPU seconds" if given.cpu else "Seconds", *inputs)
    for name in columns[0]:
        print_row(name, *(f"{column[name]:.2f}" if column.get(name) else "" for column in columns))


def matrices(given):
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
    measure(given, matrix, sheets(10_000, 40, 400))  # Imports and kernels load here, off the clock.
    print_table(given, {name: (matrix, store) for name, store in stores.items()})


def scenes_and_atlases(given):
    measure(given, scene, 200), measure(given, atlas, 10_000)  # Likewise.
    scenes = {f"Scene, {side:,} x {side:,}": (scene, side) for side in (600, 1900)}
    print_table(given, scenes | {f"Atlas, {cells:,} cells": (atlas, cells) for cells in (20_000, 200_000)})


TABLES = {"matrices": matrices, "files": scenes_and_atlases}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=200_000)
    options.add_argument("--set", default="banking77", help="the embeddings in --data")
    options.add_argument("--cpu", action="store_true", help="count CPU seconds, on a busy machine")
    options.add_argument("--no-commands", dest="commands", action="store_false")
    options.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    given = options.parse_args()
    given.scratch.mkdir(parents=True, exist_ok=True)
    for name in given.only:
        TABLES[name](given)
