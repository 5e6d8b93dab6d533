import shutil
from itertools import permutations

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal
from read_back import IDS, X, by_position, ids, matrix

from hidegl_dask.errors import InputError
from hidegl_dask.reading import FeatureSchema, Source, open_features

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")

CUBE = xr.DataArray(
    X.reshape(6, 10, 4),
    dims=("y", "x", "band"),
    coords={
        "y": 50.1 - 0.1 * np.arange(6),
        "x": 30 * np.arange(10),
        "band": ["b1", "b2", "b3", "b4"],
        "spatial_ref": ((), 0, {"crs_wkt": "EPSG:32633"}),
    },
)
RASTER = xr.full_like(CUBE.isel(band=0, drop=True), np.nan)
RASTER[1, 2], RASTER[4, 9] = 7, 300
LABELLED = {12: 7, 49: 300}


@pytest.mark.parametrize("dims", list(permutations(CUBE.dims)))
def test_the_bands_may_lie_along_any_axis(dims):
    cube = CUBE.transpose(*dims).chunk(y=4, x=3, band=1)
    features = open_features(cube, block_bytes=200)
    rows = [dim for dim in dims if dim != "band"]
    assert features.index.dims == tuple(rows)
    assert features.feature_names == ("b1", "b2", "b3", "b4")
    assert_array_equal(matrix(features), cube.transpose(*rows, "band").to_numpy().reshape(60, 4))


@pytest.mark.parametrize("seed", range(12))
def test_rows_find_their_way_back_to_the_grid(seed):
    rng = np.random.default_rng(seed)
    values = np.arange(3 * 5 * 7 * 2.0).reshape(3, 5, 7, 2)
    cube = xr.DataArray(values, dims=("time", "y", "x", "band"), coords={"x": np.arange(7) + 0.5})
    cube = (
        cube.chunk({dim: int(rng.integers(1, size + 1)) for dim, size in cube.sizes.items()})
        if seed
        else cube
    )
    features = open_features(cube, block_bytes=int(rng.integers(16, 600)))
    index = features.index
    assert_array_equal(matrix(features), values.reshape(-1, 2))
    assert_array_equal(index.rows(index.positions(np.arange(105))), np.arange(105))
    pairs = zip(features.blocks, index.sizes, strict=True)
    flat = da.concatenate([da.from_delayed(block, (size, 2), float) for block, size in pairs])
    wrapped = index.wrap(flat, classes=["a", "b"])
    xr.testing.assert_equal(wrapped, cube.rename(band="class").assign_coords({"class": ["a", "b"]}))
    xr.testing.assert_equal(index.wrap(flat[:, 0]), cube.isel(band=0))
    assert (wrapped.chunks is None) == (cube.chunks is None)


def test_the_feature_dimensions_are_those_that_the_labels_lack():
    series = xr.concat([CUBE, 2 * CUBE], "time").rename(band="w", y="j", x="i")
    raster = RASTER.rename(y="j", x="i")
    with pytest.raises(InputError, match=r"time, j, i, w.*--feature-dim"):
        open_features(series)
    for features in (
        open_features(series, raster),
        open_features(series, raster.to_numpy()),
        open_features(Source(series, feature_dim=["time", "w"])),
        open_features(series, fitted=FeatureSchema(row_dims=("j", "i"))),
    ):
        assert_array_equal(matrix(features), np.hstack([X, 2 * X]))


def test_a_dataset_gives_one_band_for_each_variable_but_the_labels():
    dataset = CUBE.to_dataset("band").assign(cover=RASTER, mask=RASTER.isnull())
    dataset["b1"] = dataset["b1"].copy().assign_attrs(nodata=X[0, 0])
    features = open_features(dataset, dataset["cover"])
    assert features.feature_names == ("b1", "b2", "b3", "b4")
    assert_array_equal(matrix(features).ravel(), [np.nan, *X.ravel()[1:]])
    assert_array_equal(matrix(open_features(Source(dataset, columns=["b4", "b2"]))), X[:, [3, 1]])
    assert_array_equal(matrix(open_features(Source(CUBE, columns=["b4", "b2"]))), X[:, [3, 1]])


def test_a_dataset_of_several_cubes_lists_them():
    dataset = xr.Dataset({"raw": CUBE, "corrected": 2 * CUBE})
    with pytest.raises(InputError, match=r"corrected, raw. Choose one with --key"):
        open_features(dataset)
    assert_array_equal(matrix(open_features(Source(dataset, key="raw"))), X)


def test_a_matrix_takes_its_ids_from_its_coordinate():
    array = xr.DataArray(X, dims=("cell", "pc"), coords={"cell": IDS})
    features = open_features(array)
    assert ids(features) == IDS.tolist()
    y = xr.DataArray(["a", "b"], dims="cell", coords={"cell": IDS[[9, 2]]})
    assert by_position(y, features.index) == {2: "b", 9: "a"}


def test_a_map_with_no_band_dimension_is_one_band_only_if_that_is_clear():
    layer = CUBE.isel(band=0, drop=True)
    for features in (open_features(layer, RASTER), open_features(layer.to_dataset(name="height"))):
        assert_array_equal(matrix(features), X[:, :1])
    with pytest.raises(InputError, match="Which of y, x holds the features"):
        open_features(layer)


def test_a_stacked_cube_keeps_its_coordinates():
    features = open_features(CUBE.stack(pixel=("y", "x")))
    assert_array_equal(matrix(features), X)
    assert_array_equal(features.index.wrap(np.arange(60))["x"], np.tile(CUBE["x"], 6))


@pytest.mark.parametrize(
    "raster",
    [
        RASTER,
        RASTER.to_numpy(),
        RASTER.to_numpy().ravel(),
        RASTER.chunk(2),
        RASTER.T,
        RASTER[::-1],
        RASTER[1:5, 2:],
        RASTER.drop_vars(["x", "y"]),
        RASTER.assign_coords(y=RASTER["y"].astype(np.float32)),
        RASTER.expand_dims(band=[1]),
        RASTER.fillna(0).astype(np.uint16).assign_attrs(_FillValue=0),
        RASTER.to_dataset(name="cover"),
        Source(RASTER.fillna(255), nodata=255),
        LABELLED,
    ],
)
def test_labels_are_aligned_by_coordinates(raster):
    index = open_features(CUBE.chunk(y=4, x=3), raster, block_bytes=100).index
    assert by_position(raster, index) == LABELLED


def test_a_raster_that_is_one_pixel_wide_is_still_a_raster():
    column = RASTER[:, 2:3]
    assert by_position(column, open_features(CUBE, column).index, min_classes=1) == {12: 7}


def test_points_in_a_table_label_the_pixels_that_they_fall_in(tmp_path):
    index = open_features(CUBE.chunk(y=4, x=3), block_bytes=100).index
    (tmp_path / "points.csv").write_text("X,Y,class\n70.5,50.02,7\n270,49.7,300\n")
    assert by_position(tmp_path / "points.csv", index) == LABELLED
    (tmp_path / "points.csv").write_text("x,y,class\n70.5,50.02,7\n290,49.7,300\n")
    with pytest.raises(InputError, match=r"line 3.*x=290"):
        by_position(tmp_path / "points.csv", index)
    (tmp_path / "points.csv").write_text("row,col,class\n1,2,7\n4,9,300\n")
    with pytest.raises(InputError, match="Give y, x instead"):
        by_position(tmp_path / "points.csv", index)


@pytest.mark.parametrize(
    ("raster", "message"),
    [
        (RASTER.assign_coords(x=RASTER["x"] + 15.0), "x=75.0, where the features have no cell"),
        (RASTER.rename(x="lon"), "dimensions y, lon"),
        (RASTER.drop_vars("x")[:, 1:], "9 cells and the features 10"),
        (RASTER.to_numpy().T, r"shape \(10, 6\)"),
    ],
)
def test_labels_on_another_grid_are_refused(raster, message):
    with pytest.raises(InputError, match=message):
        by_position(raster, open_features(CUBE).index)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_stored_cube_is_decoded_and_its_labels_found_beside_it(tmp_path, zarr_format):
    path, cloudy = tmp_path / "cube.zarr", CUBE.round(1).where(CUBE["x"] > 0)
    dataset = xr.Dataset({"reflectance": cloudy, "cover": RASTER.copy()}).chunk(y=4, x=3)
    packed = {"dtype": "int16", "scale_factor": 0.1, "_FillValue": -9999}
    encoding = {"reflectance": packed, "cover": {"_FillValue": -9999.0}}
    dataset.to_zarr(path, zarr_format=zarr_format, encoding=encoding)
    for given in (path, path / "reflectance", xr.open_dataset(path, engine="zarr")):
        features = open_features(given, path / "cover", block_bytes=200)
        np.testing.assert_allclose(matrix(features), cloudy.to_numpy().reshape(60, 4), atol=1e-6)
        assert by_position(path / "cover", features.index) == LABELLED
        assert features.index.lazy
        assert features.index.wrap(np.arange(60))["spatial_ref"].attrs == {"crs_wkt": "EPSG:32633"}
    before = open_features(path).fingerprint()
    zarr.open_array(path / "cover")[0, 0] = 7
    assert open_features(path).fingerprint() == before
    zarr.open_array(path / "reflectance")[0, 0] = 7
    assert open_features(path).fingerprint() != before


def test_the_levels_of_a_pyramid_are_listed(tmp_path):
    for level, step in (("full", 1), ("half", 2)):
        CUBE[::step, ::step].rename("dn").to_zarr(tmp_path / "cube.zarr", group=level)
    with pytest.raises(InputError, match=r"full, half\. Choose one with --key"):
        open_features(tmp_path / "cube.zarr")
    assert_array_equal(matrix(open_features(Source(tmp_path / "cube.zarr", key="full"))), X)


def test_a_fill_value_of_zero_is_not_taken_for_no_data(tmp_path):
    group = zarr.create_group(tmp_path / "cube.zarr", zarr_format=2)
    values = np.arange(24, dtype=np.uint8).reshape(2, 3, 4) % 5
    for name, data, dims in (("dn", values, ["band", "y", "x"]), ("x", np.arange(4.0), ["x"])):
        group.create_array(name, data=data, fill_value=0, attributes={"_ARRAY_DIMENSIONS": dims})
    features = open_features(tmp_path / "cube.zarr")
    assert_array_equal(matrix(features), values.reshape(2, 12).T, strict=True)
    assert features.index.wrap(np.arange(12))["x"][0] == 0


def test_missing_chunks_of_a_cube_are_counted_and_a_missing_store_is_an_error(tmp_path):
    path = tmp_path / "cube.zarr"
    zarr.create_array(path, data=CUBE.to_numpy(), chunks=(4, 3, 2), dimension_names=CUBE.dims)
    (path / "c/1/0/1").unlink()
    features = open_features(path)
    assert features.notes()[-1].startswith("6 rows lie in chunks that are missing")
    shutil.rmtree(path)
    with pytest.raises(InputError, match="a worker cannot see it"):
        matrix(features)
