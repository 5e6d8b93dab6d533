import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

from benchmarks.workloads import draw, hide
from hidegl_dask import HiDeGL

X, y = shuffle(*load_digits(return_X_y=True), random_state=0)


@pytest.fixture(scope="module")
def model():
    return HiDeGL().fit(X[:1500])


def without(digit, per_class=10):
    rows = draw(y[:1500], per_class, digit)
    return hide(y[:1500], rows[y[rows] != digit])


def test_a_digit_with_no_label_is_flagged_and_unsure_among_fitted_and_new_rows(model):
    shares = []
    for digit in range(0, 10, 2):
        model.relabel(without(digit))
        novel, absent = np.r_[model.novelty_, model.novelty(X[1500:])] > 0.5, y == digit
        sure = np.r_[model.confidence_, model.predict_proba(X[1500:]).max(axis=1)] >= 0.8
        shares.append(
            [
                novel[absent].mean(),
                novel[1500:][absent[1500:]].mean(),
                sure[absent].mean(),
                novel[~absent].mean(),
            ]
        )
    flagged, flagged_if_new, sure, false_alarms = np.mean(shares, axis=0)
    assert min(flagged, flagged_if_new) > 0.75
    assert sure < 0.1
    assert false_alarms < 0.05


def test_the_group_is_listed_with_its_size_and_typical_rows_and_suggested_early(model):
    largest = model.relabel(without(6)).unlabelled_groups().iloc[0]
    assert largest["size"] == pytest.approx((y[:1500] == 6).sum(), rel=0.2)
    assert set(y[largest["typical_rows"]]) == {6}
    assert largest["class"] == np.bincount(model.transduction_[y[:1500] == 6]).argmax()
    assert (
        f"{largest['size']} rows given {largest['class']}, such as rows {largest['typical_rows'][0]}"
        in str(model.summary())
    )
    assert 6 in y[model.suggest(2)]
    assert set(y[1500:][model.unlabelled_groups(X[1500:]).loc[0, "typical_rows"]]) == {6}


def test_one_label_in_the_group_ends_it(model):
    labels = without(6)
    labels[model.relabel(labels).unlabelled_groups().loc[0, "typical_rows"][0]] = 6
    assert (model.relabel(labels).novelty_[y[:1500] == 6] > 0.5).mean() < 0.05


@pytest.mark.parametrize("per_class", [1, 60])
def test_with_every_class_labelled_few_rows_are_in_a_group(model, per_class):
    assert model.relabel(hide(y[:1500], draw(y[:1500], per_class, 0))).unlabelled_groups()["size"].sum() < 30


def test_a_blob_that_touches_another_is_found_and_named_by_ids():
    rng, blob = np.random.default_rng(0), np.arange(1500) % 3
    frame = pd.DataFrame(
        rng.normal(size=(1500, 10)) + 3.5 * np.eye(10)[blob],
        index=pd.Index([f"r{i}" for i in range(1500)], name="id"),
    )
    groups = (
        HiDeGL()
        .fit(frame, {f"r{row}": "ab"[row % 3] for row in range(45) if row % 3 < 2})
        .unlabelled_groups()
    )
    assert groups.loc[0, "size"] > 350
    assert groups.loc[0, "typical_ids"] == [f"r{row}" for row in groups.loc[0, "typical_rows"]]
    assert set(blob[groups.loc[0, "typical_rows"]]) == {2}


def test_a_labelled_class_far_from_the_rest_is_ordinary():
    rng, truth = np.random.default_rng(0), np.r_[np.arange(2900) % 3, np.full(100, 3)]
    points = rng.normal(size=(3000, 16)) + 3 * rng.normal(size=(4, 16))[truth] + 300 * (truth == 3)[:, None]
    model = HiDeGL(n_components=3).fit(points, hide(truth, draw(truth, 5, 0)))
    assert (model.novelty_[2900:] > 0.5).mean() < 0.1
    assert np.median(model.confidence_[2900:]) > 0.8
