"""A model knows its features: new rows are lined up by name, and changed input is noticed."""

import os
import pickle
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from read_back import IDS, X, ids, matrix

from hidegl_dask import HiDeGL, InputError, Source, load
from hidegl_dask.reading import open_features

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata", "ignore:The data type", "ignore:Writing zarr"
)

FRAME = pd.DataFrame(X, columns=list("abcd"))
CUBE = xr.DataArray(X.reshape(6, 10, 4), {"band": list("abcd")}, ("y", "x", "band"))
DATES = pd.to_datetime(["2020-03-01", "2020-09-01"])
SERIES = xr.DataArray(X.reshape(6, 10, 2, 2), {"time": DATES, "band": ["r", "n"]}, ("y", "x", "time", "band"))
FITTED_SERIES = Source(SERIES, feature_dim=["time", "band"])
PACKED = CUBE.copy(data=(1000 * CUBE.data + 5000).astype("u2")).assign_attrs(scale_factor=1e-3, add_offset=-5)
BLOBS = X + np.repeat([[9, 0, 0, 0], [0, 9, 0, 0]], 30, axis=0)
TRUTH = [1] * 30 + [2] * 30


def atlas(**obsm):
    return anndata.AnnData(X, pd.DataFrame(index=IDS), pd.DataFrame(index=list("abcd")), obsm=obsm)


def numbered(*bands):
    return CUBE.assign_coords(band=list(bands))


def like(fitted, query):
    return open_features(query, fitted=open_features(fitted).schema)


@pytest.mark.parametrize(
    ("fitted", "query"),
    [
        (FRAME, FRAME[list("dbca")].assign(extra=1.0, vector=list(X))),
        (FRAME, X),
        (FRAME, pd.DataFrame(X)),
        (pd.DataFrame(X), pd.DataFrame(X)[[2, 0, 1, 3]]),
        (FRAME, atlas()[:, list("badc")].copy()),
        (atlas(), atlas(X_pca=2 * X)[:, list("badc")].copy()),
        (Source(atlas(X_a=X, X_b=-X), key="X_a"), atlas(X_b=-X, X_a=X)),
        (Source(FRAME.assign(u=list(X), v=list(-X)), columns="u"), FRAME.assign(v=list(-X), u=list(X))),
        (CUBE, CUBE.sel(band=list("cabd")).chunk(x=4)),
        (CUBE, CUBE.sel(band=list("cabd")).to_dataset("band").assign(cloud=CUBE[..., 0].drop_vars("band"))),
        (CUBE.to_dataset("band"), CUBE.sel(band=list("cabd"))),
        (CUBE, numbered(1, 2, 3, 4)),
        (numbered(1, 2, 3, 4), numbered(1, 2, 3, 4).sel(band=[2, 1, 4, 3])),
        (numbered(0.45, 0.55, 0.65, 0.85), numbered(*np.float32([0.45, 0.55, 0.65, 0.85]))[..., ::-1]),
        (FITTED_SERIES, SERIES.sel(band=["n", "r"])),
        (FITTED_SERIES, SERIES.transpose("band", "y", "x", "time")),
        (FITTED_SERIES, SERIES.assign_coords(time=DATES + pd.Timedelta(days=365))[:, :, ::-1]),
        (FITTED_SERIES, SERIES.to_dataset("band")),
        (FITTED_SERIES, X),
    ],
)
def test_new_rows_are_lined_up_with_the_fitted_features(fitted, query):
    assert_array_equal(matrix(like(fitted, query)), X)


@pytest.mark.parametrize(
    ("fitted", "query", "message"),
    [
        (FRAME, FRAME.rename(columns={"c": "z"}), "Missing: c"),
        (numbered(2, 3, 4, 8), numbered(3, 4, 8, 11), "Missing: 2"),
        (numbered("a", "a", "b", "c"), numbered("a", "b", "a", "c"), "several are named a"),
        (FITTED_SERIES, SERIES.assign_coords(band=["r", "g"]), "Missing: n"),
        (FITTED_SERIES, CUBE, r"along band \(4\), but in fit along time \(2\) and band \(2\)"),
        (atlas(X_pca=X), atlas(X_scVI=X), "no matrix 'obsm/X_pca'"),
        (FRAME.assign(text=list(X)), FRAME.assign(image=list(X)), "fitted to the column 'text'"),
        (PACKED, PACKED.drop_attrs(), "scale_factor"),
        (PACKED.drop_attrs(), PACKED, "scale_factor"),
    ],
)
def test_other_features_are_refused(fitted, query, message):
    with pytest.raises(InputError, match=message):
        like(fitted, query)


def test_the_options_of_a_fit_hold_for_new_rows_until_others_are_given():
    table = FRAME.assign(sku=np.arange(60) + 7)
    fitted = Source(table, id_column="sku", nodata=X[0, 0])
    assert ids(like(fitted, table)) == list(range(7, 67))
    assert np.isnan(matrix(like(fitted, X))[0, 0])
    assert_array_equal(matrix(like(fitted, Source(X, nodata=[]))), X)


def test_a_saved_or_pickled_model_keeps_the_identity_and_the_key(tmp_path):
    table = pd.DataFrame(BLOBS, columns=list("abcd")).assign(sku=IDS)
    labels = pd.DataFrame({"id": [1, 2], "sku": IDS[[0, 59]], "class": [1, 2]})
    model = HiDeGL(verbose=False).fit(Source(table, id_column="sku", nodata=0), labels)
    model.save(tmp_path / "m")
    for again in (load(tmp_path / "m").relabel(labels), pickle.loads(pickle.dumps(model))):
        assert again.predict(table[list("badc")]).tolist() == TRUTH
        assert again.predict(np.zeros((1, 4))).tolist() == [-1]


@pytest.mark.parametrize(
    ("classes", "spelled"),
    [([False, True], [0, 1]), (["caf\u00e9", "7"], ["cafe\u0301", "7.0"]), ([7, 8], ["7", "8"])],
)
def test_classes_are_matched_by_one_rule(classes, spelled):
    prior = dict(zip(spelled, [0.5, 0.5], strict=True))
    model = HiDeGL(verbose=False, class_prior=prior).fit(BLOBS, {0: classes[0], 59: classes[1]})
    test = {1: spelled[0], 58: spelled[1]}
    assert model.score(BLOBS, test) == model.evaluate(test, warn=False).accuracy == 1


def test_a_checkpoint_of_a_zip_is_reused_only_until_the_zip_is_rewritten(tmp_path):
    def fit():
        model = HiDeGL(verbose=False).fit(tmp_path / "x.zip", {0: 1, 59: 2}, checkpoint=tmp_path / "m")
        return model.summary().notes

    write_zip(tmp_path / "x.zip", BLOBS)
    fit()
    assert any(note.startswith("Reused the graph") for note in fit())
    write_zip(tmp_path / "x.zip", BLOBS[::-1])
    with pytest.raises(InputError, match="they have changed since"):
        fit()


def test_a_packed_cube_is_the_same_from_memory_and_from_a_store(tmp_path):
    packed = PACKED.copy().assign_attrs(nodata=int(PACKED[0, 0, 0]))
    packed.to_dataset(name="r").to_zarr(tmp_path / "c.zarr")
    expected = np.where(packed == packed[0, 0, 0], np.nan, CUBE).reshape(60, 4)
    for given in (packed, tmp_path / "c.zarr", xr.open_zarr(tmp_path / "c.zarr")):
        assert_allclose(matrix(open_features(given)), expected, atol=2e-3)


def write_zip(path, rows):
    with zarr.storage.ZipStore(path, mode="w") as store:
        zarr.create_group(store).create_array("emb", data=rows, compressors=None)


WRITERS = {
    "x.zarr": lambda path, rows: zarr.create_array(
        path, data=rows, chunks=(20, 4), compressors=None, overwrite=True
    ),
    "x.zip": write_zip,
    "x.npy": np.save,
    "x.parquet": lambda path, rows: pd.DataFrame({"v": list(rows)}).to_parquet(path, compression=None),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_fingerprint_follows_the_content_and_not_the_workers(tmp_path, name):
    WRITERS[name](path := tmp_path / name, X)
    before = open_features(path).fingerprint()
    assert open_features(path, block_bytes=100, load_bytes=200).fingerprint() == before
    dates = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
    WRITERS[name](path, X[::-1].copy())
    for file, date in dates.items():
        os.utime(file, ns=(date, date))
    assert open_features(path).fingerprint() != before
    assert_array_equal(matrix(open_features(path)), X[::-1])


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_changes_during_a_run_is_an_error(tmp_path, name):
    WRITERS[name](tmp_path / name, X)
    features = open_features(tmp_path / name)
    WRITERS[name](tmp_path / name, -X)
    with pytest.raises(InputError, match="since the run began"):
        matrix(features)


@pytest.mark.parametrize("layout", [{}, {"shards": (20, 4)}, {"dimension_names": ["pixel", "band"]}])
def test_a_chunk_that_vanishes_or_appears_during_a_run_is_an_error(tmp_path, layout):
    zarr.create_group(tmp_path).create_array("x", data=X, chunks=(10, 4), **layout)
    whole = open_features(tmp_path)
    shutil.move(tmp_path / "x/c/1", tmp_path / "aside")
    with pytest.raises(InputError, match="c/1/0 has gone missing"):
        matrix(whole)
    partial = open_features(tmp_path)
    shutil.move(tmp_path / "aside", tmp_path / "x/c/1")
    with pytest.raises(InputError, match="c/1/0 has changed"):
        matrix(partial)
