"""The fast parts of the prior against dense oracles."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from samples import overlapping
from sklearn.linear_model import LogisticRegression

from hidegl_dask.maths.anchoring.labelled import LabelledRows, deal_folds
from hidegl_dask.maths.anchoring.weights import adaptive
from hidegl_dask.maths.numerics.search import find_nearest
from hidegl_dask.maths.numerics.sparse import from_rows
from hidegl_dask.maths.prior import build_diffusion_map, diffusion, pooling, rule
from hidegl_dask.maths.prior.columns import SHARED_COLUMNS, Columns
from hidegl_dask.maths.prior.stiffness import Borders


@pytest.fixture(scope="module")
def problem():
    X, y, truth = overlapping(rows=900, labels=8)
    anchors = X[:300].astype(np.float32)
    nearest, distances = find_nearest(X, anchors, 8)
    z = from_rows(nearest, adaptive(distances, np.ones_like(distances, bool)), len(anchors))
    overlap = (z.T @ z).tocsr().astype(float)
    graph = SimpleNamespace(anchors=anchors, tree=0 * overlap, mass=overlap.sum(axis=1), overlap=overlap)
    diffusion_map = build_diffusion_map(graph)
    rows, offsets = np.flatnonzero(y >= 0), (X - z @ anchors).astype(np.float32)
    ones = np.ones(len(rows), np.float32)
    labelled = LabelledRows(z[rows], nearest[rows, 0], offsets[rows], y[rows], np.arange(len(rows)), ones, 3)
    walk = diffusion_map.walk.toarray().astype(float)
    return SimpleNamespace(
        X=X, z=z, graph=graph, diffusion_map=diffusion_map, walk=walk, labelled=labelled, truth=truth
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


@pytest.mark.parametrize("products", [5, 10])
def test_smoothing_follows_powers_of_the_walk(problem, products):
    values = np.eye(3, dtype=np.float32)[problem.truth[:300]]
    exact = np.linalg.matrix_power(problem.walk, round(2.6 * products)) @ values
    assert np.abs(diffusion.smooth(problem.diffusion_map.walk, values, products) - exact).mean() < 0.01


def test_blurring_nears_its_fixed_point(problem):
    points, blur = problem.graph.anchors, diffusion.BLUR
    exact = np.linalg.solve(np.eye(300) - blur * problem.walk, (1 - blur) * points)
    error = diffusion.blur(problem.diffusion_map.walk, points, blur, steps=3) - exact
    assert np.linalg.norm(error) < blur**3 * np.linalg.norm(points - exact)


def test_settling_solves_its_system_for_any_number_of_columns(problem):
    rng = np.random.default_rng(0)
    source, leak = rng.random((300, 70), np.float32), 0.02 + rng.random((300, 1), np.float32) / 10
    exact = np.linalg.solve(np.diag(1 + leak[:, 0]) - problem.walk, source)
    np.testing.assert_allclose(
        diffusion.settle(problem.diffusion_map.walk, 0 * source, source, leak, 100), exact, rtol=1e-3
    )


def test_leakage_is_the_normalised_cut(problem):
    members = np.eye(3)[problem.truth[:300]]
    overlap = problem.graph.overlap.toarray()
    between = members.T @ (overlap - np.diag(overlap.diagonal())) @ members
    exact = np.mean(1 - between.diagonal() / between.sum(axis=1))
    borders = Borders.of(problem.graph, problem.truth[:300], np.ones(3, bool))
    assert borders.leakage == pytest.approx(exact, abs=1e-5)
    assert borders.cut == pytest.approx(1 - between.trace() / between.sum(), abs=1e-5)


def test_borders_gain_if_most_classes_leak_less_but_not_if_one_class_was_crushed():
    loose = Borders(np.full(5, 0.04), cut=0.04)
    tighter, crushed = (Borders(np.r_[np.full(4, each), 0.3], cut=0.02) for each in (0.02, 0.04))
    assert tighter.gain_over(loose, dimension=1e9) == pytest.approx(0.5)
    assert crushed.gain_over(loose, dimension=1e9) == 0


def test_balancing_runs_from_plain_softmax_to_the_given_shares():
    scores, columns = np.random.default_rng(0).normal(size=(200, 3)).astype("f4"), Columns.one_each(200, 3)
    weights, shares = np.full(200, 1 / 200, np.float32), np.array([0.7, 0.2, 0.1])
    plain, firm = (columns.balanced(scores, weights, shares, firmness)[0] for firmness in (0, 1e4))
    np.testing.assert_allclose(plain, scipy.special.softmax(scores, 1), atol=1e-6)
    np.testing.assert_allclose(weights @ firm, shares, atol=5e-3)


def test_shared_columns_give_what_the_full_arrays_give():
    rng, n, c = np.random.default_rng(0), 50, 5 * SHARED_COLUMNS
    classes = np.arange(SHARED_COLUMNS) + SHARED_COLUMNS * rng.integers(5, size=(n, SHARED_COLUMNS))
    columns = Columns(np.arange(c) % SHARED_COLUMNS, classes.astype(np.int32))
    values, weights = rng.uniform(0.1, 1, classes.shape), rng.random(n)
    points, vectors, full = rng.normal(size=(n, 7)), rng.normal(size=(c, 7)), np.zeros((n, c))
    np.put_along_axis(full, classes, values, axis=1)
    np.testing.assert_array_equal(columns.best(values), full.argmax(axis=1))
    np.testing.assert_allclose(columns.totals(values, weights), weights @ full, atol=1e-4)
    np.testing.assert_allclose(columns.sums(values, weights, points), (full.T * weights) @ points, atol=1e-4)
    products = np.take_along_axis(points @ vectors.T, classes, axis=1)
    np.testing.assert_allclose(columns.products(points, vectors), products, atol=1e-4)


def unit_space(problem):
    scale = np.float32(1 / np.linalg.norm(problem.X.std(axis=0)))
    return rule.Space(problem.graph.anchors * scale, np.full(problem.X.shape[1], scale))


def test_with_a_round_penalty_the_planes_are_scikit_learns(problem, monkeypatch):
    monkeypatch.setattr(rule, "LABELS_PER_DIMENSION", 1e9)
    space, labelled, columns = unit_space(problem), problem.labelled, Columns.one_each(300, 3)
    odds = rule.fit_planes(space, columns, labelled).odds(space.anchors, columns)
    theirs = LogisticRegression(tol=1e-8)
    theirs.fit(space.place(labelled), labelled.codes, np.full(len(labelled), 1 / rule.PENALTY))
    np.testing.assert_allclose(scipy.special.softmax(odds, 1), theirs.predict_proba(space.anchors), atol=0.03)


def test_bumps_without_some_labels_are_a_kernel_regression_on_the_others(problem):
    space, labelled = unit_space(problem), problem.labelled
    points, kept = space.place(labelled).astype(float), labelled.clumps >= 5
    bumps = rule.fit_bumps(space, Columns.one_each(300, 3), labelled)
    odds = bumps.without(np.arange(5)).odds(space.anchors)

    def kernel(rows):
        return np.exp(-((rows[:, None] - points[kept]) ** 2).sum(axis=2) / bumps.width)

    gram = kernel(points[kept]) + rule.BUMP_NOISE * np.eye(kept.sum())
    exact = kernel(space.anchors) @ np.linalg.solve(gram, np.eye(3)[labelled.codes[kept]] - 1 / 3)
    np.testing.assert_allclose(odds, rule._BUMP_HEIGHT * exact, atol=0.01)


def test_weights_minimise_the_penalised_log_loss(problem):
    held, rng = problem.labelled, np.random.default_rng(0)
    truth, expected = np.eye(3)[held.codes], np.array([0.5, 0.2, 0])
    odds = np.stack([signal * truth + rng.normal(size=truth.shape) for signal in (1, -1, 2)]).astype("f4")

    def loss(weights):
        chances = scipy.special.log_softmax(np.tensordot(weights, odds, 1), axis=1)
        penalty = pooling.CAUTION / 2 * np.sum((weights - expected) ** 2)
        return penalty - (truth * chances).sum()

    exact = scipy.optimize.minimize(loss, expected, bounds=[(0, None)] * 3).x
    found = pooling.fit_weights(odds, Columns.one_each(len(held), 3), held, expected)
    np.testing.assert_allclose(found, exact, atol=0.02)


def test_folds_share_out_each_class_and_never_take_its_last_label():
    codes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [1, 2, 20]))
    folds = deal_folds(codes, np.arange(23), 0)
    np.testing.assert_array_equal(np.sum(folds, axis=0), codes > 0)
    for fold in folds:
        assert set(codes[~fold]) == {0, 1, 2}
        assert np.sum(codes[fold] == 2) == 4
