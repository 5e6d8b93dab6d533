"""A satellite scene with a cloud, and a survey of points and a polygon: a land cover map as a GeoTIFF.

It needs the geo extra. From a shell, the same job is
    hidegl label scene.tif survey.gpkg -o cover.tif
"""

import geopandas as gpd
import numpy as np
import rasterio
import shapely

from hidegl_dask import HiDeGL

WATER, FOREST, FIELD = 10, 20, 30


def make_up_inputs():
    """Three noisy strips of land in UTM, and a survey of them in longitude and latitude."""
    spectra = np.array([[600, 500, 300, 200], [300, 600, 300, 1500], [1000, 1400, 1800, 1800]])
    bands = spectra[np.arange(90) // 30].T[:, None, :] + np.random.default_rng(0).normal(0, 200, (4, 60, 90))
    bands = bands.clip(1).astype("uint16")
    bands[:, 20:30, 25:50] = 0
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 400_000, 0, -10, 5_200_000)}
    with rasterio.open("scene.tif", "w", "GTiff", 90, 60, 4, dtype="uint16", nodata=0, **grid) as scene:
        scene.write(bands)
        scene.descriptions = ("blue", "green", "red", "nir")
    lake = shapely.box(400_050, 5_199_500, 400_150, 5_199_600)
    points = [shapely.Point(x, y) for x in (400_405, 400_705) for y in (5_199_945, 5_199_495)]
    classes = [WATER, FOREST, FOREST, FIELD, FIELD]
    survey = gpd.GeoDataFrame({"class": classes}, geometry=[lake, *points], crs=grid["crs"])
    survey.to_crs("EPSG:4326").to_file("survey.gpkg")


make_up_inputs()
model = HiDeGL().fit("scene.tif", "survey.gpkg")
print(model.write("cover.tif", overwrite=True))
