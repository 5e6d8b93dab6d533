import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.datasets import load_digits, make_blobs

from benchmarks.workloads import accuracy, draw, hide
from hidegl_dask import HiDeGL, InputError

X, y = load_digits(return_X_y=True)


@pytest.fixture(scope="module")
def model():
    return HiDeGL().fit(X)


def test_with_no_labels_it_finds_every_cluster():
    points, cluster = make_blobs([400, 200, 100, 50, 30, 20], n_features=8, random_state=0)
    assert set(cluster[HiDeGL().fit(points).suggest(8)]) == set(range(6))


def test_an_island_with_no_label_comes_before_a_lone_outlier():
    points, cluster = make_blobs([500, 500, 40], centers=[(0, 0), (12, 0), (40, 40)], random_state=0)
    points = np.r_[points, [[-500, 300]]]
    labels = {row: cluster[row] for row in draw(cluster, 3, 0)[:6]}
    assert cluster[HiDeGL().fit(points, labels).suggest(1)] == 2


def test_growing_by_suggestions_beats_random_labels(model):
    rng, grown, random = np.random.default_rng(0), [], []
    for trial in range(4):
        rows = draw(y, 1, trial)
        for _ in range(3):
            rows = np.r_[rows, model.relabel(hide(y, rows)).suggest(10)]
        assert len(set(rows)) == 40
        grown.append(accuracy(model.relabel(hide(y, rows)).transduction_, y, rows))
        rows = rng.choice(len(y), 40, replace=False)
        random.append(accuracy(model.relabel(hide(y, rows)).transduction_, y, rows))
    assert 100 - np.mean(grown) < 0.75 * (100 - np.mean(random))


@pytest.mark.parametrize("n_anchors", [1, 5, "auto"])
@pytest.mark.parametrize("chunk", [7, 60])
def test_it_gives_every_free_row_once_and_no_other(n_anchors, chunk):
    points = np.repeat(X[:20], 3, axis=0)
    points[[4, 50]] = np.nan
    model = HiDeGL(n_anchors=n_anchors).fit(da.from_array(points, (chunk, 64)), {0: "a", 31: "b", 59: "a"})
    assert sorted(model.suggest(100)) == sorted(set(range(60)) - {4, 50, 0, 31, 59})
    assert len(set(model.suggest(30))) == 30


def test_there_may_be_nothing_to_suggest():
    model = HiDeGL().fit(X[:30], y[:30])
    assert len(model.suggest()) == len(model.suggest(0)) == 0


def test_copies_of_a_row_are_not_suggested_together():
    model = HiDeGL().fit(np.repeat(X[:100], 10, axis=0), {0: 0, 10: 1})
    assert len(set(model.suggest(20) // 10) - {0, 1}) == 20


def test_asking_again_gives_the_same_rows(model):
    np.testing.assert_array_equal(model.relabel(hide(y, draw(y, 2, 0))).suggest(5), model.suggest(5))


@pytest.mark.parametrize("n", [-1, 2.5, "many", 10**6])
def test_a_bad_count_is_refused(model, n):
    with pytest.raises(InputError, match="n must be a whole number from 0 to"):
        model.suggest(n)


def test_ids_come_back_beside_positions():
    frame = pd.DataFrame(X[:300], index=pd.Index([f"{row:04}" for row in range(300)], name="id"))
    model = HiDeGL().fit(frame, pd.Series(y[:40], frame.index[:40]))
    for rows in (model.suggest(5), model.suspects(5)[1:], pickle.loads(pickle.dumps(model.suggest(2)))):
        assert list(rows.ids) == [f"{row:04}" for row in rows]
        assert type(rows + 1) is np.ndarray


def test_a_cube_gives_positions_in_its_own_order():
    values = np.random.default_rng(0).normal(size=(3, 20, 20))
    values[:, :, :10] = np.nan
    cube = xr.DataArray(values, dims=("band", "y", "x")).chunk(y=7, x=7)
    assert (HiDeGL().fit(cube).suggest(30) % 20 >= 10).all()


def test_suspects_finds_the_wrong_labels(model):
    found = []
    for trial in range(3):
        rng, rows = np.random.default_rng(trial), draw(y, 10, trial)
        labels, wrong = hide(y, rows), rng.choice(rows, 5, replace=False)
        labels[wrong] = (y[wrong] + rng.integers(1, 10, 5)) % 10
        suspects = model.relabel(labels).suspects()
        assert set(suspects) <= set(rows)
        np.testing.assert_array_equal(model.suspects(3), suspects[:3])
        found.append(np.isin(wrong, suspects).sum())
        assert len(np.setdiff1d(suspects, wrong)) < 5
    assert np.mean(found) >= 4


def test_of_many_labels_every_one_is_checked(model):
    labels, wrong = y.copy(), np.arange(0, 1500, 100)
    labels[wrong], labels[1700:] = (y[wrong] + 1) % 10, -1
    assert np.isin(wrong, model.relabel(labels).suspects()).mean() > 0.9


def test_labels_that_agree_or_stand_alone_are_not_suspects(model):
    points, cluster = make_blobs(300, n_features=10, random_state=0)
    assert len(HiDeGL().fit(points, hide(cluster, draw(cluster, 5, 0))).suspects()) == 0
    assert len(model.relabel(hide(y, draw(y, 1, 0))).suspects()) == 0
