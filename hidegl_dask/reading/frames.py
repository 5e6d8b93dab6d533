"""pandas and Dask data frames."""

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
from hidegl_dask.reading import blocks
from hidegl_dask.reading.arrays import SPARSE_ADVICE, check_matrix, no_data_values, open_array
from hidegl_dask.reading.columns import Choice, Kind, check_distinct, choose_columns
from hidegl_dask.reading.features import Features
from hidegl_dask.reading.ids import as_ids
from hidegl_dask.reading.index import RowIndex
from hidegl_dask.reading.source import Source, option

_SAMPLE_ROWS = 100
_PRINTED_VECTOR = re.compile(r"\[[-+\deE.,\s]{3,}\]")
_LIKE_A_NUMBER = re.compile(r"[-+−($€£]*(\d[\d,'\s]*|(?=\.))(\.\d[\d,]*)?([eE][-+]?\d+)?\s?[%)€]?")


def open_frame(source: Source, block_bytes: int, index_is_ids: bool = True) -> Features:
    """The rows' ids are the id column, or else an index that does more than count them."""
    frame = source.data
    choice = _choose(frame, source)
    counts = frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame)))
    ids = None if choice.id is None and (counts or not index_is_ids) else _ids(frame, choice)
    features = open_array(replace(source, data=_matrix(frame, choice)), block_bytes, ids)
    return replace(features, feature_names=choice.feature_names, remarks=choice.remarks)


def open_dask_frame(source: Source, block_bytes: int) -> Features:
    frame, nodata = source.data, no_data_values(source)
    parts = frame.to_delayed()
    lengths = fetch(*(task(len, part) for part in parts))
    check_matrix((sum(lengths), len(frame.columns)), np.dtype(float))
    parts = [part for part, length in zip(parts, lengths, strict=True) if length]
    sample = fetch(parts[0].head(_SAMPLE_ROWS))[0]
    choice = _choose(sample, source)
    first = _matrix(sample, choice)[0]
    width, row_bytes = first.size, first.nbytes
    limit = partition.rows_per_block(row_bytes, block_bytes)
    load_sizes = partition.merge(lengths, limit)
    sizes = partition.block_sizes(load_sizes, limit)
    groups = partition.grouped(parts, filter(None, lengths), load_sizes)

    def cut(name: str, convert: Any) -> list[Delayed]:
        loads = [sealed(name, convert, *group) for group in groups]
        return blocks.cut(loads, load_sizes, sizes)

    index = RowIndex(sizes)
    # An unnamed index of integers usually starts again in each partition, and names nothing.
    if choice.id is not None or sample.index.name is not None or sample.index.dtype.kind not in "iu":
        ids = tuple(cut("ids", partial(_ids_of_partitions, choice)))
        index = replace(index, ids=ids, id_dtype=_ids_of_partitions(choice, sample).dtype.name)
    return Features(
        index,
        width,
        lambda: cut("read", partial(_block_of_partitions, choice, width, nodata)),
        task_bytes=3 * max(load_sizes) * row_bytes,
        feature_names=choice.feature_names,
        remarks=choice.remarks,
    )


def _choose(frame: Any, source: Source) -> Choice:
    check_matrix(frame.shape, np.dtype(float))
    check_distinct(names := frame.columns.tolist())
    dtypes = frame.dtypes.tolist()
    if any(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        raise InputError(f"Sparse input is not supported. {SPARSE_ADVICE}")
    kinds = {
        n: "number" if t.kind in "biufc" else _kind(frame[n]) for n, t in zip(names, dtypes, strict=True)
    }
    return choose_columns(kinds, source)


def _kind(column: Any) -> Kind:
    """Of a column whose dtype is not numeric. Numbers among a little text count, so the text is reported."""
    if column.dtype.kind in "Mm" or isinstance(column.dtype, pd.CategoricalDtype):
        return "other"
    sample = column.dropna().iloc[:_SAMPLE_ROWS].tolist()
    if sample and isinstance(sample[0], np.ndarray | list | tuple):
        return "vector" if np.asarray(sample[0]).dtype.kind in "biuf" else "other"
    if sample and _PRINTED_VECTOR.fullmatch(str(sample[0])):
        return "vector"
    like_numbers = sum(bool(_LIKE_A_NUMBER.fullmatch(str(value).strip())) for value in sample)
    return "number" if like_numbers and 2 * like_numbers >= len(sample) else "other"


def _matrix(frame: Any, choice: Choice) -> np.ndarray:
    if choice.is_vector:
        return _stack(frame[choice.features[0]])
    numbers = frame if tuple(frame) == choice.features else frame[list(choice.features)]
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biufc" for dtype in set(numbers.dtypes)):
        return numbers.to_numpy(np.result_type(*set(numbers.dtypes)))
    return np.column_stack([_floats(numbers[name]) for name in choice.features])


def _floats(column: Any) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    for row in np.flatnonzero(np.isnan(values) & column.notna().to_numpy()):
        if str(column.iloc[row]).strip().casefold() not in ("", "nan"):
            raise InputError(
                f"The column {column.name!r} holds {column.iloc[row]!r} at {column.index.name or 'index'} "
                f"{column.index[row]}, among numbers. Mend it, or name the features with {option('columns')}."
            )
    return values


def _stack(column: Any) -> np.ndarray:
    present = column.notna().to_numpy()
    try:
        vectors = np.array([_vector(cell) for cell in column[present]], ndmin=2)
    except ValueError:
        raise InputError(
            f"The vectors in the column {column.name!r} are not all numbers, of one length."
        ) from None
    if present.all():
        return vectors
    matrix = np.full((len(column), vectors.shape[1]), np.nan, np.result_type(vectors.dtype, np.float32))
    matrix[present] = vectors
    return matrix


def _vector(cell: Any) -> Any:
    """CSV holds a vector as its printed form."""
    return np.array(cell.strip("[] ").replace(",", " ").split(), float) if isinstance(cell, str) else cell


def _ids(frame: Any, choice: Choice) -> np.ndarray:
    return np.asarray(frame.index.to_flat_index() if choice.id is None else frame[choice.id])


def _ids_of_partitions(choice: Choice, *partitions: Any) -> np.ndarray:
    return as_ids(np.concatenate([_ids(part, choice) for part in partitions]))


def _block_of_partitions(
    choice: Choice, width: int, nodata: tuple[float, ...], *partitions: Any
) -> np.ndarray:
    matrix = _matrix(pd.concat(partitions) if len(partitions) > 1 else partitions[0], choice)
    if matrix.shape[1] == 0:  # no row here has a vector
        return np.full((len(matrix), width), np.nan, np.float32)
    if matrix.shape[1] != width:
        raise InputError(f"The vectors in the column {choice.features[0]!r} are not all of one length.")
    return blocks.as_block(matrix, nodata)
