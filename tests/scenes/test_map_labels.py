import geopandas as gpd
import numpy as np
import pytest
import shapely
from gis_files import CODES, CRS, GRID, TRUTH, box, point, survey, write_raster
from numpy.testing import assert_array_equal
from rasterio.features import rasterize
from rasterio.transform import Affine

from hidegl_dask import InputError, Source
from hidegl_dask.reading import RowIndex, open_features, read_labels
from hidegl_dask.reading.scenes import Scene, grid_of


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return open_features(write_raster(tmp_path_factory.mktemp("scene") / "scene.tif")).index


def drawn(shapes, classes, crs=CRS):
    return gpd.GeoDataFrame({"class": classes}, geometry=shapes, crs=crs)


def as_map(y, index, **options):
    labels, image = read_labels(y, index, **options), np.zeros(index.shape, int)
    image.flat[index.positions(labels.rows)] = labels.classes[labels.codes]
    return image


POINTS = rasterize(zip(survey().geometry, survey()["class"], strict=True), TRUTH.shape, transform=GRID)


@pytest.mark.parametrize("name", ["survey.gpkg", "survey.geojson", "survey.shp"])
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3035"])
def test_points_are_reprojected_from_any_file(tmp_path, index, name, crs):
    survey().to_crs(crs).to_file(tmp_path / name)
    assert_array_equal(as_map(tmp_path / name, index), POINTS)


@pytest.mark.parametrize("header", ["id,lon,lat,class", "id;Longitude;Latitude;Label"])
def test_a_table_of_longitudes_and_latitudes(tmp_path, index, header):
    places = survey().to_crs("EPSG:4326")
    lines = [
        f"{i},{p.x},{p.y},{c}" for i, (p, c) in enumerate(zip(places.geometry, places["class"], strict=True))
    ]
    text = "\n".join([*lines, "99,2.35,48.85,10"])
    text = text.replace(",", ";").replace(".", ",") if ";" in header else text
    (tmp_path / "survey.csv").write_text(f"{header}\n{text}\n")
    assert_array_equal(as_map(tmp_path / "survey.csv", index), POINTS)
    assert "Skipped 1 of the 13 labels" in read_labels(tmp_path / "survey.csv", index).remarks[0]


def test_polygons_hold_the_pixels_that_gdal_gives_them(index):
    shapes = [point(10, 10).buffer(43), point(30, 70).buffer(50).difference(point(30, 70).buffer(21))]
    expected = rasterize(zip(shapes, (1, 2), strict=True), TRUTH.shape, transform=GRID)
    assert_array_equal(as_map(drawn(shapes, [1, 2]), index), expected)


def test_every_layer_is_read_and_small_shapes_lines_and_blanks_are_understood(tmp_path, index):
    road = shapely.LineString([point(40, 3), point(40, 9)])
    tiny = shapely.affinity.translate(point(5, 5).buffer(1), 3, 3)
    drawn([point(1, 1), point(2, 2), None], [1, None, 1]).to_file(tmp_path / "s.gpkg", layer="points")
    drawn([tiny, road], [2, 3]).to_file(tmp_path / "s.gpkg", layer="shapes")
    gpd.GeoDataFrame(geometry=[box(0, 0, 48, 72)], crs=CRS).to_file(tmp_path / "s.gpkg", layer="outline")
    expected = np.zeros(TRUTH.shape)
    expected[1, 1], expected[5, 5], expected[40, 3:10] = 1, 2, 3
    assert_array_equal(as_map(tmp_path / "s.gpkg", index), expected)


def test_the_smaller_shape_wins_a_pixel_and_equals_both_lose_it(index):
    shapes = [box(0, 0, 4, 4), box(1, 1, 3, 3), point(2, 2), point(9, 9), point(9, 9), point(20, 20)]
    expected = np.zeros(TRUTH.shape)
    expected[:4, :4], expected[1:3, 1:3], expected[2, 2], expected[20, 20] = 1, 2, 3, 1
    assert_array_equal(as_map(drawn(shapes, [1, 2, 3, 1, 2, 1]), index), expected)


def test_a_huge_polygon_is_thinned_and_is_one_clump():
    scene = Scene("vast", CRS, GRID[:6], (100_000, 100_000))
    index = RowIndex((10**10,), grid=grid_of([scene], ((100_000,), (100_000,))))
    shapes = [box(100, 100, 90_000, 90_000), point(5, 5), point(5, 6), point(9, 9)]
    labels = read_labels(drawn(shapes, ["sea", "land", "land", "land"]), index)
    assert np.bincount(labels.codes).tolist() == [3, 16]
    assert sorted(np.bincount(labels.clumps)) == [1, 2, 16]
    assert np.ptp(labels.rows[labels.codes == 1] // 100_000) > 45_000


def test_longitudes_from_0_to_360(tmp_path):
    path = write_raster(tmp_path / "s.tif", transform=Affine(1, 0, 250, 0, -1, 50), crs="EPSG:4326")
    points = drawn(shapely.points([(-109.5, 49.5), (-100.5, 49.5)]), [1, 2], "EPSG:4326")
    assert read_labels(points, open_features(path).index).rows.tolist() == [0, 9]


def test_mistakes_are_named(index):
    with pytest.raises(InputError, match="All the labels in y lie outside the scene"):
        read_labels(survey().set_crs("EPSG:32601", allow_override=True), index)
    renamed = survey().rename(columns={"class": "cover"}).assign(visited=1)
    with pytest.raises(InputError, match=r"no column `class`\. It has: cover, visited"):
        read_labels(renamed, index)
    assert_array_equal(as_map(Source(renamed, class_column="cover"), index), POINTS)
    with pytest.raises(InputError, match="needs features that are a scene"):
        read_labels(survey(), RowIndex((10,)))


def test_a_label_raster_on_any_grid(tmp_path, index):
    path = write_raster(tmp_path / "same.tif", POINTS[None].astype("u1"), nodata=0)
    assert_array_equal(as_map(path, index), POINTS)
    south_up = Affine(10, 0, GRID.c, 0, 10, GRID.f - 480)
    path = write_raster(tmp_path / "flipped.tif", POINTS[None, ::-1].astype("u1"), south_up, nodata=0)
    assert_array_equal(as_map(path, index), POINTS)
    southern = Affine(120, 0, GRID.c, 0, -120, GRID.f + 1e7)
    path = write_raster(
        tmp_path / "crs.tif", CODES[TRUTH[None, ::12, ::12]].astype("u1"), southern, "EPSG:32733"
    )
    assert_array_equal(as_map(path, index), CODES[TRUTH])


def test_a_label_rasters_background_is_no_class_and_its_large_patches_are_thinned(tmp_path, index):
    image = POINTS.astype("u1")
    image[:, 40:] = 7
    path = write_raster(tmp_path / "labels.tif", image[None])
    with pytest.raises(InputError, match="--no-label=0"):
        read_labels(path, index)
    thinned = as_map(Source(path, no_label=0), index)
    assert_array_equal(thinned[:, :40], POINTS[:, :40])
    assert 200 < (thinned == 7).sum() < 320
    assert_array_equal(as_map(Source(path, no_label=0), index, known=[7, *CODES]), image)


def test_a_band_is_not_taken_for_labels(tmp_path, index):
    band = np.random.default_rng(0).integers(1, 200, (1, 48, 72), dtype="u1")
    with pytest.raises(InputError, match="quoted pattern"):
        read_labels(write_raster(tmp_path / "B3.tif", band), index)
