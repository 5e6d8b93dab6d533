"""Labels that name their rows, by position or id, and the search for those rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.tasks import fetch, sealed, task
from hidegl_dask.storage.row_index import Column, RowIndex, as_ids
from hidegl_dask.storage.source import option

Where = Callable[[Any], str]  # where the user wrote the i-th label, such as "labels.csv, line 7"


@dataclass(frozen=True)
class Entries:
    """Labels as they were given: in any order, and perhaps repeated."""

    rows: np.ndarray
    values: np.ndarray
    where: Where = lambda _: "y"
    are_cells: bool = False  # the values are a CSV file's text, which may spell numbers
    shapes: np.ndarray | None = None  # on a map, the number of the shape that gave each, or -1
    remarks: tuple[str, ...] = ()

    @property
    def shape_numbers(self) -> np.ndarray:
        return np.full(len(self.rows), -1) if self.shapes is None else self.shapes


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


def rows_named(ids: Any, index: RowIndex, where: Where, hints: Sequence[int] | None = None) -> np.ndarray:
    """The row of each id. Where several rows share one, its hint may say which is meant."""
    wanted = texts_of(ids)
    if not wanted:
        return np.empty(0, np.int64)
    if index.ids is None:
        raise InputError(
            f"{where(0)}: the labels name the id {wanted[0]!r}, but the features have no ids. Name their id "
            f"column with {option('id_column')}, or label by row number."
        )
    found, rows = search((index.ids, index.sizes), wanted), []
    for i, name in enumerate(wanted):
        if name not in found:
            others = len(set(wanted) - found.keys()) - 1
            more = f", nor {others:,} more of the labels' ids" if others else ""
            example = as_ids(index.ids_of([0])).tolist()[0]
            raise InputError(f"{where(i)}: no row has the id {name!r}{more}. The first id is {example!r}.")
        meant = [hints[i]] if hints is not None and hints[i] in found[name] else found[name]
        if len(meant) > 1:
            first, second = index.positions(meant[:2])
            raise InputError(f"{where(i)}: rows {first} and {second} share the id {name!r}. Label by row.")
        rows.append(meant[0])
    return np.array(rows, np.int64)


def texts_of(ids: Any) -> list[str]:
    return list(map(str, as_ids(ids).tolist()))


def search(column: Column, wanted: Sequence[str]) -> dict[str, list[int]]:
    """The rows that hold each of these values. Each part is searched where it is; only matches come back."""
    parts, sizes = column
    shared = sealed("wanted-ids", frozenset, wanted)
    found: dict[str, list[int]] = {}
    searches = fetch(*(task(_match, part, shared) for part in parts))
    for (start, _), matches in zip(spans(sizes), searches, strict=True):
        for offset, name in matches:
            found.setdefault(name, []).append(start + offset)
    return found


def _match(ids: np.ndarray, wanted: frozenset[str]) -> list[tuple[int, str]]:
    return [(offset, name) for offset, name in enumerate(texts_of(ids)) if name in wanted]
