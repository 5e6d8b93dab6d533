"""A table of pixels as a layer of points, to fill in with a GIS such as QGIS."""

import io
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

import geopandas as gpd

from hidegl_dask.errors import InputError
from hidegl_dask.reading.labels.blanks import is_blank
from hidegl_dask.reading.scenes import DEGREES
from hidegl_dask.storage.location import Location


def as_points(columns: Mapping[str, Iterable[Any]], file: Location) -> bytes:
    """The content of a GeoPackage or GeoJSON file."""
    table = {name: list(values) for name, values in columns.items()}
    if "longitude" not in table:
        raise InputError(
            f"{file} would hold points, but the features are not a scene with a CRS. Write a .csv."
        )
    points = gpd.points_from_xy(table.pop("longitude"), table.pop("latitude"), crs=DEGREES)
    content, driver = io.BytesIO(), "GPKG" if file.suffix == ".gpkg" else "GeoJSON"
    gpd.GeoDataFrame(table, geometry=points).to_file(content, driver, layer=PurePosixPath(file.name).stem)
    return content.getvalue()


def is_unfilled(file: Location) -> bool:
    """Whether this is a single layer of points to label, in which no one has typed a class yet."""
    content = file.read_bytes()
    try:
        n_layers, points = len(gpd.list_layers(content)), gpd.read_file(content, layer=0)
    except RuntimeError:
        return False
    return n_layers == 1 and {"row", "class"} <= set(points.columns) and all(map(is_blank, points["class"]))
