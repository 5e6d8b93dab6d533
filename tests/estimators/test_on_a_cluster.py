"""The same pipeline on two worker processes."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from dask.sizeof import sizeof
from distributed import Client, get_task_stream
from samples import overlapping

from hidegl_dask import ClusterError, HiDeGL, InputError, load
from hidegl_dask.estimators import pipeline
from hidegl_dask.maths.features.projection import Points
from hidegl_dask.passes.tasks import fetch, task

SETTINGS = [{}, {"variant": "L-approx"}, {"variant": "A-accurate", "n_neighbors": None, "n_anchors": 30}]


@pytest.mark.parametrize("settings", SETTINGS)
def test_workers_give_the_same_result_as_threads(request, tmp_path, settings):
    X, y, truth = overlapping(rows=900, features=60)
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(100, 60))
    more = dict(enumerate(truth[:40]))
    local = HiDeGL(**settings).fit(tmp_path / "x.zarr", y)
    first, second = local.label_distributions_.compute(), local.relabel(more).label_distributions_.compute()

    client = request.getfixturevalue("cluster")
    model = HiDeGL(**settings).fit(tmp_path / "x.zarr", y)
    assert any(client.has_what().values())
    np.testing.assert_array_equal(model.label_distributions_, first)
    model.save(tmp_path / "model.zarr")
    loaded = load(tmp_path / "model.zarr").relabel(more)
    np.testing.assert_array_equal(loaded.label_distributions_, second)
    loaded.write(tmp_path / "out.zarr")
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "out.zarr")["label"], second.argmax(axis=1))
    np.testing.assert_array_equal(local.transduction_, second.argmax(axis=1))


def test_sampled_blocks_are_not_read_ahead_of_the_rest_of_their_batches(cluster, monkeypatch, tmp_path):
    """A scheduler keeps the priority of a task that it knows, so the second read needs new tasks."""
    monkeypatch.setattr(pipeline, "_SMALL_INPUT_BYTES", 0)
    np.save(tmp_path / "x.npy", overlapping()[0])
    with get_task_stream() as stream:
        HiDeGL().fit(tmp_path / "x.npy")
    reads = [done["key"] for done in stream.data if str(done["key"]).startswith("read-")]
    assert len(set(reads)) == len(reads) == 2


def test_an_error_on_a_worker_reaches_the_user(cluster):
    with pytest.raises(InputError, match="No row has features"):
        HiDeGL().fit(da.full((100, 3), np.nan, chunks=30))


def test_once_its_client_has_closed_a_model_only_predicts(two_workers):
    X, y, _ = overlapping()
    with Client(two_workers):
        model = HiDeGL().fit(X, y)
        expected = model.transduction_
    np.testing.assert_array_equal(model.predict(X)[y < 0], expected[y < 0])
    with pytest.raises(ClusterError, match="now closed"):
        model.relabel(y)


def test_dask_knows_the_size_of_what_it_may_have_to_spill():
    (points,) = fetch(task(Points, np.zeros((1000, 50), np.float32), np.zeros(1000, np.float32)))
    assert sizeof(points) >= 204_000
