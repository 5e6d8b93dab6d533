"""A table of labels: `class`, and either `row`, `id` or a cube's coordinates."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from unicodedata import normalize

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.reading import spreadsheets
from hidegl_dask.reading.index import RowIndex
from hidegl_dask.reading.label_arrays import is_blank
from hidegl_dask.reading.label_entries import Entries, Where, rows_at, rows_named
from hidegl_dask.reading.source import Source, as_tuple, listed

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?")

Columns = dict[str, list[Any]]  # the labelled lines, by role: "class", "row", "id" or a dimension


def from_csv(source: Source, index: RowIndex) -> Entries:
    file = source.locate()
    lines = spreadsheets.read_lines(file)
    first, delimiter, roles = _find_header(lines, source, index)
    body = spreadsheets.records(file, lines, first, delimiter)
    header, blanks = next(body)[1], {"", *map(str, as_tuple(source.nodata))}
    kept = {}
    for number, cells in body:
        if cells == header or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        _check_cells(cells, len(header), delimiter, f"{file.name}, line {number}")
        cells += [""] * (len(header) - len(cells))
        if cells[roles["class"]] not in blanks:
            kept[number] = cells
    columns = {role: [cells[at] for cells in kept.values()] for role, at in roles.items()}
    # Keyboards compose an accented letter in two ways, which look the same.
    first_spelling: dict[str, str] = {}
    columns["class"] = [first_spelling.setdefault(normalize("NFC", name), name) for name in columns["class"]]
    numbers = list(kept)
    return replace(_entries(columns, index, lambda i: f"{file.name}, line {numbers[i]}"), are_cells=True)


def from_parquet(source: Source, index: RowIndex) -> Entries:
    from hidegl_dask.reading.parquet_files import filled_rows, open_table

    table = open_table(source.locate())
    header = table.schema.names
    names = {role: header[at] for role, at in _require_roles(header, source, index).items()}
    positions, filled = filled_rows(table, list(names.values()), names["class"], as_tuple(source.nodata))
    columns = {role: filled[name] for role, name in names.items()}
    return _entries(columns, index, lambda i: f"{table.location.name}, record {positions[i] + 1}")


def from_frame(source: Source, index: RowIndex) -> Entries:
    frame = source.data if source.data.index.name is None else source.data.reset_index()
    roles = _require_roles(list(map(str, frame.columns)), source, index)
    classes = frame.iloc[:, roles["class"]]
    frame = frame[classes.notna() & ~classes.isin(["", *as_tuple(source.nodata)])]
    columns = {role: frame.iloc[:, at].tolist() for role, at in roles.items()}
    return _entries(columns, index, lambda i: f"y.loc[{frame.index[i]}]")


def as_whole_numbers(values: Sequence[Any]) -> list[int] | None:
    """The integers that these texts spell, if nothing is lost by it: "7" and "7.0", but not "007"."""
    matches = [_WHOLE.fullmatch(str(value)) for value in values]
    return [int(match[1]) for match in matches if match] if all(matches) else None


def _roles(header: Sequence[str], source: Source, index: RowIndex) -> dict[str, int] | None:
    """The place in `header` of each column that we need; None if it is not a header of labels."""
    names = [name.strip().casefold() for name in header]
    wanted = {"class": source.key or ("class" if "class" in names else "label"), "row": "row"}
    wanted["id"] = source.id_column or "id"
    if index.grid and "row" not in names and all(dim.casefold() in names for dim in index.dims):
        wanted = {"class": wanted["class"], **{dim: dim for dim in index.dims}}
    roles = {role: names.index(name.casefold()) for role, name in wanted.items() if name.casefold() in names}
    if "class" not in roles or len(roles) == 1:
        return None
    if len(index.dims) > 1 and "row" in roles and {"col", "column"} & set(names):
        raise InputError(
            f"`row` counts all the pixels, not lines of them. Give {listed(index.dims)} instead."
        )
    for at in roles.values():
        if names.count(names[at]) > 1:
            raise InputError(f"The labels have two columns named {header[at]!r}. Rename one.")
    return roles


def _require_roles(header: Sequence[str], source: Source, index: RowIndex) -> dict[str, int]:
    roles = _roles(header, source, index)
    if roles is None:
        table = source.locate() if source.is_path else "A table of labels"
        place = f"the coordinates {listed(index.dims)}" if len(index.dims) > 1 else "`id`"
        found = listed(repr(name[:40]) for name in header) or "none"
        raise InputError(
            f"{table} needs the columns `row` (from 0) or {place}, and `class`. It has: {found}."
        )
    return roles


def _find_header(lines: list[str], source: Source, index: RowIndex) -> tuple[int, str, dict[str, int]]:
    for number, line in enumerate(lines[: spreadsheets.HEADER_SEARCH_LINES]):
        for delimiter in spreadsheets.DELIMITERS:
            if roles := _roles(spreadsheets.cells_of(line, delimiter), source, index):
                return number, delimiter, roles
    first = next((line for line in lines if line.strip()), "")
    return 0, ",", _require_roles(spreadsheets.cells_of(first, ","), source, index)


def _check_cells(cells: list[str], width: int, delimiter: str, line: str) -> None:
    if any(cells[width:]):
        raise InputError(f"{line} has more cells than the header. Put quotes around text with {delimiter!r}.")
    if len(cells) == 1 and re.search(r"^\S+[,;\t|]|^\d+ +\S+$", cells[0]):
        raise InputError(f"{line} is not separated by {delimiter!r}, as the header is.")


def _entries(columns: Columns, index: RowIndex, where: Where) -> Entries:
    counts = Counter(str(name).removesuffix(".0") for name in columns["class"])
    if len(counts) > 2 and 2 * counts["-1"] > index.n_rows:
        raise InputError("Most rows have the class -1. In a table, leave the cell empty for no label.")
    if columns.keys() & {"row", "id"}:
        rows = _find_rows(columns, index, where)
    else:
        from hidegl_dask.reading.label_rasters import rows_at_points

        rows = rows_at_points(columns, index, where)
    return Entries(rows, np.array(columns["class"], dtype=object), where)


def _find_rows(columns: Columns, index: RowIndex, where: Where) -> np.ndarray:
    """A line may give a row, an id or both. If both, they must agree: spreadsheets damage ids."""
    ids = () if index.ids is None and "row" in columns else columns.get("id", ())
    named = [i for i, name in enumerate(ids) if not is_blank(name)]
    names = [ids[i] for i in named]
    if index.id_dtype != "object":
        names = as_whole_numbers(names) or names
    rows = np.full(len(columns["class"]), -1)
    rows[named] = rows_named(np.array(names, dtype=object), index, lambda i: where(named[i]))
    placed = [i for i, row in enumerate(columns.get("row", ())) if not is_blank(row)]
    by_place = rows_at([_number(columns["row"][i]) for i in placed], index, lambda i: where(placed[i]))
    for i in np.array(placed, int)[(rows[placed] >= 0) & (rows[placed] != by_place)]:
        raise InputError(
            f"{where(i)}: the id {ids[i]!r} is not that of row {columns['row'][i]}. "
            "Mend it, or delete whichever of the two columns is wrong."
        )
    rows[placed] = by_place
    for i in np.flatnonzero(rows < 0):
        raise InputError(f"{where(i)}: the class {columns['class'][i]!r} has no row or id beside it.")
    return rows


def _number(cell: Any) -> Any:
    # "1.000" is not taken for 1: it is a thousand in much of Europe. R writes row 100000 as 1e+05.
    match = re.fullmatch(r"([-+]?\d{1,30})(?:[.,]00?|e\+(\d\d))?", cell) if isinstance(cell, str) else None
    return int(match[1]) * 10 ** int(match[2] or 0) if match else cell
