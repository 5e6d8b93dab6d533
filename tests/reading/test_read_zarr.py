import os
import shutil
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from read_back import IDS, X, by_position, ids, matrix
from scipy import sparse

from hidegl_dask.errors import InputError
from hidegl_dask.reading import Source, open_features, read_columns

LAYOUTS = {
    "zstd": {"chunks": (7, 4)},
    "one chunk": {"chunks": (60, 4)},
    "chunk larger than the array": {"chunks": (100, 9)},
    "chunk per column": {"chunks": (60, 1)},
    "tiles": {"chunks": (7, 3)},
    "raw": {"chunks": (7, 4), "compressors": None},
    "blosc": {"chunks": (7, 4), "compressors": zarr.codecs.BloscCodec(shuffle="bitshuffle")},
    "gzip": {"chunks": (7, 4), "compressors": zarr.codecs.GzipCodec()},
    "checksum": {"chunks": (7, 4), "compressors": [zarr.codecs.ZstdCodec(), zarr.codecs.Crc32cCodec()]},
    "big-endian": {"chunks": (7, 4), "serializer": zarr.codecs.BytesCodec(endian="big")},
    "transposed": {"chunks": (7, 4), "filters": [zarr.codecs.TransposeCodec(order=(1, 0))]},
    "sharded": {"chunks": (5, 2), "shards": (20, 4)},
    "named dimensions": {"chunks": (7, 4), "dimension_names": ["image", "axis"]},
    "v2": {"chunks": (7, 4), "zarr_format": 2},
    "v2 by column": {"chunks": (7, 3), "zarr_format": 2, "order": "F"},
    "v2 nested": {"chunks": (7, 3), "zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
}


@pytest.fixture
def store(tmp_path):
    zarr.create_array(tmp_path / "x [1].zarr", data=X, chunks=(10, 4))
    return tmp_path / "x [1].zarr"


@pytest.mark.parametrize("block_bytes", [50, 400])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_rows(tmp_path, layout, block_bytes):
    zarr.create_array(tmp_path / "x", data=X, **LAYOUTS[layout])
    features = open_features(tmp_path / "x", block_bytes=block_bytes)
    assert_array_equal(matrix(features), X)
    assert max(features.index.sizes) * 16 <= block_bytes
    assert not any("missing" in note for note in features.notes())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("block_bytes", [112, 200])
def test_the_direct_path_reads_what_zarr_reads(tmp_path, layout, block_bytes):
    array = zarr.create_array(tmp_path / "x", shape=X.shape, dtype="f4", fill_value=7, **LAYOUTS[layout])
    array[10:45] = X[10:45]
    assert_array_equal(matrix(open_features(tmp_path / "x", block_bytes=block_bytes)), array[:])


def test_blocks_are_whole_chunks(store):
    assert open_features(store, block_bytes=25 * 16).index.sizes == (20, 20, 20)


def test_one_chunk_per_column_is_read_in_bounded_memory(tmp_path):
    wide = np.tile(X, 10)
    zarr.create_array(tmp_path / "x", data=wide, chunks=(60, 1))
    features = open_features(tmp_path / "x", block_bytes=320)
    assert features.task_bytes < wide.nbytes / 4
    assert_array_equal(matrix(features), wide)


def test_an_open_array_is_read_wherever_it_is_kept(store, tmp_path):
    assert open_features(zarr.open_array(store)).location == str(store)
    shutil.make_archive(tmp_path / "x", "zip", store)
    for given in (zarr.open_array(store), zarr.array(X), tmp_path / "x.zip", store.as_uri()):
        assert_array_equal(matrix(open_features(given)), X)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_path_leads_into_a_zip_and_past_a_stale_summary(tmp_path):
    group = zarr.create_group(tmp_path / "group")
    group["old"] = 2 * X
    zarr.consolidate_metadata(group.store)
    group["new"] = X
    shutil.make_archive(tmp_path / "x", "zip", tmp_path / "group")
    for path in ("group/new", "x.zip/new"):
        assert_array_equal(matrix(open_features(tmp_path / path)), X)


def test_zeros_stay_zeros_and_declared_no_data_is_nan(tmp_path):
    values = np.array([[0, 1], [-9999, 0]], np.int16)
    zarr.create_array(tmp_path / "x", data=values, zarr_format=2, fill_value=0, attributes={"nodata": -9999})
    assert_array_equal(matrix(open_features(tmp_path / "x")), [[0, 1], [np.nan, 0]])


def test_rows_in_missing_chunks_are_counted(tmp_path):
    zarr.create_array(tmp_path / "x", data=X, chunks=(25, 2))
    for key in ("0/0", "0/1", "2/1"):
        (tmp_path / "x/c" / key).unlink()
    features = open_features(tmp_path / "x")
    assert features.notes()[0].startswith("35 rows lie in chunks that are missing")
    assert not matrix(features)[:25].any()


@pytest.mark.parametrize("layout", ["zstd", "raw", "sharded"])
def test_a_corrupt_chunk_is_an_error(tmp_path, layout):
    zarr.create_array(tmp_path / "x", data=X, **LAYOUTS[layout])
    (tmp_path / "x/c/1/0").write_bytes((tmp_path / "x/c/1/0").read_bytes()[:40])
    with pytest.raises(InputError, match="Cannot read"):
        matrix(open_features(tmp_path / "x"))


@pytest.mark.parametrize("layout", ["zstd", "blosc", "gzip", "raw", "v2"])
@pytest.mark.parametrize("height", [6, 8])
def test_a_sound_chunk_of_another_size_is_an_error(tmp_path, layout, height):
    array = zarr.create_array(tmp_path / "x", data=X, **LAYOUTS[layout])
    zarr.create_array(tmp_path / "other", data=X, **LAYOUTS[layout] | {"chunks": (height, 4)})
    key = array.metadata.encode_chunk_key((1, 0))
    (tmp_path / "other" / key).replace(tmp_path / "x" / key)
    with pytest.raises(InputError, match="Cannot read"):
        matrix(open_features(tmp_path / "x"))


def test_damaged_metadata_is_an_error(tmp_path):
    zarr.create_group(tmp_path / "g")["x"] = X
    (tmp_path / "g/x/zarr.json").write_text("{")
    with pytest.raises(InputError, match="Cannot read"):
        open_features(tmp_path / "g/x")


def test_a_store_that_a_worker_cannot_see_is_not_read_as_zeros(store):
    features = open_features(store)
    shutil.rmtree(store)
    with pytest.raises(InputError, match="a worker cannot see it"):
        matrix(features)


def test_workers_find_a_relative_path(store, cluster, monkeypatch):
    monkeypatch.chdir(store.parent)
    for given in (store.name, zarr.open_array(store.name)):
        assert_array_equal(matrix(open_features(given)), X)


def test_the_fingerprint_follows_the_features_and_the_options(store):
    before = open_features(store).fingerprint()
    assert open_features(str(store) + "/").fingerprint() == before
    assert open_features(Source(store, nodata=0)).fingerprint() != before
    os.utime(store / "c/3/0", (0, 0))
    assert open_features(store).fingerprint() != before


def test_a_group_gives_its_only_matrix_and_its_ids(tmp_path):
    group = zarr.create_group(tmp_path / "g.zarr")
    group.create_array("train/vectors", data=X)
    group.create_array("train/id", shape=60, chunks=25, dtype=str)[:] = IDS
    for given in (tmp_path / "g.zarr", tmp_path / "g.zarr/train/vectors", group, group["train/vectors"]):
        features = open_features(given, block_bytes=160)
        assert_array_equal(matrix(features), X)
        assert ids(features) == IDS.tolist()


def test_a_group_of_several_matrices_lists_them(tmp_path):
    group = zarr.create_group(tmp_path / "g.zarr")
    group["a"], group["b"] = X, 2 * X
    with pytest.raises(InputError, match=r"a, b\. Choose one with --key or Source"):
        open_features(tmp_path / "g.zarr")
    with pytest.raises(InputError, match=r"no 'c'. It holds: a, b"):
        open_features(Source(tmp_path / "g.zarr", key="c"))
    assert_array_equal(matrix(open_features(Source(tmp_path / "g.zarr", key="b"))), 2 * X)


def test_zarr_in_and_out_imports_no_heavy_library(store, tmp_path):
    (tmp_path / "y.csv").write_text("row,class\n0,a\n1,b\n")
    script = f"""
import sys, dask, numpy as np
from hidegl_dask import reading, writing
index = (features := reading.open_features({str(store)!r}, "y.csv")).index
classes = reading.read_labels("y.csv", index).classes
classify = dask.delayed(lambda rows: {{"label": np.zeros(len(rows), "int32")}})
writing.write_result("out.zarr", index, list(map(classify, features.blocks)), classes)
assert not {{"xarray", "dask.array", "pandas"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def make_atlas(**obsm):
    obs = pd.DataFrame({"cell_type": pd.Categorical(["B", None, "T"] + [None] * 57)}, index=IDS)
    obs["counts"] = pd.array([None, *range(59)], dtype="Int64")
    return anndata.AnnData(sparse.csr_matrix(np.eye(60)), obs=obs, obsm={"X_umap": X[:, :2], **obsm})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("zarr_format", "index_is_group"), [(2, False), (3, True)])
def test_an_atlas_is_read_with_ids_annotations_and_columns(tmp_path, zarr_format, index_is_group):
    atlas, path = make_atlas(X_pca=X), tmp_path / "atlas.zarr"
    names = pd.array(IDS, "string") if index_is_group else np.array(IDS, object)
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.io.write_elem(root := zarr.create_group(path, zarr_format=zarr_format), "/", atlas)
        anndata.io.write_elem(root["obs"], "_index", names)
    assert isinstance(zarr.open(path)["obs/_index"], zarr.Group) == index_is_group
    for given in (path, path / "obsm/X_pca", Source(path, key="X_pca"), atlas):
        features = open_features(given, block_bytes=400)
        assert_array_equal(matrix(features), X)
        assert ids(features) == IDS.tolist()
        assert features.notes() == ["The features are obsm/X_pca."]
    for y in (path / "obs/cell_type", Source(path, key="cell_type"), atlas.obs["cell_type"]):
        assert by_position(y, open_features(path, y).index) == {0: "B", 2: "T"}
    shown = read_columns(open_features(path), ["cell_type", "counts"], [2, 0, 1])
    assert [values.tolist() for values in shown.values()] == [["T", "B", None], [1, None, 0]]
    with pytest.raises(InputError, match=r"obs/COLUMN. The columns are: cell_type, counts"):
        by_position(path, features.index)


@pytest.mark.filterwarnings("ignore")
def test_an_atlas_with_no_clear_embedding_says_what_to_do(tmp_path):
    make_atlas(X_pca=X, X_scVI=X).write_zarr(tmp_path / "atlas.zarr")
    with pytest.raises(InputError, match=r"obsm/X_pca, obsm/X_scVI.*--key"):
        open_features(tmp_path / "atlas.zarr")
