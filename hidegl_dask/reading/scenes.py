"""Where on Earth the rows of a grid lie."""

import json
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from math import prod
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.passes.windows import Box, map_axes
from hidegl_dask.reading.cf import crs_of
from hidegl_dask.storage.row_index import Grid, RowIndex

DEGREES = "EPSG:4326"


@dataclass(frozen=True)
class Scene:
    """One map of pixels. A grid holds several if it has dimensions beside those of the map."""

    name: str
    crs: str | None
    transform: tuple[float, ...]
    """(a, b, c, d, e, f): a pixel's corner is at x = a·column + b·line + c, y = d·column + e·line + f."""
    shape: tuple[int, int]
    place: tuple[int, ...] = ()
    """Along the grid's other dimensions."""

    @property
    def box(self) -> Box:
        return tuple((0, size) for size in self.shape)

    def coordinates(self, lines: Any, columns: Any) -> tuple[Any, Any]:
        """x and y of the centres of these pixels."""
        a, b, c, d, e, f = self.transform
        return a * (columns + 0.5) + b * (lines + 0.5) + c, d * (columns + 0.5) + e * (lines + 0.5) + f

    def degrees(self, lines: Any, columns: Any) -> tuple[Any, Any]:
        """Their longitudes and latitudes."""
        from pyproj import Transformer

        to_degrees = Transformer.from_crs(self.crs, DEGREES, always_xy=True)
        return to_degrees.transform(*self.coordinates(lines, columns))

    def areas(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """In m² on the ground. Where the map is true to within 1%, as UTM is, its own figure stands."""
        from pyproj import CRS, Geod

        corners = np.array([[-1, -1, 1, 1], [-1, 1, 1, -1]]) / 2
        outlines = self.degrees(lines[:, None] + corners[0], columns[:, None] + corners[1])
        earth = Geod(ellps="WGS84")
        true = np.abs([earth.polygon_area_perimeter(*outline)[0] for outline in zip(*outlines, strict=True)])
        a, b, _, d, e, _ = self.transform
        nominal = abs(a * e - b * d) * CRS(self.crs).axis_info[0].unit_conversion_factor ** 2
        return np.where(np.abs(true - nominal) < 0.01 * nominal, nominal, true)


def has_geo() -> bool:
    return all(map(find_spec, ("rasterio", "geopandas")))


def require_geo(what: str) -> None:
    if not has_geo():
        raise InputError(f"{what} needs the geo extra. Install it with: pip install 'hidegl-dask[geo]'")


def grid_crs(grid: Grid) -> str | None:
    return crs_of(grid.attrs, {name: coord["attrs"] for name, coord in grid.coords.items()})


def require_scenes(index: RowIndex, what: str) -> list[Scene]:
    if not (scenes := scenes_of(index)):
        raise InputError(f"{what} needs features that are a scene: a raster, or a cube with even x and y.")
    return scenes


def scenes_of(index: RowIndex) -> list[Scene]:
    """None at all, unless the rows are the pixels of maps with evenly spaced coordinates."""
    grid, axes = index.grid, map_axes(index.dims)
    if grid is None or axes is None:
        return []
    if "scenes" in grid.attrs:
        sequences = ("transform", "shape", "place")
        records = json.loads(grid.attrs["scenes"])
        return [Scene(**each | {name: tuple(each[name]) for name in sequences}) for each in records]
    if (transform := _transform(grid, axes)) is None:
        return []
    is_degrees = grid.dims[axes[0]].casefold().startswith("lat")
    crs, shape = (
        grid_crs(grid) or (DEGREES if is_degrees else None),
        (index.shape[axes[0]], index.shape[axes[1]]),
    )
    others = [size for axis, size in enumerate(index.shape) if axis not in axes]
    return [Scene("-".join(map(str, place)), crs, transform, shape, place) for place in np.ndindex(*others)]


def padding_of(index: RowIndex) -> int:
    """How many rows are no pixels, and only bring the smaller scenes to the size of the largest."""
    scenes = scenes_of(index)
    return index.n_rows - sum(prod(scene.shape) for scene in scenes) if scenes else 0


def grid_of(scenes: list[Scene], tiles: tuple[tuple[int, ...], ...]) -> Grid:
    """Several scenes lie along a first dimension, each in the corner of a map that holds the largest."""
    if len(scenes) > 1:
        names = {"dims": ("scene",), "data": np.array([scene.name for scene in scenes]), "attrs": {}}
        described = {"scenes": json.dumps([asdict(scene) for scene in scenes])}
        return Grid(("scene", "y", "x"), ((1,) * len(scenes), *tiles), {"scene": names}, described)
    (scene,) = scenes
    a, b, c, d, e, f = scene.transform
    reference = {"GeoTransform": " ".join(map(repr, (c, a, b, f, d, e)))}
    reference |= {"crs_wkt": scene.crs, "spatial_ref": scene.crs} if scene.crs else {}
    coords = {"spatial_ref": {"dims": (), "data": np.array(0), "attrs": reference}}
    if b == d == 0:
        coords["y"] = {
            "dims": ("y",),
            "data": scene.coordinates(np.arange(scene.shape[0]), 0)[1],
            "attrs": {},
        }
        coords["x"] = {
            "dims": ("x",),
            "data": scene.coordinates(0, np.arange(scene.shape[1]))[0],
            "attrs": {},
        }
    return Grid(("y", "x"), tiles, coords, {"grid_mapping": "spatial_ref"})


def positions_in(scene: Scene, lines: Any, columns: Any, index: RowIndex) -> np.ndarray:
    """The positions of these pixels."""
    on_map, others = dict(zip(map_axes(index.dims) or (), (lines, columns), strict=True)), iter(scene.place)
    cell = [on_map[axis] if axis in on_map else next(others) for axis in range(len(index.dims))]
    return np.ravel_multi_index(cell, index.shape)


def _pixels_at(positions: Any, index: RowIndex) -> list[tuple[Scene, np.ndarray, np.ndarray, np.ndarray]]:
    """For each scene with a CRS: which of these positions lie in it, and their lines and columns."""
    scenes, axes = scenes_of(index), map_axes(index.dims)
    if axes is None or not all(scene.crs for scene in scenes) or not has_geo():
        return []
    cells = np.array(np.unravel_index(np.asarray(positions, np.int64), index.shape))
    places = np.delete(cells, axes, axis=0).T
    lines, columns = cells[list(axes)]
    insides = [(places == scene.place).all(axis=1) for scene in scenes]
    return [(scene, at, lines[at], columns[at]) for scene, at in zip(scenes, insides, strict=True)]


def areas_at(positions: Any, index: RowIndex) -> np.ndarray | None:
    """The area of each of a few pixels in m², or None if the rows have no place on Earth."""
    areas = np.zeros(len(positions))
    for scene, inside, lines, columns in (found := _pixels_at(positions, index)):
        areas[inside] = scene.areas(lines, columns)
    return areas if found else None


def degrees_at(positions: Any, index: RowIndex) -> dict[str, np.ndarray]:
    """The columns "longitude" and "latitude" for a few pixels, if the rows have a place on Earth."""
    degrees = np.zeros((2, len(positions)))
    for scene, inside, lines, columns in (found := _pixels_at(positions, index)):
        degrees[:, inside] = scene.degrees(lines, columns)
    return {"longitude": degrees[0].round(8), "latitude": degrees[1].round(8)} if found else {}


def _transform(grid: Grid, axes: tuple[int, int]) -> tuple[float, ...] | None:
    """The coordinates decide, since a cube that was cropped keeps its old GeoTransform attribute."""
    stated = next(
        (c["attrs"]["GeoTransform"] for c in grid.coords.values() if "GeoTransform" in c["attrs"]), ""
    )
    c, a, b, f, d, e = map(float, stated.split() or (0, 1, 0, 0, 0, 1))
    found = []
    for axis, corner, step in zip(axes, (f, c), (e, a), strict=True):
        if grid.dims[axis] not in grid.coords:
            return a, b, c, d, e, f
        centres = np.asarray(grid.coords[grid.dims[axis]]["data"], float)
        counted = np.arange(len(centres)) + 0.5
        if np.abs(corner + step * counted - centres).max() > 1e-6 * abs(step):
            step = (centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else step
            corner = centres[0] - step / 2
        if not np.abs(corner + step * counted - centres).max() < 0.25 * abs(step):
            return None
        found += [float(corner), float(step)]
    f, e, c, a = found
    return a, 0.0, c, 0.0, e, f
