"""Labels drawn on a map: points, lines and polygons, in any CRS, as pixels of the scenes."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import ceil, sqrt
from pathlib import Path, PurePosixPath
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from rasterio.transform import Affine

from hidegl_dask.errors import InputError
from hidegl_dask.reading.labels.blanks import Blanks
from hidegl_dask.reading.labels.clumps import most_per_clump
from hidegl_dask.reading.labels.entries import Entries, Where
from hidegl_dask.reading.scenes import DEGREES, Scene, positions_in, require_scenes
from hidegl_dask.storage.location import Location
from hidegl_dask.storage.row_index import RowIndex
from hidegl_dask.storage.source import Source, listed, option

_MOST_TRIED = 1_000_000
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")


@dataclass(frozen=True)
class _Shapes:
    """Those of one layer that have a class."""

    geometry: gpd.GeoSeries
    classes: np.ndarray
    names: list[str]


def from_vector_file(source: Source, index: RowIndex, blanks: Blanks) -> Entries:
    """Every layer that has the column of classes is read."""
    file = source.locate()
    with _on_disk(file) as path:
        listing = file.attempt(lambda: gpd.list_layers(path)).dropna()
        layers = {name: file.attempt(partial(gpd.read_file, path, layer=name)) for name in listing["name"]}
    names = {layer: file.name if len(layers) == 1 else f"{file.name}, layer {layer}" for layer in layers}
    return _from_layers(
        {names[layer]: frame for layer, frame in layers.items()}, file.name, source, index, blanks
    )


def from_geodataframe(source: Source, index: RowIndex, blanks: Blanks) -> Entries:
    if not hasattr(source.data, "columns"):
        raise InputError("A GeoSeries has no classes. Give a GeoDataFrame with a column `class`.")
    return _from_layers({"y": source.data}, "y", source, index, blanks)


def from_degrees(
    longitudes: Sequence[Any], latitudes: Sequence[Any], classes: np.ndarray, index: RowIndex, where: Where
) -> Entries:
    """The cells of a table, which may have decimal commas."""
    cells = pd.DataFrame({"longitude": longitudes, "latitude": latitudes}, dtype=object).astype(str)
    degrees = cells.apply(lambda texts: pd.to_numeric(texts.str.replace(",", "."), errors="coerce"))
    for i, side in np.argwhere(~(degrees.abs() <= [360, 90])):
        raise InputError(
            f"{where(i)}: {cells.iat[i, side]!r} is not a {cells.columns[side]} in decimal degrees."
        )
    points = gpd.GeoSeries.from_xy(degrees["longitude"], degrees["latitude"], crs=DEGREES)
    return _entries([_Shapes(points, classes, list(map(where, range(len(classes)))))], "the table", index)


@contextmanager
def _on_disk(file: Location) -> Iterator[str]:
    if file.is_local:
        yield file.url
        return
    stem = PurePosixPath(file.name).stem
    beside = [file.parent / f"{stem}{suffix}" for suffix in _SHAPEFILE_PARTS if file.suffix == ".shp"]
    with tempfile.TemporaryDirectory() as folder:
        for part in (file, *filter(Location.exists, beside)):
            Path(folder, part.name).write_bytes(part.read_bytes())
        yield str(Path(folder, file.name))


def _from_layers(
    layers: dict[str, Any], what: str, source: Source, index: RowIndex, blanks: Blanks
) -> Entries:
    column = _class_column(layers, what, source)
    shapes = []
    for name, frame in layers.items():
        if own := [each for each in frame.columns if str(each).strip().casefold() == column]:
            classes = frame[own[0]].map(lambda c: c.strip() if isinstance(c, str) else c).to_numpy(object)
            kept = np.flatnonzero(~blanks.mask(classes))
            shapes.append(
                _Shapes(frame.geometry.iloc[kept], classes[kept], [f"{name}, shape {i + 1}" for i in kept])
            )
    return _entries(shapes, what, index)


def _class_column(layers: dict[str, Any], what: str, source: Source) -> str:
    """`class`, `label` or the only column that there is."""
    columns = {
        str(c).strip().casefold(): c for f in layers.values() for c in f.columns if c != f.geometry.name
    }
    only = [name for name in columns if name not in ("id", "fid", "row")]
    given = source.class_column or source.key
    for name in [given.casefold()] if given else ["class", "label", *(only if len(only) == 1 else ())]:
        if name in columns:
            return name
    raise InputError(
        f"{what} has no column `{given or 'class'}`. It has: {listed(columns.values()) or 'none'}.\n"
        f"Name the one that holds the classes with {option('class_column')}."
    )


def _entries(layers: list[_Shapes], what: str, index: RowIndex) -> Entries:
    scenes = require_scenes(index, f"Placing the labels in {what}")
    classes = np.concatenate([layer.classes for layer in layers])
    names, codes = [name for layer in layers for name in layer.names], pd.factorize(classes.astype(str))[0]
    on_scenes = [np.concatenate([_in_pixels(layer.geometry, scene) for layer in layers]) for scene in scenes]
    areas, lengths = (measure(np.stack(on_scenes)).sum(axis=0) for measure in (shapely.area, shapely.length))
    sizes = np.where(areas > 0, areas, lengths)
    is_inside = ~np.all([shapely.is_empty(each) for each in on_scenes], axis=0)
    if len(classes) and not is_inside.any():
        raise InputError(_all_outside(layers[0].geometry, what, scenes[0]))

    most, found, n_disputed = most_per_clump(sizes[is_inside]), [], 0
    for scene, shapes in zip(scenes, on_scenes, strict=True):
        owners, columns, lines = _pixels(shapes, most)
        disputed = _disputed(shapes, sizes, codes, owners, columns, lines)
        found.append(np.stack([owners, positions_in(scene, lines, columns, index)])[:, ~disputed])
        n_disputed += int(disputed.sum())
    owners, positions = np.concatenate(found, axis=1)

    remarks = []
    if n_outside := np.count_nonzero(~is_inside):
        remarks.append(f"Skipped {n_outside:,} of the {len(classes):,} labels in {what}, outside the scene.")
    if n_disputed:
        remarks.append(
            f"Dropped {n_disputed:,} labels of pixels where a shape no larger gives another class."
        )
    if lost := sorted(set(map(str, classes)) - set(map(str, classes[owners]))):
        remarks.append(f"No pixel is left with the class {listed(map(repr, lost))}.")
    return Entries(
        index.rows(positions), classes[owners], lambda i: names[owners[i]], True, owners, tuple(remarks)
    )


def _in_pixels(geometry: gpd.GeoSeries, scene: Scene) -> np.ndarray:
    """The part of each shape that is in the scene, in columns and lines. With no CRS, it is the scene's."""
    if geometry.crs and scene.crs:
        geometry = geometry.to_crs(scene.crs)
    (height, width), to_pixels = scene.shape, ~Affine(*scene.transform)
    is_degrees = geometry.crs is not None and geometry.crs.is_geographic
    middle = scene.coordinates(height / 2, width / 2)[0]

    def moved(places: np.ndarray) -> np.ndarray:
        x, y = places.T
        turns = np.round((middle - x) / 360) if is_degrees else 0  # longitudes may run from 0 to 360
        return np.column_stack(to_pixels @ (x + 360 * turns, y))

    shapes = geometry.to_numpy().copy()
    shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = shapely.Point()
    shapes = shapely.make_valid(shapely.transform(shapes, moved))
    return shapely.intersection(shapes, shapely.box(0, 0, width - 1e-6, height - 1e-6))


def _pixels(shapes: np.ndarray, most: int) -> np.ndarray:
    """3 x n: the number of a shape, a column and a line."""
    is_point = shapely.get_dimensions(shapes) == 0
    places, owners = shapely.get_coordinates(shapes[is_point], return_index=True)
    found = [np.column_stack([np.flatnonzero(is_point)[owners], places])]
    for number in np.flatnonzero(~is_point & ~shapely.is_empty(shapes)):
        places = _spread_over(shapes[number], most)
        found.append(np.column_stack([np.full(len(places), number), places]))
    return np.unique(np.concatenate(found).astype(np.int64), axis=0).T


def _spread_over(shape: Any, most: int) -> np.ndarray:
    """Up to `most` places along a line, or centres of pixels in a polygon, with no need to list them all."""
    if shape.area == 0:
        steps = np.linspace(0, 1, min(most, ceil(shape.length) + 1))
        return shapely.get_coordinates(
            shapely.line_interpolate_point(shapely.line_merge(shape), steps, normalized=True)
        )
    left, top, right, bottom = shape.bounds
    step = max(
        1, int(sqrt(shape.area / (4 * most))), int(sqrt((right - left) * (bottom - top) / _MOST_TRIED))
    )
    sides = (
        np.arange(int(low) + step // 2, high, step) + 0.5 for low, high in ((left, right), (top, bottom))
    )
    places = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)
    shapely.prepare(shape)
    places = places[shapely.contains_xy(shape, *places.T)]
    if len(places) == 0:
        return shapely.get_coordinates(shape.representative_point())
    return np.random.default_rng(0).permutation(places)[:most]


def _disputed(
    shapes: np.ndarray,
    sizes: np.ndarray,
    codes: np.ndarray,
    owners: np.ndarray,
    columns: np.ndarray,
    lines: np.ndarray,
) -> np.ndarray:
    """Which of these pixels belong to a shape of another class too, and one that is no larger than theirs."""
    pixels, rivals = shapely.STRtree(shapes).query(shapely.points(columns + 0.5, lines + 0.5), "within")
    claims = pd.DataFrame({"line": lines, "column": columns}).reset_index()
    first, second = claims.merge(claims, on=["line", "column"])[["index_x", "index_y"]].to_numpy().T
    pixels, rivals = np.r_[pixels, first], np.r_[rivals, owners[second]]
    loses = (codes[rivals] != codes[owners[pixels]]) & (sizes[rivals] <= sizes[owners[pixels]])
    return np.isin(np.arange(len(owners)), pixels[loses])


def _all_outside(geometry: gpd.GeoSeries, what: str, scene: Scene) -> str:
    theirs = geometry.to_crs(scene.crs) if geometry.crs and scene.crs else geometry
    x, y = scene.coordinates(np.array([0, scene.shape[0] - 1]), np.array([0, scene.shape[1] - 1]))
    extent = "x {:.7g} to {:.7g} and y {:.7g} to {:.7g}".format
    lacking = (
        "The scene has no CRS." if not scene.crs else "The labels have no CRS." if not geometry.crs else ""
    )
    spans = extent(*theirs.total_bounds[[0, 2, 1, 3]]), extent(*sorted(x), *sorted(y))
    advice = lacking or "Check their CRS, and that x and y are not swapped."
    return (
        f"All the labels in {what} lie outside the scene. They span {spans[0]}, and it {spans[1]}.\n{advice}"
    )
