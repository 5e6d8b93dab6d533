"""Data frames: those of pandas and Dask, and Arrow or Polars tables, which turn into pandas'."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.passes import partition
from hidegl_dask.passes.tasks import fetch, sealed, task
from hidegl_dask.reading.features import blocks, columns
from hidegl_dask.reading.features.arrays import open_array, open_matrix
from hidegl_dask.reading.features.blocks import Features, Request
from hidegl_dask.reading.features.columns import Choice, Kind
from hidegl_dask.storage.row_index import RowIndex, as_ids
from hidegl_dask.storage.source import Source, option

_SAMPLE_ROWS = 100
_PRINTED_VECTOR = re.compile(r"\[[-+\deE.,\s]{3,}\]")
_LIKE_A_NUMBER = re.compile(r"[-+−($€£]*(\d[\d,'\s]*|(?=\.))(\.\d[\d,]*)?([eE][-+]?\d+)?\s?[%)€]?")


def open_frame(source: Source, request: Request) -> Features:
    """The rows' ids are the id column, or else an index that does more than count them."""
    frame = source.data.to_pandas() if hasattr(source.data, "to_pandas") else source.data
    if not isinstance(frame, pd.DataFrame) and not (isinstance(frame, pd.Series) and frame.dtype.kind == "O"):
        return open_array(source, request)
    frame, source = _as_table(frame, source)
    counts = frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))
    return open_table(frame, source, request, None if counts else frame.index)


def open_table(frame: Any, source: Source, request: Request, row_names: Any = None) -> Features:
    choice = _choose(frame, source, request)
    ids = row_names if choice.id is None else frame[choice.id]
    matrix = _matrix(frame, choice, request.nodata)
    features = open_matrix(matrix, replace(request, nodata=()), None if ids is None else _flat(ids))
    others = {str(name): partial(blocks.held_column, partial(frame.get, name)) for name in frame}
    index = replace(features.index, id_name=_name(ids), columns=others, is_frame=True)
    return replace(features, index=index, **choice.described(features.n_features))


def open_dask_frame(source: Source, request: Request) -> Features:
    frame, source = _as_table(source.data, source)
    parts = frame.to_delayed()
    extents = fetch(*(task(_extent, part) for part in parts))
    lengths = [extent[0] for extent in extents]
    blocks.check_matrix((sum(lengths), len(frame.columns)), np.dtype(float))
    parts = [part for part, length in zip(parts, lengths, strict=True) if length]
    lengths, extents = list(filter(None, lengths)), tuple(extent for extent in extents if extent[0])
    sample = fetch(parts[0].head(_SAMPLE_ROWS))[0]
    choice = _choose(sample, source, request)
    first = _matrix(sample, choice, ())[0]
    limit = request.block_rows(first.nbytes, _ids(choice, sample))
    load_sizes = partition.merge(lengths, limit)
    sizes = partition.block_sizes(load_sizes, limit)
    groups = partition.grouped(parts, lengths, load_sizes)

    def cut(name: str, convert: Any) -> list[Delayed]:
        return blocks.cut([sealed(name, convert, *group) for group in groups], load_sizes, sizes)

    others = {
        str(name): lambda name=name: (cut("column", partial(_values, name)), sizes) for name in frame.columns
    }
    index = RowIndex(sizes, columns=others, is_frame=True)
    names = sample.index if choice.id is None else sample[choice.id]
    is_sorted = all(extent[3] for extent in extents)
    if _name(names) or names.dtype.kind not in "iu" or columns.index_names_rows(extents, is_sorted):
        ids = tuple(cut("ids", partial(_ids, choice)))
        index = replace(index, ids=ids, id_dtype=_ids(choice, sample).dtype.name, id_name=_name(names))
    return Features(
        index,
        make_blocks=lambda: cut("read", partial(_block, choice, first.size, request.nodata)),
        task_bytes=3 * max(load_sizes) * first.nbytes,
        **choice.described(first.size),
    )


def _as_table(data: Any, source: Source) -> tuple[Any, Source]:
    """A series is a table of one column. An index that is asked for by name is a column too."""
    if data.ndim == 1:
        data = data.to_frame()
        source = replace(source, columns=source.columns or list(data.columns))
    is_index = (
        source.id_column and source.id_column not in data.columns and source.id_column == data.index.name
    )
    return data, replace(source, id_column=None) if is_index and "id" not in data.columns else source


def _extent(part: Any) -> tuple[int, int, int, bool]:
    """A partition's length and, of an index of integers, its least, its greatest and whether it rises."""
    index = part.index if len(part) and part.index.dtype.kind in "iu" else pd.Index([0])
    return len(part), index.min(), index.max(), index.is_monotonic_increasing


def _choose(frame: Any, source: Source, request: Request) -> Choice:
    blocks.check_matrix(frame.shape, np.dtype(float))
    columns.check_distinct(names := frame.columns.tolist())
    dtypes = frame.dtypes.tolist()
    if any(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        raise InputError("Give the numbers of a sparse frame as a SciPy matrix, with frame.sparse.to_coo().")
    kinds = {
        n: "number" if t.kind in "biufc" else _kind(frame[n]) for n, t in zip(names, dtypes, strict=True)
    }
    if len(names) > 1 and columns.counts_rows(frame.iloc[:_SAMPLE_ROWS, 0].to_numpy()):
        kinds[names[0]] = "spare"
    return columns.choose_columns(kinds, source, request)


def _kind(column: Any) -> Kind:
    """Of a column whose dtype is not numeric. Numbers among a little text count, so the text is reported."""
    sample = column.dropna().iloc[:_SAMPLE_ROWS].tolist()
    if column.dtype.kind in "Mm" or isinstance(column.dtype, pd.CategoricalDtype):
        return "coded" if columns.codes_vectors(column.name, sample) else "other"
    if not sample:
        return "spare"
    first = next((cell for cell in sample if not isinstance(cell, list | np.ndarray) or len(cell)), sample[0])
    if isinstance(first, str) and _PRINTED_VECTOR.fullmatch(first):
        return "vector"
    if isinstance(first, dict):  # as Spark's vectors arrive
        return "coded" if "values" in first or columns.is_vector_name(column.name) else "other"
    if isinstance(first, list | tuple) or getattr(first, "shape", None):
        inner = np.asarray(first[:1]) if isinstance(first, list | tuple | np.ndarray) else np.ones((1, 1))
        if inner.dtype.kind in "biuf" and inner.ndim == 1:
            return "vector"
        return "coded" if inner.dtype.kind in "iuf" or columns.is_vector_name(column.name) else "other"
    if columns.codes_vectors(column.name, sample):
        return "coded"
    like_numbers = sum(bool(_LIKE_A_NUMBER.fullmatch(str(value).strip())) for value in sample)
    return "number" if 2 * like_numbers >= len(sample) else "other"


def _matrix(frame: Any, choice: Choice, nodata: tuple[float, ...]) -> np.ndarray:
    if choice.is_vector:
        return blocks.as_block(_stack(frame[choice.features[0]]), nodata)
    numbers = frame if tuple(frame) == choice.features else frame[list(choice.features)]
    if not nodata and all(isinstance(t, np.dtype) and t.kind in "biufc" for t in set(numbers.dtypes)):
        return numbers.to_numpy(np.result_type(*set(numbers.dtypes)))
    return np.column_stack([blocks.as_block(_floats(numbers[name]), nodata) for name in choice.features])


def _floats(column: Any) -> np.ndarray:
    numbers = pd.to_numeric(column, errors="coerce")
    is_narrow = numbers.dtype.kind == "f" and numbers.dtype.itemsize < 8
    values = numbers.to_numpy(np.float32 if is_narrow else np.float64, na_value=np.nan)
    for row in np.flatnonzero(np.isnan(values) & column.notna().to_numpy()):
        if str(column.iloc[row]).strip().casefold() not in ("", "nan"):
            raise InputError(
                f"The column {column.name!r} holds {column.iloc[row]!r} at {column.index.name or 'index'} "
                f"{column.index[row]}, among numbers. Mend it, or name the features with {option('columns')}."
            )
    return values


def _stack(column: Any) -> np.ndarray:
    present = column.notna().to_numpy() & [not hasattr(cell, "__len__") or len(cell) > 0 for cell in column]
    try:
        vectors = np.array([_vector(cell) for cell in column[present]], ndmin=2)
        vectors = vectors if vectors.dtype.kind in "biuf" else vectors.astype(float)
    except ValueError:
        raise InputError(
            f"The vectors in the column {column.name!r} are not all numbers, of one length."
        ) from None
    return blocks.with_gaps(vectors, present)


def _vector(cell: Any) -> Any:
    """CSV holds a vector as its printed form."""
    return np.array(cell.strip("[] ").replace(",", " ").split(), float) if isinstance(cell, str) else cell


def _name(ids: Any) -> str | None:
    return None if ids is None or ids.name is None else str(ids.name)


def _flat(ids: Any) -> np.ndarray:
    return np.asarray(ids.to_flat_index() if isinstance(ids, pd.Index) else ids)


def _ids(choice: Choice, *parts: Any) -> np.ndarray:
    return as_ids(
        np.concatenate([_flat(part.index if choice.id is None else part[choice.id]) for part in parts])
    )


def _values(name: Any, *parts: Any) -> np.ndarray:
    return np.concatenate([part[name].to_numpy(object, na_value=None) for part in parts])


def _block(choice: Choice, width: int, nodata: tuple[float, ...], *parts: Any) -> np.ndarray:
    matrix = _matrix(pd.concat(parts) if len(parts) > 1 else parts[0], choice, nodata)
    if matrix.shape[1] == 0:  # no row here has a vector
        return np.full((len(matrix), width), np.nan, np.float32)
    if matrix.shape[1] != width:
        raise InputError(f"The vectors in the column {choice.features[0]!r} are not all of one length.")
    return blocks.as_block(matrix)
