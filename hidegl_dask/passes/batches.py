"""Rows held on the workers between passes, in batches that are each worth a task."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.maths.numerics.rows import PerRow
from hidegl_dask.passes.partition import USUAL_BLOCK_ROWS, spans
from hidegl_dask.passes.tasks import in_turn, keep_for_tasks, task, total

BATCH_BYTES = 48 * 2**20
_MOST_ROWS = 262_144
_FEWEST_BATCHES = 8


@dataclass(frozen=True)
class Batches:
    """Consecutive rows. A `task` that is given a part receives a `PerRow`."""

    parts: Sequence[Delayed]
    sizes: Sequence[int]
    is_kept: bool = False

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    def bounds(self) -> list[tuple[int, int]]:
        return spans(self.sizes)

    def map(self, function: Callable, *shared: Any) -> "Batches":
        """`function(batch, *shared)` for each batch, later."""
        return Batches([task(function, part, *shared) for part in self.parts], self.sizes)

    def sum(self, function: Callable, *shared: Any) -> Delayed:
        """One pass: the sum of `function(batch, *shared)`."""
        return total([in_turn(function, part, *shared) for part in self.parts])

    def kept(self) -> "Batches":
        return Batches(keep_for_tasks(self.parts), self.sizes, is_kept=True)

    def take(self, rows: np.ndarray) -> Delayed:
        """These sorted rows, in one piece."""
        pieces = [
            task(getitem, part, inside - start)
            for part, (start, stop) in zip(self.parts, self.bounds(), strict=True)
            if len(inside := rows[slice(*np.searchsorted(rows, (start, stop)))])
        ]
        return task(PerRow.followed_by, *pieces) if pieces else task(getitem, self.parts[0], rows)

    def split(self, sizes: Sequence[int]) -> Iterator[tuple[Delayed, slice, int]]:
        """For finer `sizes` that respect the batches: each piece's batch, place in it, and first row."""
        batches = zip(self.parts, self.bounds(), strict=True)
        part, (first, end) = next(batches)
        for start, stop in spans(sizes):
            if start == end:
                part, (first, end) = next(batches)
            yield part, slice(start - first, stop - first), start


def in_batches(blocks: Sequence[Delayed], sizes: Sequence[int], row_bytes: int) -> Batches:
    """Join consecutive blocks. The grouping depends on the input alone, never on the cluster."""
    # The large blocks of a huge input make large batches too.
    most = min(_MOST_ROWS, BATCH_BYTES // row_bytes) * max(1, max(sizes, default=0) // USUAL_BLOCK_ROWS)
    enough = min(most, sum(sizes) // _FEWEST_BATCHES)
    groups: list[list[Delayed]] = []
    rows: list[int] = []
    for block, size in zip(blocks, sizes, strict=True):
        if not rows or rows[-1] >= enough or rows[-1] + size > most:
            groups.append([])
            rows.append(0)
        groups[-1].append(block)
        rows[-1] += size
    return Batches([task(PerRow.followed_by, *group) for group in groups], rows)
