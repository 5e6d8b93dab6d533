import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
from gis_files import BANDS, CODES, CRS, GRID, TRUTH, point, shifted, survey, write_raster
from numpy.testing import assert_allclose
from rasterio.transform import Affine

from hidegl_dask import HiDeGL, InputError, load
from hidegl_dask.writing import result_geotiff

CLOUDY = np.where(np.arange(48)[:, None] < 3, np.uint16(0), BANDS)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return HiDeGL().fit(write_raster(tmp_path_factory.mktemp("scene") / "scene.tif", CLOUDY, nodata=0))


@pytest.fixture
def model(fitted):
    return fitted.relabel(survey())


def band(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1, masked=True)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_gdal_reads_back_the_codes_the_place_and_the_colours(model, tmp_path, monkeypatch):
    monkeypatch.setattr(result_geotiff, "_WINDOW", (16, 32))
    model.write(tmp_path / "map.tif")
    assert names(tmp_path) == ["map.confidence.tif", "map.novelty.tif", "map.tif", "map.tif.aux.xml"]
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert (dataset.crs, dataset.transform, dataset.dtypes, dataset.nodata) == (CRS, GRID, ("uint8",), 0)
        assert dataset.profile["tiled"] and dataset.compression
        assert len({dataset.colormap(1)[code] for code in CODES}) == 4
    classes = band(tmp_path / "map.tif")
    assert classes.mask[:3].all() and (classes[3:] == CODES[TRUTH[3:]]).mean() > 0.99
    assert_allclose(
        band(tmp_path / "map.confidence.tif").filled(np.nan)[3:], model.confidence_[3:], atol=0.002
    )
    assert_allclose(band(tmp_path / "map.novelty.tif").filled(np.nan)[3:], model.novelty_[3:], atol=0.002)


@pytest.mark.parametrize("codes", [(0, 1, 2, 255), (0, 300, 2, 65535), (-5, 0, 7, 100_000)])
def test_any_integer_codes_are_kept_apart_from_no_data(fitted, tmp_path, codes):
    fitted.relabel(survey(codes)).write(tmp_path / "map.tif")
    classes = band(tmp_path / "map.tif")
    assert classes.mask.sum() == 3 * 72 and classes[6, 6:36:12].tolist() == [codes[0], codes[2], codes[0]]


def test_text_classes_get_codes_with_their_names(fitted, tmp_path):
    classes = np.array(["wheat", "<forêt>", "water", "bare & dry"])
    fitted.relabel(survey(classes)).write(tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as dataset:
        tags, codes = dataset.tags(1), dataset.read(1)
    assert [tags[f"CLASS_{code}"] for code in codes[6:48:12, 6]] == classes.tolist()
    assert "<Category>&lt;forêt&gt;</Category>" in (tmp_path / "map.tif.aux.xml").read_text()


def test_new_scenes_keep_their_own_grids(model, tmp_path):
    south_up = Affine(10, 0, GRID.c, 0, 10, GRID.f - 480)
    write_raster(tmp_path / "new" / "a.tif", BANDS[:, ::-1], south_up)
    write_raster(tmp_path / "new" / "b.tif", BANDS[:, :30, :50], shifted(9000, 0), "EPSG:32634")
    summary = model.write(tmp_path / "map.tif", tmp_path / "new")
    assert "map.a.tif, map.b.tif" in str(summary)
    assert (summary.n_rows, summary.tally.empty) == (TRUTH.size + 30 * 50, 0)
    for name, grid, truth in (("a", south_up, TRUTH[::-1]), ("b", shifted(9000, 0), TRUTH[:30, :50])):
        with rasterio.open(tmp_path / f"map.{name}.tif") as dataset:
            assert dataset.transform == grid and (dataset.read(1) == CODES[truth]).mean() > 0.98


def test_scenes_in_two_zones_make_one_job(tmp_path):
    paths = [write_raster(tmp_path / f"{zone}.tif", crs=f"EPSG:{zone}") for zone in (32633, 32634)]
    west, east = survey().query("`class` < 25"), survey().query("`class` > 25")
    east = east.set_crs("EPSG:32634", allow_override=True).to_crs(CRS)
    HiDeGL().fit(paths, pd.concat([west, east])).save(tmp_path / "model")
    load(tmp_path / "model").write(tmp_path / "map.tif")
    for zone in (32633, 32634):
        with rasterio.open(tmp_path / f"map.{zone}.tif") as dataset:
            assert dataset.crs.to_epsg() == zone and (dataset.read(1) == CODES[TRUTH]).mean() > 0.98


def test_a_label_under_a_cloud_leaves_no_speck(fitted, tmp_path):
    labels = survey()
    labels.loc[0, "geometry"] = point(1, 6)
    fitted.relabel(labels).write(tmp_path / "map.tif")
    assert band(tmp_path / "map.tif").mask[:3].all()


def test_a_cropped_and_transposed_cube_is_written_in_its_place(model, tmp_path):
    cube = rioxarray.open_rasterio(write_raster(tmp_path / "s.tif"))[:, 10:, 20:].transpose("x", "band", "y")
    model.write(tmp_path / "map.tif", cube)
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert (dataset.transform, dataset.crs) == (shifted(20, 10), CRS)
        assert (dataset.read(1) == CODES[TRUTH[10:, 20:]]).mean() > 0.98


def test_only_our_own_maps_are_replaced_and_a_failure_leaves_the_old_one(model, tmp_path, monkeypatch):
    theirs = write_raster(tmp_path / "theirs.confidence.tif")
    with pytest.raises(InputError, match="never replaced"):
        model.write(tmp_path / "theirs.tif", overwrite=True)
    theirs.unlink()
    model.write(tmp_path / "map.tif", runners_up=1)
    before = {name: (tmp_path / name).read_bytes() for name in names(tmp_path)}
    with pytest.raises(InputError, match="--overwrite"):
        model.write(tmp_path / "map.tif")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="Cannot write"):
        patch.setattr(result_geotiff, "_encode", lambda *_: 1 / 0)
        model.write(tmp_path / "map.tif", overwrite=True)
    assert {name: (tmp_path / name).read_bytes() for name in names(tmp_path)} == before
    model.write(tmp_path / "map.tif", overwrite=True)
    assert names(tmp_path) == ["map.confidence.tif", "map.novelty.tif", "map.tif", "map.tif.aux.xml"]
