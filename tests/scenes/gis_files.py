"""A made-up scene and its survey, written by the libraries that users would write them with."""

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from landscapes import cube_of, field_classes
from rasterio.transform import Affine

from hidegl_dask.passes.tasks import fetch
from hidegl_dask.reading import open_features

CRS, GRID = "EPSG:32633", Affine(10, 0, 400_000, 0, -10, 5_200_000)
CODES = np.array([10, 20, 30, 90])
TRUTH = field_classes((48, 72), 12)
BANDS = (1000 + 50 * cube_of(TRUTH, contrast=6).values.transpose(2, 0, 1)).astype("u2")


def shifted(columns, lines, grid=GRID):
    return Affine(grid.a, 0, grid.c + grid.a * columns, 0, grid.e, grid.f + grid.e * lines)


def write_raster(path, bands=BANDS, transform=GRID, crs=CRS, driver="GTiff", options=None, **properties):
    path.parent.mkdir(parents=True, exist_ok=True)
    sizes = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with rasterio.open(
        path, "w", driver, **sizes, crs=crs, transform=transform, dtype=bands.dtype, **options or {}
    ) as dataset:
        dataset.write(bands)
        for name, value in properties.items():
            setattr(dataset, name, value)
    return path


def point(line, column):
    return shapely.Point(shifted(column + 0.5, line + 0.5).c, shifted(column + 0.5, line + 0.5).f)


def box(top, left, bottom, right):
    return shapely.box(shifted(left, 0).c, shifted(0, bottom).f, shifted(right, 0).c, shifted(0, top).f)


def survey(classes=CODES):
    """A point in the middle of each of twelve fields."""
    cells = [(line, column) for line in range(6, 48, 12) for column in range(6, 36, 12)]
    shapes = [point(*cell) for cell in cells]
    return gpd.GeoDataFrame({"class": [classes[TRUTH[cell]] for cell in cells]}, geometry=shapes, crs=CRS)


def read_back(X, y=None, **options):
    """The features as bands x ... x height x width."""
    features = open_features(X, y, **options)
    rows = np.concatenate(fetch(*features.blocks))[features.index.rows(np.arange(features.index.n_rows))]
    return rows.T.reshape(-1, *features.index.shape)
