"""The unlabelled rows that best stand for each anchor: a k-sized pool from which `suggest` chooses."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.anchoring.anchor_tree import Placement


@dataclass(frozen=True)
class Pool:
    rows: np.ndarray
    placement: Placement
    size: int
    """The most rows that it keeps."""

    def __add__(self, other: "Pool") -> "Pool":
        return _best(np.r_[self.rows, other.rows], self.placement.followed_by(other.placement), self.size)


def pool_of(placement: Placement, first_row: int, labelled: np.ndarray, size: int) -> Pool:
    """The pool of a batch that starts at `first_row`. `labelled` counts from there."""
    free = placement.present
    free[labelled] = False
    return _best(first_row + np.flatnonzero(free), placement[free], size)


def _best(rows: np.ndarray, placement: Placement, size: int) -> Pool:
    """Each anchor's closest row, then each one's second closest, and so on until there are `size`."""
    anchors = placement.nearest[:, 0]
    # Floats that are not negative sort as their bits do.
    order = _stable_order(np.add(placement.distance, placement.discarded, dtype=np.float32).view(np.int32))
    order = order[_stable_order(anchors[order])]
    sizes = np.bincount(anchors)
    rank = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    kept = np.sort(order[_stable_order(rank)[:size]])
    return Pool(rows[kept], placement[kept], size)


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of 32-bit keys. NumPy sorts values several times as fast as it finds their order."""
    return np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys))) & 0xFFFFFFFF
