"""Labels in any form, as sorted rows and class codes. Each reader is imported only when it is needed."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.passes.tasks import fetch
from hidegl_dask.reading.formats import SUFFIXES, kind_of, library_of, reader
from hidegl_dask.reading.labels.blanks import Blanks
from hidegl_dask.reading.labels.classes import classes_and_codes
from hidegl_dask.reading.labels.clumps import map_clumps
from hidegl_dask.reading.labels.entries import Entries
from hidegl_dask.storage.row_index import RowIndex
from hidegl_dask.storage.source import Source, as_source, listed

# For each kind of source, a function of (Source, RowIndex, Blanks) that gives Entries.
READERS = {
    "numpy": "arrays:from_object",
    "csv": "tables:from_csv",
    "parquet": "tables:from_parquet",
    "xarray": "rasters:from_raster",
    "raster": "raster_files:from_raster_file",
    "vector": "geometries:from_vector_file",
    "geopandas": "geometries:from_geodataframe",
    **dict.fromkeys(("pandas", "dask", "pyarrow", "polars"), "series:from_pandas"),
}
# For stored arrays, a function of (Source, Blanks or None) that gives an object of one of those kinds.
LOADERS = {
    "npy": "arrays:load_npy",
    "zarr": "zarr:load_zarr",
    "netcdf": "rasters:load_labels",
    "h5ad": "zarr:load_h5ad",
}


@dataclass(frozen=True, eq=False)
class Labels:
    """Row `rows[i]` has the class `classes[codes[i]]`. Rows and classes are sorted and distinct."""

    rows: np.ndarray
    codes: np.ndarray
    classes: np.ndarray
    clumps: np.ndarray | None = None
    """In a scene, a number for each row, which those of one polygon or one patch share."""
    remarks: tuple[str, ...] = ()


def read_labels(y: Any, index: RowIndex, *, min_classes: int = 2, known: Any = ()) -> Labels:
    """Read `y` against the rows of `index`. A list of paths or Sources is merged.

    `known` are the classes of a model that `y` tests: none of them is taken for a mark of no label.
    """
    entries = None
    for source in _sources(y, index.n_rows):
        part = _entries(source, index, Blanks.of(source, index.n_rows, known))
        entries = part if entries is None else _merged(entries, part, source.overrule)
    assert entries is not None
    classes, codes = classes_and_codes(entries.values, entries.are_cells, entries.where)
    order = np.argsort(entries.rows, kind="stable")
    rows, codes = entries.rows[order].astype(np.int64), codes[order]
    repeated = rows[1:] == rows[:-1]
    for i in np.flatnonzero(repeated & (codes[1:] != codes[:-1])):
        first, second = (f"{classes[codes[j]].item()!r} ({entries.where(order[j])})" for j in (i, i + 1))
        raise InputError(
            f"Row {index.positions(rows[i])} is labelled both {first} and {second}. Keep one, or let a later "
            "table overrule with --corrections FILE or Source(..., overrule=True)."
        )
    if len(classes) < min_classes:
        found = f"only one class, {classes[0].item()!r}" if len(classes) else "no labelled row"
        hint = "\nIn an array, -1 marks an unlabelled row. To make it a class, give Source(y, no_label='')."
        raise InputError(
            f"The labels have {found}. Label at least one row in each of two or more classes."
            + ("" if entries.are_cells or isinstance(y, dict) else hint)
        )
    distinct = np.r_[True, ~repeated][: len(rows)]
    rows, codes, shapes = rows[distinct], codes[distinct], entries.shape_numbers[order][distinct]
    return Labels(rows, codes, classes, map_clumps(rows, codes, shapes, index), entries.remarks)


def label_raster(y: Any) -> Any:
    """The labels as an array or DataArray, if that is what they are."""
    source = _loaded(_sources(y)[0], None)
    if library_of(source.data) == "xarray":
        return reader("labels.rasters:as_raster")(source)
    return source.data if hasattr(source.data, "chunks") or isinstance(source.data, np.ndarray) else None


def label_paths(y: Any) -> tuple[str, ...]:
    return tuple(str(source.locate()) for source in _sources(y) if source.is_path)


def are_on_map(y: Any) -> bool:
    with suppress(InputError):  # What is no file may be a column's name, and is judged when it is read.
        return any(kind_of(each, default="csv") in ("raster", "vector", "geopandas") for each in _sources(y))
    return False


def class_columns(y: Any) -> tuple[str, ...]:
    """The columns that are known to hold the classes, should the features be the same table."""
    names = [getattr(y, "name", None)] if library_of(y) in ("pandas", "dask") and y.ndim == 1 else []
    names += [source.class_column or source.key or source.data for source in _sources(y)]
    return tuple(name for name in names if isinstance(name, str))


def _sources(y: Any, n_rows: int | None = None) -> list[Source]:
    """A list that is as long as the features holds classes, even if they look like names of files."""
    if not isinstance(y, list | tuple) or not y:
        return [as_source(y)]
    are_files = all(isinstance(item, os.PathLike | Source) for item in y)
    if n_rows and len(y) != n_rows and not are_files:
        are_files = all(isinstance(i, Source) or str(i).lower().endswith(tuple(SUFFIXES)) for i in y)
    return list(map(as_source, y if are_files else [y]))


def _loaded(source: Source, blanks: Blanks | None) -> Source:
    load = LOADERS.get(kind_of(source, default="csv"))
    return replace(source, data=reader(f"labels.{load}")(source, blanks)) if load else source


def _column_named(source: Source, index: RowIndex) -> Source:
    """Labels may be the name of a column that lies beside the features, as in an atlas's `obs`."""
    if library_of(name := source.data) == "anndata":
        if (name := source.class_column) not in source.data.obs:
            raise InputError(f"Name the column of obs that holds the labels: {listed(source.data.obs)}.")
        return replace(source, data=source.data.obs[name])
    if not index.columns or not isinstance(name, str):
        return source
    if (column := index.columns.get(name.removeprefix("obs/"))) is None:
        if not re.search(r"[./\\]", name.removeprefix("obs/")) and not source.locate().exists():
            raise InputError(f"{name!r} is neither a file nor one of the columns {listed(index.columns)}.")
        return source
    return replace(source, data=np.concatenate(fetch(*column()[0])))


def _entries(source: Source, index: RowIndex, blanks: Blanks) -> Entries:
    source = _loaded(_column_named(source, index), blanks)
    read = READERS.get(kind_of(source, default="csv"), READERS["numpy"])
    return reader(f"labels.{read}")(source, index, blanks)


def _merged(earlier: Entries, later: Entries, overrule: bool) -> Entries:
    kept = np.flatnonzero(~np.isin(earlier.rows, later.rows if overrule else []))
    count = earlier.shape_numbers.max(initial=-1) + 1
    renumbered = np.where(later.shape_numbers < 0, -1, later.shape_numbers + count)
    return Entries(
        np.concatenate([earlier.rows[kept], later.rows]),
        np.concatenate([earlier.values[kept].astype(object), later.values.astype(object)]),
        lambda i: earlier.where(kept[i]) if i < len(kept) else later.where(i - len(kept)),
        earlier.are_cells or later.are_cells,
        np.concatenate([earlier.shape_numbers[kept], renumbered]),
        earlier.remarks + later.remarks,
    )
