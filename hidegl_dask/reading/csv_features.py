"""A small table of features in a CSV file, read whole by the driver."""

import csv
import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hidegl_dask.errors import InputError
from hidegl_dask.reading import spreadsheets
from hidegl_dask.reading.columns import check_distinct
from hidegl_dask.reading.csv_layout import MISSING, Layout, find_layout
from hidegl_dask.reading.features import Features
from hidegl_dask.reading.frames import open_frame
from hidegl_dask.reading.location import Location
from hidegl_dask.reading.source import Source


def open_csv(source: Source, block_bytes: int) -> Features:
    file = source.locate()
    frame, layout, id_column = _read(source)
    remarks = [] if layout.has_header else [f"{file.name} has no header, so its first line is row 0."]
    if _ends_in_a_total(frame):
        remarks.append(f"Line {frame.index[-1]} of {file.name} is a total, and not a row.")
        frame = frame[:-1]
    features = open_frame(replace(source, data=frame, id_column=id_column), block_bytes, index_is_ids=False)
    return replace(features, store=file, remarks=(*remarks, *features.remarks))


def column_reader(source: Source) -> tuple[list[str], Callable[[str, np.ndarray], np.ndarray]]:
    frame = _read(source)[0]
    return list(frame), lambda name, rows: frame[name].to_numpy(object)[rows]


def _ends_in_a_total(frame: Any) -> bool:
    """It must both say so and add up, since a row of word vectors may be called "total" too."""
    if str(frame.iloc[-1, 0]).casefold().removeprefix("grand ").rstrip("s:") not in ("total", "sum"):
        return False
    numbers = frame.select_dtypes("number")
    return bool(numbers.size) and np.allclose(numbers[:-1].sum(), numbers.iloc[-1], rtol=1e-3)


def _read(source: Source) -> tuple[Any, Layout, str | None]:
    """The table, indexed by line number so that errors can name the line, and its id column."""
    file = source.locate()
    lines = spreadsheets.read_lines(file)
    layout = find_layout(lines, file)
    names = [name or f"Unnamed: {place}" for place, name in enumerate(layout.names)]
    check_distinct(names)
    # pandas and R write their row names in a first column with no heading.
    called_id = [name for name in names if name.casefold() == "id"] + [n for n in names if n == "Unnamed: 0"]
    id_column = source.id_column or next(iter(called_id), None)
    text, numbers = _tidy(file, lines, layout, keep_blanks=id_column is None)
    frame = pd.read_csv(
        text,
        names=names,
        nrows=len(numbers),
        decimal=layout.decimal,
        dtype={id_column: str},
        na_values={name: MISSING for name in names if name != id_column},
        keep_default_na=False,
        low_memory=False,
    ).set_axis(pd.Index(numbers, name="line"))
    if id_column in frame and frame[id_column].str.fullmatch("0|-?[1-9][0-9]{0,17}").all():
        frame = frame.astype({id_column: np.int64})
    empty = [name for name in names if name.startswith("Unnamed: ") and frame[name].isna().all()]
    return frame.drop(columns=empty), layout, id_column


def _tidy(
    file: Location, lines: list[str], layout: Layout, keep_blanks: bool
) -> tuple[io.BytesIO, list[int]]:
    """The values as a clean CSV, and their line numbers.

    Where rows are known by position, a line of bare delimiters inside the table is a row of missing values.
    """
    text, width = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), len(layout.names)
    writer, numbers, last_filled = csv.writer(text), [], 0
    for number, cells in spreadsheets.records(file, lines, layout.first, layout.delimiter):
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        repeats_header = layout.has_header and cells[:width] == layout.names and not cells[-1][-1:].isdigit()
        if is_comment or repeats_header or not (any(cells) or (keep_blanks and len(cells) >= width)):
            continue
        if len(cells) < width or any(cells[width:]):
            more = "fewer" if len(cells) < width else "more"
            raise InputError(f"{file.name}, line {number} has {more} cells than the table's {width}.")
        writer.writerow(cells[:width])
        numbers.append(number)
        last_filled = len(numbers) if any(cells) else last_filled
    if not last_filled:
        raise InputError(f"{file} has no rows.")
    text.seek(0)
    return text.detach(), numbers[:last_filled]
