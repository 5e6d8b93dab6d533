"""The chunked pipeline against the paper's dense definitions, on random data and chunkings."""

import dask.array as da
import dense_oracle as oracle
import numpy as np
import pytest
from samples import overlapping, random_chunks

from hidegl_dask import HiDeGL
from hidegl_dask.maths.anchoring.anchors import anchor_sums, move_anchors, objective
from hidegl_dask.maths.inference import a_system, l_system
from hidegl_dask.maths.inference.walk import build_walk
from hidegl_dask.passes import solving

PUBLISHED = ["L-accurate", "L-approx", "A-accurate", "A-approx"]


def fitted(seed, classes=3, **settings):
    """A model with random settings on randomly chunked data, and the oracle's Z and G for its anchors."""
    rng = np.random.default_rng(seed)
    X, y, _ = overlapping(classes=classes, seed=seed)
    random = {
        "bandwidth": rng.uniform(1, 3),
        "tree_pull": rng.uniform(0, 2),
        "fidelity": 10 ** rng.uniform(-3, 0),
        "damping": rng.uniform(0.05, 0.9),
        "tree_weight": rng.uniform(0, 2),
    }
    model = HiDeGL(**{"n_anchors": 16, "n_components": None, **random, **settings})
    model.fit(da.from_array(X, chunks=(random_chunks(len(X), rng), 3)), y)
    scaling = model._state.structure.projection.scaling
    anchors = model.anchors_ / scaling.scales / scaling.gain + scaling.centre / scaling.gain
    return model, X, y, oracle.weights(X, anchors, model.bandwidth, model.n_neighbors), oracle.tree(anchors)


def scores(model, X):
    """F - 1/c, before calibration."""
    anchor_tree = model._state.structure.graph.anchor_tree
    z = anchor_tree.z(anchor_tree.place(model._state.structure.projection.apply(X)))
    return model._state.solution.scores.of(z)


def assert_same_scores(ours, theirs):
    centred = theirs - 1 / theirs.shape[1]
    np.testing.assert_allclose(ours, centred, atol=1e-3 * np.abs(centred).max())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_neighbors", [4, None])
@pytest.mark.parametrize("variant", PUBLISHED)
def test_variant_matches_the_dense_solve(variant, n_neighbors, seed, monkeypatch):
    if seed:
        monkeypatch.setattr(a_system, "_FEW_ANCHORS", 0)
    model, X, y, Z, G = fitted(seed, variant=variant, n_neighbors=n_neighbors)
    np.testing.assert_array_equal(model.tree_.toarray(), G)
    W = oracle.affinity(Z, G, model.damping, model.tree_weight, variant.endswith("approx"))
    if variant.startswith("L"):
        expected = np.linalg.solve(*oracle.l_system(W, oracle.targets(y), y < 0, model.fidelity))
        assert 0 < model.residual_ < 1e-6
    else:
        expected = oracle.a_scores(W, Z, oracle.targets(y), model.fidelity)[y < 0]
    assert_same_scores(scores(model, X)[y < 0], expected)
    np.testing.assert_array_equal(np.asarray(model.transduction_)[y < 0], expected.argmax(axis=1))
    np.testing.assert_array_equal(np.asarray(model.transduction_)[y >= 0], y[y >= 0])


def test_default_variant_solves_the_l_system_for_its_first_guess(monkeypatch):
    seen, informed = [], l_system.LSystem.informed
    monkeypatch.setattr(l_system.LSystem, "informed", lambda *args: seen.append(args[1]) or informed(*args))
    model, X, y, Z, G = fitted(0, n_neighbors=4)
    Y = oracle.targets(y)
    Y[y < 0] = Z[y < 0] @ seen[0].guess
    W = oracle.affinity(Z, G, model.damping, model.tree_weight, approximate=False)
    assert_same_scores(
        scores(model, X)[y < 0], np.linalg.solve(*oracle.l_system(W, Y, y < 0, model.fidelity))
    )


def test_classes_are_solved_in_blocks(monkeypatch):
    whole, X, *_ = fitted(1, classes=7, variant="L-accurate", n_neighbors=4)
    monkeypatch.setattr(solving, "CLASSES_PER_BLOCK", 3)
    blocked, *_ = fitted(1, classes=7, variant="L-accurate", n_neighbors=4)
    np.testing.assert_allclose(scores(blocked, X), scores(whole, X), atol=1e-7)


def test_reported_residual_is_that_of_the_n_row_system(monkeypatch):
    monkeypatch.setattr(solving, "_MAX_PASSES", 1)
    model, X, y, Z, G = fitted(2, variant="L-approx", n_neighbors=4, damping=0.8)
    W = oracle.affinity(Z, G, model.damping, model.tree_weight, approximate=True)
    matrix, rhs = oracle.l_system(W, oracle.targets(y) - 1 / 3, y < 0, model.fidelity)
    residuals = np.linalg.norm(rhs - matrix @ scores(model, X)[y < 0], axis=0) / np.linalg.norm(rhs, axis=0)
    assert residuals.max() > 1e-3
    assert model.residual_ == pytest.approx(residuals.max(), rel=0.01)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("approximate", [False, True])
def test_properties_of_the_graph(seed, approximate):
    model, X, y, Z, G = fitted(seed, variant="L-accurate", n_neighbors=4)
    alpha, graph = model.damping, model._state.structure.graph
    W = Z @ build_walk(graph, alpha, model.tree_weight, approximate).times(Z.T.copy())
    np.testing.assert_allclose(W, oracle.affinity(Z, G, alpha, model.tree_weight, approximate), atol=1e-6)
    np.testing.assert_allclose(W, W.T, atol=1e-9)
    assert W.min() > -1e-9
    assert W.sum(axis=1).max() <= (1 + alpha if approximate else 1 / (1 - alpha)) + 1e-6
    eigenvalues = np.linalg.eigvals(oracle.transitions(Z, model.tree_.toarray(), model.tree_weight))
    assert np.abs(eigenvalues.imag).max() < 1e-6
    assert np.abs(eigenvalues).max() <= 1 + 1e-9
    anchor_graph = Z @ build_walk(graph, 0, 0, approximate).times(Z.T.copy())
    np.testing.assert_allclose(anchor_graph, Z / Z.sum(axis=0) @ Z.T, atol=1e-6)
    np.testing.assert_allclose(scores(model, X)[y < 0].sum(axis=1), 0, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_each_round_is_the_papers_update_and_lowers_the_objective(seed):
    model, X, *_ = fitted(seed, variant="L-accurate", n_neighbors=None)
    points = model._state.structure.projection.apply(X + np.random.default_rng(seed).normal(0, 1, X.shape))
    anchor_tree, rows, values = model._state.structure.graph.anchor_tree, points.coordinates.astype(float), []
    for _ in range(5):
        sums = anchor_sums(points, anchor_tree)
        values.append(objective(anchor_tree, sums))
        dense_value = oracle.objective(rows, anchor_tree.anchors, anchor_tree.bandwidth, model.tree_pull)
        assert values[-1] == pytest.approx(dense_value, rel=1e-4, abs=1e-4)
        Z = oracle.weights(rows, anchor_tree.anchors, anchor_tree.bandwidth)
        expected = oracle.moved_anchors(rows, Z, oracle.tree(anchor_tree.anchors), model.tree_pull)
        anchor_tree = move_anchors(anchor_tree, sums)
        np.testing.assert_allclose(anchor_tree.anchors, expected, atol=1e-4)
    assert (np.diff(values) < 0).all()
