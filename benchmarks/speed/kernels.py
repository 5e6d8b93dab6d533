"""Each compiled kernel beside the library call that it replaces, and the cores that the k x k steps use."""

import time
from functools import partial

import faiss
import numpy as np
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from benchmarks.speed.processes import print_header, print_row, seconds
from benchmarks.speed.stores import curved_rows
from benchmarks.workloads import draw
from hidegl_dask.estimators.pipeline import labelled_rows, structure_of
from hidegl_dask.maths.anchoring.anchors import anchor_sums, move_anchors, seed_anchors
from hidegl_dask.maths.anchoring.graph import graph_sums, link
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.features.projection import fit_projection
from hidegl_dask.maths.numerics.dense import product
from hidegl_dask.maths.numerics.pruning import strongest_gram
from hidegl_dask.maths.numerics.search import find_nearest
from hidegl_dask.maths.numerics.sparse import multiply
from hidegl_dask.maths.numerics.threads import using_threads
from hidegl_dask.maths.prior import estimate_prior
from hidegl_dask.reading import Labels

ROWS, FEATURES, RANK, ANCHORS = 196_608, 128, 50, 32_768


def beside(work, ours, library, theirs):
    own, other = (min(seconds(call, clock=time.process_time) for _ in range(3)) for call in (ours, theirs))
    print_row(work, library, 1000 * own, 1000 * other, other / own)


def sorted_products(points, anchors, count):
    scores = (anchors**2).sum(axis=1) - 2 * points @ anchors.T
    return np.argpartition(scores, count)[:, :count]


def searches(points, tree):
    some, anchors = points[:20_000], tree.anchors
    few = anchors[:: ANCHORS // 1024].copy()
    exhaustive = partial(find_nearest, some, few, 8)
    beside("8 nearest of 1,024", exhaustive, "NumPy", partial(sorted_products, some, few, 8))
    beside("8 nearest of 1,024", exhaustive, "`faiss.knn`", partial(faiss.knn, some, few, 8))

    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(RANK), RANK, len(tree.cells.centres))
    index.quantizer.add(tree.cells.centres)
    index.is_trained = True
    index.add(anchors)
    exact = find_nearest(some[:2000], anchors, 8)[0]

    def recall(found):
        return (found[:2000, :, None] == exact[:, None]).any(axis=1).mean()

    ours = recall(find_nearest(some, anchors, 8, tree.cells)[0])
    while (theirs := recall(index.search(some[:2000], 8)[1])) < ours - 0.005:
        index.nprobe += 1
    beside(
        f"8 nearest of {ANCHORS:,}, by cells ({ours:.1%} found)",
        partial(find_nearest, points, anchors, 8, tree.cells),
        f"`faiss.IndexIVFFlat` ({theirs:.1%})",
        partial(index.search, points, 8),
    )


def products(X, axes, z):
    beside("Rows x axes", partial(product, X, axes), "NumPy", lambda: X @ axes)
    for width in (10, 32):
        on_anchors = np.ones((z.shape[1], width), np.float32)
        beside(f"Z x {width} columns", partial(multiply, z, on_anchors), "SciPy", partial(z.dot, on_anchors))
    beside("ZᵀZ, pruned", partial(strongest_gram, z, 64), "SciPy, not pruned", lambda: z.T @ z)


def on_all_cores(step, call):
    with using_threads(1):
        alone = min(seconds(call) for _ in range(3))
    with using_threads(CPU_COUNT):
        start = time.process_time()
        times = [seconds(call) for _ in range(3)]
        busy = (time.process_time() - start) / sum(times)
    print_row(step, f"{alone:.2f}", f"{min(times):.2f}", f"{busy:.1f}")


if __name__ == "__main__":
    (X, y), rng = curved_rows(ROWS, FEATURES, 10, seed=0), np.random.default_rng(0)
    projection = fit_projection(X[:8192], "euclidean", RANK, rng)
    points = projection.apply(X)
    settings = GraphSettings("euclidean", RANK, ANCHORS, 8, "adaptive", None, None, exact=False, seed=0)
    seed = partial(seed_anchors, points.coordinates, ROWS, settings, projection)
    tree = seed()
    placement = tree.place(points)

    print_header(f"One thread, rank {RANK}", "Library", "CPU ms", "Library's", "Times as fast")
    with threadpool_limits(1):
        searches(points.coordinates, tree)
        products(X, projection.axes.principal, tree.z(placement))

    sums = graph_sums(placement, tree)
    print_header(f"Step on {ANCHORS:,} anchors", "Seconds, 1 thread", f"{CPU_COUNT} threads", "Cores busy")
    on_all_cores("Seeding", seed)
    on_all_cores("Moving the anchors", partial(move_anchors, tree, anchor_sums(points, tree)))
    on_all_cores("Adding and linking ZᵀZ", lambda: link(tree, sums + sums))
    shape = partial(structure_of, None, projection, link(tree, sums))
    on_all_cores("The walk, its slow modes and the hierarchies", shape)
    structure, rows = shape(), np.sort(draw(y, 10, trial=0))
    labelled = labelled_rows(structure, placement[rows], Labels(rows, y[rows].astype(int), np.arange(10)))
    guess = partial(estimate_prior, structure.graph, structure.diffusion_map, labelled, None)
    on_all_cores("The first guess", guess)
