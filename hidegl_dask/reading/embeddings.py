"""Satellite embeddings that are published as 8-bit integers, decoded as their publishers specify."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

_ALPHAEARTH_NO_DATA = -128


def is_alphaearth(dtype: Any, names: Sequence[Any], nodata: Sequence[Any]) -> bool:
    """Known by its bands' names, A00 to A63, or if a tool dropped those, by their number and no-data."""
    is_named = all(re.fullmatch(r"A[0-6]\d", str(name)) for name in names)
    is_unnamed = len(names) == 64 and not any(names) and _ALPHAEARTH_NO_DATA in nodata
    return str(dtype) == "int8" and (is_named or is_unnamed)


def alphaearth_values(stored: Any) -> Any:
    """sign(q) (q / 127.5)²"""
    root = stored.astype(np.float32) / np.float32(127.5)
    return np.where(stored == _ALPHAEARTH_NO_DATA, np.float32(np.nan), root * abs(root))
