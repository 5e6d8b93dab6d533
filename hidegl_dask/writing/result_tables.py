"""A result as one Parquet or CSV file. Workers encode the parts, and one task joins them in order."""

import csv
import io
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from dask.delayed import Delayed

from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.tasks import fetch, sealed
from hidegl_dask.reading.csv_table import escape
from hidegl_dask.storage.location import Location
from hidegl_dask.storage.row_index import RowIndex
from hidegl_dask.writing.boxes import Box, Columns, boxes, slab_shape
from hidegl_dask.writing.staging import Staging
from hidegl_dask.writing.target import stamp

_FIRST = ("label", "confidence", "novelty")


def stage(staging: Staging, index: RowIndex, blocks: Sequence[Delayed], classes: np.ndarray) -> Location:
    parts = []
    for number, (box, *columns) in enumerate(_runs(index, blocks)):
        tabulate = partial(_tabulate, box, index.shape, _axes(index, box), classes)
        parts.append(sealed("write", _write_part, staging, number, tabulate, *columns))
    return fetch(sealed("join", _join, staging, *parts))[0]


def _runs(index: RowIndex, blocks: Sequence[Delayed]) -> Iterable[tuple[Any, ...]]:
    """Each part's box and columns. Ids may be long, so they go from their block straight into a part."""
    if index.ids is None:
        return boxes(index, blocks, slab_shape(index.shape), with_ids=False)
    return zip([(slice(*span),) for span in spans(index.sizes)], blocks, index.ids, strict=True)


def _axes(index: RowIndex, box: Box) -> dict[str, np.ndarray]:
    """The coordinates of a box of a cube, so that each line says where its pixel is."""
    if index.grid is None or len(index.dims) == 1:
        return {}
    coords, sides = index.grid.coords, dict(zip(index.dims, box, strict=True))
    return {
        dim: coords[dim]["data"][side] if dim in coords else np.arange(side.start, side.stop)
        for dim, side in sides.items()
    }


def _tabulate(
    box: Box, shape: tuple[int, ...], axes: dict[str, np.ndarray], classes: np.ndarray, columns: Columns
) -> pa.Table:
    first = int(np.ravel_multi_index([side.start for side in box], shape))
    flat = {name: values.ravel() for name, values in columns.items()}
    table = {"id": flat.pop("id")} if "id" in flat else {"row": first + np.arange(len(flat["label"]))}
    for dim, values in zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True):
        values = values.ravel()
        table[f"{dim}_" if dim in (*table, *flat) else dim] = (
            values.astype(str) if values.dtype == object else values
        )
    for name in (*_FIRST, *(name for name in flat if name not in _FIRST)):
        is_label = name.startswith("label")
        values = pa.array(flat[name], mask=flat[name] < 0 if is_label else np.isnan(flat[name]))
        table[name] = pa.array(classes.tolist()).take(values) if is_label else values
    return pa.table(table)


def _write_part(staging: Staging, number: int, tabulate: Any, columns: Columns, ids: Any = None) -> Location:
    table, part = (
        tabulate(columns if ids is None else {"id": ids, **columns}),
        staging.folder / f"part-{number}",
    )
    staging.put(
        part, _as_csv(table, header=number == 0) if staging.target.suffix == ".csv" else _as_arrow(table)
    )
    return part


def _as_arrow(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _as_csv(table: pa.Table, header: bool) -> bytes:
    needs_quotes = False
    for place, column in enumerate(table.columns):
        if pa.types.is_string(column.type):
            table = table.set_column(place, table.column_names[place], _escaped(column.combine_chunks()))
            needs_quotes |= bool(pc.any(pc.match_substring_regex(column, '[",;\t\r\n]')).as_py())
    names = io.StringIO()
    csv.writer(names, lineterminator="\n").writerows([map(escape, table.column_names)] if header else [])
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if needs_quotes else "none"
    )
    sink = io.BytesIO()
    pyarrow.csv.write_csv(table, sink, options)
    return names.getvalue().encode() + sink.getvalue()


def _escaped(column: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring_regex(column, r"^[^\pL\pN]")).as_py():
        return column
    coded = column.dictionary_encode()
    return pa.array(map(escape, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _join(staging: Staging, *parts: Location) -> Location:
    staging.check()
    whole = staging.folder / f"whole-{uuid4().hex}"  # a second run of this task has a file of its own

    def write() -> None:
        with whole.open("wb") as sink:
            if staging.target.suffix == ".csv":
                for part in parts:
                    sink.write(part.read_bytes())
            else:
                _join_parquet(parts, sink)

    staging.target.attempt(write, "write")
    return whole


def _join_parquet(parts: Sequence[Location], sink: Any) -> None:
    metadata = {name: str(value) for name, value in stamp("result").items()}
    schema = pa.ipc.open_stream(parts[0].read_bytes()).schema.with_metadata(metadata)
    labels = [name for name in schema.names if name.startswith("label")]
    with pq.ParquetWriter(sink, schema, use_dictionary=labels) as writer:
        for part in parts:
            writer.write_table(pa.ipc.open_stream(part.read_bytes()).read_all())
