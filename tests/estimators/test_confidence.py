import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import roc_auc_score

from benchmarks.loop.truthfulness import calibration_error
from benchmarks.workloads import draw, hide
from hidegl_dask import AnchorGraph, HiDeGL

SETS = {
    "digits": load_digits(return_X_y=True),
    "overlapping": make_blobs(2000, n_features=10, centers=8, cluster_std=7, random_state=0),
}


def outcomes(model, y, per_class, trials):
    """The confidence of the unlabelled rows and whether each is right, for some draws."""
    for trial in range(trials):
        rows = draw(y, per_class, trial)
        model.relabel(hide(y, rows))
        yield np.delete(model.confidence_, rows), np.delete(model.transduction_ == y, rows)


@pytest.mark.parametrize("name", SETS)
def test_confidence_is_calibrated_and_ranks_the_rows(name):
    X, y = SETS[name]
    draws = list(outcomes(HiDeGL().fit(X), y, 20, 4))
    assert np.mean([calibration_error(*each) for each in draws]) < 6
    assert all(roc_auc_score(right, confidence) > 0.7 for confidence, right in draws)


@pytest.mark.parametrize(("name", "margin"), [("digits", 0.12), ("overlapping", 0.2)])
def test_with_one_label_per_class_it_is_roughly_as_sure_as_it_is_right(name, margin):
    X, y = SETS[name]
    confidence, right = np.hstack(list(outcomes(HiDeGL().fit(X), y, 1, 5)))
    assert abs(confidence.mean() - right.mean()) < margin


@pytest.mark.parametrize("n_classes", [2, 3])
def test_lone_labels_of_a_few_classes_that_form_no_clusters_give_little_confidence(n_classes):
    X = np.random.default_rng(0).random((2000, 100)) < 0.25
    y = X[:, :6].sum(axis=1).argsort().argsort() * n_classes // len(X)
    confidence, right = np.hstack(list(outcomes(HiDeGL().fit(X), y, 1, 6)))
    assert confidence.mean() < right.mean() + 0.15


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("method", [HiDeGL("L-accurate", n_anchors=400), AnchorGraph(n_anchors=400)])
def test_the_other_methods_are_about_as_sure_as_they_are_right(name, method):
    X, y = SETS[name]
    confidence, right = np.hstack(list(outcomes(method.fit(X), y, 10, 3)))
    assert abs(confidence.mean() - right.mean()) < 0.1


def test_labels_that_mean_nothing_give_little_confidence():
    X, _ = SETS["digits"]
    labels = hide(np.random.default_rng(0).integers(4, size=len(X)), np.arange(200))
    assert HiDeGL().fit(X, labels).confidence_[200:].mean() < 0.38


def test_probabilities_agree_with_the_classes_and_the_confidence():
    X, y = SETS["digits"]
    model = HiDeGL().fit(X, hide(y, draw(y, 3, 0)))
    probabilities = model.label_distributions_
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(probabilities.max(axis=1), model.confidence_)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), model.transduction_)
    assert probabilities.min() >= 0
