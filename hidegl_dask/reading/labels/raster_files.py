"""Labels in a raster file of any grid and CRS, which the workers read onto the scenes' pixels."""

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy import ndimage

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import regular
from hidegl_dask.passes.tasks import fetch, sealed
from hidegl_dask.passes.windows import WINDOW_SIDE, tile_boxes
from hidegl_dask.reading.labels.arrays import count
from hidegl_dask.reading.labels.blanks import Blanks
from hidegl_dask.reading.labels.clumps import MOST_PER_CLUMP, MOST_PIXELS
from hidegl_dask.reading.labels.entries import Entries
from hidegl_dask.reading.raster_file import RasterFile, moved
from hidegl_dask.reading.scenes import Scene, positions_in, require_scenes
from hidegl_dask.storage.row_index import RowIndex
from hidegl_dask.storage.source import Source

_FEWEST_LEVELS_OF_A_BAND = 40
_BAND_ADVICE = (
    "If the features are in several files, give their folder or a quoted pattern, such as 'B*.tif'."
)


def from_raster_file(source: Source, index: RowIndex, blanks: Blanks) -> Entries:
    """Large patches are thinned, unless the labels test a model: then every pixel has the same chance."""
    file, blanks = RasterFile(source.locate()), blanks.for_array()
    scenes = require_scenes(index, f"Placing the labels in {file.file.name}")
    if len(file.bands) != 1:
        raise InputError(f"{file.file} has {len(file.bands)} bands, and labels have one.\n{_BAND_ADVICE}")
    windows = [
        (scene, box, moved(_with_place(scene, file), box))
        for scene in scenes
        for box in tile_boxes([regular(size, 4 * WINDOW_SIDE) for size in scene.shape])
    ]
    tallies = fetch(*(sealed("labels", _tally, file, window, blanks) for _, _, window in windows))
    counts: Counter = sum(tallies, Counter())
    if not counts:
        raise InputError(f"{file.file} has no label inside the scene. Check its CRS and its no-data value.")
    blanks.vet(counts, is_map=True)
    if len(counts) >= _FEWEST_LEVELS_OF_A_BAND and 3 * counts.total() > index.n_rows and not blanks.known:
        raise InputError(f"{file.file} looks like a band, not labels: it is full of values.\n{_BAND_ADVICE}")

    windows = [each for each, tally in zip(windows, tallies, strict=True) if tally]
    share = 5 * MOST_PIXELS / counts.total()
    # A test keeps the classes' shares. To learn, a rare class keeps more of its pixels than a common one.
    shares = {
        code: share if blanks.known else 5 * MOST_PIXELS / len(counts) / n for code, n in counts.items()
    }
    found = fetch(*(sealed("labels", _scan, file, window, blanks, shares) for _, _, window in windows))
    positions = [
        positions_in(scene, lines + box[0][0], columns + box[1][0], index)
        for (scene, box, _), (lines, columns, _) in zip(windows, found, strict=True)
    ]
    values = np.concatenate([part for _, _, part in found])
    remark = f"Kept {len(values):,} of the {counts.total():,} labelled pixels in {file.file.name}."
    remarks = (remark,) if len(values) < counts.total() else ()
    return Entries(index.rows(np.concatenate(positions)), values, lambda _: file.file.name, remarks=remarks)


def _with_place(scene: Scene, file: RasterFile) -> Scene:
    """Where either side has no CRS, only a raster of the scene's own size can be matched to it."""
    if scene.crs and file.scene.crs:
        return scene
    if scene.shape != file.scene.shape:
        raise InputError(f"{file.file} and the scene differ in size, and do not both have a CRS to match by.")
    has_coordinates = (1, 0, 0, 0, 1, 0) not in (scene.transform, file.scene.transform)
    is_flipped = has_coordinates and scene.transform[4] * file.scene.transform[4] < 0
    if has_coordinates and (is_flipped or not np.allclose(scene.transform, file.scene.transform)):
        raise InputError(f"{file.file} and the scene lie on different grids, and do not both have a CRS.")
    return replace(scene, crs=file.scene.crs, transform=file.scene.transform)


def _tally(file: RasterFile, window: Scene, blanks: Blanks) -> Counter:
    (values,) = file.read(window, file.bands)
    known = values[~blanks.mask(values)]
    if (known != known.round()).any():
        raise InputError(f"{file.file} holds fractions, and classes are whole numbers.\n{_BAND_ADVICE}")
    return count(known)


def _scan(
    file: RasterFile, window: Scene, blanks: Blanks, shares: dict[float, float]
) -> tuple[np.ndarray, ...]:
    (values,) = file.read(window, file.bands)
    chances = np.zeros(values.shape, np.float32)
    for code in np.unique(values[~blanks.mask(values)]).tolist():
        patches = ndimage.label(values == code, np.ones((3, 3)))[0]
        kept = np.minimum(
            shares[code], 1 if blanks.known else MOST_PER_CLUMP / np.bincount(patches.ravel()).clip(1)
        )
        np.copyto(chances, kept if blanks.known else kept[patches], where=patches > 0)
    lines, columns = np.nonzero(np.random.default_rng(0).random(values.shape, np.float32) < chances)
    return lines, columns, values[lines, columns].astype(np.int64)
