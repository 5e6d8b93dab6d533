"""The fast parts of the prior against dense oracles."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from samples import overlapping
from sklearn.linear_model import LogisticRegression

from hidegl_dask.maths.anchoring.weights import adaptive
from hidegl_dask.maths.numerics.search import find_nearest
from hidegl_dask.maths.numerics.sparse import from_rows
from hidegl_dask.maths.prior import build_diffusion_map, diffusion, geometric, logistic, pooling, sizes
from hidegl_dask.maths.prior.balance import balanced, softmax
from hidegl_dask.maths.prior.examples import Examples


@pytest.fixture(scope="module")
def problem():
    X, y, truth = overlapping(rows=900, labels=8)
    anchors = X[:300].astype(np.float32)
    nearest, distances = find_nearest(X, anchors, 8)
    z = from_rows(nearest, adaptive(distances, np.ones_like(distances, bool)), len(anchors))
    overlap = (z.T @ z).tocsr().astype(float)
    graph = SimpleNamespace(anchors=anchors, tree=0 * overlap, mass=overlap.sum(axis=1), overlap=overlap)
    diffusion_map = build_diffusion_map(graph)
    examples = Examples(z[y >= 0], y[y >= 0], 3, (X - z @ anchors)[y >= 0].astype(np.float32))
    walk = diffusion_map.walk.toarray().astype(float)
    return SimpleNamespace(
        X=X, z=z, graph=graph, diffusion_map=diffusion_map, walk=walk, examples=examples, truth=truth
    )


def test_the_walk_is_stochastic_and_reversible(problem):
    flow = problem.diffusion_map.degrees[:, None] * problem.walk
    np.testing.assert_allclose(problem.walk.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(flow, flow.T, atol=1e-5)


def test_modes_are_the_slowest_eigenvectors(problem):
    diffusion_map = problem.diffusion_map
    modes, rates = diffusion_map.modes[:, :12], diffusion_map.rates[:12]
    exact = np.sort(1 - np.linalg.eigvals(problem.walk).real)[:12]
    np.testing.assert_allclose(rates, exact, rtol=0.02, atol=1e-5)
    np.testing.assert_allclose(modes.T @ (diffusion_map.degrees[:, None] * modes), np.eye(12), atol=1e-3)


@pytest.mark.parametrize("time", [diffusion.SHORT_TIME, 100, 1000])
def test_smoothing_follows_powers_of_the_walk(problem, time):
    values = np.eye(3, dtype=np.float32)[problem.truth[:300]]
    exact = np.linalg.matrix_power(problem.walk, time) @ values
    assert np.abs(diffusion.smooth(problem.diffusion_map, values, time) - exact).mean() < 0.01


def test_settling_solves_its_system_for_any_number_of_columns(problem):
    rng = np.random.default_rng(0)
    source, leak = rng.random((300, 70), np.float32), 0.02 + rng.random((300, 1), np.float32) / 10
    exact = np.linalg.solve(np.diag(1 + leak[:, 0]) - problem.walk, source)
    np.testing.assert_allclose(
        diffusion.settle(problem.diffusion_map, 0 * source, source, leak, 100), exact, rtol=1e-3
    )


def test_leakage_is_the_normalised_cut(problem):
    members = np.eye(3)[problem.truth[:300]]
    overlap = problem.graph.overlap.toarray()
    between = members.T @ (overlap - np.diag(overlap.diagonal())) @ members
    exact = 1 - between.diagonal() / between.sum(axis=1)
    assert sizes.leakage(problem.graph.overlap, members) == pytest.approx(exact, abs=1e-5)


def test_balancing_runs_from_plain_softmax_to_the_given_shares():
    scores = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    weights, shares = np.full(200, 1 / 200, np.float32), np.array([0.7, 0.2, 0.1])
    np.testing.assert_allclose(
        balanced(scores, weights, shares, 0), scipy.special.softmax(scores, 1), atol=1e-6
    )
    np.testing.assert_allclose(weights @ balanced(scores, weights, shares, 1e4), shares, atol=1e-3)


def test_logistic_regression_matches_scikit_learn(problem):
    examples, X, anchors = problem.examples, problem.X, problem.graph.anchors
    anchor_tree = SimpleNamespace(anchors=anchors, spread=X.std(axis=0, dtype=np.float32))
    scales = logistic.scales_for(anchor_tree.spread)
    oracle = LogisticRegression(tol=1e-8)
    oracle.fit((examples.read(anchors) + examples.offsets) * scales, examples.codes, 1 / logistic.PENALTY)
    on_anchors, slopes = logistic.logistic(anchor_tree, examples)
    found = softmax(problem.z @ on_anchors + (X - problem.z @ anchors) @ slopes)
    np.testing.assert_allclose(found, oracle.predict_proba(X * scales), atol=0.02)


def test_prominence_tells_groups_from_a_shapeless_cloud():
    rng = np.random.default_rng(0)
    cloud = rng.normal(size=(4000, 20)).astype(np.float32)
    groups = cloud + np.float32(3) * np.sign(cloud[:, :1]) * (np.arange(20) == 0)

    def prominence(features):
        diffusion_map = SimpleNamespace(features=features, weights=np.full(4000, 1 / 4000, np.float32))
        return geometric.prominence(diffusion_map, features[:, :1] * np.float32([1, -1]))

    assert prominence(cloud) == pytest.approx(1, abs=0.1)
    assert prominence(groups) > 3


def test_weights_minimise_the_penalised_log_loss():
    rng = np.random.default_rng(0)
    codes, expected = rng.integers(0, 3, 200), np.array([1.0, 0, 0.2, 0])
    scores = (
        rng.normal(size=(4, 200, 3)) + np.array([0, 1, 2, -1])[:, None, None] * np.eye(3)[codes]
    ).astype(np.float32)

    def loss(weights):
        logs = scipy.special.log_softmax(np.tensordot(weights, scores, 1), axis=1)
        penalty = pooling.CAUTION / 2 * np.sum((weights - expected) ** 2) + pooling.TOLL * weights[1:].sum()
        return penalty - logs[np.arange(200), codes].sum()

    exact = scipy.optimize.minimize(loss, expected, bounds=[(0, None)] * 4).x
    np.testing.assert_allclose(pooling.fit_weights(scores, codes, expected), exact, atol=0.02)


def test_folds_share_out_each_class_and_never_take_its_last_label(problem):
    codes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [1, 2, 20]))
    folds = Examples(problem.z[:23], codes, 3, problem.X[:23]).folds(5)
    np.testing.assert_array_equal(np.sum(folds, axis=0), codes > 0)
    for fold in folds:
        assert set(codes[~fold]) == {0, 1, 2}
        assert np.sum(codes[fold] == 2) == 4
