"""Users' text as a terminal may show it: on one line, with no escape that it would obey."""

import unicodedata
from collections.abc import Sequence
from typing import Any

_LONGEST_CELL = 200
_LONGEST_NAME = 60


def printable(text: str) -> str:
    """Control characters, line separators and changes of direction are spelt out, as in `\\x1b`."""
    return "".join(ascii(char)[1:-1] if _is_obeyed(char) else char for char in text)


def shown(name: object, longest: int = _LONGEST_NAME) -> str:
    """A class or an id, printable and cut short."""
    text = str(name)
    return printable(text if len(text) <= longest else f"{text[: longest - 3]}...")


def aligned(table: Sequence[Sequence[Any]]) -> str:
    """A table as lines of text. Only its last column, which pads nothing, has room for long cells."""
    cells = [[*map(shown, line[:-1]), shown(line[-1], _LONGEST_CELL)] for line in table]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("   ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def _is_obeyed(char: str) -> bool:
    changes_direction = "\u202a" <= char <= "\u202e" or "\u2066" <= char <= "\u2069"
    return changes_direction or unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")
