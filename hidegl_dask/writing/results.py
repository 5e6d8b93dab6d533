"""Writing a class, a confidence and a novelty for every row."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.reading import open_features
from hidegl_dask.reading.scenes import require_scenes
from hidegl_dask.storage.location import Location
from hidegl_dask.storage.row_index import RowIndex
from hidegl_dask.storage.source import Source
from hidegl_dask.writing.staging import staged
from hidegl_dask.writing.target import GEOTIFF_SUFFIXES, Options, PathLike, check_target


def check_suits(path: PathLike, X: Any, y: Any) -> None:
    """Refuse before the long work a format that cannot hold the result for these features."""
    if Location(path).suffix in GEOTIFF_SUFFIXES:
        require_scenes(open_features(X, y).index, "A GeoTIFF result")


def write_result(
    path: PathLike,
    index: RowIndex,
    blocks: Sequence[Delayed],
    classes: Any,
    *,
    inputs: Iterable[PathLike | Source | None] = (),
    overwrite: bool = False,
    storage_options: Options = None,
) -> list[Location]:
    """Write Zarr, Parquet, CSV or GeoTIFF, by the suffix of `path`, and return where the classes are.

    Each of `blocks` gives the columns of one block of `index`: `label` (an index into `classes`, or -1),
    `confidence`, `novelty`, and for runners-up `label_2`, `confidence_2` and so on.
    """
    inputs = tuple(inputs)

    def check(file: PathLike = path) -> Any:
        return check_target(file, inputs=inputs, overwrite=overwrite, storage_options=storage_options)

    target = check()
    if target.suffix in GEOTIFF_SUFFIXES:
        from hidegl_dask.writing.result_geotiff import write_geotiffs

        return write_geotiffs(target, index, blocks, np.array(list(classes)), lambda file: check(file.url))
    if target.suffix == ".zarr":
        from hidegl_dask.writing.result_zarr import stage
    else:
        from hidegl_dask.writing.result_tables import stage

    with staged(target) as staging:
        check()  # clearing up after a killed run may have put an older result back
        made = stage(staging, index, blocks, np.array(list(classes)))
        check()  # the work may have taken hours
        staging.commit(made)
    return [target]
