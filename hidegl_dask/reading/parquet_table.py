"""A Parquet file or folder: which files make the table, in what order, and reading columns of them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.tasks import sealed
from hidegl_dask.reading.formats import natural_order
from hidegl_dask.storage.location import Location, Snapshot
from hidegl_dask.storage.source import listed

T = TypeVar("T")

_SUFFIX = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)
_EXTENSIONS = re.compile(r"(\.[a-zA-Z]\w*)+$")
# What Spark, Hive and pyarrow skip. A folder such as _year=2020 is a partition.
_HIDDEN = re.compile(r"(^|/)(\.|_[^=/]*(/|$))")
_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


@dataclass(frozen=True)
class RowGroup:
    file: Snapshot
    number: int
    n_rows: int
    partition: dict[str, Any]  # the columns that a Hive path such as year=2020/ stands for
    ranges: dict[str, range]  # an index that pandas only described, from this group on


@dataclass(frozen=True)
class Part:
    groups: list[RowGroup]  # none empty
    schema: Any
    footer: Any


@dataclass(frozen=True)
class Table:
    snapshot: Snapshot
    schema: Any  # with the columns that partitions and ranges stand for
    parts: list[Part]
    index: list[str]  # the columns that hold a data frame's index
    remarks: tuple[str, ...]

    @property
    def groups(self) -> list[RowGroup]:
        return [group for part in self.parts for group in part.groups]

    @property
    def sizes(self) -> list[int]:
        return [group.n_rows for group in self.groups]

    def column(self, name: str) -> tuple[list[Any], list[int]]:
        return [sealed("column", read_values, [group], name) for group in self.groups], self.sizes


def open_table(location: Location) -> Table:
    """Read the footers of a file, or of all of a folder's Parquet files."""
    snapshot = Snapshot(location)
    names, remarks = _part_names(snapshot)
    partitions = _partitions(names)
    parts = location.map(lambda pair: _open_part(snapshot, *pair), zip(names, partitions, strict=True))
    parts = [part for part in parts if part.groups]
    if not parts:
        raise InputError(f"{location} has no rows.")
    everywhere = set.intersection(*(set(part.schema.names) for part in parts))
    for part in parts:
        for name in set(part.schema.names) - everywhere:
            if not _UNNAMED_INDEX.fullmatch(name):
                other = next(each for each in parts if name not in each.schema.names)
                files = [each.groups[0].file.location for each in (part, other)]
                raise InputError(f"{files[0]} and {files[1]} differ in the column {name!r}.")

    def typed(field: Any) -> Any:
        """A file in which a column is empty may not know its type."""
        others = (part.schema.field(field.name) for part in parts if field.type == pa.null())
        return next((other for other in others if other.type != pa.null()), field)

    fields = [typed(field) for field in parts[0].schema if field.name in everywhere]
    fields += [field for field in pa.Table.from_pylist(partitions).schema if field.name not in everywhere]
    described = [*_described_index(parts[0].schema), *parts[0].groups[0].ranges]
    index = [f.name for f in fields if f.name in described or _UNNAMED_INDEX.fullmatch(f.name)]
    return Table(snapshot, pa.schema(fields), parts, index, remarks)


def _described_index(schema: Any) -> list[Any]:
    return (schema.pandas_metadata or {}).get("index_columns", [])


def _part_names(snapshot: Snapshot) -> tuple[list[str], tuple[str, ...]]:
    """Every file that is Parquet, whatever its name, and a remark on what else could be data."""
    folder = snapshot.location
    if "" in snapshot.stamps:
        return [""], ()
    _refuse_versioned(folder, list(snapshot.stamps))
    visible = [name for name in snapshot.stamps if not _HIDDEN.search(name)]
    found = folder.map(lambda name: _SUFFIX.search(name) or _starts_as_parquet(snapshot, name), visible)
    names = [name for name, is_part in zip(visible, found, strict=True) if is_part]
    if not names:
        raise InputError(f"The folder {folder} is not a Zarr store, and holds no Parquet files.")
    others = sorted(set(visible) - set(names))
    numbered = {pattern for pattern in map(_pattern, names) if "0" in pattern}
    for name in others:
        if _pattern(name) in numbered and not name.endswith((".crc", ".json", ".md5")):
            raise InputError(f"{folder / name} is named like a part, but is not Parquet. Mend or move it.")
    others += [name for name in snapshot.stamps if _HIDDEN.search(name) and _SUFFIX.search(name)]
    return _in_order(names), (f"Files not read as parts of the table: {listed(others)}.",) if others else ()


def _starts_as_parquet(snapshot: Snapshot, name: str) -> bool:
    is_empty = snapshot.stamps[name].startswith("0 ")
    return not is_empty and (snapshot.location / name).read_bytes(0, 4) == b"PAR1"


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "0", _EXTENSIONS.sub("", name.rpartition("/")[2]))


def _refuse_versioned(folder: Location, names: list[str]) -> None:
    """The files of such a table include deleted and superseded rows; only its log says which are live."""
    kinds = [kind for log, kind in _LOGS.items() if any(log in name.split("/") for name in names)]
    kinds += ["Iceberg" for name in names if re.search(r"(^|/)metadata/.*\.metadata\.json(\.gz)?$", name)]
    inner = folder
    for above in folder.parents():  # from a partition, or from Iceberg's data folder, up to the table
        if inner.name == "data" and any(".metadata.json" in name for name in (above / "metadata").children()):
            kinds.append("Iceberg")
        if "=" not in inner.name:
            break
        kinds += [kind for log, kind in _LOGS.items() if above.holds(log)]
        inner = above
    for kind in kinds:
        raise InputError(
            f"{folder} belongs to a table in {kind} format, whose files may hold deleted rows. "
            f"Export it to plain Parquet, or read it with {kind}'s own library and pass the data frame."
        )


def _in_order(names: list[str]) -> list[str]:
    """part.2 comes before part.10. Names that are padded to one length, in hex too, sort as plain text."""
    lengths: dict[str, set[int]] = {}

    def steps(name: str) -> list[tuple[str, str]]:
        path = name.split("/")
        return [("/".join(path[:depth]), step) for depth, step in enumerate(path)]

    for folder, step in (pair for name in names for pair in steps(name)):
        lengths.setdefault(folder, set()).add(len(_EXTENSIONS.sub("", step)))
    return sorted(
        names, key=lambda n: [[s] if len(lengths[f]) == 1 else natural_order(s) for f, s in steps(n)]
    )


def _partitions(names: list[str]) -> list[dict[str, Any]]:
    keys = dict.fromkeys(key for name in names for key in re.findall(r"([^/=]+)=[^/]*/", name))
    if not keys:
        return [{}] * len(names)
    import pyarrow.dataset as ds

    hive = ds.HivePartitioning(pa.schema([(key, pa.string()) for key in keys]))
    found = [dict.fromkeys(keys) | ds.get_partition_keys(hive.parse(name)) for name in names]
    for key in keys:  # 007 stays text
        if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", each[key] or "0") for each in found):
            found = [each | {key: each[key] and int(each[key])} for each in found]
    return found


def _open_part(snapshot: Snapshot, name: str, partition: dict[str, Any]) -> Part:
    file = Snapshot(snapshot.location / name, {"": snapshot.stamps[name]})

    def read() -> Part:
        with file.location.open() as stream:
            parquet = pq.ParquetFile(stream)
        schema, footer = parquet.schema_arrow, parquet.metadata
        own = {key: value for key, value in partition.items() if key not in schema.names}
        ranges = {}
        for index in _described_index(schema):
            if not isinstance(index, dict):
                continue
            column = str(index["name"] or "__index_level_0__")
            numbers = range(index["start"], index["stop"], index["step"])
            # A tool that filters a file may leave the description as it was.
            if len(numbers) == footer.num_rows and column not in schema.names:
                ranges[column], schema = numbers, schema.append(pa.field(column, pa.int64()))
        sizes = [footer.row_group(number).num_rows for number in range(footer.num_row_groups)]
        groups = [
            RowGroup(file, number, stop - start, own, {key: each[start:] for key, each in ranges.items()})
            for number, (start, stop) in enumerate(spans(sizes))
            if stop > start
        ]
        return Part(groups, schema, footer)

    return file.location.attempt(read)


def batches(groups: Sequence[RowGroup], names: Sequence[str], rows: int = 65_536) -> Iterator[Any]:
    """Some columns, a few rows at a time, on this thread alone. Use it within `attempt`."""
    for snapshot, same_file in groupby(groups, key=lambda group: group.file):
        file, run = snapshot.location, list(same_file)
        partition, ranges, done = run[0].partition, run[0].ranges, 0
        stored = [name for name in names if name not in partition and name not in ranges]
        with pa.OSFile(file.url) if file.is_local else file.open() as stream:
            # An object store is asked for many small columns at once, rather than for each in turn.
            at_once = not file.is_local and len(names) > 1 and max(group.n_rows for group in run) <= 2**17
            buffer = max(2**16, 2**23 // len(names))
            parquet = pq.ParquetFile(
                stream, buffer_size=buffer, pre_buffer=at_once, page_checksum_verification=True
            )
            for batch in parquet.iter_batches(
                rows, [group.number for group in run], stored, use_threads=False
            ):
                for name in partition.keys() & names:
                    batch = batch.append_column(name, pa.repeat(partition[name], len(batch)))
                for name in ranges.keys() & names:
                    numbers = ranges[name].start + ranges[name].step * np.arange(done, done + len(batch))
                    batch = batch.append_column(name, pa.array(numbers))
                done += len(batch)
                yield batch


def attempt(groups: Sequence[RowGroup], action: Callable[[], T]) -> T:
    """Run `action`, and check that the files are as they were. A failure names the file, or its folder."""
    first, last = groups[0].file.location, groups[-1].file.location
    try:
        return (first if first is last else first.parent).attempt(action)
    finally:
        for file in dict.fromkeys(group.file for group in groups):
            file.check()


def window(
    groups: Sequence[RowGroup], names: Sequence[str], rows: int, start: int, stop: int
) -> Iterator[Any]:
    """`batches` of the rows from `start` to `stop`. A row group can only be decoded from its beginning."""
    end = 0
    for batch in batches(groups, names, rows):
        first, end = end, end + len(batch)
        if end > start:
            yield batch[max(start - first, 0) : stop - first]
        if end >= stop:
            return


def read_values(groups: Sequence[RowGroup], name: str, start: int = 0, stop: int = 2**62) -> np.ndarray:
    """A column as integers if it is all integers, and else as Python objects."""

    def values(column: Any) -> np.ndarray:
        if pa.types.is_integer(column.type) and not column.null_count:
            return column.to_numpy()
        is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        return column.to_numpy(zero_copy_only=False) if is_text else np.fromiter(column.to_pylist(), object)

    def read() -> np.ndarray:
        found = window(groups, [name], min(stop, 2**14), start, stop)
        return np.concatenate([values(batch[name]) for batch in found])

    return attempt(groups, read)


def filled_rows(table: Table, names: Sequence[str], key: str, is_blank: Callable) -> tuple[list[int], Any]:
    """The positions, and the columns `names`, of the rows whose value under `key` is not blank."""

    def read(group: RowGroup, start: int) -> list[tuple[np.ndarray, Any]]:
        found = []
        for batch in batches([group], names):
            filled = np.flatnonzero(~is_blank(batch[key].to_numpy(zero_copy_only=False)))
            found.append((start + filled, batch.take(filled)))
            start += len(batch)
        return found

    pairs = zip(table.groups, spans(table.sizes), strict=True)
    found = [each for group, (start, _) in pairs for each in attempt([group], partial(read, group, start))]
    columns = {name: [value for _, batch in found for value in batch[name].to_pylist()] for name in names}
    return np.concatenate([positions for positions, _ in found]).tolist(), columns
