"""A model used from forked children, from tasks on a cluster and beside other threads."""

import multiprocessing
import pickle
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest
from samples import blobs, overlapping
from sklearn.model_selection import cross_val_score

from hidegl_dask import ClusterError, HiDeGL
from hidegl_dask.estimators import prediction, suggestions

SIZE_ON_ARRIVAL = """
import pickle, sys
from dask.sizeof import sizeof
print(sizeof(pickle.load(sys.stdin.buffer)))
"""


def in_a_forked_child(check):
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("on_a_cluster", [False, True])
def test_a_forked_child_predicts(request, on_a_cluster):
    X, y, truth = blobs(rows=2000)
    if on_a_cluster:
        request.getfixturevalue("cluster")
    model = HiDeGL(n_anchors=20).fit(X, y)

    def check():
        np.testing.assert_array_equal(model.predict(X), truth)
        if on_a_cluster:
            with pytest.raises(ClusterError, match="only predicts"):
                model.relabel(y)

    in_a_forked_child(check)


def test_cross_validation_on_joblibs_dask_backend(cluster):
    X, _, truth = blobs()
    with joblib.parallel_config(backend="dask"):
        scores = cross_val_score(HiDeGL(), X, truth, cv=4, n_jobs=-1)
    assert scores.tolist() == [1, 1, 1, 1]


def test_a_worker_that_is_handed_the_row_cache_knows_its_size():
    batch = HiDeGL(n_anchors=20).fit(blobs(rows=2000)[0])._state.rows.placements.parts[0].compute()
    size = subprocess.check_output([sys.executable, "-c", SIZE_ON_ARRIVAL], input=pickle.dumps(batch))
    assert int(size) > batch.nearest.nbytes + batch.weights.nbytes + batch.offsets.nbytes


@pytest.mark.parametrize("change", ["relabel", "fit"])
def test_predict_beside_a_change_gives_the_old_answer_whole(monkeypatch, change):
    X, y, _ = overlapping()
    model, swapped = HiDeGL().fit(X, y), {row: "cba"[y[row]] for row in np.flatnonzero(y >= 0)}
    expected, place = model.predict(X), prediction._place_few

    def change_midway(*args):
        other = threading.Thread(
            target=getattr(model, change), args=(X[::-1], swapped)[change == "relabel" :]
        )
        other.start()
        other.join()
        return place(*args)

    monkeypatch.setattr(prediction, "_place_few", change_midway)
    np.testing.assert_array_equal(model.predict(X), expected)
    assert model.classes_.tolist() == ["a", "b", "c"]


def test_suggest_does_not_undo_a_relabel_beside_it(monkeypatch):
    X, y, _ = blobs()
    model, suggest = HiDeGL().fit(X, y), suggestions.suggest
    monkeypatch.setattr(suggestions, "suggest", lambda *args: model.relabel({0: 5, 39: 6}) and suggest(*args))
    rows = model.suggest(3)
    assert model.classes_.tolist() == [5, 6]
    assert model._state.history.suggested.tolist() == sorted(rows)
