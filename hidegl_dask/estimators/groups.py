"""The groups of rows that no label speaks for, as users see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hidegl_dask.estimators.positions import positions_of
from hidegl_dask.estimators.results import Results
from hidegl_dask.estimators.state import State
from hidegl_dask.estimators.suggestions import Table, rows_table
from hidegl_dask.maths.inference.scores import anchor_classes
from hidegl_dask.maths.trust.groups import gather
from hidegl_dask.passes.classifying import NovelRows
from hidegl_dask.reading import RowIndex
from hidegl_dask.writing.data_frames import data_frame

_TYPICAL_ROWS = 3


@dataclass(frozen=True)
class Group:
    size: int
    given: Any
    """The class that most of its rows were given."""
    typical_rows: list[int]
    typical_ids: list[Any] | None


def unlabelled_groups(state: State, found: NovelRows, index: RowIndex) -> tuple[Group, ...]:
    """Among the rows of `index`, largest first."""
    structure, solution = state.structure, state.solved
    members = gather(structure.graph, structure.hierarchies.places, found.novel, found.rows)
    if not members:
        return ()
    given, typical = (
        anchor_classes(structure.graph, solution.scores),
        [each[:_TYPICAL_ROWS] for each in members],
    )
    positions = positions_of(found.example[np.concatenate(typical)], index)
    return tuple(
        Group(
            int(found.novel[anchors].sum()),
            solution.classes.tolist()[np.bincount(given[anchors], found.novel[anchors]).argmax()],
            rows.tolist(),
            rows.ids.tolist() if hasattr(rows, "ids") else None,
        )
        for anchors, rows in zip(
            members, np.split(positions, np.cumsum([*map(len, typical)])[:-1]), strict=True
        )
    )


def groups_frame(state: State, results: Results) -> Any:
    groups, with_ids = (
        unlabelled_groups(state, results.tally().by_anchor, results.index),
        results.index.ids is not None,
    )
    columns = {
        "size": np.array([group.size for group in groups], np.int64),
        "typical_rows": [group.typical_rows for group in groups],
        **({"typical_ids": [group.typical_ids for group in groups]} if with_ids else {}),
        "class": [group.given for group in groups],
    }
    return data_frame(columns, range(len(groups)), "group")


def groups_table(state: State, most: int, show: Sequence[str]) -> Table:
    """A line for each typical row of the largest groups."""
    groups = unlabelled_groups(state, state.results.tally().by_anchor, state.rows.index)[:most]
    lines = [(number, group, row) for number, group in enumerate(groups, 1) for row in group.typical_rows]
    if not lines:
        return {}
    numbers, owners, rows = zip(*lines, strict=True)
    heads = {
        "group": numbers,
        "size": [each.size for each in owners],
        "given": [each.given for each in owners],
    }
    positions = positions_of(state.rows.index.rows(rows), state.rows.index)
    return rows_table(state, positions, show, {name: np.array(column) for name, column in heads.items()})
