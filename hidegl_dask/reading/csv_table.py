"""CSV files as people save and type them: the one reader for labels and for features."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from hidegl_dask.errors import InputError
from hidegl_dask.storage.location import Location

MAX_BYTES = 2**28
_DELIMITERS = ",;\t| "
_HEAD_LINES = 100

_FORMULA = re.compile(r"'*\s*[-=+@]|'*[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")

Records = list[tuple[int, list[str]]]  # the number of the line on which each begins, and its cells


@dataclass(frozen=True)
class Header:
    """Where a table begins, below any title."""

    line: int
    names: list[str]
    is_row: bool = False  # the table has no header, and this line is its first row


@dataclass(frozen=True)
class Sheet:
    file: Location
    lines: list[str]
    delimiter: str
    head: Records
    header: Header

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The records under the header, but for comments and repeats of it. They may be short of cells."""
        names, first = self.header.names, self.header.line - 1
        records = _records(self.lines, first, self.delimiter)
        if not self.header.is_row:
            next(records)
        for number, cells in records:
            if not cells:
                raise InputError(f"{self.where(number)} has a quote that is not closed.")
            repeats = cells[: len(names)] == names and not self.header.is_row and not names[-1][-1:].isdigit()
            if repeats or (cells[0].startswith("#") and not any(cells[1:])):
                continue
            if any(cells[len(names) :]):
                raise InputError(
                    f"{self.where(number)} has more cells than the table's {len(names)}. "
                    f"Put quotes around text with {self.delimiter!r}."
                )
            if len(cells) == 1 < len(names) and re.search(r"^\S+[,;\t|]|^\d+ +\S+$", cells[0]):
                raise InputError(
                    f"{self.where(number)} is not separated by {self.delimiter!r}, as the rest is."
                )
            yield number, cells[: len(names)]

    def where(self, number: int) -> str:
        return f"{self.file.name}, line {number}"


def read_sheet(
    file: Location, marks_table: Callable[[list[str]], bool], find: Callable[[Records], Header]
) -> Sheet:
    """Split by the delimiter under which most of the first lines are as wide and satisfy `marks_table`."""
    lines = _read_lines(file)
    heads = {mark: [r for r in _records(lines[:_HEAD_LINES], 0, mark) if any(r[1])] for mark in _DELIMITERS}

    def agreement(mark: str) -> int:
        widths = Counter(len(cells) for _, cells in heads[mark] if len(cells) > 1 and marks_table(cells))
        return max(widths.values(), default=0)

    # Commas lose ties, since they may be decimal marks. Spaces are the last resort, since titles have them.
    best = max(reversed(_DELIMITERS[:-1]), key=agreement)
    widths = Counter(len(cells) for _, cells in heads[" "] if len(cells) > 1)
    is_spaced = agreement(" ") and 2 * max(widths.values()) > len(heads[" "])
    best = best if agreement(best) else " " if is_spaced else ","
    return Sheet(file, lines, best, heads[best], find(heads[best]))


def escape(text: str) -> str:
    """With the apostrophe that keeps a spreadsheet from taking text for a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and escape(text[1:]) == text else text


def _read_lines(file: Location) -> list[str]:
    if file.size() > MAX_BYTES:
        raise InputError(f"{file} is over {MAX_BYTES // 2**20} MiB, the limit for CSV. Save it as Parquet.")
    try:
        return _LINE.findall(file.read_bytes().decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, line {line} is not UTF-8 text. Save the file as CSV UTF-8.") from None


def _records(lines: list[str], first: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Trimmed cells from `lines[first]` on, without empty lines. A quote that is never closed has none."""
    body = [f"{line.strip()}\n" for line in lines[first:]] if delimiter == " " else lines[first:]
    # Such a quote shows itself by taking in the extra line.
    reader = csv.reader([*body, "\n"], delimiter=delimiter, skipinitialspace=True)
    number = first + 1
    with suppress(csv.Error):  # a cell longer than csv allows has also begun with a stray quote
        for cells in reader:
            if first + reader.line_num > len(lines):
                break
            trimmed = list(map(str.strip, cells))
            if len(trimmed) > 1 or any(trimmed):
                yield number, list(map(_unescape, trimmed)) if "'" in "".join(trimmed) else trimmed
            number = first + reader.line_num + 1
    if number <= len(lines):
        yield number, []
