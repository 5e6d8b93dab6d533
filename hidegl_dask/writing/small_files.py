"""Files that the driver writes in one go."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

from hidegl_dask.reading.csv_table import escape
from hidegl_dask.reading.labels.blanks import is_blank
from hidegl_dask.storage.location import Location
from hidegl_dask.writing.staging import put
from hidegl_dask.writing.target import POINTS_SUFFIXES, PathLike, check_target


def write_text(path: PathLike, text: str, **options: Any) -> None:
    """The options are those of `check_target`."""
    put(check_target(path, kind="file", **options), text.encode())


def write_table(path: PathLike, columns: Mapping[str, Iterable[Any]], **options: Any) -> None:
    """A small CSV in which no cell is a formula, or a layer of points. Options are as for `write_text`."""
    if Location(path).suffix in POINTS_SUFFIXES:
        target = check_target(path, kind="file", **options)
        from hidegl_dask.writing.points import as_points

        put(target, as_points(columns, target))
        return
    lines = [columns.keys(), *zip(*columns.values(), strict=True)]
    text = io.StringIO()
    csv.writer(text).writerows(
        ["" if is_blank(cell) else escape(str(cell)) for cell in line] for line in lines
    )
    # Without a byte order mark, Excel reads UTF-8 as a legacy code page and saves the damage.
    mark = "" if text.getvalue().isascii() else "\ufeff"
    write_text(path, mark + text.getvalue(), **options)
