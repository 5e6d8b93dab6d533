"""The files and row groups of a Parquet table, and reading columns of them."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.tasks import sealed
from hidegl_dask.reading.index import take
from hidegl_dask.reading.location import Location


@dataclass(frozen=True)
class RowGroup:
    file: Location
    number: int
    n_rows: int


@dataclass(frozen=True)
class Table:
    location: Location
    schema: Any
    groups: tuple[RowGroup, ...]  # in order, and none empty

    @property
    def sizes(self) -> list[int]:
        return [group.n_rows for group in self.groups]


def open_table(location: Location) -> Table:
    """Read the footers of a file, or of a folder's files in natural order: part.2 before part.10."""
    names = [name for name in location.files() if not re.search(r"(^|/)[._]|/$", name)]
    names = [name for name in names if re.search(r"(^|/)[^./]*$|\.(parquet|parq|pq)$", name, re.IGNORECASE)]
    # Spark and Hive may give no suffix, but beside files that have one, such a file is a README.
    names = [name for name in names if "." in name.rpartition("/")[2]] or names
    if not names:
        raise InputError(f"The folder {location} is not a Zarr store, and holds no Parquet files.")
    names.sort(key=lambda name: [int(run) if run.isdigit() else run for run in re.split("([0-9]+)", name)])
    with ThreadPoolExecutor(1 if location.is_local else 16) as pool:
        footers = list(pool.map(_footer, (location / name for name in names)))
    filled = [(schema, groups) for schema, groups in footers if groups]
    if not filled:
        raise InputError(f"{location} has no rows.")
    for schema, groups in filled:
        if odd := set(schema.names) ^ set(filled[0][0].names):
            raise InputError(
                f"{groups[0].file} and {filled[0][1][0].file} differ in the column {min(odd)!r}."
            )
    return Table(location, filled[0][0], tuple(group for _, groups in filled for group in groups))


def _footer(file: Location) -> tuple[Any, list[RowGroup]]:
    def read() -> tuple[Any, list[RowGroup]]:
        with file.open() as stream:
            parquet = pq.ParquetFile(stream)
        sizes = [parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups)]
        return parquet.schema_arrow, [
            RowGroup(file, number, size) for number, size in enumerate(sizes) if size
        ]

    return file.attempt(read)


def batches(groups: Sequence[RowGroup], names: Sequence[str], rows: int = 65_536) -> Iterator[Any]:
    """Some columns, a few rows at a time, on this thread alone."""
    for file, run in groupby(groups, key=lambda group: group.file):
        with pa.OSFile(file.url) if file.is_local else file.open() as stream:
            # An object store is asked for many small columns at once, rather than for each in turn.
            at_once = not file.is_local and len(names) > 1 and max(group.n_rows for group in groups) <= 2**17
            parquet = pq.ParquetFile(stream, buffer_size=max(2**16, 2**23 // len(names)), pre_buffer=at_once)
            yield from parquet.iter_batches(rows, [group.number for group in run], names, use_threads=False)


def attempt(groups: Sequence[RowGroup], action: Callable[[], Any]) -> Any:
    """Run `action`, blaming a failure on the file if there is just one, and else on its folder."""
    first, last = groups[0].file, groups[-1].file
    return (first if first is last else first.parent).attempt(action)


def read_values(groups: Sequence[RowGroup], name: str) -> np.ndarray:
    """A column as integers if it is all integers, and else as Python objects."""

    def values(column: Any) -> np.ndarray:
        if pa.types.is_integer(column.type) and not column.null_count:
            return column.to_numpy()
        is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        return column.to_numpy(zero_copy_only=False) if is_text else np.fromiter(column.to_pylist(), object)

    return attempt(groups, lambda: np.concatenate([values(batch[0]) for batch in batches(groups, [name])]))


def values_at(table: Table, name: str, rows: np.ndarray) -> np.ndarray:
    return take([sealed("column", read_values, [group], name) for group in table.groups], table.sizes, rows)


def filled_rows(
    table: Table, names: Sequence[str], key: str, blanks: Sequence[Any]
) -> tuple[list[int], dict[str, list[Any]]]:
    """The positions, and the columns `names`, of the rows that have a value under `key`."""
    import pyarrow.compute as pc

    def read(group: RowGroup, start: int) -> list[tuple[int, dict[str, Any]]]:
        found = []
        for batch in batches([group], names):
            filled = pc.indices_nonzero(pc.invert(pc.is_null(batch[key], nan_is_null=True)))
            rows = zip(filled.to_pylist(), batch.take(filled).to_pylist(), strict=True)
            found += [(start + offset, row) for offset, row in rows if row[key] not in ("", *blanks)]
            start += len(batch)
        return found

    starts = [start for start, _ in spans(table.sizes)]
    found = [
        row for g, s in zip(table.groups, starts, strict=True) for row in attempt([g], partial(read, g, s))
    ]
    return [position for position, _ in found], {name: [row[name] for _, row in found] for name in names}
