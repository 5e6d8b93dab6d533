"""Scenes in raster files. Files that cover the same ground are bands, and the others are more scenes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, product, takewhile
from math import prod

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import block_sizes, regular
from hidegl_dask.passes.tasks import sealed
from hidegl_dask.passes.windows import WINDOW_SIDE, Box, overlap, shape_of, tile_boxes
from hidegl_dask.reading.features.blocks import MAX_BLOCKS_PER_LOAD, Features, Request, check_matrix, cut
from hidegl_dask.reading.features.schema import Axis, places_of_bands
from hidegl_dask.reading.features.tessera import TesseraTile
from hidegl_dask.reading.formats import raster_files
from hidegl_dask.reading.raster_file import RasterFile, box_in, in_pixels, moved, share_crs
from hidegl_dask.reading.scenes import Scene, grid_of
from hidegl_dask.storage.row_index import RowIndex
from hidegl_dask.storage.source import Source, as_tuple, listed

_SAME_GROUND = 0.8
"""The least share of each other that two files cover to be bands of one scene."""
_MANY_WINDOWS = 16


@dataclass(frozen=True, eq=False)
class _Stack:
    """Files of the same ground, and the bands that are read from each."""

    scene: Scene
    layers: list[tuple[RasterFile, list[int]]]
    names: list[str] | None


def open_rasters(source: Source, request: Request) -> Features:
    source.refuse("a raster file", "key", "id_column", "feature_dim")
    places = [place for place in raster_files(source) if str(place) not in request.label_paths]
    if not places:
        raise InputError("The features and the labels are the same raster file.")
    files = places[0].map(
        lambda place: (TesseraTile if place.suffix == ".npy" else RasterFile)(place), places
    )
    files = [file for file in files if not file.is_result] or files
    stacks = _alike([_stack(group, source, request) for group in _by_ground(files)])
    mosaics = _mosaics(stacks)
    scenes = _named([scene for scene, _ in mosaics])

    width, dtype = sum(len(bands) for _, bands in stacks[0].layers), np.result_type(*(f.dtype for f in files))
    check_matrix((1, width), dtype)
    row_bytes = width * dtype.itemsize
    tiles, limit = _tiling(scenes, files[0].block_shape, row_bytes, request)
    loads = [prod(shape) for shape in product(*tiles)] * len(scenes)
    index = RowIndex(block_sizes(loads, limit), grid=grid_of(scenes, tiles))

    def blocks() -> list[Delayed]:
        reads = [
            sealed(
                "read", _read, moved(scene, box), _touching(scene, box, parts), width, dtype, request.nodata
            )
            for (scene, parts), box in product(mosaics, tile_boxes(tiles))
        ]
        return cut(reads, loads, index.sizes)

    return Features(
        index,
        (Axis("band", width, tuple(stacks[0].names or ()) or None),),
        blocks,
        task_bytes=4 * max(loads) * row_bytes,
        store=files[0].file,
        files=tuple(chain.from_iterable(file.snapshots for file in files)),
        remarks=tuple(_remarks(stacks, len(scenes))),
    )


def _by_ground(files: Sequence[RasterFile]) -> list[list[RasterFile]]:
    groups: list[list[RasterFile]] = []
    for file in files:
        if same := next((group for group in groups if _share_ground(group[0].scene, file.scene)), None):
            same.append(file)
        else:
            groups.append([file])
    return groups


def _share_ground(first: Scene, second: Scene) -> bool:
    if not (first.crs and second.crs):
        return (first.shape, first.transform) == (second.shape, second.transform)
    box = _bounds(first, second)
    covered = prod(shape_of(overlap(box, first.box)))
    return covered > _SAME_GROUND * max(prod(first.shape), prod(shape_of(box))) and share_crs(first, second)


def _bounds(scene: Scene, other: Scene) -> Box:
    """Of `other`, in the pixels of `scene`."""
    corners = np.array(list(product(*other.box))).T
    columns, lines = in_pixels(scene, other) @ (corners[1], corners[0])
    return tuple((round(side.min()), round(side.max())) for side in (lines, columns))


def _stack(files: list[RasterFile], source: Source, request: Request) -> _Stack:
    """On the grid of the finest file."""
    scene = max((file.scene for file in files), key=lambda each: round(np.log2(prod(each.shape))))
    bands = [(file, band) for file in files for band in file.bands]
    if not bands:
        raise InputError(f"{files[0].file} has no bands.")
    names: list | None = [name for file in files for name in file.names]
    if not (names and all(names) and len(set(names)) == len(names)):
        names = _names_from_paths(files) if len(files) > 1 else None
        # Next year's files are named for next year.
        is_new = (
            request.fitted.names and not source.columns and set(request.fitted.names).isdisjoint(names or ())
        )
        names = None if is_new else names
    if source.columns:
        numbers = [str(number + 1) for number in range(len(bands))]
        chosen = places_of_bands(as_tuple(source.columns), numbers, names or numbers)
        bands, names = [bands[at] for at in chosen], [(names or numbers)[at] for at in chosen]
    return _Stack(scene, _layers(bands), names)


def _layers(bands: Sequence[tuple[RasterFile, int]]) -> list[tuple[RasterFile, list[int]]]:
    return [(file, [band for _, band in run]) for file, run in groupby(bands, key=lambda band: band[0])]


def _names_from_paths(files: list[RasterFile]) -> list[str]:
    """What differs between the paths: B02 and B03, from T33_B02_10m.tif and T33_B03_10m.tif."""
    words = [re.split(r"[\W_]+", str(file.file)) for file in files]
    first, last = (_shared_words([each[::step] for each in words]) for step in (1, -1))
    stems = ["_".join(each[first : len(each) - last]) for each in words]
    return [
        stem if len(file.bands) == 1 else f"{stem}_{name or band}"
        for stem, file in zip(stems, files, strict=True)
        for band, name in zip(file.bands, file.names, strict=True)
    ]


def _shared_words(paths: list[list[str]]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*paths, strict=False))))


def _alike(stacks: list[_Stack]) -> list[_Stack]:
    """Each with its bands in the order of the first."""
    bands = [[(file, band) for file, numbers in stack.layers for band in numbers] for stack in stacks]
    wanted, ordered = stacks[0].names or [], []
    for stack, own in zip(stacks, bands, strict=True):
        shared = set(wanted) & set(stack.names or ())
        if len(own) != len(bands[0]) or 0 < len(shared) < len(own):
            raise InputError(
                f"{own[0][0].file} covers other ground than {bands[0][0][0].file}, so it is another scene, "
                f"but its bands ({listed(stack.names or [len(own)])}) differ from those of the first "
                f"({listed(wanted or [len(bands[0])])})."
            )
        order = map((stack.names or []).index, wanted) if shared else range(len(own))
        ordered.append(replace(stack, layers=_layers([own[at] for at in order])))
    return ordered


def _mosaics(stacks: list[_Stack]) -> list[tuple[Scene, list[_Stack]]]:
    """Stacks that touch, and whose pixels line up, are one scene."""
    mosaics, left = [], list(stacks)
    while left:
        parts = [left.pop(0)]
        first, boxes = parts[0].scene, [parts[0].scene.box]
        for box in boxes:
            near = tuple((start - 1, stop + 1) for start, stop in box)
            for stack in _touching(first, near, left) if first.crs else ():
                if found := box_in(first, stack.scene):
                    left.remove(stack)
                    parts.append(stack)
                    boxes.append(found)
        whole = tuple(
            (min(a for a, _ in sides), max(b for _, b in sides)) for sides in zip(*boxes, strict=True)
        )
        mosaics.append((moved(first, whole), parts))
    return mosaics


def _named(scenes: list[Scene]) -> list[Scene]:
    """With their places in the grid, and names that differ."""
    is_distinct = len({scene.name for scene in scenes}) == len(scenes)
    return [
        replace(
            scene, name=scene.name if is_distinct else str(at + 1), place=(at,) if len(scenes) > 1 else ()
        )
        for at, scene in enumerate(scenes)
    ]


def _tiling(
    scenes: list[Scene], stored: tuple[int, int], row_bytes: int, request: Request
) -> tuple[tuple[tuple[int, ...], ...], int]:
    """Tiles that hold whole stored blocks where those fit in memory, and the most rows in a block."""
    height, width = (max(scene.shape[axis] for scene in scenes) for axis in (0, 1))
    limit = request.block_rows(row_bytes)
    if height * width >= _MANY_WINDOWS * WINDOW_SIDE**2:  # then the scheduler would set the pace
        limit = max(limit, min(WINDOW_SIDE**2, request.block_bytes // row_bytes))
    lines, columns = (side * max(1, WINDOW_SIDE // side) for side in stored)
    columns = min(columns, width)
    if columns > 2 * WINDOW_SIDE:  # strips
        lines = stored[0] * max(1, limit // (columns * stored[0]))
    lines = min(lines, max(1, MAX_BLOCKS_PER_LOAD * request.block_bytes // (2 * row_bytes * columns)))
    return (regular(height, lines), regular(width, columns)), limit


def _touching(scene: Scene, box: Box, stacks: list[_Stack]) -> list[_Stack]:
    return [stack for stack in stacks if all(shape_of(overlap(box, _bounds(scene, stack.scene))))]


def _read(
    window: Scene, stacks: list[_Stack], width: int, dtype: np.dtype, nodata: Sequence[float]
) -> np.ndarray:
    """Where scenes overlap, a pixel comes from the first that has it."""
    rows = np.full((prod(window.shape), width), np.nan, dtype)
    for number, stack in enumerate(stacks):
        planes = [file.read(window, bands, nodata) for file, bands in stack.layers]
        values = (np.concatenate(planes) if len(planes) > 1 else planes[0]).reshape(width, -1).T
        np.copyto(rows, values, where=np.isnan(rows).all(axis=1, keepdims=True) if number else True)
    return rows


def _remarks(stacks: list[_Stack], n_scenes: int) -> Iterator[str]:
    files = [file for file, _ in stacks[0].layers]
    if len(files) > 1:
        yield f"The bands come from {listed(file.file.name for file in files)}."
    if coarse := [file.file.name for file in files if box_in(stacks[0].scene, file.scene) is None]:
        yield f"These were resampled to the pixels of {stacks[0].scene.name}: {listed(coarse)}."
    if len(stacks) > 1:
        yield f"The files cover {len(stacks):,} areas, which make {n_scenes:,} map{'s' * (n_scenes > 1)}."
    if files[0].is_quantised:
        publisher = "TESSERA" if isinstance(files[0], TesseraTile) else "AlphaEarth"
        yield f"The 8-bit embeddings were decoded as {publisher} specifies."
