"""A few lines on how a run went."""

from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from hidegl_dask.estimators.groups import Group, unlabelled_groups
from hidegl_dask.estimators.migrations import accept_old_pickles
from hidegl_dask.estimators.state import State
from hidegl_dask.passes.classifying import Tally
from hidegl_dask.reading import Features
from hidegl_dask.reading.scenes import degrees_at, padding_of
from hidegl_dask.terminal import printable, shown

_CLASSES_SHOWN = 12
_GROUPS_SHOWN = 3

accept_old_pickles()


@dataclass(frozen=True, repr=False)
class Summary:
    """How many rows got each class, what was chosen, and what needs a look. Print it to read it."""

    n_labels: int
    classes: np.ndarray
    tally: Tally
    chosen: dict[str, Any]
    residual: float
    notes: tuple[str, ...]
    groups: tuple[Group, ...] = ()
    """Those that no label speaks for, largest first."""
    places: tuple[tuple[float, float], ...] = ()
    """In a scene, the longitude and latitude of a typical pixel of each of the first groups."""

    @property
    def n_rows(self) -> int:
        return int(self.tally.per_class.sum()) + self.tally.unsure + self.tally.empty

    def headline(self) -> str:
        return (
            f"{self.n_rows:,} rows, {self.n_labels:,} labels, {len(self.classes):,} classes; "
            f"{self.chosen['n_anchors']:,} anchors in {self.chosen['n_components']:,} dimensions"
            + (f"; residual {self.residual:.0e}" if self.residual else "")
        )

    def remarks(self) -> list[str]:
        counts = {
            "novel (far from every anchor, or in a group with no label)": self.tally.novel,
            "under the minimum confidence, and left without a class": self.tally.unsure,
            "without features, and left without a class": self.tally.empty,
        }
        counted = [f"{n:,} {'row is' if n == 1 else 'rows are'} {what}" for what, n in counts.items() if n]
        return [*counted, *self.notes]

    def __repr__(self) -> str:
        lines = [self.headline(), f"Predicted shares: {self._shares()}", *map(printable, self.remarks())]
        return "\n".join([*lines, *self._largest_groups()])

    def _largest_groups(self) -> list[str]:
        if not self.groups:
            return []
        lines = [
            f"  {group.size:,} rows given {shown(group.given)}, such as {_examples(group, place)}"
            for group, place in zip_longest(self.groups[:_GROUPS_SHOWN], self.places)
        ]
        cut = f", the largest {len(lines)} of {len(self.groups):,}" if len(self.groups) > len(lines) else ""
        return [
            f"Groups with no label{cut}. Each may be a class that was missed, so label a row of it:",
            *lines,
        ]

    def _shares(self) -> str:
        shares = self.tally.per_class / max(1, self.tally.per_class.sum())
        largest = np.argsort(-shares, kind="stable")
        listed = ", ".join(
            f"{shown(self.classes[code])}: {shares[code]:.1%}" for code in largest[:_CLASSES_SHOWN]
        )
        return listed + (
            f" and {len(shares) - _CLASSES_SHOWN:,} more" if len(shares) > _CLASSES_SHOWN else ""
        )


def summarise(state: State, tally: Tally, features: Features | None = None) -> Summary:
    """For the fitted rows, or for new `features`."""
    solution = state.solved
    notes = tuple(features.notes()) if features else (*state.structure.origin.notes, *state.notes)
    notes += tuple(solution.examples.notes) if solution.examples and not features else ()
    index = features.index if features else state.rows.index
    groups = unlabelled_groups(state, tally.by_anchor, index)
    degrees = degrees_at([group.typical_rows[0] for group in groups[:_GROUPS_SHOWN]], index) if groups else {}
    places = tuple(zip(*(each.tolist() for each in degrees.values()), strict=True))
    tally = replace(tally, empty=tally.empty - padding_of(index))
    n_labels, residual = len(solution.known.rows), solution.scores.residual
    return Summary(n_labels, solution.classes, tally, state.chosen, residual, notes, groups, places)


def _examples(group: Group, place: tuple[float, float] | None) -> str:
    if place:
        return "the pixel at longitude {:.6f}, latitude {:.6f}".format(*place)
    names = ", ".join(map(shown, group.typical_ids or group.typical_rows))
    return f"rows {names}" if group.typical_ids is None else names
