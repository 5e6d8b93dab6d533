"""What the default method promises, on small problems of each kind."""

import numpy as np
import pytest
from samples import blobs, overlapping
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin

from benchmarks.workloads import accuracy, draw, hide, three_moon
from hidegl_dask import HiDeGL
from hidegl_dask.estimators.pipeline import labelled_rows
from hidegl_dask.maths.prior import columns, estimate_prior
from hidegl_dask.reading import Labels


def mean_accuracy(X, y, per_class, draws=3, **settings):
    model = HiDeGL(**settings).fit(X)
    drawn = [draw(y, per_class, trial, seed=2) for trial in range(draws)]
    return np.mean([accuracy(model.relabel(hide(y, rows)).transduction_, y, rows) for rows in drawn])


def prior_of(X, y, class_shares=None, **settings):
    model = HiDeGL(**settings).fit(X)
    structure, placement = (
        model._state.structure,
        model._state.rows.placements.take(np.flatnonzero(y >= 0)).compute(),
    )
    labelled = labelled_rows(
        structure, placement, Labels(np.flatnonzero(y >= 0), y[y >= 0], np.arange(y.max() + 1))
    )
    return estimate_prior(structure.graph, structure.diffusion_map, labelled, class_shares)


def test_one_label_for_each_moon_is_enough():
    assert mean_accuracy(*three_moon(seed=2), per_class=1) > 98


def test_digits_from_three_labels_each():
    assert mean_accuracy(*load_digits(return_X_y=True), per_class=3) > 93


def test_equal_label_counts_do_not_force_equal_classes():
    rng = np.random.default_rng(0)
    y = rng.choice(4, 1500, p=[0.82, 0.06, 0.06, 0.06])
    assert mean_accuracy(rng.normal(size=(1500, 4)) + 4 * np.eye(4)[y], y, per_class=5) > 97


@pytest.mark.parametrize("n_anchors", ["auto", 100])
def test_classes_with_no_clusters_are_left_to_logistic_regression(n_anchors):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (1500, 30))
    y = ((X - 0.5) @ rng.normal(size=(30, 3))).argmax(axis=1)
    rows = draw(y, 60, 0)
    model = HiDeGL(n_anchors=n_anchors).fit(X, hide(y, rows))
    plain = LogisticRegression().fit(X[rows], y[rows]).predict(X)
    assert accuracy(model.transduction_, y, rows) > accuracy(plain, y, rows) - 1.5
    assert model.chosen_["weight_planes"] > 5 * model.chosen_["weight_field"]
    np.testing.assert_array_equal(np.delete(model.predict(X), rows), np.delete(model.transduction_, rows))


def test_a_feature_in_large_units_does_not_hide_the_others():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 2
    X = np.c_[1000 * rng.normal(size=2000), rng.normal(size=(2000, 4)) + 2 * y[:, None], np.zeros((2000, 9))]
    assert mean_accuracy(X, y, per_class=20) > 94


def test_a_class_with_few_labels_does_not_vanish():
    rng = np.random.default_rng(0)
    y = rng.choice(5, 2000, p=[0.8, 0.05, 0.05, 0.05, 0.05])
    X, rows = (
        rng.normal(size=(2000, 40)) + 3 * np.eye(5, 40)[y],
        np.r_[draw(y, 2, 0)[2:], draw(y, 60, 0)[:60]],
    )
    predicted = HiDeGL().fit(X, hide(y, rows)).transduction_
    assert min(np.mean(predicted[y == each] == each) for each in range(5)) > 0.3


def test_overlapping_groups_in_many_dimensions_are_found_from_one_label_each():
    rng = np.random.default_rng(0)
    y = np.arange(1500) % 3
    assert mean_accuracy(rng.normal(size=(1500, 60)) + 2.8 * np.eye(3, 60)[y], y, per_class=1, draws=5) > 80


def test_the_held_out_guess_corrects_a_wrong_label():
    X, _, truth = blobs(rows=150, groups=3)
    y = hide(truth, draw(truth, 8, 0))
    wrong = np.flatnonzero(y == 0)[0]
    y[wrong] = 1
    guesses = prior_of(X, y).held_out.argmax(axis=1)
    assert guesses[0] == truth[wrong]
    assert np.mean(guesses == truth[y >= 0]) > 0.9


@pytest.mark.parametrize("share", [0.25, 0.75])
def test_the_class_prior_places_a_border_that_the_data_leaves_open(share):
    X = np.linspace(0, 1, 1000)[:, None]
    model = HiDeGL(class_prior=[share, 1 - share]).fit(X, {0: 0, 999: 1})
    assert np.mean(model.transduction_ == 0) == pytest.approx(share, abs=0.05)


def test_only_a_lone_label_has_no_held_out_guess():
    X, y, _ = overlapping()
    y[np.flatnonzero(y == 2)[1:]] = -1
    held_out = prior_of(X, y).held_out
    np.testing.assert_array_equal(np.isnan(held_out).any(axis=1), y[y >= 0] == 2)
    np.testing.assert_allclose(held_out[y[y >= 0] != 2].sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("n_anchors", [1, 2, 3, 40, 240])
@pytest.mark.parametrize("class_shares", [None, np.array([0.5, 0.5, 0])])
def test_shares_are_finite_and_repeatable_with_every_row_labelled(n_anchors, class_shares):
    X, _, truth = overlapping()
    first, second = (prior_of(X, truth, class_shares, n_anchors=n_anchors) for _ in range(2))
    np.testing.assert_allclose(first.guess.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(first.guess, second.guess)


def test_more_islands_than_modes():
    X, labels, truth = blobs(rows=30, groups=70)
    np.testing.assert_array_equal(HiDeGL().fit(X, labels).transduction_, truth)


@pytest.mark.parametrize("others", [3, 8])
def test_one_class_that_holds_most_rows_is_found_from_one_label_each(others):
    rng = np.random.default_rng(0)
    y = rng.choice(1 + others, 2000, p=[0.8, *[0.2 / others] * others])
    assert mean_accuracy(rng.normal(size=(2000, 12)) + 5 * np.eye(9, 12)[y], y, per_class=1) > 90


def test_equal_classes_are_not_taken_for_unequal_ones():
    X, y = load_digits(return_X_y=True)
    for trial in range(3):
        assert prior_of(X, hide(y, draw(y, 1, trial))).shares.max() < 0.15


def test_the_labels_counts_set_the_shares_only_where_the_rows_bear_them_out():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 3000, p=[0.1, 0.2, 0.7])
    overlapping_rows, apart = (rng.normal(size=(3000, 3)) + gap * np.eye(3)[y] for gap in (1, 8))
    at_random, too_many_rare = hide(y, np.arange(100)), hide(y, np.r_[draw(y, 60, 0)[:60], draw(y, 5, 0)[5:]])
    assert prior_of(overlapping_rows, at_random).shares[2] > 0.6
    assert prior_of(apart, too_many_rare).shares[2] > 0.6


def test_sharing_columns_among_many_classes_costs_no_accuracy(monkeypatch):
    X, y = make_blobs(3000, n_features=16, centers=60, cluster_std=4.5, random_state=0)
    assert prior_of(X, hide(y, draw(y, 2, 0))).guess.shape[1] == columns.SHARED_COLUMNS
    shared = mean_accuracy(X, y, per_class=2, draws=2)
    monkeypatch.setattr(columns, "FEW_CLASSES", 60)
    assert shared > mean_accuracy(X, y, per_class=2, draws=2) - 1 > 80


@pytest.mark.parametrize("per_class", [1, 2, 10])
def test_a_broad_background_keeps_its_rows_from_the_tight_classes_in_it(per_class):
    rng = np.random.default_rng(0)
    y = rng.choice(5, 8000, p=[0.92, *[0.02] * 4])
    X = rng.normal(size=(8000, 32))
    X[y > 0] = 0.3 * X[y > 0] + 0.6 * rng.normal(size=(5, 32))[y[y > 0]]
    model = HiDeGL().fit(X, hide(y, draw(y, per_class, 0)))
    assert np.mean((model.transduction_ == y)[model.transduction_ > 0]) > 0.85
    assert np.mean((model.transduction_ == y)[y > 0]) > 0.95


def test_with_many_labels_it_is_not_below_the_nearest_labelled_row():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (3000, 2))
    y = X.astype(int).sum(axis=1) % 2
    rows = draw(y, 400, 0)
    nearest = y[rows][pairwise_distances_argmin(X, X[rows])]
    assert accuracy(HiDeGL().fit(X, hide(y, rows)).transduction_, y, rows) > accuracy(nearest, y, rows) - 1


def test_a_class_of_half_the_rows_does_not_swallow_its_neighbours():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(4), [300, 150, 100, 50])
    X = rng.normal(size=(4, 128))[y] + 1.5 * rng.normal(size=(600, 128))
    labelled = np.array([0, 1, 2, 300, 301, 302, 460, 550, 551, 552])
    assert accuracy(HiDeGL().fit(X, hide(y, labelled)).transduction_, y, labelled) > 99


def test_lone_labels_that_claim_unequal_regions_still_find_equal_clusters():
    X, y = make_moons(2000, noise=0.1, random_state=1)
    model = HiDeGL().fit(X)
    for rows in (draw(y, 1, trial) for trial in (8, 12, 13)):
        assert accuracy(model.relabel(hide(y, rows)).transduction_, y, rows) > 99


def test_a_long_tail_of_lone_labels_is_not_taken_for_one_large_class():
    rng, sizes = np.random.default_rng(0), 600 // np.arange(1, 61)
    y = np.repeat(np.arange(60), sizes)
    X = 0.6 * rng.normal(size=(60, 128))[y] + rng.normal(size=(len(y), 128))
    assert prior_of(X, hide(y, draw(y, 1, 0))).shares.max() < 0.4
    assert mean_accuracy(X, y, per_class=1) > 90


def test_overlapping_equal_classes_in_many_dimensions_never_get_a_majority():
    rng, y = np.random.default_rng(0), np.arange(1200) % 8
    X = 2.5 * np.eye(8, 100)[y] + rng.normal(size=(1200, 100))
    model = HiDeGL().fit(X)
    for rows in (draw(y, per_class, trial) for per_class in (1, 3) for trial in range(8)):
        assert np.bincount(model.relabel(hide(y, rows)).transduction_).max() < 600


def test_a_large_class_that_is_given_keeps_the_small_ones_around_it():
    X, y = load_digits(return_X_y=True)
    kept = (y == 3) | (np.arange(len(y)) % 7 == 0)
    noise = np.random.default_rng(0).normal(0, 2.5, (4 * np.sum(y == 3), 64))
    X, y = np.vstack([X[kept], np.tile(X[y == 3], (4, 1)) + noise]), np.r_[y[kept], np.full(len(noise), 3)]
    assert mean_accuracy(X, y, per_class=1, draws=6, class_prior=np.bincount(y) / len(y)) > 90


def test_a_stray_label_is_seldom_taken_for_the_large_class():
    X, y = load_digits(return_X_y=True)
    kept = (y == 5) | (np.arange(len(y)) % 17 == 0)
    assert mean_accuracy(X[kept], y[kept], per_class=1, draws=12) > 82


def test_a_tiny_class_does_not_cost_the_others_their_gaps():
    X, y = load_digits(return_X_y=True)
    kept = (y != 3) | (np.cumsum(y == 3) <= 4)
    assert mean_accuracy(X[kept], y[kept], per_class=4, draws=2) > 94
