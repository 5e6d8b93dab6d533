import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.datasets import load_digits, make_blobs

from benchmarks.workloads import accuracy, draw, hide
from hidegl_dask import AnchorGraph, HiDeGL, InputError, load
from hidegl_dask.maths.anchoring.labelled import deal_folds
from hidegl_dask.maths.trust.scoring import Census, Score
from hidegl_dask.maths.trust.survey import Sample

X, y = (part[:900] for part in load_digits(return_X_y=True))


@pytest.fixture
def model():
    return HiDeGL().fit(X, hide(y, draw(y, 4, 0)))


def test_scores_match_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 200, p=[0.7, 0.2, 0.05, 0.05])
    predicted = np.where(rng.random(200) < 0.7, truth, rng.integers(4, size=200))
    score = Score(np.array(list("abcd")), truth, predicted, Sample.of(np.arange(200)), Census(np.zeros(4)))
    assert score.accuracy == metrics.accuracy_score(truth, predicted)
    assert score.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, predicted))
    assert list(score.per_class.values()) == pytest.approx(
        metrics.recall_score(truth, predicted, average=None)
    )
    np.testing.assert_array_equal(score.confusion, metrics.confusion_matrix(truth, predicted))
    wilson = binomtest(int((truth == predicted).sum()), 200).proportion_ci(method="wilson")
    assert score.interval == pytest.approx(tuple(wilson), abs=1e-3)
    assert np.ptp(score.balanced_interval) > np.ptp(score.interval)


@pytest.mark.parametrize("seed", range(5))
def test_folds_hold_each_label_out_once_and_never_a_whole_class(seed):
    codes = np.unique(np.random.default_rng(seed).geometric(0.2, 40), return_inverse=True)[1]
    folds = deal_folds(codes, np.arange(40), seed)
    np.testing.assert_array_equal(np.sum(folds, axis=0), np.bincount(codes)[codes] > 1)
    assert all(set(codes[~held]) == set(codes) for held in folds)


def test_each_fold_of_a_published_variant_is_what_a_model_that_never_saw_it_predicts():
    rows = np.sort(draw(y, 4, 0))
    model = HiDeGL("L-accurate").fit(X, hide(y, rows))
    evaluation = model.evaluate()
    for held in deal_folds(y[rows], np.arange(40), 0)[:3]:
        blind = model.relabel(hide(y, rows[~held])).transduction_
        np.testing.assert_array_equal(evaluation.predicted[held], blind[rows[held]])


@pytest.mark.parametrize("way", ["at random", "by class", "by suggest"])
def test_the_estimate_is_near_the_truth_however_the_labels_were_drawn(way):
    points, classes = make_blobs([1200, 500, 200, 100, 60, 40], n_features=10, cluster_std=7, random_state=0)
    errors, covered = [], []
    for trial in range(3):
        model, rng = HiDeGL(random_state=trial).fit(points), np.random.default_rng(trial)
        rows = draw(classes, 30, trial) if way == "by class" else rng.choice(2100, 180, replace=False)
        if way == "by suggest":
            rows = model.suggest(60)
            for _ in range(2):
                rows = np.r_[rows, model.relabel(hide(classes, rows)).suggest(60)]
        result = model.relabel(hide(classes, rows)).evaluate(warn=False)
        truth = accuracy(model.transduction_, classes, rows) / 100
        errors.append(abs(result.accuracy - truth))
        covered.append(result.interval[0] <= truth <= result.interval[1])
    assert np.mean(errors) < 0.06
    assert sum(covered) >= 2


@pytest.mark.parametrize("metric", ["auto", "euclidean", "cosine"])
def test_copies_of_a_labelled_row_are_held_out_together(metric):
    rng = np.random.default_rng(0)
    points = np.r_[X, np.repeat(X[:40], 5, axis=0) + rng.normal(0, 0.01, (200, 64))]
    # Shuffled, since the first digits run from 0 to 9 in turn, and so a row's number tells of its digit.
    meaningless = dict(zip(range(900, 1100), np.repeat(rng.permutation(40) % 4, 5), strict=True))
    result = HiDeGL(metric=metric).fit(points, meaningless).evaluate()
    np.testing.assert_array_equal(result.sample.units, np.repeat(np.arange(40), 5))
    assert max(result.accuracy, result.baselines["nearest labelled row"].accuracy) < 0.5
    assert np.ptp(result.interval) > 0.2


def test_it_says_whether_more_labels_would_help(model):
    assert "More labels still help" in str(model.relabel(hide(y, draw(y, 2, 0))).evaluate())
    points, classes = make_blobs(600, n_features=10, random_state=0)
    assert "would add little" in str(HiDeGL().fit(points, hide(classes, draw(classes, 5, 0))).evaluate())


def test_labels_that_mean_nothing_score_as_chance(model):
    rng = np.random.default_rng(0)
    model.relabel(dict(zip(rng.choice(900, 120, replace=False), np.arange(120) % 4, strict=True)))
    evaluation = model.evaluate()
    assert max(score.accuracy for score in [evaluation, *evaluation.baselines.values()]) < 0.4


def test_evaluating_leaves_the_model_as_it_was(model):
    before = model.label_distributions_
    assert model.evaluate().accuracy > 0.75
    np.testing.assert_array_equal(model.label_distributions_, before)


def test_test_labels_give_the_true_accuracy_without_the_rows_that_were_fitted(model):
    with pytest.warns(UserWarning, match=r"own labels \(40\) are left out"):
        evaluation = model.evaluate(y)
    assert evaluation.accuracy == np.delete(model.transduction_ == y, draw(y, 4, 0)).mean()
    assert evaluation.confusion.sum() == 860
    assert evaluation.accuracy > evaluation.baselines["logistic regression"].accuracy > 0.7
    with pytest.raises(InputError, match="Every test row"):
        model.evaluate(hide(y, draw(y, 4, 0)))


def test_a_test_class_that_the_model_lacks_counts_as_wrong(model):
    first, second = np.setdiff1d(np.flatnonzero(y == 0), draw(y, 4, 0))[:2]
    with pytest.warns(UserWarning, match="no label of 'cat'"):
        evaluation = model.evaluate({first: "0", second: "cat"})
    assert (evaluation.per_class[0], evaluation.per_class["cat"]) == (1, 0)


def test_one_label_per_class_is_too_few(model):
    with pytest.warns(UserWarning, match="Too few labels"):
        evaluation = model.relabel(hide(y, draw(y, 1, 0))).evaluate()
    assert np.isnan([evaluation.accuracy, evaluation.balanced_accuracy]).all()
    assert str(evaluation).startswith("Too few labels")


def test_a_class_with_one_label_is_left_out_even_with_a_prior(model):
    rows = draw(y, 3, 0)[:-2]
    with pytest.warns(UserWarning, match=r"one label or one clump of labels \(1\)"):
        evaluation = model.set_params(class_prior=np.ones(10)).relabel(hide(y, rows)).evaluate()
    assert np.isnan(evaluation.per_class[9])
    assert evaluation.accuracy > 0.7


def test_test_labels_from_suggest_are_known_after_saving_and_loading(model, tmp_path):
    rows = model.suggest(6)[:5]
    model.save(tmp_path / "model.zarr")
    with pytest.warns(UserWarning, match="5 of these 5 labels came from suggest"):
        load(tmp_path / "model.zarr").evaluate(hide(y, rows))


def test_a_labelled_row_with_no_features_is_left_out():
    gaps, rows = X.copy(), draw(y, 3, 0)
    gaps[rows[0]] = np.nan
    with pytest.warns(UserWarning, match=r"no features \(1\)"):
        assert len(HiDeGL().fit(gaps, hide(y, rows)).evaluate().truth) == 29


@pytest.mark.parametrize(
    "method", [HiDeGL("L-approx", n_neighbors=None, n_anchors=100), AnchorGraph(n_anchors=200)]
)
def test_the_other_methods_have_the_whole_loop(method):
    rows = draw(y, 4, 0)
    labels = hide(y, rows)
    labels[rows[0]] = 4
    method.fit(X, labels)
    assert 0.55 < method.evaluate().accuracy < 1
    assert rows[0] in method.suspects(8)
    assert len(np.setdiff1d(method.suggest(7), rows)) == 7


def test_the_loop_is_the_same_on_a_cluster(model, request):
    alone = model.evaluate().predicted, model.suggest(5), model.suspects(5)
    request.getfixturevalue("cluster")
    model.fit(X, hide(y, draw(y, 4, 0)))
    for ours, theirs in zip(
        alone, (model.evaluate().predicted, model.suggest(5), model.suspects(5)), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_an_accent_may_be_composed_or_not():
    model = HiDeGL().fit([[0.0], [0.1], [5.0], [5.1]], {0: "caf\u00e9", 2: "tea"})
    assert model.evaluate({1: "cafe\u0301"}).accuracy == 1


def test_the_interval_of_a_faultless_result_reaches_one():
    rows, classes = make_blobs(900, n_features=8, centers=3, cluster_std=1.5, random_state=1)
    model = HiDeGL().fit(rows, hide(classes, draw(classes, 10, 0)))
    assert (model.transduction_ == classes).all()
    assert model.evaluate().interval[1] == pytest.approx(1, abs=1e-9)
