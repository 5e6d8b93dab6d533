import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from read_back import X, matrix

from hidegl_dask.errors import InputError
from hidegl_dask.reading import Source, open_features


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", ">f4", "bool", "object"])
def test_numbers_of_any_type_are_read_and_kept_narrow(dtype):
    values = np.abs(10 * X).astype(dtype)
    rows = matrix(open_features(values, block_bytes=100))
    assert_array_equal(rows, values)
    assert rows.itemsize == values.itemsize


def test_an_array_in_memory_is_not_copied_and_gives_numpy_back():
    features = open_features(X)
    assert features.array is X
    assert features.index.in_memory
    assert features.location is features.fingerprint() is None
    assert type(features.index.wrap(da.arange(60))) is np.ndarray


def test_blocks_of_narrow_rows_are_capped_unless_larger_ones_are_asked_for():
    assert open_features(np.zeros((140_000, 1), np.uint8)).index.sizes == (46_667, 46_667, 46_666)
    assert open_features(np.zeros((140_000, 1), np.uint8), block_bytes=2**26).index.sizes == (70_000, 70_000)


def test_masked_and_no_data_values_become_nan_and_the_input_is_untouched():
    values = np.array([[1, -9999], [3, 4]], np.int16)
    for given in (Source(values, nodata=-9999), Source(da.from_array(values), nodata="-9999")):
        assert_array_equal(matrix(open_features(given)), [[1, np.nan], [3, 4]])
    assert_array_equal(matrix(open_features(np.ma.masked_equal(values, 3))), [[1, -9999], [np.nan, 4]])
    assert values[0, 1] == -9999


def test_a_no_data_value_is_compared_at_the_precision_of_the_features():
    values = np.array([[1, -9999.9]], np.float32)
    assert_array_equal(matrix(open_features(Source(values, nodata=-9999.9))), [[1, np.nan]])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (X[0], "Reshape your data"),
        (X.reshape(6, 10, 4), "DataArray"),
        (X[:0], "0 sample"),
        (X[:, :0], "0 feature"),
        (X + 1j, "Complex"),
        ([["a", "b"]], "must be numbers"),
        ([[1, 2], [3]], "one length"),
        (Source(X, nodata="cloud"), "must be a number"),
        (Source(X, columns=["a"]), "--columns.* does not apply"),
        ("nowhere.zarr", "does not exist"),
    ],
)
def test_bad_features_are_refused_at_once(given, message):
    with pytest.raises(InputError, match=message):
        open_features(given)


def test_a_format_that_is_not_read_names_the_way_forward(tmp_path):
    (tmp_path / "atlas.loom").write_bytes(b"\x89HDF")
    with pytest.raises(InputError, match="Read it with scanpy"):
        open_features(tmp_path / "atlas.loom")


@pytest.mark.parametrize("order", ["C", "F"])
def test_npy(tmp_path, order):
    np.save(tmp_path / "x.npy", np.asarray(X, order=order))
    features = open_features(tmp_path / "x.npy", block_bytes=200)
    assert_array_equal(matrix(features), X)
    assert features.array is None


def test_a_truncated_npy_is_an_error(tmp_path):
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:500])
    with pytest.raises(InputError, match=r"Cannot read .*x\.npy"):
        matrix(open_features(tmp_path / "x.npy"))


@pytest.mark.parametrize("seed", range(20))
def test_any_dask_chunking_gives_the_same_rows_in_bounded_blocks(seed):
    rng = np.random.default_rng(seed)
    cuts = [np.sort(rng.integers(0, size + 1, rng.integers(0, 9))) for size in X.shape]
    chunks = tuple(tuple(np.diff([0, *cut, size]).tolist()) for cut, size in zip(cuts, X.shape, strict=True))
    features = open_features(da.from_array(X, chunks), block_bytes=160)
    assert_array_equal(matrix(features), X)
    assert max(features.index.sizes) <= 10


def test_unknown_chunk_sizes():
    lazy = da.from_array(X, (5, 2))
    chosen = lazy[lazy[:, 0] > 0.5]
    assert_array_equal(matrix(open_features(chosen)), X[X[:, 0] > 0.5])
    assert np.isnan(chosen.shape[0])


def test_tiny_chunks_do_not_become_a_flood_of_blocks():
    assert open_features(da.zeros((5000, 2), chunks=10)).index.sizes == (5000,)


def test_one_huge_chunk_is_computed_once():
    calls = []
    chunk = dask.delayed(lambda: calls.append(1) or X)()
    features = open_features(da.from_delayed(chunk, X.shape, X.dtype), block_bytes=160)
    with dask.config.set(scheduler="sync"):
        assert_array_equal(matrix(features), X)
    assert (len(features.blocks), len(calls)) == (6, 1)


@pytest.mark.parametrize("persist", [False, True])
def test_one_chunk_per_column_is_not_gathered_into_one_task(cluster, persist):
    wide = np.tile(X, 10)
    lazy = da.from_array(wide, (60, 1))
    features = open_features(lazy.persist() if persist else lazy, block_bytes=320)
    assert features.task_bytes < wide.nbytes / 2
    assert_array_equal(matrix(features), wide)


def test_a_source_hides_its_credentials():
    source = Source(
        "s3://me:hunter2@bucket/x.zarr?token=hunter2", key="X", storage_options={"secret": "hunter2"}
    )
    assert repr(source) == "Source('s3://bucket/x.zarr', key='X')"
