"""Zarr stores as xarray, anndata and zip tools write them."""

import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from read_back import IDS, X, by_position, ids, matrix
from zarr.codecs import BytesCodec, GzipCodec, ShardingCodec, TransposeCodec

from hidegl_dask import InputError, Source
from hidegl_dask.reading import open_features
from hidegl_dask.storage.location import Location
from hidegl_dask.writing.target import check_target

pytestmark = pytest.mark.filterwarnings("ignore")

OBS = pd.DataFrame({"kind": pd.Categorical(["B", "T"] + [None] * 58)}, IDS)


@pytest.mark.parametrize(
    "codecs",
    [
        [ShardingCodec(chunk_shape=(10, 4)), GzipCodec()],
        [ShardingCodec(chunk_shape=(10, 2), index_location="start")],
        [TransposeCodec(order=(1, 0)), BytesCodec()],
        [BytesCodec(endian="big"), GzipCodec()],
        [BytesCodec(), GzipCodec(), GzipCodec()],
    ],
)
def test_unusual_codecs_are_left_to_zarr(tmp_path, codecs):
    zarr.create(store=tmp_path, shape=X.shape, dtype="f4", chunk_shape=(20, 4), codecs=codecs)[:] = X
    features = open_features(tmp_path)
    assert_array_equal(matrix(features), X)
    assert features.notes() == []


def test_chunks_that_a_shard_lacks_are_counted(tmp_path):
    zarr.create_array(tmp_path, shape=X.shape, dtype="f4", chunks=(7, 2), shards=(28, 4))[:14] = X[:14]
    assert open_features(tmp_path).notes()[0].startswith("46 rows lie in chunks that are missing")


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    "encoding", [{"_FillValue": 1e20}, {"dtype": "i2", "scale_factor": 0.001, "_FillValue": -32768}]
)
def test_a_matrix_is_decoded_without_its_group_too(tmp_path, zarr_format, encoding):
    data = xr.Dataset({"e": (("row", "feature"), np.where(X > 1, np.nan, X))})
    data.to_zarr(tmp_path / "store", encoding={"e": encoding}, zarr_format=zarr_format)
    shutil.copytree(tmp_path / "store/e", tmp_path / "alone")
    for given in (tmp_path / "store/e", zarr.open_array(tmp_path / "store/e"), tmp_path / "alone"):
        assert_allclose(matrix(open_features(given)), xr.open_zarr(tmp_path / "store")["e"], rtol=1e-6)


def test_no_data_is_compared_before_unpacking(tmp_path):
    stored = np.array([[[0, 1000]], [[0, 3000]]], "u2")
    cube = xr.DataArray(stored, dims=("band", "y", "x"), attrs={"scale_factor": 1e-4, "add_offset": -0.1})
    cube.rename("r").to_zarr(tmp_path, zarr_format=2)
    for given in (cube, cube.chunk(), tmp_path, xr.Dataset({"a": cube[0], "b": cube[1]})):
        assert_allclose(matrix(open_features(Source(given, nodata=0))), [[np.nan] * 2, [0, 0.2]], atol=1e-7)


def test_the_bounds_of_cells_are_not_features(tmp_path):
    edges = np.c_[np.arange(60.0), np.arange(60.0) + 1]
    depth = {"depth": ("depth", edges.mean(1), {"bounds": "edges"})}
    profile = xr.Dataset(
        {"t": ("depth", X[:, 0]), "s": ("depth", X[:, 1]), "edges": (("depth", "nv"), edges)}, depth
    )
    profile.to_zarr(tmp_path)
    for given in (profile, tmp_path):
        assert open_features(given).feature_names == ("s", "t")


def test_a_zip_may_hold_the_stores_folder(tmp_path):
    zarr.create_group(tmp_path / "x.zarr")["emb"] = X
    shutil.make_archive(tmp_path / "outer", "zip", tmp_path, "x.zarr")
    for path in ("outer.zip", "outer.zip/x.zarr", "outer.zip/emb", "outer.zip/x.zarr/emb"):
        assert_array_equal(matrix(open_features(tmp_path / path)), X)


def test_an_atlas_is_found_at_any_depth(tmp_path):
    group = zarr.open_group(tmp_path, mode="w", zarr_format=2, attributes={"encoding-type": "MuData"})
    anndata.io.write_elem(group, "obs", OBS[::-1])
    anndata.io.write_elem(group.create_group("mod"), "rna", anndata.AnnData(2 * X, OBS, obsm={"X_pca": X}))
    for given in (
        tmp_path / "mod/rna",
        tmp_path / "mod/rna/obsm/X_pca",
        Source(tmp_path, key="mod/rna"),
        tmp_path / "mod",
    ):
        features = open_features(given)
        assert_array_equal(matrix(features), X)
        assert ids(features) == IDS.tolist()
    for y in (
        tmp_path / "mod/rna/obs/kind",
        tmp_path / "obs/kind",
        Source(tmp_path / "mod/rna", class_column="kind"),
    ):
        assert by_position(y, features.index) == {0: "B", 1: "T"}


def test_an_old_atlas_gives_its_categories_and_not_their_codes(tmp_path):
    anndata.AnnData(X, OBS).write_zarr(tmp_path)
    obs = zarr.open_group(tmp_path, mode="a", use_consolidated=False)["obs"]
    codes = obs["kind/codes"][:]
    del obs["kind"]
    obs.create_array("kind", data=codes, attributes={"categories": "__categories/kind"})
    anndata.io.write_elem(obs.create_group("__categories"), "kind", np.array(["B", "T"], object))
    anndata.io.write_elem(obs, "_index", OBS.index.to_numpy(object))  # There were no nullable strings then.
    obs.attrs["encoding-version"] = "0.1.0"
    zarr.consolidate_metadata(tmp_path)
    assert by_position(tmp_path / "obs/kind", open_features(tmp_path).index) == {0: "B", 1: "T"}


@pytest.mark.parametrize("stored", [False, True])
def test_a_table_in_obsm_is_never_passed_over_for_the_genes(tmp_path, stored):
    def atlas(name):
        data = anndata.AnnData(2 * X, OBS, obsm={name: pd.DataFrame(X, IDS, list("abcd"))})
        return (data.write_zarr(tmp_path / name) or tmp_path / name) if stored else data

    assert_array_equal(matrix(open_features(atlas("X_PCA"))), X)
    with pytest.raises(InputError, match="X, obsm/scores with --key"):
        open_features(atlas("scores"))


def test_an_azure_container_is_no_password(monkeypatch):
    raw, out = (f"abfss://{name}@account.invalid/run.zarr" for name in ("raw", "results"))
    assert (str(Location(raw)), str(Location("abfss://me:secret@account.invalid/x"))) == (
        raw,
        "abfss://account.invalid/x",
    )
    monkeypatch.setattr("hidegl_dask.writing.target._check_writable", lambda target: None)
    monkeypatch.setattr(Location, "exists", lambda place: False)
    assert str(check_target(out, inputs=[raw])) == out
