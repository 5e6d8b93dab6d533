"""Labels in pandas or Dask. The index of a series may or may not say which rows they belong to."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.tasks import fetch, sealed
from hidegl_dask.reading.labels.arrays import count, from_array, labelled_cells
from hidegl_dask.reading.labels.blanks import Blanks
from hidegl_dask.reading.labels.entries import Entries, rows_at, rows_named
from hidegl_dask.reading.labels.tables import from_frame
from hidegl_dask.storage.row_index import RowIndex, as_ids
from hidegl_dask.storage.source import Source

_EITHER_WAY = (
    "The index of the labels could name rows of the features, or the labels could be in the rows' order, and "
    "the two differ. To go by order, pass y.to_numpy(). To go by index, pass y.rename_axis({!r})."
)


def from_pandas(source: Source, index: RowIndex, blanks: Blanks) -> Entries:
    """A frame or series of pandas or Dask, or what turns into one."""
    y = source.data.to_pandas() if hasattr(source.data, "to_pandas") else source.data
    if not hasattr(y, "loc"):
        return from_array(y, index, blanks)
    if y.ndim == 2:
        y = y if isinstance(y, pd.DataFrame) else y.compute()
        if len(y.columns) > 1 or y.index.name is not None:
            return from_frame(replace(source, data=y), index, blanks)
        y = y.iloc[:, 0]
    if not isinstance(y, pd.Series):
        return _from_dask_series(y, index, blanks)
    if _is_in_row_order(y, index):
        return from_array(y, index, blanks)
    return _by_index(y.iloc[labelled_cells(np.asarray(y), blanks)[0][0]], index)


def _from_dask_series(series: Any, index: RowIndex, blanks: Blanks) -> Entries:
    from dask.dataframe.utils import make_meta

    names = make_meta(series).index
    is_counter = names.name is None and names.dtype.kind in "iu"
    if is_counter and (series.divisions[0], series.divisions[-1]) == (0, index.n_rows - 1):
        _is_in_row_order(pd.Series(index=pd.RangeIndex(index.n_rows), dtype="int8"), index)  # or refuse it
    if is_counter or (index.ids is None and names.name != "row"):
        return from_array(series.map_partitions(np.asarray), index, blanks)
    labelled = pd.concat(
        fetch(*(sealed("labels", _filled, blanks.for_array(), p) for p in series.to_delayed()))
    )
    blanks.vet(count(np.asarray(labelled)))
    return _by_index(labelled, index)


def _filled(blanks: Blanks, series: Any) -> Any:
    return series[~blanks.mask(np.asarray(series))]


def _by_index(labelled: Any, index: RowIndex) -> Entries:
    keys = np.asarray(labelled.index.to_flat_index())

    def where(i: int) -> str:
        return f"y[{keys[i : i + 1].tolist()[0]!r}]"

    name = str(labelled.index.name).casefold()
    by_place = (name == "row" or (index.ids is None and name != "id")) and keys.dtype.kind in "iu"
    rows = rows_at(keys.tolist(), index, where) if by_place else rows_named(keys, index, where)
    return Entries(rows, np.asarray(labelled), where)


def _is_in_row_order(series: Any, index: RowIndex) -> bool:
    """Whether a series is to be read as a plain array, as scikit-learn would read it."""
    keys, is_whole = series.index, len(series) == index.n_rows
    if keys.name == "row":
        return False
    is_numbered = keys.dtype.kind in "iu"
    counts = keys.name is None and is_numbered and np.array_equal(keys, np.arange(len(keys)))
    if index.ids is None:
        is_permutation = is_numbered and np.array_equal(np.sort(keys), np.arange(len(keys)))
        if is_whole and is_permutation and not counts and index.is_frame:
            raise InputError(_EITHER_WAY.format("row"))
        return is_whole
    if index.id_dtype == "object" and is_numbered and keys.name is None:
        return is_whole and counts
    if not counts and (not is_whole or keys.is_unique):
        return False
    # A frame's index may repeat itself, and then only the order says which row is meant.
    pairs = zip(index.ids, spans(index.sizes), strict=True)
    compared = fetch(
        *(sealed("compare", _compare, as_ids(keys[a:b]), len(keys), ids) for ids, (a, b) in pairs)
    )
    if all(is_same for is_same, _ in compared):
        return is_whole
    if counts and sum(among for _, among in compared) >= len(keys):
        raise InputError(_EITHER_WAY.format("id"))
    return is_whole and counts


def _compare(keys: np.ndarray, n_keys: int, ids: np.ndarray) -> tuple[bool, int]:
    """Whether the ids begin with these keys, and how many of them a count of the keys would reach."""
    among = 0 if ids.dtype == object else np.count_nonzero((ids >= 0) & (ids < n_keys))
    return np.array_equal(ids[: len(keys)], keys), int(among)
