"""A tile of TESSERA embeddings: NAME.npy of int8, times NAME_scales.npy, on the grid of its land mask."""

from collections.abc import Sequence
from math import prod

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.passes.windows import overlap, shape_of, within
from hidegl_dask.reading.features.arrays import npy_header, read_npy
from hidegl_dask.reading.formats import scales_of
from hidegl_dask.reading.raster_file import RasterFile, box_in, opened, scene_in
from hidegl_dask.reading.scenes import Scene
from hidegl_dask.storage.location import Snapshot

_LAND_MASKS = ("global_0.1_degree_tiff_all", "landmasks")


class TesseraTile(RasterFile):
    def _describe(self) -> None:
        stem = self.file.name.removesuffix(".npy")
        self.snapshots.append(Snapshot(scales := scales_of(self.file)))
        height, width, depth = npy_header(self.file)[0]
        self.scene = Scene(stem, None, (1, 0, 0, 0, 1, 0), (height, width))
        places = (up / folder / f"{stem}.tiff" for up in self.file.parents() for folder in ("", *_LAND_MASKS))
        if mask := next((place for place in places if place.parent.holds(place.name)), None):
            with opened(mask) as dataset:
                self.scene = scene_in(dataset, mask.name)
        if not self.scene.shape == npy_header(scales)[0][:2] == (height, width):
            raise InputError(
                f"{self.file}, its scales and its land mask differ in size. Download them again."
            )
        # The names that geotessera gives the bands of a GeoTIFF, so that one model serves both.
        self.bands, self.names = list(range(1, depth + 1)), [f"Tessera_Band_{i}" for i in range(depth)]
        self.dtype, self.block_shape = np.dtype(np.float32), (1, width)
        self.is_result, self.is_quantised = False, True

    def _read(self, window: Scene, bands: Sequence[int], nodata: Sequence[float]) -> np.ndarray:
        if (box := box_in(self.scene, window)) is None:
            raise InputError(f"{self.file} is not on the grid of the other files. Export it as a GeoTIFF.")
        values = np.full((*window.shape, len(bands)), np.nan, self.dtype)
        shared = overlap(box, self.scene.box)
        if all(shape_of(shared)):
            stored, scales = (_lines(each, *shared[0])[:, slice(*shared[1])] for each in self.snapshots)
            values[within(shared, box)] = (stored * np.atleast_3d(scales))[..., np.subtract(bands, 1)]
        return np.moveaxis(values, -1, 0)


def _lines(snapshot: Snapshot, start: int, stop: int) -> np.ndarray:
    (height, *rest), *stored = npy_header(snapshot.location)
    return read_npy(snapshot, ((height, prod(rest)), *stored), start, stop, ()).reshape(-1, *rest)
