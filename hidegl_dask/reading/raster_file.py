"""One raster file, which GDAL reads through rasterio, window by window and onto any scene's pixels."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT

from hidegl_dask.errors import InputError
from hidegl_dask.passes.windows import Box, overlap, shape_of, within
from hidegl_dask.reading.cf import is_among, is_same_crs
from hidegl_dask.reading.embeddings import alphaearth_values, is_alphaearth
from hidegl_dask.reading.scenes import Scene
from hidegl_dask.storage.location import Location, Snapshot

# Files with no place on Earth are read like the rest. A filter inside a task would not be safe with threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@contextmanager
def opened(file: Location) -> Iterator[Any]:
    """Remote files come through fsspec, so that they take the same credentials as every other input."""
    with rasterio.Env(), rasterio.open(file.path, opener=None if file.is_local else file.fs) as dataset:
        yield dataset


def is_result(file: Location) -> bool:
    try:
        return RasterFile(file).is_result
    except InputError:
        return False


def scene_in(dataset: Any, name: str) -> Scene:
    crs = dataset.crs.to_wkt() if dataset.crs else None
    return Scene(PurePosixPath(name).stem, crs, tuple(dataset.transform)[:6], dataset.shape)


def in_pixels(scene: Scene, other: Scene) -> Affine:
    """From the columns and lines of `other` to those of `scene`, in the same CRS."""
    return ~Affine(*scene.transform) @ Affine(*other.transform)


def share_crs(first: Scene, second: Scene) -> bool:
    return is_same_crs(first.crs, second.crs) if first.crs and second.crs else first.crs == second.crs


def box_in(scene: Scene, other: Scene) -> Box | None:
    """The place of `other` among the pixels of `scene`, if its own pixels are some of them."""
    relative = in_pixels(scene, other)
    left, top = round(relative.c), round(relative.f)
    height, width = other.shape
    errors = [np.subtract(relative @ at, at) - (left, top) for at in ((0, 0), (width, 0), (0, height))]
    is_aligned = np.abs(errors).max() < 0.01 and share_crs(scene, other)
    return ((top, top + height), (left, left + width)) if is_aligned else None


def moved(scene: Scene, box: Box) -> Scene:
    """The scene that is this box of another's pixels."""
    transform = Affine(*scene.transform) @ Affine.translation(box[1][0], box[0][0])
    height, width = shape_of(box)
    return replace(scene, transform=tuple(transform)[:6], shape=(height, width))


class RasterFile:
    """Not a dataclass, which Dask would take apart."""

    def __init__(self, file: Location):
        self.file, self.snapshots = file, [Snapshot(file)]
        file.attempt(self._describe)

    def _describe(self) -> None:
        with opened(self.file) as dataset:
            self.scene = scene_in(dataset, self.file.name)
            self.bands = [b for b in dataset.indexes if dataset.colorinterp[b - 1] != ColorInterp.alpha]
            self.names: list[str | None] = [dataset.descriptions[band - 1] for band in self.bands]
            self.dtype = np.result_type(np.float32, *(name.removesuffix("_int16") for name in dataset.dtypes))
            self.block_shape: tuple[int, int] = dataset.block_shapes[0] if self.bands else (1, 1)
            self.is_result = "hidegl_format" in dataset.tags()
            self.is_quantised = set(dataset.scales) == {1} and is_alphaearth(
                dataset.dtypes[0], self.names, dataset.nodatavals
            )
            if dataset.driver == "VRT" and self.file.is_local:
                self.snapshots += [
                    Snapshot(Location(name)) for name in dataset.files[1:] if name[:4] != "/vsi"
                ]

    def read(self, window: Scene, bands: Sequence[int], nodata: Sequence[float] = ()) -> np.ndarray:
        """bands x height x width true values at the pixels of `window`, with NaN where there are none."""
        values = self.file.attempt(lambda: self._read(window, bands, nodata))
        for snapshot in self.snapshots:
            snapshot.check()
        return values

    def _read(self, window: Scene, bands: Sequence[int], nodata: Sequence[float]) -> np.ndarray:
        values = np.full((len(bands), *window.shape), np.nan, self.dtype)
        with opened(self.file) as dataset:
            if (box := box_in(self.scene, window)) is None:
                self._resample(dataset, window, bands, values)
            elif all(shape_of(shared := overlap(box, self.scene.box))):
                _read_box(dataset, shared, bands, values[:, *within(shared, box)])
            values[is_among(values, nodata)] = np.nan
            for plane, band in zip(values, bands, strict=True):
                if (packing := (dataset.scales[band - 1], dataset.offsets[band - 1])) != (1, 0):
                    plane[:] = plane * packing[0] + packing[1]
        return alphaearth_values(values) if self.is_quantised else values

    def _resample(self, dataset: Any, window: Scene, bands: Sequence[int], values: np.ndarray) -> None:
        """Each pixel takes the value under its centre."""
        crs = {"src_crs": self.scene.crs or window.crs, "crs": window.crs or self.scene.crs}
        grid = {"transform": Affine(*window.transform), "height": window.shape[0], "width": window.shape[1]}
        masking = {"dtype": self.dtype.name, "nodata": np.nan, "UNIFIED_SRC_NODATA": "NO"}
        with WarpedVRT(dataset, **crs, **grid, **masking, tolerance=0.001) as warped:
            warped.read(bands, out=values)


def _read_box(dataset: Any, box: Box, bands: Sequence[int], values: np.ndarray) -> None:
    """GDAL would decode the pixels again to make a mask from a no-data value."""
    flags, nodata = dataset.mask_flag_enums, dataset.nodatavals
    for plane, stored, band in zip(values, dataset.read(bands, window=box), bands, strict=True):
        plane[:] = stored
        if MaskFlags.nodata in flags[band - 1] and MaskFlags.per_dataset not in flags[band - 1]:
            plane[is_among(stored, [nodata[band - 1]])] = np.nan
        elif MaskFlags.all_valid not in flags[band - 1]:
            plane[dataset.read_masks(band, window=box) == 0] = np.nan
