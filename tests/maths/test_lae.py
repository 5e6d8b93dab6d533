import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.spatial.distance import cdist

from hidegl_dask.maths.anchoring.weights import lae_weights


def problem(features, neighbors, seed=0):
    rng = np.random.default_rng(seed)
    rows, anchors = (rng.normal(size=(n, features)).astype(np.float32) for n in (200, 30))
    return rows, anchors, np.argsort(cdist(rows, anchors))[:, :neighbors].astype(np.int32)


def best_weights(row, anchors):
    """Non-negative least squares, with a heavy last equation that holds the sum at 1."""
    system = np.vstack([(anchors - row).T, np.full(len(anchors), 1e4)])
    return nnls(system, np.r_[np.zeros(len(row)), 1e4])[0]


@pytest.mark.parametrize("neighbors", [1, 2, 3, 10])
def test_weights_match_constrained_least_squares(neighbors):
    rows, anchors, nearest = problem(20, neighbors)
    expected = [best_weights(row, anchors[near]) for row, near in zip(rows, nearest, strict=True)]
    np.testing.assert_allclose(lae_weights(rows, anchors, nearest), expected, atol=1e-5)


@pytest.mark.parametrize("features", [1, 2, 3])
def test_error_is_least_when_many_combinations_fit(features):
    rows, anchors, nearest = problem(features, 6)
    weights = lae_weights(rows, anchors, nearest)
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-6)
    for row, near, z in zip(rows, anchors[nearest], weights, strict=True):
        least = np.sum((row - best_weights(row, near) @ near) ** 2)
        assert np.sum((row - z @ near) ** 2) <= least + 1e-4


@pytest.mark.parametrize("scale", [2.0**-80, 2.0**80])
def test_scale_does_not_matter(scale):
    rows, anchors, nearest = problem(20, 4)
    scaled = lae_weights(rows * scale, anchors * scale, nearest)
    np.testing.assert_allclose(scaled, lae_weights(rows, anchors, nearest), atol=1e-6)


def test_a_row_on_duplicate_anchors_takes_the_first():
    same = np.ones((3, 2), np.float32)
    assert lae_weights(same[:1], same, np.array([[0, 1, 2]], np.int32)).tolist() == [[1, 0, 0]]
