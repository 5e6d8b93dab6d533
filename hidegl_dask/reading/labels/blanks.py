"""Which values mean "no label", and when one that may mean it must not pass for a class."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.reading.cf import as_numbers, is_among
from hidegl_dask.reading.labels.classes import match_classes
from hidegl_dask.storage.source import Source, as_tuple

_WORDS = re.compile(
    r"[#<(\[]?(n/?a|n\.a\.|nan|none|null|nil|missing|no[ _-]?(label|data|class)|tbd|todo|unk|ignore"
    r"|(un|not[ _-]?)(label+ed|assigned|annotated|classified|defined|identified|determined|known|sure)"
    r"([ _].*)?|\?+|-+|\.|\\n)[>)\]]?"
)
_NUMBER = re.compile(r"-?\d+(\.0+)?")
_GREATEST = (99, 255, 999, 9999, 32767, 65535)
# An array of fixed-width text has no way to hold NaN or None but to spell them.
_SPELLED = ("nan", "None", "<NA>")
_MANY = 20


def is_blank(value: Any) -> bool:
    """None, NaN, pandas' NA or empty text."""
    return value is None or type(value).__name__ == "NAType" or value != value or value == ""


def hashable(values: np.ndarray) -> list[Any]:
    items = values.ravel().tolist()
    for item in items if {list, dict, np.ndarray} & set(map(type, items)) else ():
        if isinstance(item, list | dict | np.ndarray):
            raise InputError(f"Unknown label type: a class is one integer or text, not {item!r}.")
    return items


@dataclass(frozen=True)
class Blanks:
    """The values that mark an unlabelled row, beside those that are blank by nature."""

    n_rows: int
    marks: tuple[Any, ...] = ()
    is_given: bool = False  # the user has named some, and may have overlooked others
    is_complete: bool = False  # the user has said that every other value is a class
    known: tuple[Any, ...] = ()  # the classes of the model that these labels test
    are_positional: bool = False  # as in an array, where -1 is scikit-learn's mark

    @classmethod
    def of(cls, source: Source, n_rows: int, known: Any = ()) -> "Blanks":
        given = as_tuple(source.no_label)
        is_complete = source.no_label is not None and (not given or "" in given)
        return cls(n_rows, (*given, *as_tuple(source.nodata)), bool(given), is_complete, tuple(known))

    def also(self, *marks: Any) -> "Blanks":
        return replace(self, marks=(*self.marks, *marks))

    def for_array(self) -> "Blanks":
        return replace(self, are_positional=not self.is_complete)

    def mask(self, values: Any) -> np.ndarray:
        """Where an array holds no label. Marks are matched as classes are, and numbers in its type."""
        array, marks = np.asarray(values), (*self.marks, *[-1] * self.are_positional)
        if array.dtype.kind in "biuf":
            return (array != array) | is_among(array, as_numbers(marks)) | np.ma.getmask(values)
        marks += _SPELLED if self.are_positional and array.dtype.kind in "SU" else ()
        items = hashable(np.char.decode(array) if array.dtype.kind == "S" else array)
        distinct = list(set(items))
        pairs = zip(distinct, match_classes(distinct, marks), strict=True)
        blank = {item for item, place in pairs if place >= 0 or is_blank(item) or str(item).isspace()}
        flags = np.array([item in blank for item in items], bool)
        return flags.reshape(array.shape) | np.ma.getmask(values)

    def suspects(self, counts: Mapping[Any, int], is_map: bool = False, fill: Any = None) -> list[Any]:
        """The classes, among those counted, that may stand for "no label"."""
        if self.is_complete:
            return []
        total = sum(counts.values())
        texts = {name: str(name).strip().casefold() for name in counts}
        numbers = {name: int(float(text)) for name, text in texts.items() if _NUMBER.fullmatch(text)}
        found = [name for name, text in texts.items() if _WORDS.fullmatch(text)]
        found += [name for name, number in numbers.items() if _stands_apart(number, numbers, len(counts))]
        # A few labels, chosen one by one, mean what they say.
        if total < 0.9 * self.n_rows and not self.is_given:
            found = [name for name in found if counts[name] >= max(_MANY, self.n_rows / 20)]
        if len(counts) > 2 and 2 * total >= self.n_rows:
            (top, most), (_, next_most) = Counter(counts).most_common(2)
            leads = most > (1.5 if is_map else 2) * next_most and 4 * most > total
            is_background = numbers.get(top) == 0 or texts[top] == "background"
            found += [top] if is_background and most >= _MANY and (leads or 2 * most > total) else []
        found = list(dict.fromkeys([*found, *(name for name in counts if name == fill)]))
        places = match_classes(found, self.known)
        return [name for name, place in zip(found, places, strict=True) if place < 0]

    def vet(self, counts: Mapping[Any, int], is_map: bool = False, fill: Any = None) -> None:
        """Refuse labels in which a class may stand for "no label"."""
        if found := self.suspects(counts, is_map, fill):
            values = [int(name) if isinstance(name, float) else name for name in found]
            flags = " ".join(f"--no-label={value!r}" for value in values)
            raise InputError(
                f"{sum(counts[name] for name in found):,} of the {self.n_rows:,} rows are labelled "
                f"{' or '.join(map(repr, values))}, which may mean no label. If so, give {flags} or "
                f"Source(..., no_label={values!r}), or leave the cell empty.\n"
                "To keep every other value as a class, add --no-label='' or put '' in no_label."
            )


def _stands_apart(number: int, numbers: Mapping[Any, int], n_classes: int) -> bool:
    """As -1 does beside 1 and 2, 255 beside small codes, or 0 among words; not -1 beside 1, or on a scale."""
    if len(numbers) == 1:
        return number <= 0 or number in _GREATEST
    if n_classes < 3 or not (number < 0 or number in _GREATEST):
        return False
    codes = set(numbers.values())
    if number < 0:
        return not {-2, 2, -number} <= codes
    return number - 1 not in codes and all(code <= number or code in _GREATEST for code in codes)
