"""The baselines take HiDeGL's inputs, follow its conventions and refuse what they cannot hold."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from hidegl_dask.baselines import (
    LGC,
    GraphRegularization,
    LabelPropagation,
    NeighborGraph,
    PropagatingNearestNeighbor,
    SelfTraining,
    TotalVariation,
)
from hidegl_dask.errors import InputError

X = np.random.default_rng(0).uniform(size=(40, 3)) + np.repeat([[9, 0, 1], [0, 9, 1]], 20, axis=0)
LABELS = {0: "dog", 39: "cat"}
TRUTH = ["dog"] * 20 + ["cat"] * 20

GRAPH_METHODS = [LGC(), LabelPropagation("rbf"), GraphRegularization("lle"), TotalVariation()]
METHODS = [*GRAPH_METHODS, PropagatingNearestNeighbor(), SelfTraining()]


@pytest.fixture(params=METHODS, ids=repr)
def model(request):
    return clone(request.param)


def test_fit_predict_score_and_pickle(model):
    model = pickle.loads(pickle.dumps(model.fit(X, LABELS)))
    assert model.classes_.tolist() == ["cat", "dog"]
    assert model.transduction_.tolist() == model.predict(X + 0.1).tolist() == TRUTH
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-6)
    assert model.score(X, {1: "dog", 2: "cat"}) == 0.5


def test_relabel_equals_fit(model):
    fitted = clone(model).fit(X, LABELS)
    model.fit(X).relabel({5: 7, 25: 300}).relabel(LABELS)
    np.testing.assert_array_equal(model.label_distributions_, fitted.label_distributions_)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e20, 0), (1, 1e9)])
def test_scale_and_offset_do_not_matter(model, scale, offset):
    assert model.fit(X * scale + offset, LABELS).transduction_.tolist() == TRUTH


def test_two_rows_and_many_copies(model):
    assert model.fit(X[[0, 39]], [7, 3]).transduction_.tolist() == [7, 3]
    assert model.fit(np.repeat(X[[0, 39]], 20, axis=0), LABELS).transduction_.tolist() == TRUTH


def test_missing_features(model):
    gappy = X.copy()
    gappy[3], gappy[30, 2] = np.nan, np.nan
    classes = model.fit(gappy, {0: 1, 39: 2}).transduction_
    assert classes.tolist() == model.predict(gappy).tolist() == [1, 1, 1, -1] + [1] * 16 + [2] * 20
    with pytest.raises(InputError, match="No row labelled 1 has any features"):
        model.relabel({3: 1, 39: 2})


@pytest.mark.parametrize("method", GRAPH_METHODS, ids=repr)
def test_an_island_with_no_label_follows_the_nearest_rows(method):
    island = X[:20] + np.array([40, 0, 0])
    assert clone(method).fit(np.vstack([X, island]), LABELS).transduction_.tolist() == TRUTH + ["dog"] * 20


def test_stores_frames_cubes_and_label_files(tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(7, 3))
    (tmp_path / "y.csv").write_text("row,class\n0,dog\n39,cat\n")
    assert LGC().fit(tmp_path / "x.zarr", tmp_path / "y.csv").transduction_.tolist() == TRUTH

    frame = pd.DataFrame(X, index=[f"id{i}" for i in range(40)], columns=list("abc"))
    model = LGC().fit(frame, pd.Series({"id39": "cat", "id0": "dog"}))
    assert model.transduction_.tolist() == TRUTH
    assert model.predict(frame[list("bac")]).tolist() == TRUTH
    with pytest.raises(InputError, match="feature names"):
        model.predict(frame.rename(columns={"a": "z"}))

    cube = xr.DataArray(X.reshape(8, 5, 3), dims=("y", "x", "band")).chunk(x=2)
    raster = xr.DataArray(np.r_[1, np.full(38, -1), 2].reshape(8, 5), dims=("y", "x"))
    classes = LGC().fit(cube, raster).transduction_
    assert classes.dims == ("y", "x")
    assert classes.values.ravel().tolist() == [1] * 20 + [2] * 20


def test_scikit_learns_own_checks():
    check_estimator(
        LGC(), on_skip=None, expected_failed_checks={"check_classifiers_classes": "-1 is no label"}
    )


def test_in_a_pipeline():
    y = np.r_[0, np.full(38, -1), 1]
    assert make_pipeline(StandardScaler(), LGC(NeighborGraph(5))).fit(X, y).score(X, np.arange(40) // 20) == 1


@pytest.mark.parametrize("strategy", ["confident", "all", "weighted"])
@pytest.mark.parametrize(
    "classifier",
    [
        LinearSVC(),
        KNeighborsClassifier(1),
        MultinomialNB(),
        make_pipeline(Normalizer(), LogisticRegression(C=100)),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_self_training_around_any_classifier(classifier, strategy):
    assert SelfTraining(classifier, strategy=strategy).fit(X, LABELS).transduction_.tolist() == TRUTH
    assert not hasattr(classifier, "classes_")


def unreadable(shape):
    def fail(block):
        raise AssertionError("The rows were read.")

    return da.zeros(shape, chunks=(50_000, -1)).map_blocks(fail, meta=np.empty((0, 0)))


@pytest.mark.parametrize(
    ("method", "shape", "limit"),
    [
        (LGC(), (200_001, 2), "200,000 rows"),
        (LGC("rbf"), (20_001, 2), "20,000 rows"),
        (TotalVariation("rbf"), (5_001, 2), "5,000 rows"),
        (PropagatingNearestNeighbor(), (200_001, 2), "200,000 rows"),
        (SelfTraining(), (100_000, 5_001), "500,000,000 rows x features"),
    ],
    ids=str,
)
def test_too_large_an_input_is_refused_unread(method, shape, limit):
    with pytest.raises(InputError, match=f"at most {limit}.*Use HiDeGL"):
        method.fit(unreadable(shape), LABELS)


@pytest.mark.parametrize(
    ("method", "name"),
    [
        (LGC("knn"), "graph"),
        (LGC(fidelity=0), "fidelity"),
        (LGC(metric="manhattan"), "metric"),
        (LGC(n_components=0), "n_components"),
        (GraphRegularization(smoothness=np.nan), "smoothness"),
        (TotalVariation(steps=0), "steps"),
        (SelfTraining(strategy="best"), "strategy"),
        (SelfTraining("svm"), "classifier"),
    ],
    ids=str,
)
def test_a_bad_setting_is_named_before_any_reading(method, name):
    with pytest.raises(InputError, match=f"^{name} must be"):
        method.fit(unreadable((40, 2)), LABELS)
