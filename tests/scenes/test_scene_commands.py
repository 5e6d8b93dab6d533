import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import s3fs
from click.testing import CliRunner
from gis_files import BANDS, CODES, CRS, TRUTH, box, point, survey, write_raster
from moto.server import ThreadedMotoServer

from hidegl_dask import HiDeGL, Source, load
from hidegl_dask.cli import main


def hidegl(line, fails=False):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def fill_in(path):
    """As in a GIS: by what lies under each point."""
    points = gpd.read_file(path)
    with rasterio.open("scene.tif") as scene:
        cells = rasterio.transform.rowcol(scene.transform, *points.to_crs(CRS).get_coordinates().to_numpy().T)
    assert np.array_equal(np.ravel_multi_index(cells, TRUTH.shape), points["row"])
    points.assign(**{"class": CODES[TRUTH[cells]].astype(str)}).to_file(path)


def test_from_gis_files_to_an_audited_map(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_raster(tmp_path / "scene.tif", np.where(np.arange(72) < 70, BANDS, np.uint16(0)), nodata=0)
    more = gpd.GeoDataFrame({"class": CODES[:2]}, geometry=[box(2, 2, 5, 5), point(-9, 0)], crs=CRS)
    pd.concat([survey(), more]).to_crs("EPSG:4326").to_file("survey.gpkg")

    said = hidegl("label scene.tif survey.gpkg -o map.tif --model model --report report.html")
    assert "Skipped 1 of the 14 labels in survey.gpkg" in said
    page = (tmp_path / "report.html").read_text()
    assert "Classified scene" in page and "Its confidence" in page
    assert len(np.unique(load("model")._state.solved.known.clumps)) == 13

    hidegl("suggest model -n 5 -o next.geojson")
    fill_in("next.geojson")
    assert "never replaced" in hidegl("suggest model -o next.geojson --overwrite", fails=True)
    assert "26 labels" in hidegl(
        "label scene.tif survey.gpkg next.geojson -o map.tif --model model --overwrite"
    )

    hidegl("audit model -n 80 -o audit.gpkg")
    fill_in("audit.gpkg")
    assert "hectares" in hidegl("evaluate model --test audit.gpkg")
    shares = load("model").evaluate("audit.gpkg").shares
    assert shares["area"].sum() == pytest.approx(48 * 70 * 100)
    np.testing.assert_allclose(shares["area"], 100 * np.bincount(TRUTH[:, :70].ravel()), rtol=0.1)

    assert "context" in load("model").chosen_
    hidegl("build scene.tif --model plain --context none")
    assert "context" not in load("plain").chosen_
    assert "Give the scene first" in hidegl("label survey.gpkg scene.tif -o other.tif", fails=True)


def test_a_map_of_a_table_is_refused_before_the_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", np.eye(4))
    np.save("labels.npy", [0, 1, -1, -1])
    said = hidegl("label rows.npy labels.npy -o map.tif", fails=True)
    assert "needs features that are a scene" in said and "sampling" not in said


def test_scenes_surveys_and_maps_on_an_object_store(tmp_path, monkeypatch, cluster):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    options = {
        "key": "k",
        "secret": "dummy",
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
    }
    try:
        for number in (0, 3):
            write_raster(tmp_path / "up" / f"B{number}.tif", BANDS[number : number + 3], driver="COG")
        cube = rioxarray.open_rasterio(write_raster(tmp_path / "whole.tif"))
        cube.to_dataset(name="bands").to_netcdf(tmp_path / "up" / "scene.nc", engine="h5netcdf")
        survey().to_file(tmp_path / "up" / "survey.shp")
        store = s3fs.S3FileSystem(**options, use_listings_cache=False)
        store.mkdir("scenes")
        store.put(f"{tmp_path}/up/", "scenes/in", recursive=True)

        def remote(name):
            return Source(f"s3://scenes/in/{name}", storage_options=options)

        model = HiDeGL().fit(remote("B*.tif"), remote("survey.shp"))
        model.write("s3://scenes/map.tif", storage_options=options)
        model.write("s3://scenes/map.tif", remote("scene.nc"), overwrite=True, storage_options=options)
        assert len(store.find("scenes")) == len(store.find("scenes/in")) + 4
        with rasterio.MemoryFile(store.cat("scenes/map.tif")) as file, file.open() as result:
            assert result.crs == CRS and (result.read(1) == CODES[TRUTH]).mean() > 0.99
    finally:
        server.stop()


def test_the_summary_says_where_a_group_with_no_label_lies(tmp_path):
    write_raster(tmp_path / "scene.tif", BANDS)
    shapes = survey()
    said = str(HiDeGL().fit(tmp_path / "scene.tif", shapes[shapes["class"] != CODES[0]]).summary())
    longitude, latitude = re.search(r"the pixel at longitude (\S+), latitude (\S+)", said).groups()
    place = gpd.GeoSeries.from_xy([float(longitude)], [float(latitude)], crs="EPSG:4326").to_crs(CRS)[0]
    with rasterio.open(tmp_path / "scene.tif") as scene:
        assert TRUTH[scene.index(place.x, place.y)] == 0
