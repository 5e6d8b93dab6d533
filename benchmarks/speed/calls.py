"""Small calls, first runs and the published variants."""

import os
import sys
import tempfile

import zarr

from benchmarks.speed.processes import HIDEGL, label, print_header, print_row, run, seconds
from benchmarks.speed.stores import parser, warped_mnist
from hidegl_dask import HiDeGL
from hidegl_dask.estimators.hidegl import VARIANTS

FIRST_FIT = """
import sys, time, numpy as np, zarr
from hidegl_dask import HiDeGL
X, y = zarr.open_array(sys.argv[1])[:2000], dict(enumerate(np.load(sys.argv[2])[:100]))
for _ in range(2):
    start = time.perf_counter()
    HiDeGL(metric="cosine").fit(X, y).transduction_
    print(time.perf_counter() - start)
"""


def small_calls(small, large):
    warm = min(label(small, "--metric", "cosine")[0].seconds for _ in range(2))
    with tempfile.TemporaryDirectory() as empty:
        cold = label(small, "--metric", "cosine", env=os.environ | {"NUMBA_CACHE_DIR": empty})[0].seconds
    print_header("Call", "Time")
    print_row("Compiling, in the very first run", f"{cold - warm:.1f} s")
    print_row("`hidegl --help`", f"{seconds(lambda: run([*HIDEGL, '--help']), 5):.2f} s")
    command = [sys.executable, "-c", FIRST_FIT, small.features, small.truth]
    first, second = map(float, [run(command) for _ in range(2)][1].output.split())
    print_row("Fit 2,000 x 784, first in its process", f"{first:.2f} s")
    print_row("Fit 2,000 x 784, again", f"{second:.2f} s")

    model, X = (
        HiDeGL(metric="cosine", verbose=False).fit(large.features, large.labels),
        zarr.open_array(large.features)[:],
    )
    print_row("`predict` one row of 784", f"{1000 * seconds(lambda: model.predict(X[:1]), 200):.1f} ms")
    print_row(f"`predict` {len(X):,} x 784", f"{len(X) / seconds(lambda: model.predict(X), 3):,.0f} rows/s")


def published(store):
    print_header(
        "Variant on 280,000 x 784", "Dense Z, k = 500: seconds", "Accuracy", "Defaults: seconds", "Accuracy"
    )
    for variant in VARIANTS[1:]:
        cells = []
        for options in (["--anchors", 500, "--neighbors", "all"], []):
            done, correct = label(store, "--metric", "cosine", "--variant", variant, *options)
            cells += [done.seconds, correct]
        print_row(variant, *cells)


if __name__ == "__main__":
    given = parser(__doc__).parse_args()
    stores = [warped_mnist(given.scratch, given.data, copies) for copies in (1, 4)]
    small_calls(*stores)
    published(stores[1])
