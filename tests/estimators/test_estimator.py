"""The public interface, on threads."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from samples import blobs, overlapping
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hidegl_dask import HiDeGL, InputError, load
from hidegl_dask.estimators import pipeline
from hidegl_dask.passes import memory, spilling
from hidegl_dask.progress import watch


@pytest.fixture(scope="module")
def digits():
    X, truth = load_digits(return_X_y=True)
    return X, np.where(np.arange(len(X)) < 50, truth, -1), truth


def counted(X, chunk_rows, reads):
    """A lazy X that notes each chunk that is computed."""
    lazy = da.from_array(X, chunks=(chunk_rows, -1))
    return lazy.map_blocks(lambda block: reads.append(len(block)) or block, meta=X[:0])


def test_digits_from_fifty_labels(digits):
    X, y, truth = digits
    model = HiDeGL().fit(X, y)
    assert (model.transduction_ == truth).mean() > 0.88
    np.testing.assert_allclose(model.label_distributions_.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(
        model.classes_[model.label_distributions_.argmax(axis=1)], model.transduction_
    )
    np.testing.assert_array_equal(model.confidence_, model.label_distributions_.max(axis=1))
    np.testing.assert_array_equal(model.predict(X)[y < 0], model.transduction_[y < 0])
    assert model.anchors_.shape == (model.chosen_["n_anchors"], model.chosen_["n_components"])
    assert 0 < model.residual_ < 1e-3


def test_results_take_the_form_of_the_input(tmp_path):
    X, y, truth = blobs()
    store = zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(7, 2))
    table = xr.DataArray(X, dims=("cell", "band"), coords={"cell": np.arange(40) * 2})
    forms = [(X, np.ndarray), (da.from_array(X, 9), da.Array), (store, da.Array), (table, xr.DataArray)]
    for features, kind in [*forms, (tmp_path / "x.zarr", da.Array)]:
        model = HiDeGL().fit(features, y)
        for result in (model.transduction_, model.predict(features)):
            assert isinstance(result, kind)
            np.testing.assert_array_equal(np.asarray(result), truth)
        assert isinstance(model.predict_proba(features), kind)
        assert model.label_distributions_.shape == (40, 2)


@pytest.mark.parametrize(("small_bytes", "times"), [(0, 2), (pipeline._SMALL_INPUT_BYTES, 1)])
def test_features_are_read_twice_or_if_small_once_and_never_again(digits, monkeypatch, small_bytes, times):
    monkeypatch.setattr(pipeline, "_SMALL_INPUT_BYTES", small_bytes)
    X, y, truth = digits
    reads = []
    model = HiDeGL().fit(counted(X, 300, reads), y)
    assert sum(reads) == times * len(X)
    model.relabel(truth).transduction_.compute()
    lazy = model.predict(counted(X, 300, reads))
    assert sum(reads) == times * len(X)
    lazy.compute()
    assert sum(reads) == (times + 1) * len(X)


def test_the_graph_never_sees_the_labels(digits):
    X, y, truth = digits
    direct, later = HiDeGL().fit(X, y), HiDeGL().fit(X).relabel(truth).relabel(y)
    np.testing.assert_array_equal(direct.label_distributions_, later.label_distributions_)


def test_the_seed_decides(digits):
    anchors = [HiDeGL(random_state=seed).fit(digits[0]).anchors_ for seed in (1, 1, 2)]
    np.testing.assert_array_equal(anchors[0], anchors[1])
    assert not np.array_equal(anchors[0], anchors[2])


def test_spilling_changes_nothing(digits, monkeypatch):
    X, y, _ = digits
    expected = HiDeGL().fit(da.from_array(X, (400, -1)), y).label_distributions_.compute()
    monkeypatch.setattr(spilling, "MEMORY_BYTES", 0)
    lazy = HiDeGL().fit(da.from_array(X, (400, -1)), y).label_distributions_
    np.testing.assert_array_equal(lazy, expected)


def test_a_huge_input_is_read_in_larger_blocks(monkeypatch):
    X, y, truth = blobs(rows=150_000)
    usual = HiDeGL(n_anchors=20).fit(da.from_array(X, (10_000, 2)), y).transduction_
    monkeypatch.setattr(memory, "_BLOCKS_BEFORE_GROWTH", 2)
    grown = HiDeGL(n_anchors=20).fit(da.from_array(X, (10_000, 2)), y).transduction_
    assert grown.numblocks[0] < usual.numblocks[0] / 2
    np.testing.assert_array_equal(grown, truth)


def test_score_skips_unlabelled_rows():
    X, y, truth = blobs()
    model = HiDeGL().fit(X, y)
    truth[:10], truth[10:13] = -1, 1
    assert model.score(X, truth) == pytest.approx(27 / 30)


@pytest.mark.parametrize(
    "settings", [{}, {"variant": "A-approx", "n_neighbors": None}, {"class_prior": (1, 2, 1)}]
)
def test_save_and_load(tmp_path, settings):
    X, y, truth = overlapping()
    names = np.array(["ant", "bee", "cat", None])
    model = HiDeGL(**settings).fit(X, names[y])
    model.save(tmp_path / "model.zarr")
    loaded = load(tmp_path / "model.zarr")
    np.testing.assert_array_equal(loaded.transduction_, model.transduction_)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    more = dict(enumerate(names[truth[:60]]))
    np.testing.assert_array_equal(loaded.relabel(more).confidence_, model.relabel(more).confidence_)
    with pytest.raises(InputError, match="exists"):
        loaded.save(tmp_path / "model.zarr")


def test_a_pickle_only_predicts_and_does_not_grow_with_the_rows():
    sizes = []
    for rows in (2000, 20_000):
        X, y, _ = overlapping(rows)
        model = HiDeGL(n_anchors=50).fit(X, y)
        sizes.append(len(pickled := pickle.dumps(model)))
    assert sizes[1] < 1.5 * sizes[0]
    np.testing.assert_array_equal(pickle.loads(pickled).predict(X), model.predict(X))
    with pytest.raises(NotFittedError, match="save and load"):
        pickle.loads(pickled).relabel(y)


def test_in_a_pipeline():
    X, y, truth = overlapping()
    pipeline = make_pipeline(StandardScaler(), clone(HiDeGL(n_anchors=60))).fit(X, y)
    scaled = StandardScaler().fit_transform(X)
    assert pipeline.score(X, truth) == HiDeGL(n_anchors=60).fit(scaled, y).score(scaled, truth) > 0.75


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variant": "L"}, "variant must be one of"),
        ({"metric": "manhattan"}, "metric must be one of"),
        ({"n_anchors": 0}, "n_anchors must be"),
        ({"n_anchors": 5000, "n_neighbors": None}, "from 1 to 4,096"),
        ({"n_neighbors": 2.5}, "n_neighbors must be"),
        ({"n_components": -1}, "n_components must be"),
        ({"damping": 1}, "below 1"),
        ({"fidelity": 0}, "above 0"),
        ({"tree_pull": np.nan}, "tree_pull must be"),
        ({"class_prior": [1, 2, 3]}, "2 numbers above 0"),
        ({"class_prior": {0: 1}}, "'1' has no share"),
        ({"class_prior": [1, 1], "variant": "L-approx"}, "take no class_prior"),
    ],
)
def test_bad_settings_are_refused_before_any_read(settings, message):
    X, y, _ = blobs()
    reads = []
    with pytest.raises(InputError, match=message):
        HiDeGL(**settings).fit(counted(X, 10, reads), y)
    assert not reads


def test_misuse_is_named():
    X, y, _ = blobs()
    with pytest.raises(NotFittedError, match="not fitted"):
        HiDeGL().predict(X)
    with pytest.raises(NotFittedError, match="no labels yet"):
        HiDeGL().fit(X).predict(X)
    with pytest.raises(InputError, match="X has 1 features"):
        HiDeGL().fit(X, y).predict(X[:, :1])
    with pytest.raises(InputError, match="Fit again"):
        HiDeGL().fit(X).set_params(metric="cosine").relabel(y)
    with pytest.raises(InputError, match="axes swapped"):
        HiDeGL().fit(da.zeros((5, 100_000)))


def test_progress_is_told_stage_by_stage(capsys):
    stages = []
    with watch(stages.append):
        model = HiDeGL().fit(*blobs()[:2])
    assert stages == list(model.timings_)
    assert stages.index("projecting") < stages.index("refining anchors") < stages.index("solving")
    assert not capsys.readouterr().err
    HiDeGL(verbose=True).fit(*blobs()[:2])
    assert "40 rows, 2 labels" in capsys.readouterr().err


def test_score_weighs_the_labelled_rows():
    X, y, truth = blobs()
    model, weights = HiDeGL().fit(X, y), np.r_[np.full(10, np.nan), 4, np.ones(29)]
    truth[:10], truth[10] = -1, 1
    assert model.score(X, truth, sample_weight=weights) == pytest.approx(29 / 33)
    for bad, message in (weights[1:], "39 numbers"), (-weights, "not negative"):
        with pytest.raises(InputError, match=message):
            model.score(X, truth, bad)


@pytest.mark.parametrize("change", [{"variant": "nonsense"}, {"damping": 2}, {"n_anchors": 3}])
def test_evaluate_checks_settings_that_were_changed_after_the_fit(change):
    model = HiDeGL().fit(blobs()[0], {0: 1, 1: 1, 20: 2, 21: 2}).set_params(**change)
    with pytest.raises(InputError):
        model.evaluate()


def test_suggestions_keep_their_ids_through_a_sort():
    X, _, _ = blobs()
    rows = HiDeGL().fit(pd.DataFrame(X, [f"r{row}" for row in range(40)])).suggest(8)
    ordered = np.sort(rows)[::-1]
    rows.sort()
    for each in (rows, ordered):
        assert each.ids.tolist() == [f"r{row}" for row in each]


def test_labels_that_cannot_be_used_leave_the_graph():
    X, y, truth = blobs()
    X[5] = np.nan
    model = HiDeGL()
    with pytest.raises(InputError, match="has any features"):
        model.fit(X, {5: 0, 39: 1})
    np.testing.assert_array_equal(model.relabel(y).transduction_[6:], truth[6:])
