"""Features in any form. Each reader, and its libraries, is imported only when it is needed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import BLOCK_BYTES
from hidegl_dask.passes.tasks import task
from hidegl_dask.reading.features.blocks import Features, Request
from hidegl_dask.reading.features.schema import FeatureSchema, alignment, reorder
from hidegl_dask.reading.formats import kind_of, reader
from hidegl_dask.reading.labels import are_on_map, class_columns, label_paths, label_raster
from hidegl_dask.storage.row_index import take
from hidegl_dask.storage.source import Source, as_source, as_tuple, listed

# For each kind of source, a function of (Source, Request) that gives Features.
READERS = {
    "numpy": "arrays:open_array",
    "npy": "arrays:open_npy",
    "npz": "sparse:open_npz",
    "dask": "dask_arrays:open_dask",
    "zarr": "zarr:open_zarr",
    "xarray": "cubes:open_cube",
    "anndata": "atlases:open_anndata",
    "h5ad": "atlases:open_h5ad",
    "parquet": "parquet:open_parquet",
    "csv": "csv:open_csv",
    "raster": "rasters:open_rasters",
    "netcdf": "cubes:open_netcdf",
    "geopandas": "frames:open_frame",
    "pandas": "frames:open_frame",
    "pyarrow": "frames:open_frame",
    "polars": "frames:open_frame",
}


def open_features(
    X: Any,
    labels: Any = None,
    block_bytes: int = BLOCK_BYTES,
    *,
    fitted: FeatureSchema | None = None,
    load_bytes: int = 2**30,
) -> Features:
    """Open `X` without reading its rows.

    A cube's features lie along the dimensions that `labels` lack. New rows for a model are read as the
    `fitted` features were, and lined up with them by name. A task holds at most `load_bytes` of a Parquet
    row group, which changes the time taken but not the blocks.
    """
    source, fitted = as_source(X), fitted or FeatureSchema()
    source.refuse("features", "no_label")
    if (kind := kind_of(source)) == "vector":
        raise InputError(f"{source.locate()} holds shapes, which can be labels. Give the scene first.")
    nodata = fitted.nodata if source.nodata is None else _no_data(source)
    not_features = (*as_tuple(source.class_column), *class_columns(labels))
    request = Request(
        block_bytes,
        load_bytes,
        nodata,
        fitted,
        cache(lambda: label_raster(labels)),
        not_features,
        label_paths(labels),
        lambda: are_on_map(labels),
    )
    features = replace(reader(f"features.{READERS[kind]}")(source, request), nodata=nodata)
    return _aligned(features, fitted) if fitted.axes else features


def read_columns(features: Features, names: Sequence[str], rows: Any) -> dict[str, np.ndarray]:
    """The values at a few positions of other columns of a table, or of an atlas's `obs`."""
    columns = features.index.columns
    if not columns:
        raise InputError("Only a Parquet or CSV file, or an AnnData store, has other columns to show.")
    for name in names:
        if name not in columns:
            raise InputError(f"The features have no column {name!r}. They have: {listed(columns)}.")
    return {name: take(*columns[name](), rows) for name in names}


def _no_data(source: Source) -> tuple[float, ...]:
    try:
        return tuple(value for value in map(float, as_tuple(source.nodata)) if not np.isnan(value))
    except ValueError:
        raise InputError(f"The no-data value must be a number, not {source.nodata!r}.") from None


def _aligned(features: Features, fitted: FeatureSchema) -> Features:
    order = alignment(fitted.axes, features.axes, features.may_lack)
    if order is None or np.array_equal(order, np.arange(features.n_features)):
        return features
    lacking = np.count_nonzero(order < 0)
    used = len(order) - lacking
    remark = f"The features were matched by name: {used:,} of {features.n_features:,} are used."
    if lacking:
        remark += f" {lacking:,} of the model's {len(order):,} are missing, and were filled in."
    is_small = features.array is not None and len(features.blocks) == 1
    return replace(
        features,
        axes=fitted.axes,
        make_blocks=lambda: [task(reorder, block, order) for block in features.blocks],
        array=reorder(features.array, order) if is_small else None,
        n_filled=int(lacking),
        remarks=(*features.remarks, remark),
    )
