import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_moons

from hidegl_dask import AnchorGraph, InputError, load
from hidegl_dask.maths.anchoring.weights import lae_weights

both_weights = pytest.mark.parametrize("weights", ["gaussian", "lae"])


@both_weights
def test_scores_match_the_dense_definition(weights):
    X, truth = make_blobs([120, 50, 30], n_features=5, cluster_std=5, random_state=0)
    y = np.where(np.arange(200) < 20, truth, -1)
    model = AnchorGraph(weights, n_anchors=15, n_neighbors=4, bandwidth=30, smoothness=0.2).fit(X, y)

    projection = model._state.structure.projection
    points = projection.apply(X).coordinates
    squares = cdist(points, model.anchors_, "sqeuclidean") * projection.scaling.unit**2
    nearest = squares.argsort()[:, :4]
    gaussian = np.exp(-np.sort(squares)[:, :4] / 30)
    Z = np.zeros((200, 15))
    np.put_along_axis(
        Z, nearest, gaussian if weights == "gaussian" else lae_weights(points, model.anchors_, nearest), 1
    )
    Z /= Z.sum(axis=1, keepdims=True)
    W = Z / Z.sum(axis=0) @ Z.T
    L = np.diag(W.sum(axis=1)) - W
    penalty = Z.T @ L @ Z + 1e-4 * 200 / 15 * np.eye(15)
    F = Z @ np.linalg.solve(Z[:20].T @ Z[:20] + 0.2 * penalty, Z[:20].T @ np.eye(3)[y[:20]])
    F *= 200 / 3 / F.sum(axis=0)

    np.testing.assert_allclose(
        model._state.solution.scores.of(Z), F - F.mean(axis=1, keepdims=True), atol=1e-4
    )
    assert model.predict(X).tolist() == F.argmax(axis=1).tolist()


def test_anchors_are_the_means_of_their_rows():
    X, _ = make_blobs(200, centers=4, cluster_std=0.3, random_state=1)
    model = AnchorGraph("lae", n_anchors=4).fit(X)
    points = model._state.structure.projection.apply(X).coordinates
    owner = cdist(points, model.anchors_).argmin(axis=1)
    np.testing.assert_allclose(model.anchors_, [points[owner == s].mean(axis=0) for s in range(4)], atol=1e-5)


@both_weights
def test_fit_save_load_and_relabel_on_a_cluster(weights, cluster, tmp_path):
    X, truth = make_moons(600, noise=0.04, random_state=0)
    first = {int(np.argmax(truth == c)): name for c, name in enumerate("ab")}
    model = clone(AnchorGraph(weights, n_anchors=60)).fit(X, first)
    assert model.transduction_.tolist() == np.array(["a", "b"])[truth].tolist()

    model.save(tmp_path / "model.zarr")
    again = load(tmp_path / "model.zarr").relabel({row: truth[row] + 5 for row in first})
    assert isinstance(again, AnchorGraph)
    assert again.get_params() == model.get_params()
    np.testing.assert_array_equal(again.transduction_, truth + 5)


@both_weights
@pytest.mark.parametrize("copies", [1, 30])
def test_fewer_distinct_rows_than_anchors(weights, copies):
    X = np.repeat([[0.0, 0], [0, 1], [9, 9], [9, 8], [500, -500]], copies, axis=0)
    model = AnchorGraph(weights).fit(X, {0: 7, 2 * copies: 3})
    assert np.isfinite(model.label_distributions_).all()
    assert model.transduction_[[copies - 1, 3 * copies - 1]].tolist() == [7, 3]


@pytest.mark.parametrize(
    "setting", [{"weights": "rbf"}, {"n_anchors": 10_001}, {"n_neighbors": None}, {"smoothness": 0}], ids=str
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"^{next(iter(setting))} must be"):
        AnchorGraph(**setting).fit(np.eye(4))
