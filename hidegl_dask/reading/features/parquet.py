"""Features in Parquet: one column of vectors, or many columns of numbers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.passes import partition
from hidegl_dask.passes.tasks import sealed
from hidegl_dask.reading.features import blocks, columns
from hidegl_dask.reading.features.blocks import Features, Request
from hidegl_dask.reading.features.columns import Choice, Kind
from hidegl_dask.reading.parquet_table import Part, RowGroup, Table, attempt, open_table, read_values, window
from hidegl_dask.storage.row_index import RowIndex, as_ids
from hidegl_dask.storage.source import Source, as_tuple

# Parquet decodes a list with several times its size in bookkeeping; this much stays in the CPU's cache.
_BATCH_VALUES = 2**19
_SAMPLE_ROWS = 64
_FRACTION = re.compile(r"-?\d+\.\d+([eE][-+]?\d+)?")


def open_parquet(source: Source, request: Request) -> Features:
    table = open_table(source.locate())
    columns.check_distinct(table.schema.names)
    asked = (source.id_column, *as_tuple(source.columns))
    kinds = {f.name: _kind(table, f) for f in table.schema if f.name not in table.index or f.name in asked}
    choice = columns.choose_columns(kinds, source, request)
    keys = [choice.id] if choice.id else _index_that_names_rows(table)
    id_dtype = _id_dtype(table, keys)
    some_ids = _read_ids(keys, id_dtype, table.groups[:1], 0, 1024) if keys else ()

    width, dtype = attempt(table.groups[:1], lambda: _first_row(table, choice))
    row_bytes = width * dtype.itemsize
    limit = request.block_rows(row_bytes, some_ids)
    run_sizes = partition.merge(table.sizes, limit)
    runs = partition.grouped(table.groups, table.sizes, run_sizes)
    sizes = partition.block_sizes(run_sizes, limit)

    def strips(most_rows: int) -> list[tuple[int, ...]]:
        """A row group that is too large to hold is read in strips, each decoded from the group's start."""
        return [partition.merge(partition.split(size, limit), most_rows) for size in run_sizes]

    def load(name: str, read: Callable, strips: list[tuple[int, ...]]) -> list[Delayed]:
        pairs = zip(runs, strips, strict=True)
        loads = [sealed(name, read, run, *span) for run, parts in pairs for span in partition.spans(parts)]
        return blocks.cut(loads, [size for parts in strips for size in parts], sizes)

    others = {name: partial(table.column, name) for name in table.schema.names if not name.startswith("__")}
    index = RowIndex(sizes, columns=others, is_frame=True)
    if keys:
        few = strips(request.load_bytes // 8 // blocks.id_bytes(some_ids))
        ids = tuple(load("ids", partial(_read_ids, keys, id_dtype), few))
        id_name = keys[0] if len(keys) == 1 and keys[0] in others else None
        index = replace(index, ids=ids, id_dtype=id_dtype, id_name=id_name)

    loads = strips(request.load_bytes // row_bytes)
    slow = f"Row groups of {max(run_sizes):,} rows are decoded several times. Smaller ones would be faster."
    remarks = (*table.remarks, *choice.remarks, *([slow] if max(map(len, loads)) > 1 else []))
    return Features(
        index,
        make_blocks=lambda: load("read", partial(_read_rows, choice, width, request.nodata), loads),
        task_bytes=max(map(max, loads)) * row_bytes + request.block_bytes,
        store=table.snapshot.location,
        files=(table.snapshot,),
        **replace(choice, remarks=remarks).described(width),
    )


def _index_that_names_rows(table: Table) -> list[str]:
    """The columns of a data frame's index; none if it only counts, and only the first if that is enough."""
    if not table.index:
        return []
    name = table.index[0]
    is_numbered = name.startswith("__") and pa.types.is_integer(table.schema.field(name).type)
    first = read_values(table.groups[:1], name, 0, 2**20 if is_numbered else 1024)
    if len(table.index) > 1 and len(set(first.tolist())) < len(first):
        return table.index
    if not is_numbered:
        return [name]
    extents = [_extent(part, group, name) for part in table.parts for group in part.groups]
    return [name] if columns.index_names_rows(extents, bool((first[1:] >= first[:-1]).all())) else []


def _extent(part: Part, group: RowGroup, name: str) -> tuple[int, int, int]:
    """The number of rows in a group, and the least and greatest of a column of integers."""
    if name in group.ranges:
        ends: Any = group.ranges[name][0], group.ranges[name][group.n_rows - 1]
    else:
        known = part.footer.row_group(group.number).column(part.footer.schema.names.index(name)).statistics
        ends = (known.min, known.max) if known and known.has_min_max else read_values([group], name)
    return group.n_rows, min(ends), max(ends)


def _id_dtype(table: Table, keys: list[str]) -> str:
    kinds = [table.schema.field(name).type for name in keys]
    is_integer = len(kinds) == 1 and pa.types.is_integer(kinds[0])
    return as_ids(np.empty(0, str(kinds[0]) if is_integer else object)).dtype.name


def _is_number(kind: Any) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _is_list(kind: Any) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _holds_vectors(kind: Any) -> bool:
    """At any depth of records, maps and lists."""
    if pa.types.is_map(kind):
        return pa.types.is_floating(kind.item_type)
    inner = [kind.field(number).type for number in range(kind.num_fields)]
    return (_is_list(kind) and _is_number(inner[0])) or any(map(_holds_vectors, inner))


def _kind(table: Table, column: Any) -> Kind:
    kind, group = getattr(column.type, "storage_type", column.type), table.groups[0]
    if pa.types.is_integer(kind) and len(table.schema) > 1 and column.name == table.schema[0].name:
        sample = read_values(table.groups[:_SAMPLE_ROWS], column.name, 0, _SAMPLE_ROWS)
        return "spare" if columns.counts_rows(sample) else "number"
    if _is_number(kind) or pa.types.is_null(kind):
        return "spare" if column.name in group.partition or pa.types.is_null(kind) else "number"
    if _is_list(kind) and _is_number(kind.value_type):
        return "vector"
    if kind.num_fields:
        return "coded" if _holds_vectors(kind) or columns.is_vector_name(column.name) else "other"
    if column.name in group.partition or not re.search("string|binary", str(kind)):
        return "other"
    cells = _some_cells(table, column.name, 8 if "binary" in str(kind) else _SAMPLE_ROWS)
    if columns.codes_vectors(column.name, cells):
        return "coded"
    is_fractions = "string" in str(kind) and cells and all(map(_FRACTION.fullmatch, cells))
    return "number" if is_fractions and not pa.types.is_dictionary(kind) else "other"


def _some_cells(table: Table, name: str, count: int) -> list[Any]:
    """The first filled cells of a column, if any lie near its start."""

    def read() -> list[Any]:
        filled = (batch[name].drop_null() for batch in window(table.groups, [name], count, 0, 2**16))
        return next((cells.to_pylist() for cells in filled if len(cells)), [])

    return table.snapshot.location.attempt(read)


def _first_row(table: Table, choice: Choice) -> tuple[int, np.dtype]:
    """The number of features and their type. A list column says its length only in its values."""
    if not choice.is_vector:
        empty = [_numbers(pa.array([], table.schema.field(name).type)) for name in choice.features]
        return len(empty), np.result_type(*{values.dtype for values in empty})
    for batch in window(table.groups, choice.features, _SAMPLE_ROWS, 0, sum(table.sizes)):
        if (matrix := _vectors(batch, width=None)).shape[1]:
            return matrix.shape[1], matrix.dtype
    raise InputError(f"The column {choice.features[0]!r} of {table.snapshot.location} holds no vectors.")


def _read_rows(
    choice: Choice, width: int, nodata: tuple[float, ...], groups: Sequence[RowGroup], start: int, stop: int
) -> np.ndarray:
    batch_rows = max(_BATCH_VALUES // width, 1 if choice.is_vector else 4096)

    def matrix_of(batch: Any) -> np.ndarray:
        if choice.is_vector:
            return blocks.as_block(_vectors(batch, width), nodata)
        numbers = [_numbers(batch[name]) for name in choice.features]
        return np.array([blocks.as_block(column, nodata) for column in numbers] if nodata else numbers).T

    def read() -> np.ndarray:
        rows, end = None, 0
        for matrix in map(matrix_of, window(groups, choice.features, batch_rows, start, stop)):
            rows = np.empty((stop - start, width), matrix.dtype) if rows is None else rows
            rows = rows.astype(np.result_type(rows, matrix), copy=False)  # a null turns integers into floats
            rows[end : end + len(matrix)] = matrix
            end += len(matrix)
        if rows is None or end < len(rows):
            raise ValueError("it has fewer rows than its footer says.")
        return rows

    return blocks.as_block(attempt(groups, read))


def _vectors(batch: Any, width: int | None) -> np.ndarray:
    vectors = getattr(batch[0], "storage", batch[0])
    if pa.types.is_null(vectors.type):
        return np.full((len(vectors), width or 0), np.nan, np.float32)
    lengths = vectors.value_lengths().fill_null(0).to_numpy()
    width = int(lengths.max()) if width is None else width
    present = lengths > 0
    for length in lengths[present & (lengths != width)]:
        raise InputError(
            f"The column {batch.schema.names[0]!r} has vectors of both {width} and {length} numbers."
        )
    return blocks.with_gaps(_numbers(vectors.flatten()).reshape(present.sum(), width), present)


def _numbers(column: Any) -> np.ndarray:
    """Nulls become NaN."""
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        column = column.cast(pa.float32() if pa.types.is_boolean(column.type) else pa.float64())
    return column.to_numpy(zero_copy_only=False)


def _read_ids(keys: list[str], dtype: str, groups: Sequence[RowGroup], start: int, stop: int) -> np.ndarray:
    values, *levels = (read_values(groups, name, start, stop) for name in keys)
    if levels:  # as pandas shows a MultiIndex
        values = np.fromiter(zip(*(each.tolist() for each in (values, *levels)), strict=True), object)
    if dtype != "object" and values.dtype == object:
        file = groups[0].file.location
        raise InputError(f"Some rows of {file} have no {keys[0]!r}. Fill it in, or choose another id column.")
    return as_ids(values.astype(dtype, copy=False))
