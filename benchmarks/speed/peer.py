"""The fastest pipeline that a user can assemble from other libraries, from a Zarr store to every class.

    python -m benchmarks.speed.peer STORE.zarr TRUTH.npy

Unit-length rows, a sampled 50-component PCA, faiss and GraphLearning. Prints its accuracy.
"""

import sys

import numpy as np
import zarr
from scipy.sparse.csgraph import connected_components

from benchmarks.workloads import accuracy, draw


def reduce(store):
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import normalize

    def chunk(start):
        return normalize(store[start : start + store.chunks[0]].astype(np.float32), copy=False)

    pca = PCA(50, svd_solver="covariance_eigh").fit(chunk(0))
    return np.vstack([pca.transform(chunk(start)) for start in range(0, store.shape[0], store.chunks[0])])


def poisson(X, y, rows):
    """Poisson learning (GraphLearning) on an approximate 10-neighbour graph (faiss IVF)."""
    import faiss
    import graphlearning

    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(X.shape[1]), X.shape[1], int(2 * len(X) ** 0.5))
    index.cp.niter, index.cp.max_points_per_centroid, index.nprobe = 10, 64, 4
    index.train(X)
    index.add(X)
    squared, neighbours = index.search(X, 11)
    graph = graphlearning.weightmatrix.knn(
        None, 10, knn_data=(neighbours, np.sqrt(np.maximum(squared, 1e-6)))
    )
    return poisson_on(graph, rows, y[rows])


def poisson_on(graph, rows, classes):
    """The default solver never settles once labels lie on separate islands, so there the other one runs."""
    import graphlearning

    islands = connected_components(graph, directed=False)[1][rows]
    solver = "conjugate_gradient" if (islands == islands[0]).all() else "gradient_descent"
    return graphlearning.ssl.poisson(graph, solver=solver).fit_predict(rows, classes)


if __name__ == "__main__":
    y = np.load(sys.argv[2])
    rows = draw(y, 10, trial=0)
    X = np.ascontiguousarray(reduce(zarr.open_array(sys.argv[1], mode="r")), dtype=np.float32)
    print(accuracy(poisson(X, y, rows), y, rows))
