"""`hidegl label` against the peer, both as whole processes, and each stage beside its floor."""

import sys
import time

import numpy as np
import zarr
from dask.system import CPU_COUNT

from benchmarks.speed.processes import label, print_header, print_row, run
from benchmarks.speed.stores import curved, mixed_text, parser, warped_mnist
from hidegl_dask import HiDeGL
from hidegl_dask.maths.numerics.search import ROUGH_CANDIDATES
from hidegl_dask.passes.tasks import fetch, task
from hidegl_dask.reading import open_features

INPUTS = {
    "mnist-70k": lambda given: warped_mnist(given.scratch, given.data, 1),
    "mnist-280k": lambda given: warped_mnist(given.scratch, given.data, 4),
    "mnist-1m": lambda given: warped_mnist(given.scratch, given.data, 15),
    "text-1m": lambda given: mixed_text(given.scratch, given.data, 40),
    "curved-1m": lambda given: curved(given.scratch, 1_000_000, 256),
}


def race(name, store):
    peer = run([sys.executable, "-m", "benchmarks.speed.peer", store.features, store.truth])
    # The first of three also warms the compile cache; the median is reported.
    ours, correct = sorted(
        (label(store, "--metric", "cosine") for _ in range(3)), key=lambda r: r[0].seconds
    )[1]
    shape = "{:,} x {:,}".format(*zarr.open_array(store.features).shape)
    accuracies = f"{correct:.2f}", f"{float(peer.output.split()[-1]):.2f}"
    print_row(
        name,
        shape,
        ours.seconds,
        peer.seconds,
        peer.seconds / ours.seconds,
        *accuracies,
        ours.tree_mib,
        peer.tree_mib,
    )
    return ours


def seconds(*tasks):
    start = time.perf_counter()
    fetch(*tasks)
    return time.perf_counter() - start


def floors(store):
    """The least time for the decoding and the matrix products that each stage does, on all cores."""
    square = np.ones((2048, 2048), np.float32)
    rate = (
        CPU_COUNT
        * 2
        * 2048**3
        / min(seconds(*(task(np.dot, square, square) for _ in range(CPU_COUNT))) for _ in range(3))
    )
    features = open_features(store.features)
    decoding = seconds(*(task(len, block) for block in features.blocks))
    anchor_tree = (
        HiDeGL(metric="cosine", verbose=False).fit(store.features)._state.structure.graph.anchor_tree
    )
    per_column = 2 * features.index.n_rows * anchor_tree.anchors.shape[1] / rate
    cells, candidates = anchor_tree.cells.candidates.shape
    print(f"\nDecoding takes {decoding:.2f} s, and float32 GEMM reaches {rate / 1e9:.0f} GFLOP/s.")
    return {
        "sampling": decoding,
        "projecting": decoding + per_column * features.n_features,
        "refining anchors": per_column * (cells + ROUGH_CANDIDATES),
        "placing rows": per_column * (cells + candidates),
    }


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--inputs", nargs="+", choices=INPUTS)
    given = options.parse_args()
    # The package descriptions are not on OpenML.
    names = given.inputs or [name for name in INPUTS if given.data or name != "text-1m"]
    stores = {name: INPUTS[name](given) for name in names}
    print_header(
        "Input", "Shape", "Seconds", "Peer's", "Times as fast", "Accuracy", "Peer's", "MiB", "Peer's"
    )
    runs = {name: race(name, store) for name, store in stores.items()}
    if "mnist-1m" in runs:
        least = floors(stores["mnist-1m"])
        print_header("Stage of mnist-1m", "Seconds", "Floor")
        for stage, spent in runs["mnist-1m"].stages().items():
            print_row(stage, spent, least.get(stage, ""))
