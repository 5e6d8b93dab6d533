import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rioxarray
from gis_files import BANDS, CRS, GRID, read_back, shifted, survey, write_raster
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine

from hidegl_dask import InputError, Source
from hidegl_dask.passes.tasks import fetch
from hidegl_dask.reading import open_features
from hidegl_dask.reading.scenes import areas_at, scenes_of

NAMES = ("blue", "green", "red", "nir", "swir1", "swir2")
TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}


@pytest.mark.parametrize(("driver", "options"), [("GTiff", {}), ("GTiff", TILED), ("COG", {})])
@pytest.mark.parametrize("block_bytes", [2**25, 4000])
def test_a_geotiff_is_read_as_gdal_reads_it(tmp_path, driver, options, block_bytes):
    path = write_raster(tmp_path / "scene.tif", driver=driver, options=options)
    assert_array_equal(read_back(path, block_bytes=block_bytes), BANDS)
    assert scenes_of(open_features(path).index)[0].transform == GRID[:6]


def test_no_data_is_compared_as_stored_and_scales_are_applied(tmp_path):
    bands = BANDS.copy()
    bands[2, :5], bands[:, 7] = 0, 9
    path = write_raster(tmp_path / "scene.tif", bands, nodata=0, scales=[1e-4] * 6, offsets=[-0.1] * 6)
    expected = np.where(np.isin(bands, (0, 9)), np.nan, bands * 1e-4 - 0.1)
    assert_allclose(read_back(Source(path, nodata=9)), expected, atol=1e-7)


def test_masks_and_alpha_bands_hide_pixels_and_are_not_features(tmp_path):
    colours, seen = (BANDS[:3] // 8).astype("u1"), np.arange(72) >= np.zeros((48, 1)) + 9
    with rasterio.open(write_raster(tmp_path / "masked.tif", colours), "r+") as dataset:
        dataset.write_mask(seen)
    rgba = np.concatenate([colours, [seen * np.uint8(255)]])
    write_raster(tmp_path / "alpha.tif", rgba, options={"photometric": "rgb", "alpha": "yes"})
    for name in ("masked.tif", "alpha.tif"):
        assert_array_equal(read_back(tmp_path / name), np.where(seen, colours, np.nan))


def test_a_vrt_is_read_and_a_change_to_its_source_is_noticed(tmp_path):
    rasterio.shutil.copy(write_raster(tmp_path / "scene.tif"), tmp_path / "scene.vrt", driver="VRT")
    assert_array_equal(read_back(tmp_path / "scene.vrt"), BANDS)
    features = open_features(tmp_path / "scene.vrt")
    write_raster(tmp_path / "scene.tif", BANDS[::-1])
    with pytest.raises(InputError, match="has changed"):
        fetch(*features.blocks)


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_netcdf_is_a_scene_whose_dates_are_features(tmp_path, engine):
    cube = rioxarray.open_rasterio(write_raster(tmp_path / "scene.tif")).astype("i2").rename(band="time")
    cube.to_dataset(name="ndvi").to_netcdf(tmp_path / "scene.nc", engine=engine)
    assert_array_equal(read_back(tmp_path / "scene.nc", survey()), BANDS)
    (scene,) = scenes_of(open_features(tmp_path / "scene.nc", survey()).index)
    assert (scene.transform, rasterio.CRS.from_user_input(scene.crs)) == (GRID[:6], CRS)


def test_one_file_a_band_in_a_folder_a_pattern_or_a_list(tmp_path):
    paths = [write_raster(tmp_path / f"T33_B{8 + i}_10m.tif", band[None]) for i, band in enumerate(BANDS)]
    labels = write_raster(tmp_path / "labels.tif", np.ones((1, 48, 72), "u1"))
    for given in (tmp_path, str(tmp_path / "*_B*.tif"), paths):
        assert_array_equal(read_back(given, labels), BANDS)
    fitted = open_features(paths).schema
    assert fitted.names == ("B8", "B9", "B10", "B11", "B12", "B13")
    assert_array_equal(read_back(paths[::-1], fitted=fitted), BANDS)


def test_coarse_and_south_up_bands_are_brought_to_the_finest_grid(tmp_path):
    write_raster(tmp_path / "a.tif", BANDS[:1, ::2, ::2], Affine(20, 0, GRID.c, 0, -20, GRID.f))
    write_raster(tmp_path / "b.tif", BANDS[1:2], nodata=BANDS[1, 0, 0])
    write_raster(
        tmp_path / "c.tif", BANDS[2:4, ::-1], Affine(10, 0, GRID.c, 0, 10, GRID.f - 480), nodata=1000
    )
    expected = BANDS[:4].astype(float)
    expected[0] = BANDS[0, ::2, ::2].repeat(2, 0).repeat(2, 1)
    expected[1][BANDS[1] == BANDS[1, 0, 0]], expected[2:][BANDS[2:4] == 1000] = np.nan, np.nan
    assert_array_equal(read_back(tmp_path), expected)


def test_bands_are_chosen_and_matched_by_name(tmp_path):
    path = write_raster(tmp_path / "scene.tif", descriptions=NAMES)
    assert_array_equal(read_back(Source(path, columns=["nir", 1])), BANDS[[3, 0]])
    other = write_raster(tmp_path / "other.tif", BANDS[::-1], descriptions=NAMES[::-1])
    assert_array_equal(read_back(other, fitted=open_features(path).schema), BANDS)
    renamed = write_raster(tmp_path / "renamed.tif", descriptions=(*NAMES[:5], "thermal"))
    with pytest.raises(InputError, match="Missing: swir2"):
        open_features(renamed, fitted=open_features(path).schema)


def test_a_cubes_band_names_are_found_beside_its_numbers(tmp_path):
    fitted = open_features(write_raster(tmp_path / "scene.tif", descriptions=NAMES)).schema
    cube = rioxarray.open_rasterio(write_raster(tmp_path / "b.tif", BANDS[::-1], descriptions=NAMES[::-1]))
    beside = cube.drop_attrs().assign_coords(common_name=("band", list(NAMES[::-1])))
    for given in (cube, cube[[2, 0, 1, 5, 4, 3]], beside):
        assert_array_equal(read_back(given, fitted=fitted), BANDS)
        assert_array_equal(read_back(Source(given, columns=["red", 1])), BANDS[[2, 5]])


def test_scenes_that_touch_are_one_map_and_the_rest_are_further_maps(tmp_path):
    write_raster(tmp_path / "west.tif", BANDS[:, :, :40], descriptions=NAMES)
    write_raster(tmp_path / "east.tif", BANDS[::-1, :, 30:], shifted(30, 0), descriptions=NAMES[::-1])
    assert_array_equal(read_back([tmp_path / "west.tif", tmp_path / "east.tif"]), BANDS)
    write_raster(tmp_path / "zone.tif", BANDS[:, :20], crs="EPSG:32634", descriptions=NAMES)
    both = read_back(tmp_path)[::-1]
    assert_array_equal(both[:, 0], BANDS)
    assert_array_equal(both[:, 1], np.where(np.arange(48)[:, None] < 20, BANDS, np.nan))
    write_raster(tmp_path / "zone.tif", BANDS[:4], crs="EPSG:32634")
    with pytest.raises(InputError, match="another scene, but its bands"):
        open_features(tmp_path)


def test_alphaearth_embeddings_are_decoded(tmp_path):
    stored = np.random.default_rng(0).integers(-127, 128, (64, 8, 8), dtype="i1")
    stored[:, 0] = -128
    path = write_raster(
        tmp_path / "a.tiff", stored, nodata=-128, descriptions=[f"A{i:02}" for i in range(64)]
    )
    expected = np.where(stored == -128, np.nan, (stored / 127.5) ** 2 * np.sign(stored))
    assert_allclose(read_back(path), expected, rtol=1e-5)
    assert_allclose(read_back(rioxarray.open_rasterio(path)), expected, rtol=1e-5)


def test_tessera_tiles_are_decoded_and_placed_by_their_land_masks(tmp_path):
    rng, name = np.random.default_rng(0), "grid_0.15_52.05"
    stored, scales = rng.integers(-127, 128, (9, 7, 128), dtype="i1"), rng.random((9, 7), "f4")
    (folder := tmp_path / "global_0.1_degree_representation" / "2024" / name).mkdir(parents=True)
    np.save(folder / f"{name}.npy", stored)
    np.save(folder / f"{name}_scales.npy", scales)
    write_raster(tmp_path / "global_0.1_degree_tiff_all" / f"{name}.tiff", np.ones((1, 9, 7), "u1"))
    for given in (folder / f"{name}.npy", tmp_path):
        assert_array_equal(read_back(given), stored.transpose(2, 0, 1) * scales)
        assert scenes_of(open_features(given).index)[0].transform == GRID[:6]


@pytest.mark.parametrize(
    ("crs", "grid", "area"),
    [
        (CRS, GRID, 100),
        ("EPSG:2264", Affine(10, 0, 2e6, 0, -10, 7e5), 9.2903),  # in feet
        ("EPSG:3857", Affine(10, 0, 0, 0, -10, 8_399_738), 25.08),  # at 60° north
        ("EPSG:4326", Affine(1e-4, 0, 0, 0, -1e-4, 0), 123.09),
    ],
)
def test_areas_are_those_on_the_ground(tmp_path, crs, grid, area):
    index = open_features(write_raster(tmp_path / "scene.tif", transform=grid, crs=crs)).index
    assert_allclose(areas_at([0, 100], index), area, rtol=1e-3)


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "scene.tif").write_text("not a picture")
    with pytest.raises(InputError, match=r"Cannot read .*scene\.tif"):
        open_features(tmp_path / "scene.tif")
