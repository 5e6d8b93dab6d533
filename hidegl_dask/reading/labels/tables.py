"""A table of labels: a class on each line, and the row, id or coordinates that it belongs to."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.reading.csv_table import Header, Records, read_sheet
from hidegl_dask.reading.formats import reader
from hidegl_dask.reading.labels.arrays import count
from hidegl_dask.reading.labels.blanks import Blanks, is_blank
from hidegl_dask.reading.labels.classes import as_whole_numbers
from hidegl_dask.reading.labels.entries import Entries, Where, rows_at, rows_named, search, texts_of
from hidegl_dask.reading.scenes import has_geo, require_geo, scenes_of
from hidegl_dask.storage.row_index import RowIndex, take
from hidegl_dask.storage.source import Source, listed, option

# A role is "class", "row", "id", a dimension of the rows, or "shared NAME" for a column of the features.
Columns = Mapping[str, list[Any]]  # the labelled lines, by role

_SHARED = "shared "
_DEGREES = {"degrees east": ("long", "lng", "lon", "longitude"), "degrees north": ("lat", "latitude")}
_MOST_SHARED = 8
_FEWEST_MOVED = 3


def from_csv(source: Source, index: RowIndex, blanks: Blanks) -> Entries:
    def is_header(cells: list[str]) -> bool:
        return _roles(cells, source, index) is not None

    def find_header(head: Records) -> Header:
        first = head[0] if head else (1, [])
        return Header(*next((record for record in head if is_header(record[1])), first))

    sheet = read_sheet(source.locate(), is_header, find_header)
    roles = _require_roles(sheet.header.names, source, index)
    width = len(sheet.header.names)
    lines = [(number, cells + [""] * (width - len(cells))) for number, cells in sheet.rows()]
    blank = blanks.mask(np.array([cells[roles["class"]] for _, cells in lines], object))
    lines = [line for line, is_empty in zip(lines, blank, strict=True) if not is_empty]
    columns = {role: [cells[at] for _, cells in lines] for role, at in roles.items()}
    return replace(_entries(columns, index, blanks, lambda i: sheet.where(lines[i][0])), are_cells=True)


def from_parquet(source: Source, index: RowIndex, blanks: Blanks) -> Entries:
    from hidegl_dask.reading.parquet_table import filled_rows, open_table

    table = open_table(file := source.locate())
    header = table.schema.names
    roles = _require_roles(header, source, index)
    nested = {at for at, field in enumerate(table.schema) if field.type.num_fields}
    names = {role: header[at] for role, at in roles.items() if at not in nested or role == "class"}
    positions, filled = filled_rows(table, list(dict.fromkeys(names.values())), names["class"], blanks.mask)
    columns = {role: filled[name] for role, name in names.items()}
    return _entries(columns, index, blanks, lambda i: f"{file.name}, record {positions[i] + 1}")


def from_frame(source: Source, index: RowIndex, blanks: Blanks) -> Entries:
    frame = source.data
    frame = frame if frame.index.name in (None, *frame.columns) else frame.reset_index()
    roles = _require_roles(list(map(str, frame.columns)), source, index)
    frame = frame[~blanks.mask(np.asarray(frame.iloc[:, roles["class"]]))]
    columns = {role: frame.iloc[:, at].tolist() for role, at in roles.items()}
    return _entries(columns, index, blanks, lambda i: f"y.loc[{frame.index[i]}]")


def _roles(header: Sequence[str], source: Source, index: RowIndex) -> dict[str, int] | None:
    """The place of each column that we need, in the header's order; None if it is no header of labels."""
    names = [name.strip().casefold() for name in header]
    same_key = index.id_name if str(index.id_name).casefold() in names else None
    wanted = {"class": source.class_column or source.key or ("class" if "class" in names else "label")}
    wanted |= {"row": "row", "id": source.id_column or same_key or "id"}
    has_coordinates = index.grid and all(dim.casefold() in names for dim in index.dims)
    if has_coordinates and (len(index.dims) > 1 or not same_key):
        wanted |= {dim: dim for dim in index.dims}
    wanted |= _degree_roles(names, index)
    roles = {role: names.index(name.casefold()) for role, name in wanted.items() if name.casefold() in names}
    if "class" not in roles or len(roles) == 1 or (source.id_column and "id" not in roles):
        return None
    if len(index.dims) > 1 and "row" in roles and {"col", "column"} & set(names):
        raise InputError(
            f"`row` counts all the pixels, not lines of them. Give {listed(index.dims)} instead."
        )
    for at in roles.values():
        if names.count(names[at]) > 1:
            raise InputError(f"The labels have two columns named {header[at]!r}. Rename one.")
    taken = {"id", "class", "label", *(names[at] for at in roles.values())}
    shared = [
        name for name in index.columns or () if name.casefold() in names and name.casefold() not in taken
    ]
    roles |= {_SHARED + name: names.index(name.casefold()) for name in shared[:_MOST_SHARED]}
    return dict(sorted(roles.items(), key=lambda role: role[1]))


def _degree_roles(names: list[str], index: RowIndex) -> dict[str, str]:
    """Longitude and latitude, if the rows are a scene and the table names them in no more exact way."""
    found = {role: name for role, spellings in _DEGREES.items() for name in spellings if name in names}
    dims = {dim.casefold() for dim in index.dims}
    is_exact = "row" in names or (dims <= set(names) and not (dims <= set(found.values()) and has_geo()))
    is_on_earth = len(found) == 2 and any(scene.crs for scene in scenes_of(index))
    return found if is_on_earth and not is_exact else {}


def _require_roles(header: Sequence[str], source: Source, index: RowIndex) -> dict[str, int]:
    roles = _roles(header, source, index)
    if roles is None:
        table = source.locate() if source.is_path else "A table of labels"
        place = f"`{source.id_column or 'id'}`"
        place = place if len(index.dims) == 1 else f"the coordinates {listed(index.dims)}, or lon and lat"
        found = listed(repr(name[:40]) for name in header) or "none"
        raise InputError(
            f"{table} needs the columns `row` (from 0) or {place}, and "
            f"`{source.class_column or source.key or 'class'}`. It has: {found}.\n"
            f"Name others with {option('id_column')}, and {option('class_column')}."
        )
    return roles


def _entries(columns: Columns, index: RowIndex, blanks: Blanks, where: Where) -> Entries:
    classes = np.fromiter(columns["class"], object, len(columns["class"]))
    blanks.vet(count(classes))
    if columns.keys() >= _DEGREES.keys():
        require_geo("A table of longitudes and latitudes")
        return reader("labels.geometries:from_degrees")(
            *(columns[role] for role in _DEGREES), classes, index, where
        )
    rows = _find_rows(columns, index, where)
    for i in np.flatnonzero(rows < 0):
        raise InputError(f"{where(i)}: the class {classes[i]!r} has no row or id beside it.")
    for role in columns:
        if role.startswith(_SHARED):
            _check_shared(role.removeprefix(_SHARED), columns[role], rows, index, where)
    return Entries(rows, classes, where)


def _find_rows(columns: Columns, index: RowIndex, where: Where) -> np.ndarray:
    """The row that each line names, or -1. A line may name it in several ways, which must agree."""
    by_place, by_id, by_point = np.full((3, len(columns["class"])), -1)
    has_ids = "id" in columns and (index.ids is not None or not columns.keys() & {"row", *index.dims})
    # The tables that we write begin so. Their ids still hold when the features are put in another order.
    is_ours = has_ids and list(columns)[:2] == ["row", "id"]

    def filled(role: str) -> tuple[list[int], list[Any], Where]:
        lines = [i for i, cell in enumerate(columns[role]) if not is_blank(cell)]
        return lines, [columns[role][i] for i in lines], lambda i: where(lines[i])

    if "row" in columns:
        lines, cells, at = filled("row")
        with suppress(*[InputError] * is_ours):  # the features may have lost rows too
            by_place[lines] = rows_at(list(map(_number, cells)), index, at)
    if has_ids:
        lines, cells, at = filled("id")
        ids = (index.id_dtype != "object" and as_whole_numbers(cells)) or cells
        by_id[lines] = rows_named(np.array(ids, dtype=object), index, at, by_place[lines].tolist())
    if index.grid and index.dims != ("row",) and columns.keys() >= set(index.dims):
        lines, _, at = filled(index.dims[0])
        points = {dim: [columns[dim][i] for i in lines] for dim in index.dims}
        by_point[lines] = reader("labels.rasters:rows_at_points")(points, index, at)

    moved = np.flatnonzero((by_place >= 0) & (by_id >= 0) & (by_place != by_id))
    stored = index.ids_of(by_place[moved]) if is_ours and len(moved) >= _FEWEST_MOVED else None
    for place, i in enumerate(moved):
        if stored is None or _is_damaged(columns["id"][i], stored[place]):
            raise InputError(
                f"{where(i)}: the id {columns['id'][i]!r} is not that of row {columns['row'][i]}. "
                "Mend it, or delete whichever of the two columns is wrong."
            )
    rows = by_place.copy()
    rows[by_id >= 0] = by_id[by_id >= 0]
    for i in np.flatnonzero((rows >= 0) & (by_point >= 0) & (rows != by_point)):
        raise InputError(
            f"{where(i)} names row {index.positions(rows[i])}, but its {listed(index.dims)} lie at row "
            f"{index.positions(by_point[i])}. Delete whichever columns are wrong."
        )
    return np.maximum(rows, by_point)


def _is_damaged(given: Any, stored: Any) -> bool:
    """A spreadsheet turns the id 007 into 7, and rounds long ones."""
    try:
        return f"{float(given):.14e}" == f"{float(stored):.14e}"
    except ValueError:
        return False


def _check_shared(name: str, cells: list[Any], rows: np.ndarray, index: RowIndex, where: Where) -> None:
    """A tool may export its own task numbers as `id`, beside the column that really names the rows."""
    given = texts_of(np.fromiter(cells, object, len(cells)))
    is_key = all(isinstance(cell, str | int) for cell in cells) and len(set(given)) >= len(set(rows.tolist()))
    if not (is_key and index.columns):
        return
    column = index.columns[name]()
    stored = texts_of(take(*column, rows))
    differ = {text: i for i, text in enumerate(given) if text and text != stored[i]}
    found = search(column, list(differ)) if differ else {}
    # A column that only shares a name has values of its own, or ones that many rows have.
    if 2 * len(found) > len(differ) and all(len(places) == 1 for places in found.values()):
        i = min(differ[text] for text in found)
        raise InputError(
            f"{where(i)} names row {index.positions(rows[i])}, but its {name} {given[i]!r} is that of row "
            f"{index.positions(found[given[i]][0])}. Delete that column, or match by it with "
            f"{option('id_column', name)}."
        )


def _number(cell: Any) -> Any:
    # "1.000" is not taken for 1: it is a thousand in much of Europe. R writes row 100000 as 1e+05.
    match = re.fullmatch(r"([-+]?\d{1,30})(?:[.,]00?|e\+(\d\d))?", cell) if isinstance(cell, str) else None
    return int(match[1]) * 10 ** int(match[2] or 0) if match else cell
