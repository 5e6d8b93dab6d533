import dask.config
import numpy as np
from samples import overlapping
from threadpoolctl import threadpool_info

from hidegl_dask import HiDeGL, load
from hidegl_dask.passes import spilling
from hidegl_dask.passes.batches import in_batches
from hidegl_dask.passes.tasks import constant, fetch, task, total


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_has_one_thread_in_every_task_and_gets_the_others_back():
    before = blas_threads()
    tasks = [task(blas_threads) for _ in range(40)]
    assert set().union(*fetch(*tasks)) == {1}
    assert set().union(*task(lambda *seen: seen, *tasks).compute()) == {1}
    assert blas_threads() == before


def test_sums_keep_their_order():
    assert fetch(total([constant([number]) for number in range(23)])) == (list(range(23)),)


def test_batches_are_few_and_bounded():
    sizes = np.random.default_rng(0).integers(1, 65_536, 500).tolist()
    batches = in_batches([constant(size) for size in sizes], sizes, row_bytes=200)
    assert batches.n_rows == sum(sizes)
    assert max(batches.sizes) * 200 <= 48 * 2**20
    assert len(batches.sizes) < len(sizes) / 5
    assert [span.stop - span.start for _, span, _ in batches.split(sizes)] == sizes


def test_spilled_rows_come_back_whole_and_a_change_to_them_is_not_stored(monkeypatch):
    monkeypatch.setattr(spilling, "MEMORY_BYTES", 0)
    buffer, rng = spilling.SpillBuffer(), np.random.default_rng(0)
    values = [(rng.random((n, 3)), rng.random((n, 4))[:, ::2], np.empty((n, 0))) for n in (1, 700, 0, 5000)]
    for value, read in zip(values, [buffer.put(value) for value in values], strict=True):
        read()[0][:] = 0
        np.testing.assert_equal(read(), value)


def test_workers_that_share_a_folder_keep_the_rows_there(cluster, tmp_path):
    X, y, _ = overlapping()
    with dask.config.set({"hidegl.shared-folder": str(tmp_path)}):
        model = HiDeGL().fit(X, y)
    assert any(tmp_path.iterdir())
    model.save(tmp_path / "model.zarr")
    for each in (model, load(tmp_path / "model.zarr")):
        np.testing.assert_array_equal(each.label_distributions_, HiDeGL().fit(X, y).label_distributions_)
