"""The other methods. Each takes a data set, and returns a function from labelled rows to every class."""

import warnings
from functools import partial

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading

from benchmarks.speed.peer import poisson_on
from benchmarks.workloads import hide

NEIGHBOURS = 10
COMPONENTS = 50


def nearest_label(data):
    X = data.scaled()
    return lambda rows, classes: classes[pairwise_distances_argmin(X, X[rows])]


def logistic(data):
    """Rows of length 1 have small features, and do better with a tenth of the default penalty."""
    X, model, weight = data.scaled(), LogisticRegression(max_iter=300), 10 if data.metric == "cosine" else 1

    def predict(rows, classes):
        with warnings.catch_warnings(action="ignore"):
            return model.fit(X[rows], classes, np.full(len(rows), weight)).predict(X)

    return predict


def spreading(data):
    X = _reduced(data)
    graph = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(X).kneighbors_graph(X)
    model = LabelSpreading(kernel=lambda *_: graph, alpha=0.99, max_iter=200)

    def predict(rows, classes):
        given = hide(data.y, rows)
        given[rows] = classes
        with warnings.catch_warnings(action="ignore"):
            return model.fit(X, given).transduction_

    return predict


def random_walk(data):
    import graphlearning

    return graphlearning.ssl.randomwalk(_weights(data)).fit_predict


def poisson(data):
    return partial(poisson_on, _weights(data))


def _weights(data):
    import graphlearning

    X = _reduced(data)
    distances, neighbours = NearestNeighbors(n_neighbors=NEIGHBOURS + 1).fit(X).kneighbors(X)
    return graphlearning.weightmatrix.knn(None, NEIGHBOURS, knn_data=(neighbours, distances.clip(1e-3)))


def _reduced(data):
    X = data.scaled()
    if X.shape[1] <= COMPONENTS:
        return X
    return np.ascontiguousarray(PCA(COMPONENTS, svd_solver="covariance_eigh").fit_transform(X))


PLAIN = {"nearest label": nearest_label, "logistic": logistic}
GRAPH = {"LabelSpreading": spreading, "random walk": random_walk, "Poisson": poisson}
