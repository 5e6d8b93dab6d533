"""Labels in a pandas or Dask series, whose index may or may not say which rows they belong to."""

from typing import Any

import numpy as np
import pandas as pd

from hidegl_dask.passes.tasks import fetch, task
from hidegl_dask.reading.ids import as_ids
from hidegl_dask.reading.index import RowIndex
from hidegl_dask.reading.label_arrays import from_array, labelled_cells
from hidegl_dask.reading.label_entries import Entries, rows_at, rows_named


def from_series(series: Any, index: RowIndex, nodata: tuple[Any, ...]) -> Entries:
    if isinstance(series, pd.Series):
        if _in_row_order(series, index):
            return from_array(series, index, nodata)
        labelled = _labelled(series, nodata)
    else:
        from dask.dataframe.utils import make_meta

        names = make_meta(series).index
        is_counter = names.name is None and names.dtype.kind in "iu"
        if is_counter or (index.ids is None and names.name != "row"):
            return from_array(series.map_partitions(np.asarray), index, nodata)
        labelled = pd.concat(fetch(*(task(_labelled, part, nodata) for part in series.to_delayed())))
    keys = np.asarray(labelled.index)

    def where(i: int) -> str:
        return f"y[{keys[i : i + 1].tolist()[0]!r}]"

    by_place = (index.ids is None or labelled.index.name == "row") and keys.dtype.kind in "iu"
    rows = rows_at(keys.tolist(), index, where) if by_place else rows_named(keys, index, where)
    return Entries(rows, np.asarray(labelled), where)


def _labelled(series: Any, nodata: tuple[Any, ...]) -> Any:
    return series.iloc[labelled_cells(np.asarray(series), nodata)[0][0]]


def _in_row_order(series: Any, index: RowIndex) -> bool:
    """Whether a series is to be read as a plain array, as scikit-learn would read it."""
    if len(series) != index.n_rows or series.index.name == "row":
        return False
    if index.ids is None:
        return True
    if index.id_dtype == "object" and np.array_equal(series.index, np.arange(len(series))):
        return series.index.name is None
    # A frame's index may repeat itself, and then only the order says which row is meant.
    return not index.lazy and np.array_equal(np.concatenate(fetch(*index.ids)), as_ids(series.index))
