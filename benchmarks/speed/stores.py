"""Large inputs on disk, each with its true classes and a labels file."""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import zarr

from benchmarks.workloads import accuracy, draw, load, warped_store


@dataclass(frozen=True)
class Store:
    features: Path
    truth: Path
    labels: Path

    def accuracy(self, result):
        stored = zarr.open_group(result, mode="r")
        return self.accuracy_of(stored["class"][:][stored["label"][:]])

    def accuracy_of(self, classes):
        rows = np.loadtxt(self.labels, int, delimiter=",", skiprows=1)[:, 0]
        return accuracy(classes, np.load(self.truth), rows)


def parser(description):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data", help="the folder of .npz files; without it MNIST comes from OpenML")
    options.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "hidegl-benchmarks"))
    return options


def stored(scratch, name, write, per_class=10):
    """The store called `name`. If it is new, `write(path)` makes it and returns its classes."""
    scratch = scratch.resolve()
    store = Store(scratch / f"{name}.zarr", scratch / f"{name}-y.npy", scratch / f"{name}-{per_class}.csv")
    scratch.mkdir(parents=True, exist_ok=True)
    if not store.truth.exists():
        np.save(store.truth, write(store.features))
    if not store.labels.exists():
        truth = np.load(store.truth)
        lines = (f"{row},{truth[row]}\n" for row in draw(truth, per_class, trial=0))
        store.labels.write_text("row,class\n" + "".join(lines))
    return store


def warped_mnist(scratch, data, copies):
    return stored(scratch, f"mnist-{copies}", lambda path: warped_store(path, *load("mnist", data), copies))


def copied(scratch, data, name, per_class=5):
    def write(path):
        X, y = load(name, data)
        zarr.create_array(path, data=X, overwrite=True)
        return y

    return stored(scratch, name, write, per_class)


def blended(scratch, data, name="news152", rows=1_000_000, per_class=5, step=20_000):
    """Float32 embeddings, each a row of the set `name` moved towards two others of its class, with noise."""

    def write(path):
        X, y = load(name, data)
        X, rng = X / np.linalg.norm(X.astype(np.float32), axis=1, keepdims=True), np.random.default_rng(0)
        by_class, counts, own = np.argsort(y, kind="stable"), np.bincount(y), rng.integers(len(y), size=rows)
        layout = {"chunks": (step, X.shape[1]), "dtype": "f4", "compressors": None}
        store = zarr.create_array(path, shape=(rows, X.shape[1]), **layout)
        for start in range(0, rows, step):
            some = own[start : start + step]
            places = (counts.cumsum() - counts)[y[some]] + rng.integers(counts[y[some]], size=(2, len(some)))
            mixed = X[some] + (rng.uniform(0, 0.5, (2, len(some), 1)) * X[by_class[places]]).sum(axis=0)
            mixed += rng.normal(0, 0.3 / X.shape[1] ** 0.5, mixed.shape)
            store[start : start + step] = mixed / np.linalg.norm(mixed, axis=1, keepdims=True)
        return y[own]

    return stored(scratch, f"blended-{name}" + (f"-{rows}" if rows != 1_000_000 else ""), write, per_class)


def curved_rows(rows, features, classes, seed):
    """Each class is a curved sheet of up to 6 dimensions, with noise. The sheets do not depend on `seed`."""
    shapes, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres = 3 * shapes.standard_normal((classes, 6), np.float32)
    bend, embed = (
        shapes.standard_normal((6, 48), np.float32),
        shapes.standard_normal((48, features), np.float32),
    )
    y = rng.integers(0, classes, rows).astype(np.int16)
    spread = np.float32(min(1, (10 / classes) ** (1 / 4), features / 10))
    latent = centres[y] + spread * rng.standard_normal((rows, 6), np.float32)
    return np.tanh(0.2 * latent @ bend) @ embed + spread * rng.random((rows, features), np.float32), y


def curved(scratch, rows, features, classes=10, chunk_rows=None, per_class=10):
    chunk_rows = chunk_rows or min(rows, 2**23 // max(features, 128))
    step = chunk_rows * -(-10_000 // chunk_rows)

    def write(path):
        store = zarr.create_array(path, shape=(rows, features), chunks=(chunk_rows, features), dtype="f4")
        truth = np.empty(rows, np.int16)
        for start in range(0, rows, step):
            span = slice(start, min(start + step, rows))
            store[span], truth[span] = curved_rows(span.stop - start, features, classes, start)
        return truth

    return stored(scratch, f"curved-{rows}x{features}-{classes}-{chunk_rows}", write, per_class)
