"""Classes: the type that they take, and the one rule by which two spellings are the same class."""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.reading.labels.entries import Where

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?")
_RECORD = re.compile(r"""\s*(\[\s*[\["'{]|\{\s*["']).*[\]}]\s*""", re.DOTALL)


def match_classes(names: Iterable[Any], classes: Iterable[Any]) -> np.ndarray:
    """The place of each name among `classes`, or -1.

    A file may spell 7 as "7" or "7.0", and True as "TRUE" or 1, and keyboards compose an accented letter in
    two ways. Where several classes could be meant, the one with the very same text is.
    """
    known = list(enumerate(map(_text, classes)))
    exact = {text: place for place, text in known}
    alike = {_value(text): place for place, text in known}
    return np.array([exact.get(text, alike.get(_value(text), -1)) for text in map(_text, names)], np.int64)


def _text(name: Any) -> str:
    return normalize("NFC", str(name))


def _value(text: str) -> str:
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else {"true": "1", "false": "0"}.get(text.casefold(), text)


def as_whole_numbers(values: Sequence[Any]) -> list[int] | None:
    """The integers that these texts spell, if nothing is lost by it: "7" and "7.0", but not "007"."""
    matches = [_WHOLE.fullmatch(str(value)) for value in values]
    return [int(match[1]) for match in matches if match] if all(matches) else None


def classes_and_codes(values: np.ndarray, are_cells: bool, where: Where) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, as integers, booleans or text, and the place of each value among them."""
    classes, firsts, codes = np.unique(_one_type(values, are_cells), return_index=True, return_inverse=True)
    if classes.dtype.kind != "U":
        return classes, codes
    spelling: dict[str, str] = {}  # of each class, as it was first given
    for code in np.argsort(firsts):
        spelling.setdefault(_text(classes[code]), classes[code])
        if _RECORD.fullmatch(classes[code]):
            raise InputError(
                f"{where(firsts[code])}: {classes[code][:60]!r} is a list or record, and not one class. "
                "Put the name of the class alone in each cell."
            )
    merged, kept, places = np.unique([spelling[_text(c)] for c in classes] or classes, True, True)
    if are_cells:
        _check_spelling(merged.tolist(), lambda code: where(firsts[kept[code]]))
    return merged, places[codes]


def _one_type(values: np.ndarray, are_cells: bool) -> np.ndarray:
    if values.dtype.kind in "OT":
        items: list[Any] = [item.decode() if isinstance(item, bytes) else item for item in values.tolist()]
        texts = [isinstance(item, str) for item in items]
        if any(texts) and are_cells:
            items = as_whole_numbers(items) or list(map(str, items))
        elif any(texts) and not all(texts):
            text, other = items[texts.index(True)], items[texts.index(False)]
            raise InputError(
                f"The classes mix text and numbers, such as {text!r} and {other!r}. Use one kind."
            )
        values = np.array(items)
    if values.dtype.kind == "f":
        for value in values[~np.isfinite(values) | (values != np.round(values)) | (abs(values) >= 2.0**63)]:
            raise InputError(f"Unknown label type: continuous. Classes are integers or text, not {value}.")
        return values.astype(np.int64)
    if values.dtype.kind not in "biuU" or values.ndim != 1:
        raise InputError(f"Unknown label type: classes are integers or text, not {values[0]!r}.")
    return values


def _check_spelling(classes: list[str], where: Where) -> None:
    """In a typed file, "Cat" beside "cat" is most likely a slip. "A" beside "a" is not."""
    seen: dict[str, int] = {}
    for code, name in enumerate(classes):
        plain = " ".join(normalize("NFKC", name).casefold().removesuffix(".").split())
        if len(plain) > 2 and (other := seen.setdefault(plain, code)) != code:
            raise InputError(
                f"The classes {classes[other]!r} ({where(other)}) and {name!r} ({where(code)}) "
                "look like one. Spell them alike, or rename one if they do differ."
            )
