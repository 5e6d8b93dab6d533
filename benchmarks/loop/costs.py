"""CPU seconds of the loop's steps, on Gaussian classes."""

import time

import numpy as np

from hidegl_dask import HiDeGL


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def costs(n_rows, n_classes, n_labels):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    X = rng.standard_normal((n_classes, 64), np.float32)[y] * 0.7 + rng.standard_normal(
        (n_rows, 64), np.float32
    )
    model, labels = HiDeGL(verbose=False).fit(X), dict(enumerate(y[:n_labels].tolist()))
    steps = {
        "relabel": lambda: model.relabel(labels),
        "classify": lambda: model.transduction_,
        "evaluate": model.evaluate,
        "suspects": model.suspects,
        "suggest": model.suggest,
        "audit": model.audit,
    }
    return {name: seconds(step) for name, step in steps.items()}


def table():
    costs(2000, 40, 200)  # so that no step is charged for loading its code
    sizes = (20_000, 100, 500), (400_000, 10, 15_000), (400_000, 10, 150_000), (1_000_000, 1000, 5000)
    return {"{:,} rows, {:,} classes, {:,} labels".format(*size): costs(*size) for size in sizes}
