"""A small table of features in a CSV file, read whole by the driver."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from hidegl_dask.errors import InputError
from hidegl_dask.reading.csv_table import Header, Records, Sheet, read_sheet
from hidegl_dask.reading.features.blocks import Features, Request, unnamed
from hidegl_dask.reading.features.columns import check_distinct
from hidegl_dask.reading.features.frames import open_table
from hidegl_dask.storage.location import Location, Snapshot
from hidegl_dask.storage.source import Source

_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None"]
_NUMBER = re.compile(r"[-+]?([\d.,]*\d[\d.,]*(e[-+]?\d+)?|inf)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def open_csv(source: Source, request: Request) -> Features:
    snapshot = Snapshot(file := source.locate())
    sheet = read_sheet(file, lambda cells: bool(_numbers(cells)), partial(_find_header, file))
    snapshot.check()
    header, remarks = sheet.header, []
    if header.is_row:
        remarks.append(f"{file.name} has no header, so line {header.line} is row 0.")
    elif _numbers(header.names) == list(filter(None, header.names)):
        remarks.append(f"{sheet.where(header.line)} is all numbers, and was read as the header.")
    names = [name or f"Unnamed: {place}" for place, name in enumerate(header.names)]
    check_distinct(names)
    # pandas and R write their row names in a first column with no heading.
    wanted = (request.fitted.chosen.get("id"), "id")
    keys = [name for key in wanted for name in names if key in (name, name.casefold())]
    id_column = source.id_column or next(iter(keys), "Unnamed: 0" if "Unnamed: 0" in names else None)
    frame = _frame(sheet, names, id_column)
    if _ends_in_a_total(frame):
        remarks.append(f"{sheet.where(frame.index[-1])} is a total, and not a row.")
        frame = frame[:-1]
    features = open_table(frame, replace(source, id_column=id_column), request)
    if header.is_row and not source.columns:
        features = replace(features, axes=unnamed(features.n_features))
    return replace(features, store=file, files=(snapshot,), remarks=(*remarks, *features.remarks))


def _frame(sheet: Sheet, names: list[str], id_column: str | None) -> Any:
    """The table, indexed by line number so that errors can name the line."""
    text = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
    writer, numbers, last_filled = csv.writer(text), [], 0
    for number, cells in sheet.rows():
        # Where rows are known by position, bare delimiters inside the table are a row of missing values.
        if any(cells) or (id_column is None and len(cells) == len(names)):
            if len(cells) < len(names):
                raise InputError(f"{sheet.where(number)} has fewer cells than the table's {len(names)}.")
            writer.writerow(cells)
            numbers.append(number)
            last_filled = len(numbers) if any(cells) else last_filled
    if not last_filled:
        raise InputError(f"{sheet.file} has no rows.")
    text.seek(0)
    frame = pd.read_csv(
        text.detach(),
        names=names,
        nrows=last_filled,
        decimal=_decimal_mark(sheet),
        dtype={id_column: str},
        na_values={name: _MISSING for name in names if name != id_column},
        keep_default_na=False,
        low_memory=False,
    ).set_axis(pd.Index(numbers[:last_filled], name="line"))
    if id_column in frame and frame[id_column].str.fullmatch("0|-?[1-9][0-9]{0,17}").all():
        frame = frame.astype({id_column: np.int64})
    empty = frame.columns[frame.isna().all()]  # pandas takes these for numbers
    return frame.astype(dict.fromkeys(empty, object)).drop(columns=empty[empty.str.startswith("Unnamed: ")])


def _ends_in_a_total(frame: Any) -> bool:
    """It must both say so and add up, since a row of word vectors may be called "total" too."""
    if str(frame.iloc[-1, 0]).casefold().removeprefix("grand ").rstrip("s:") not in ("total", "sum"):
        return False
    numbers = frame.select_dtypes("number")
    return bool(numbers.size) and np.allclose(numbers[:-1].sum(), numbers.iloc[-1], rtol=1e-3)


def _decimal_mark(sheet: Sheet) -> str:
    body = [cell for number, cells in sheet.head if number >= sheet.header.line for cell in cells]
    with_comma = list(filter(_DECIMAL_COMMA.fullmatch, body))
    if with_comma and all(map(_THOUSANDS.fullmatch, with_comma)):
        raise InputError(
            f"{sheet.file.name}: {with_comma[0]!r} may be a fraction or thousands. Write it plainly."
        )
    return "," if with_comma else "."


def _numbers(cells: list[str]) -> list[str]:
    return list(filter(_NUMBER.fullmatch, cells))


def _over_numbers(cells: list[str], below: list[str]) -> set[str]:
    return {cell for cell, under in zip(cells, below, strict=False) if _NUMBER.fullmatch(under)}


def _find_header(file: Location, head: Records) -> Header:
    """The first line of the table, below any titles, and the column names if it gives them."""
    if not head:
        raise InputError(f"{file} is empty.")
    width = Counter(len(cells) for _, cells in reversed(head)).most_common(1)[0][0]
    for place, (number, cells) in enumerate(head):
        body = [cells for _, cells in head[place + 1 :]] or [cells]
        below = body[0]
        cells = [cells[0].removeprefix("#").strip(), *cells[1:]]  # np.savetxt writes its header as a comment
        if len(cells) < width - 1 or (width > 1 and not any(cells[1:]) and not _numbers(cells)):
            continue
        # Titles over groups of columns, and notes, leave gaps or repeat themselves. The names lie below.
        if any(_is_fuller_header(*pair, cells) for pair in pairwise(body[:4])):
            continue
        if len(cells) == width - 1 and len(below) == width and below[-1] and _numbers(below):
            return Header(number, ["", *cells])  # R gives its row names no heading
        if len(cells) >= width or _numbers(below):
            if _has_names(cells, below) or _numbers_are_names(f"{file.name}, line {number}", cells, body):
                return Header(number, _trimmed(cells))
            return Header(number, [f"column {n + 1}" for n in range(len(cells))], is_row=True)
    return Header(*head[0])


def _is_fuller_header(cells: list[str], below: list[str], above: list[str]) -> bool:
    has_more = len(set(cells) - {""}) > max(1, len(set(above) - {""}))
    over_numbers = _over_numbers(cells, below)
    return has_more and not _numbers(cells) and bool(over_numbers) and not over_numbers & set(_MISSING)


def _trimmed(names: list[str]) -> list[str]:
    return _trimmed(names[:-1]) if len(names) > 1 and not names[-1] else names


def _has_names(cells: list[str], below: list[str]) -> bool:
    over_numbers = _over_numbers(cells, below)
    words = over_numbers - {*_numbers(cells), *_MISSING}
    return bool(words) or "id" in map(str.casefold, cells) or not (_numbers(cells) or over_numbers)


def _numbers_are_names(line: str, cells: list[str], body: list[list[str]]) -> bool:
    """Columns may be numbered, as pandas does, or named for wavelengths or years. A row may look the same."""

    def value(cell: str) -> float:
        return float(pd.to_numeric(cell.replace(",", "."), errors="coerce"))

    places = [place for place, cell in enumerate(cells) if _NUMBER.fullmatch(cell)]
    first = np.array([value(cells[place]) for place in places])
    if len(first) < 2 or not (np.diff(first) > 0).all():
        return False
    rows = [[row[place] for place in places] for row in body if len(row) > places[-1]]
    rest = np.array([[value(cell) for cell in row] for row in rows[:20]]).reshape(-1, len(places))
    are_whole = all(cells[place].isdigit() for place in places)
    others_are_not = not all(cell.lstrip("-").isdigit() for row in rows for cell in _numbers(row))
    low, high = np.fmin.reduce(rest, initial=np.nan), np.fmax.reduce(rest, initial=np.nan)
    is_outside = (first < 2 * low - high - abs(low)) | (first > 2 * high - low + abs(high))
    is_far = len(first) > 2 and is_outside.all()
    counts = are_whole and first[0] in (0, 1) and (np.diff(first) == 1).all()
    stands_out = are_whole and others_are_not
    if (counts and (stands_out or not cells[0] or len(first) > 5)) or (stands_out and is_far):
        return True
    is_only_rising = len(first) > 5 and not (np.diff(rest) > 0).all(axis=1).any()
    is_unusual = counts or stands_out or is_far or is_only_rising
    if (counts and first[0] == 0) or (len(first) > 2 and is_unusual):
        raise InputError(
            f"{line} could be a header or a row. Give the columns names that are not numbers, such as b1, b2."
        )
    return False
