"""Labels that name their rows, by position or id, and the search for those rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.tasks import fetch, sealed, task
from hidegl_dask.reading.ids import as_ids
from hidegl_dask.reading.index import RowIndex

Where = Callable[[Any], str]  # where the user wrote the i-th label, such as "labels.csv, line 7"


@dataclass(frozen=True)
class Entries:
    """Labels as they were given: in any order, and perhaps repeated."""

    rows: np.ndarray
    values: np.ndarray
    where: Where = lambda _: "y"
    are_cells: bool = False  # the values are a CSV file's text, which may spell numbers


def rows_at(positions: Sequence[Any], index: RowIndex, where: Where) -> np.ndarray:
    n_rows = index.n_rows
    for i, position in enumerate(positions):
        if not isinstance(position, int | float | np.integer | np.floating) or position % 1 != 0:
            raise InputError(f"{where(i)}: the row must be a whole number, not {position!r}.")
        if not 0 <= position < n_rows:
            raise InputError(
                f"{where(i)}: there is no row {position}. The features have rows 0 to {n_rows - 1}."
            )
    return index.rows(positions)


def rows_named(ids: Any, index: RowIndex, where: Where) -> np.ndarray:
    """The row of each id. Each block's ids are searched where they are, and only the matches come back."""
    wanted = list(map(str, as_ids(ids).tolist()))
    if not wanted:
        return np.empty(0, np.int64)
    if index.ids is None:
        raise InputError(
            f"{where(0)}: the labels name the id {wanted[0]!r}, but the features have no ids. Name their id "
            "column with --id-column or Source(..., id_column=...), or label by row number."
        )
    shared = sealed("wanted-ids", frozenset, wanted)
    searches = [task(_match, block, shared) for block in index.ids]
    found: dict[str, list[int]] = {}
    for (start, _), matches in zip(spans(index.sizes), fetch(*searches), strict=True):
        for offset, name in matches:
            found.setdefault(name, []).append(start + offset)
    for i, name in enumerate(wanted):
        if name not in found:
            others = len(set(wanted) - found.keys()) - 1
            more = f", nor {others:,} more of the labels' ids" if others else ""
            example = as_ids(index.ids_of([0])).tolist()[0]
            raise InputError(f"{where(i)}: no row has the id {name!r}{more}. The first id is {example!r}.")
        if len(found[name]) > 1:
            first, second = index.positions(found[name][:2])
            raise InputError(f"{where(i)}: rows {first} and {second} share the id {name!r}. Label by row.")
    return np.array([found[name][0] for name in wanted], np.int64)


def _match(ids: np.ndarray, wanted: frozenset[str]) -> list[tuple[int, str]]:
    return [(offset, name) for offset, name in enumerate(map(str, ids.tolist())) if name in wanted]
