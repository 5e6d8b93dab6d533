"""The names of rows, which are integers or text."""

from typing import Any

import numpy as np


def ids_dtype(stored: Any) -> str:
    return as_ids(np.empty(0, stored)).dtype.name


def as_ids(values: Any) -> np.ndarray:
    """Ids are integers or Python strings; anything else is known by its text."""
    ids = np.asarray(values)
    if ids.dtype.kind in "iu":
        return ids if ids.dtype == np.uint64 else ids.astype(np.int64, copy=False)
    listed = (ids.astype(str) if ids.dtype.kind in "SM" else ids).tolist()
    return np.array([value if type(value) is str else _id_text(value) for value in listed], dtype=object)


def _id_text(value: Any) -> str:
    """A column of integers turns into floats when one is missing, and 7.0 is still the id 7."""
    return "" if value is None else str(value).removesuffix(".0") if isinstance(value, float) else str(value)
