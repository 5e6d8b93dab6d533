"""Features in Parquet: one column of vectors, or many columns of numbers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.passes import partition
from hidegl_dask.passes.tasks import sealed
from hidegl_dask.reading import blocks
from hidegl_dask.reading.arrays import no_data_values
from hidegl_dask.reading.columns import Choice, Kind, check_distinct, choose_columns
from hidegl_dask.reading.features import Features
from hidegl_dask.reading.ids import as_ids, ids_dtype
from hidegl_dask.reading.index import RowIndex
from hidegl_dask.reading.parquet_files import (
    RowGroup,
    Table,
    attempt,
    batches,
    open_table,
    read_values,
    values_at,
)
from hidegl_dask.reading.source import Source

# Parquet decodes a list with several times its size in bookkeeping; this much stays in the CPU's cache.
_BATCH_VALUES = 2**19


def open_parquet(source: Source, block_bytes: int, load_bytes: int) -> Features:
    table, nodata = open_table(source.locate()), no_data_values(source)
    choice = _choose(table, source)
    width, dtype = attempt(table.groups, lambda: _first_row(table, choice))
    row_bytes = width * dtype.itemsize
    limit = partition.rows_per_block(row_bytes, block_bytes)
    run_sizes = partition.merge(table.sizes, limit)
    runs = partition.grouped(table.groups, table.sizes, run_sizes)
    sizes = partition.block_sizes(run_sizes, limit)
    # A row group that is too large to hold is read in strips, each decoded from the group's start.
    strips = [partition.merge(partition.split(size, limit), load_bytes // row_bytes) for size in run_sizes]
    load_sizes = [size for parts in strips for size in parts]

    def make_blocks() -> list[Delayed]:
        read = partial(_read_rows, choice, width, nodata)
        pairs = zip(runs, strips, strict=True)
        loads = [sealed("read", read, run, *span) for run, parts in pairs for span in partition.spans(parts)]
        return blocks.cut(loads, load_sizes, sizes)

    index = RowIndex(sizes)
    if choice.id is not None:
        kind = table.schema.field(choice.id).type
        id_dtype = ids_dtype(str(kind) if pa.types.is_integer(kind) else object)
        ids = [sealed("ids", _read_ids, run, choice.id, id_dtype) for run in runs]
        index = RowIndex(sizes, tuple(blocks.cut(ids, run_sizes, sizes)), id_dtype)
    slow = f"Row groups of {max(run_sizes):,} rows are decoded several times. Smaller ones would be faster."
    return Features(
        index,
        width,
        make_blocks,
        task_bytes=max(load_sizes) * row_bytes + block_bytes,
        feature_names=choice.feature_names,
        store=table.location,
        remarks=(*choice.remarks, slow) if len(load_sizes) > len(runs) else choice.remarks,
    )


def column_reader(source: Source) -> tuple[list[str], Callable[[str, np.ndarray], np.ndarray]]:
    table = open_table(source.locate())
    return table.schema.names, partial(values_at, table)


def _is_number(kind: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _kind(kind: Any) -> Kind:
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return "vector" if _is_number(kind.value_type) else "other"
    return "number" if _is_number(kind) else "other"


def _choose(table: Table, source: Source) -> Choice:
    """pandas keeps a frame's index in a column. Unnamed integers may start again in each file."""
    check_distinct(table.schema.names)
    kinds = {field.name: _kind(field.type) for field in table.schema}
    kept = [
        name for name in (table.schema.pandas_metadata or {}).get("index_columns", ()) if name in list(kinds)
    ]
    for name in kept:
        if name.startswith("__") and kinds[name] == "number" and name != source.id_column:
            del kinds[name]
    return choose_columns(kinds, source, next((name for name in kept if name in kinds), None))


def _first_row(table: Table, choice: Choice) -> tuple[int, np.dtype]:
    """The number of features and their type. A list column says its length only in its values."""
    empty = pa.RecordBatch.from_pylist([], table.schema)
    for batch in batches(table.groups, choice.features, rows=64) if choice.is_vector else [empty]:
        matrix = _matrix(batch, choice, width=None)
        if matrix.shape[1]:
            return matrix.shape[1], matrix.dtype
    raise InputError(f"The column {choice.features[0]!r} of {table.location} holds no vectors.")


def _read_rows(
    choice: Choice, width: int, nodata: tuple[float, ...], groups: Sequence[RowGroup], start: int, stop: int
) -> np.ndarray:
    batch_rows = max(_BATCH_VALUES // width, 1 if choice.is_vector else 4096)

    def read() -> np.ndarray:
        rows, end = None, 0
        for batch in batches(groups, choice.features, batch_rows):
            first, end = end, end + len(batch)
            if end <= start:
                continue
            matrix = _matrix(batch, choice, width)[max(start - first, 0) : stop - first]
            rows = np.empty((stop - start, width), matrix.dtype) if rows is None else rows
            rows = rows.astype(np.result_type(rows, matrix), copy=False)  # a null turns integers into floats
            rows[max(first - start, 0) : end - start] = matrix
            if end >= stop:
                return rows
        raise ValueError("it has changed since it was opened.")

    return blocks.as_block(attempt(groups, read), nodata)


def _matrix(batch: Any, choice: Choice, width: int | None) -> np.ndarray:
    if not choice.is_vector:
        return np.array([_numbers(batch[name]) for name in choice.features]).T
    vectors = getattr(batch[0], "storage", batch[0])
    lengths = vectors.value_lengths().fill_null(0).to_numpy()
    width = int(lengths.max()) if width is None else width
    present = lengths > 0
    for length in lengths[present & (lengths != width)]:
        raise InputError(
            f"The column {choice.features[0]!r} has vectors of both {width} and {length} numbers."
        )
    values = _numbers(vectors.flatten()).reshape(present.sum(), width)
    if present.all():
        return values
    matrix = np.full((len(vectors), width), np.nan, np.result_type(values, np.float32))
    matrix[present] = values
    return matrix


def _numbers(column: Any) -> np.ndarray:
    """Nulls become NaN."""
    if pa.types.is_decimal(column.type) or pa.types.is_null(column.type) or pa.types.is_boolean(column.type):
        column = column.cast(pa.float32() if pa.types.is_boolean(column.type) else pa.float64())
    return column.to_numpy(zero_copy_only=False)


def _read_ids(groups: Sequence[RowGroup], name: str, dtype: str) -> np.ndarray:
    values = read_values(groups, name)
    if dtype != "object" and values.dtype == object:
        raise InputError(
            f"Some rows of {groups[0].file} have no {name!r}. Fill it in, or choose another id column."
        )
    return as_ids(values.astype(dtype, copy=False))
