"""The identity of features: what a model remembers of them, and lining new ones up with that."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array, hstack

from hidegl_dask.errors import InputError
from hidegl_dask.storage.row_index import as_ids
from hidegl_dask.storage.source import listed

_TIME_NAMES = ("time", "date", "datetime", "t", "year", "month", "day", "doy", "dayofyear", "week", "step")
# Of so many named features, as in a table of genes, this share can be filled in from the rest.
_MANY_NAMES, _FEW = 100, 0.1


@dataclass(frozen=True)
class Axis:
    """A dimension along which features lie. With several, the features are numbered in C order."""

    name: str
    size: int
    labels: tuple[str, ...] | None = None
    kind: Literal["names", "numbers", "times"] = "names"

    @classmethod
    def of(cls, name: str, labels: Any) -> "Axis":
        """From column names, genes or a coordinate."""
        values = np.asarray(labels)
        is_number = values.dtype.kind in "iuf"
        is_date = values.dtype.kind in "Mm" or hasattr(values[0], "timetuple")
        if values.dtype.kind == "f":  # the same wavelength in float32 and in float64
            values = np.char.mod("%.6g", values)
        kind: Any = "numbers" if is_number else "names"
        kind = "times" if is_date or (is_number and name.casefold() in _TIME_NAMES) else kind
        values = values.astype("m8[s]").astype(int) if values.dtype.kind == "m" else values
        return cls(name, len(values), tuple(map(str, as_ids(values).tolist())), kind)

    @property
    def only_counts(self) -> bool:
        """Labels such as 1, 2, 3 are what a library gives to features that have no names."""
        return self.labels in [tuple(map(str, range(first, first + self.size))) for first in (0, 1)]


@dataclass(frozen=True)
class FeatureSchema:
    """What the features of a fit were, and how they were read. The empty schema asks for nothing."""

    axes: tuple[Axis, ...] = ()
    row_dims: tuple[str, ...] = ()
    nodata: tuple[float, ...] = ()
    chosen: Mapping[str, str] = field(default_factory=dict)  # what each reader picked, such as a "matrix"

    @property
    def n_features(self) -> int:
        return prod(axis.size for axis in self.axes)

    @property
    def names(self) -> tuple[str, ...] | None:
        """If the features are known by text alone."""
        return self.axes[0].labels if len(self.axes) == 1 and self.axes[0].kind == "names" else None


def alignment(fitted: tuple[Axis, ...], given: tuple[Axis, ...], may_lack: float) -> np.ndarray | None:
    """For each fitted feature, its place among the given ones, or -1. None if only their order can tell."""
    if len(fitted) != len(given):
        fitted, given = (tuple(axis for axis in axes if axis.size > 1) for axes in (fitted, given))
    mismatch = f"The features lie along {_described(given)}, but in fit along {_described(fitted)}."
    if len(fitted) != len(given):
        if _is_plain(fitted) or _is_plain(given):
            return None
        raise InputError(mismatch)
    # Dimensions pair up by name, and the rest in order: "band" in one input may be "variable" in another.
    names = [axis.name for axis in given]
    spare = (place for place, name in enumerate(names) if name not in [axis.name for axis in fitted])
    pairs = [names.index(axis.name) if axis.name in names else next(spare) for axis in fitted]
    places = [_places(axis, given[pair], may_lack) for axis, pair in zip(fitted, pairs, strict=True)]
    if any(len(found) != axis.size for found, axis in zip(places, fitted, strict=True)):
        if len(fitted) == 1:
            return None
        raise InputError(mismatch)
    numbers = np.arange(prod(axis.size for axis in given)).reshape([axis.size for axis in given])
    padded = np.pad(numbers.transpose(pairs), (0, 1), constant_values=-1) if pairs else numbers
    return padded[np.ix_(*places)].ravel()


def places_of_bands(wanted: tuple[Any, ...], numbers: list[str], names: list[str]) -> list[int]:
    """Each band may be asked for by its name or by its number."""
    places = {name: at for known in (numbers, names) for at, name in enumerate(known)}
    for name in map(str, wanted):
        if name not in places:
            raise InputError(f"There is no band {name!r}. The bands are: {listed(names) or 'not named'}.")
    return [places[str(name)] for name in wanted]


def reorder(block: Any, order: np.ndarray) -> Any:
    """The columns `order` of a block, with NaN for -1."""
    if isinstance(block, csr_array):
        # One more column, of NaN alone, is what -1 picks.
        gaps = csr_array(np.full((block.shape[0], 1), np.nan, block.dtype))
        return hstack([block, gaps], format="csr")[:, order]
    columns = block.take(order, axis=1)
    if (order < 0).any():
        columns = columns.astype(np.result_type(block.dtype, np.float32), copy=False)
        columns[:, order < 0] = np.nan
    return columns


def _is_plain(axes: tuple[Axis, ...]) -> bool:
    return len(axes) < 2 and not any(axis.labels and not axis.only_counts for axis in axes)


def _places(fitted: Axis, given: Axis, may_lack: float) -> np.ndarray:
    in_order = np.arange(given.size)
    if fitted.labels is None or given.labels is None or fitted.labels == given.labels:
        return in_order
    place = {label: number for number, label in enumerate(given.labels)}
    places = np.array([place.get(label, -1) for label in fitted.labels])
    missing = [label for label in fitted.labels if label not in place]
    if missing and fitted.size == given.size:
        if fitted.kind == given.kind == "times":  # another year's dates stand in, earliest for earliest
            return _time_order(given.labels)[_time_order(fitted.labels).argsort()]
        is_named = [
            axis.kind == "names" and not all(map(str.isdigit, axis.labels or ())) for axis in (fitted, given)
        ]
        if (fitted.only_counts or is_named[0]) and (given.only_counts or is_named[1]) and not all(is_named):
            return in_order
    is_wide = fitted.kind == "names" and fitted.size >= _MANY_NAMES
    if len(missing) > max(may_lack, _FEW if is_wide else 0) * fitted.size:
        raise InputError(
            f"The feature names should match those given to fit. Missing: {listed(missing)}. "
            f"These have: {listed(given.labels)}. Rename them, or pass a plain array to go by order."
        )
    counts = Counter(given.labels), Counter(fitted.labels)
    if repeated := [label for label in counts[1] if max(count[label] for count in counts) > 1]:
        raise InputError(
            f"The features are not in the order of fit, and several are named {listed(repeated)}."
        )
    return places


def _time_order(labels: tuple[str, ...]) -> np.ndarray:
    try:
        return np.argsort(np.array(labels, float))
    except ValueError:  # dates, which sort as text
        return np.argsort(labels)


def _described(axes: tuple[Axis, ...]) -> str:
    return " and ".join(f"{axis.name} ({axis.size:,})" for axis in axes) or "no dimension"
