"""A result as GeoTIFFs on the input's grid: the classes, and beside them a file for each other column.

A GeoTIFF has one writer, so the driver streams the workers' windows into it, a few at a time.
"""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
from dask.delayed import Delayed
from rasterio.transform import Affine

from hidegl_dask.errors import InputError
from hidegl_dask.passes.tasks import fetch, sealed, task
from hidegl_dask.passes.windows import WINDOW_SIDE, map_axes
from hidegl_dask.reading.raster_file import is_result
from hidegl_dask.reading.scenes import Scene, require_scenes
from hidegl_dask.storage.location import Location
from hidegl_dask.storage.row_index import RowIndex
from hidegl_dask.writing.boxes import Columns, boxes
from hidegl_dask.writing.colours import colour
from hidegl_dask.writing.staging import Staging, put, remove, staged
from hidegl_dask.writing.target import beside, stamp

_STAGED = "result.tif"
_TILE_SIDE = 256
_WINDOW = (WINDOW_SIDE, 4 * WINDOW_SIDE)
_WINDOWS_AT_ONCE = 6
_CACHE_BYTES = 64 * 2**20
_LEVELS = 256
"""Probabilities are rounded to multiples of one over this, which compress well."""


@dataclass(frozen=True)
class _Legend:
    names: list[str]
    codes: np.ndarray
    """For each class, and last for no class."""

    @classmethod
    def of(cls, classes: np.ndarray) -> "_Legend":
        """Whole numbers stand for themselves, and other classes are counted from 1."""
        codes = classes.tolist() if classes.dtype.kind in "biu" else list(range(1, len(classes) + 1))
        dtype = next(t for t in ("u1", "u2", "i4", "i8", "u8") if _holds(t, codes))
        spare = (code for code in (0, *range(np.iinfo(dtype).max, 0, -1)[: len(codes)]) if code not in codes)
        return cls(list(map(str, classes.tolist())), np.array([*codes, next(spare)], dtype))

    def describe(self, dataset: Any) -> None:
        codes = self.codes[:-1].tolist()
        dataset.update_tags(
            1, **{f"CLASS_{code}": name for code, name in zip(codes, self.names, strict=True)}
        )
        if self.codes.itemsize <= 2:  # a GeoTIFF has no colours for wider or signed codes
            dataset.write_colormap(
                1, {c: (*bytes.fromhex(colour(at)[1:]), 255) for at, c in enumerate(codes)}
            )

    def categories(self) -> bytes:
        """GDAL keeps the classes' names in a file of their own, from which QGIS makes its legend."""
        root, named = (
            ElementTree.Element("PAMDataset"),
            dict(zip(self.codes.tolist(), self.names, strict=False)),
        )
        names = ElementTree.SubElement(
            ElementTree.SubElement(root, "PAMRasterBand", band="1"), "CategoryNames"
        )
        for code in range(max(named) + 1 if self.codes.itemsize <= 2 else 0):
            ElementTree.SubElement(names, "Category").text = re.sub("[\0-\x1f]", " ", named.get(code, ""))
        return ElementTree.tostring(root, "utf-8")


def write_geotiffs(
    target: Location,
    index: RowIndex,
    blocks: Sequence[Delayed],
    classes: np.ndarray,
    check: Callable[[Location], Any],
) -> list[Location]:
    """Return the maps of classes. No file appears until all are whole, and those maps appear last."""
    scenes, legend = require_scenes(index, "A GeoTIFF result"), _Legend.of(classes)
    columns = sorted(fetch(task(list, blocks[0]))[0], key=lambda name: name == "label")
    maps = [beside(target, scene.name) for scene in scenes] if len(scenes) > 1 else [target]
    files = [{name: file if name == "label" else beside(file, name) for name in columns} for file in maps]
    windows = _windows(index, blocks, legend)
    with ExitStack() as stack:
        stagings: dict[Location, Staging] = {}
        for file in (own[name] for name in columns for own in files):
            check(file)
            stagings[file] = stack.enter_context(staged(file))
        for scene, own in zip(scenes, files, strict=True):
            made = {name: stagings[file].folder / _STAGED for name, file in own.items()}
            target.attempt(partial(_write_scene, scene, made, windows[scene.place], legend), "write")
        for file in stagings:
            check(file)  # the work may have taken hours
        for file, staging in stagings.items():
            _clear_companions(file, {each.name for each in stagings})
            if any(file is own[name] for own in files for name in columns if name.startswith("label")):
                put(file.parent / f"{file.name}.aux.xml", legend.categories())
            staging.commit(staging.folder / _STAGED)
    return maps


def _holds(dtype: str, codes: list[int]) -> bool:
    """With a value to spare for no class."""
    limits = np.iinfo(dtype)
    return limits.min <= min(codes) and max(codes) <= limits.max and len(codes) <= limits.max


def _windows(index: RowIndex, blocks: Sequence[Delayed], legend: _Legend) -> dict[tuple[int, ...], list[Any]]:
    """For the place of each scene: each window's first line and column, and the task of its stored values."""
    axes = map_axes(index.dims) or (0, 1)
    shape = [_WINDOW[axes.index(axis)] if axis in axes else 1 for axis in range(len(index.dims))]
    windows: dict[tuple[int, ...], list[Any]] = {}
    for box, columns in boxes(index, blocks, shape, with_ids=False):
        place = tuple(side.start for axis, side in enumerate(box) if axis not in axes)
        stored = sealed("encode", _encode, legend.codes, axes, columns)
        windows.setdefault(place, []).append((box[axes[0]].start, box[axes[1]].start, stored))
    return windows


def _encode(codes: np.ndarray, axes: tuple[int, int], columns: Columns) -> Columns:
    planes = {
        name: np.moveaxis(v, axes, (0, 1)).reshape([v.shape[a] for a in axes]) for name, v in columns.items()
    }
    # A labelled pixel keeps its class even with no features, which would speckle a cloud.
    is_empty = np.isnan(planes["novelty"])
    planes = {name: np.where(is_empty, -1 if "label" in name else np.nan, v) for name, v in planes.items()}
    return {
        name: codes[plane] if name.startswith("label") else (np.rint(plane * _LEVELS) / _LEVELS).astype("f4")
        for name, plane in planes.items()
    }


def _write_scene(scene: Scene, files: dict[str, Location], windows: list[Any], legend: _Legend) -> None:
    height, width = scene.shape
    windows = [window for window in windows if window[0] < height and window[1] < width]
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), ExitStack() as stack:
        datasets = {
            name: stack.enter_context(_created(file, name, scene, legend)) for name, file in files.items()
        }
        for start in range(0, len(windows), _WINDOWS_AT_ONCE):
            tops, lefts, tasks = zip(*windows[start : start + _WINDOWS_AT_ONCE], strict=True)
            for top, left, columns in zip(tops, lefts, fetch(*tasks), strict=True):
                for name, plane in columns.items():
                    part = plane[: height - top, : width - left]
                    datasets[name].write(
                        part, 1, window=((top, top + len(part)), (left, left + part.shape[1]))
                    )


@contextmanager
def _created(file: Location, column: str, scene: Scene, legend: _Legend) -> Iterator[Any]:
    is_classes = column.startswith("label")
    profile = {
        "height": scene.shape[0],
        "width": scene.shape[1],
        "crs": scene.crs,
        "transform": Affine(*scene.transform),
        "dtype": legend.codes.dtype.name if is_classes else "float32",
        "nodata": legend.codes[-1].item() if is_classes else np.nan,
        **dict.fromkeys(("blockxsize", "blockysize"), _TILE_SIDE),
    }
    layout = {
        "tiled": True,
        "compress": "deflate",
        "zlevel": 1,
        "num_threads": "all_cpus",
        "bigtiff": "if_safer",
    }
    with tempfile.TemporaryDirectory() as folder:
        path = file.url if file.is_local else str(Path(folder, file.name))
        with rasterio.open(path, "w", driver="GTiff", count=1, **profile, **layout) as dataset:
            dataset.update_tags(**stamp("result"))
            dataset.set_band_description(1, column)
            if is_classes:
                legend.describe(dataset)
            yield dataset
        _check_whole(path)
        if not file.is_local:
            file.fs.put_file(path, file.path)


def _check_whole(path: str) -> None:
    """GDAL writes the last tiles as it closes the file, and rasterio does not report a failure there."""
    size = Path(path).stat().st_size
    with rasterio.open(path) as dataset:
        for (line, column), _ in dataset.block_windows(1):
            start, length = (
                dataset.get_tag_item(f"BLOCK_{n}_{column}_{line}", "TIFF", 1) for n in ("OFFSET", "SIZE")
            )
            if not length or int(start) + int(length) > size:
                raise InputError("The GeoTIFF could not be written whole. Is the disk full?")


def _clear_companions(file: Location, written: set[str]) -> None:
    """The statistics, overviews and runners-up of an earlier result would pass for those of this one."""
    if not file.exists():
        return
    for suffix in (".aux.xml", ".ovr"):
        remove(file.parent / f"{file.name}{suffix}")
    for rank in count(2):
        old = [beside(file, f"{name}_{rank}") for name in ("label", "confidence")]
        if not old[0].exists():
            return
        for each in old:
            if each.name not in written and each.exists() and is_result(each):
                remove(each)
                remove(each.parent / f"{each.name}.aux.xml")
