"""Each method against its dense definition, or against scikit-learn."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog, nnls
from scipy.spatial.distance import cdist
from sklearn import semi_supervised
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression

from hidegl_dask.baselines import (
    LGC,
    GraphRegularization,
    LabelPropagation,
    LLEGraph,
    NeighborGraph,
    PropagatingNearestNeighbor,
    RBFGraph,
    SelfTraining,
    TotalVariation,
)
from hidegl_dask.baselines.laplacian import _with_strongest_neighbour

N, GIVEN = 90, 9
X, TRUTH = make_blobs(N, n_features=12, centers=3, cluster_std=9, random_state=1)
y = np.where(np.arange(N) < GIVEN, TRUTH, -1)
Y = (y[:, None] == np.arange(3)).astype(float)
DISTANCES = cdist(X, X) + np.diag(np.full(N, np.inf))

every_graph = pytest.mark.parametrize("graph", ["neighbors", "rbf", "lle"])


def dense_weights(model):
    return sparse.csr_array(model.weights_).toarray()


def laplacian(model):
    W = dense_weights(model)
    return np.diag(W.sum(axis=1)) - W


def assert_scores(model, F):
    np.testing.assert_allclose(model.label_distributions_, F / F.sum(axis=1, keepdims=True), atol=1e-4)


def test_neighbor_graph():
    reach = np.sort(DISTANCES)[:, 4:5]
    directed = np.exp(-4 * (DISTANCES / reach) ** 2) * (reach >= DISTANCES)
    np.testing.assert_allclose(NeighborGraph(5)(X).toarray(), (directed + directed.T) / 2, rtol=1e-5)


def test_rbf_graph():
    width = 0.7 * np.sort(DISTANCES)[:, 9].mean()
    np.testing.assert_allclose(RBFGraph(0.7)(X), np.exp(-((DISTANCES / width) ** 2)))


def test_lle_graph():
    directed = np.zeros((N, N))
    for i, near in enumerate(np.argsort(DISTANCES)[:, :5]):
        # The heavy last equation holds the sum at 1.
        directed[i, near] = nnls(np.vstack([(X[near] - X[i]).T, np.full(5, 1e6)]), np.r_[X[i] * 0, 1e6])[0]
    np.testing.assert_allclose(LLEGraph(5)(X).toarray(), (directed + directed.T) / 2, atol=1e-5)


@every_graph
def test_lgc(graph):
    model = LGC(graph, fidelity=0.05).fit(X, y)
    W = dense_weights(model)
    S = W / np.sqrt(np.outer(W.sum(axis=1), W.sum(axis=1)))
    assert_scores(model, 0.05 * np.linalg.solve(1.05 * np.eye(N) - S, Y))


def test_lgc_is_label_spreading():
    model = LGC(fidelity=0.25).fit(X, y)
    theirs = semi_supervised.LabelSpreading(
        lambda *_: dense_weights(model), alpha=0.8, max_iter=999, tol=1e-9
    )
    assert_scores(model, theirs.fit(X, y).label_distributions_)


@every_graph
def test_label_propagation(graph):
    model = LabelPropagation(graph).fit(X, y)
    L = laplacian(model)
    assert_scores(model, np.vstack([Y[:GIVEN], np.linalg.solve(L[GIVEN:, GIVEN:], -L[GIVEN:] @ Y)]))


def test_label_propagation_is_scikit_learns():
    model = LabelPropagation().fit(X, y)
    walk = dense_weights(model) / dense_weights(model).sum(axis=1, keepdims=True)
    theirs = semi_supervised.LabelPropagation(lambda *_: walk.copy(), max_iter=9999, tol=1e-9)
    assert_scores(model, theirs.fit(X, y).label_distributions_)


@every_graph
def test_graph_regularization(graph):
    model = GraphRegularization(graph, smoothness=0.3).fit(X, y)
    assert_scores(model, np.linalg.solve(np.diag(Y.sum(axis=1)) + 0.3 * laplacian(model), Y))


@pytest.mark.parametrize(("graph", "steps"), [("neighbors", 1), ("neighbors", 2), ("lle", 2), ("rbf", 1)])
def test_total_variation_reaches_the_linear_programs_minimum(graph, steps):
    n = 40
    model = TotalVariation(graph, steps=steps, smoothness=2, n_iter=5000).fit(X[:n], y[:n])
    W = dense_weights(model)
    affinity = np.linalg.matrix_power(W / np.sqrt(np.outer(W.sum(axis=1), W.sum(axis=1))), steps)
    pull = affinity**2 @ Y[:n] / Y.sum(axis=0)
    pull[pull.sum(axis=1) == 0] = 1
    force = 1 - 2 * pull / pull.sum(axis=1, keepdims=True)

    # The unknowns are F, then a bound on |F_i - F_j| for each edge and class.
    heads, tails = np.nonzero(np.triu(W))
    gradient = sparse.kron(sparse.csr_array(np.eye(n)[heads] - np.eye(n)[tails]), np.eye(3))
    slack = sparse.eye_array(gradient.shape[0])
    costs = np.r_[force.ravel(), np.repeat(2 * W[heads, tails], 3)]
    best = linprog(
        costs,
        A_ub=sparse.block_array([[gradient, -slack], [-gradient, -slack]]),
        b_ub=np.zeros(2 * slack.shape[0]),
        A_eq=sparse.kron(sparse.eye_array(n, n + len(heads)), np.ones((1, 3))),
        b_eq=np.ones(n),
        bounds=[(low, None) for low in np.r_[Y[:n].ravel(), np.zeros(slack.shape[0])]],
    )
    F = model.label_distributions_.ravel()
    assert costs @ np.r_[F, np.abs(gradient @ F)] == pytest.approx(best.fun, abs=1e-3)


def test_propagating_nearest_neighbor():
    spread = y.copy()
    while (spread < 0).any():
        gaps = np.where((spread < 0)[:, None] & (spread >= 0), DISTANCES, np.inf)
        taker, giver = np.unravel_index(gaps.argmin(), gaps.shape)
        spread[taker] = spread[giver]
    assert PropagatingNearestNeighbor(n_components=None).fit(X, y).transduction_.tolist() == spread.tolist()


def test_confident_self_training_is_scikit_learns():
    classifier = LogisticRegression(C=0.01, tol=1e-8)
    theirs = semi_supervised.SelfTrainingClassifier(classifier, criterion="k_best", k_best=7, max_iter=5)
    ours = SelfTraining(classifier, batch_size=7, n_rounds=5)
    np.testing.assert_allclose(ours.fit(X, y).predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("strategy", ["all", "weighted"])
def test_self_training_on_all_predictions(strategy):
    classifier = LogisticRegression(C=0.01, tol=1e-8).fit(X[:GIVEN], y[:GIVEN])
    for _ in range(3):
        trust = np.where(y < 0, classifier.predict_proba(X).max(axis=1), 1)
        classifier.fit(
            X, np.where(y < 0, classifier.predict(X), y), trust if strategy == "weighted" else None
        )
    ours = SelfTraining(classifier, strategy=strategy, n_rounds=3).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), classifier.predict_proba(X), atol=1e-6)


def test_a_dense_graph_with_loops_is_still_coarsened():
    points = np.random.default_rng(0).normal(size=(40, 1))
    assert _with_strongest_neighbour(np.exp(-((points - points.T) ** 2))).shape[1] <= 20
