"""From projected rows to the graph: seed the anchors, refine them on all rows, and sum ZᵀZ."""

from dataclasses import dataclass

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree, Placement
from hidegl_dask.maths.anchoring.anchors import anchor_sums, move_anchors, objective, seed_anchors
from hidegl_dask.maths.anchoring.graph import graph_sums, link
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.features.projection import Points
from hidegl_dask.maths.numerics.rows import drawn
from hidegl_dask.maths.numerics.threads import spread_over
from hidegl_dask.passes.batches import Batches
from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.spilling import identity
from hidegl_dask.passes.tasks import fetch, field, gathered, task

SEEDING_ROWS_PER_ANCHOR = 6
_FEWEST_SEEDING_ROWS = 32_768
_SETTLED = 1e-3


@dataclass(frozen=True)
class _Sample:
    """Of the rows that have features: how many there are, and some of them."""

    n_rows: int
    rows: np.ndarray


def seed(points: Batches, projection: Delayed, settings: GraphSettings) -> Delayed:
    """A first `AnchorTree`, by k-means on an even sample of the rows that have features."""
    n_rows, (rank,) = points.n_rows, fetch(field(projection, "rank"))
    while True:
        wanted = SEEDING_ROWS_PER_ANCHOR * settings.anchor_count(n_rows, rank)
        share = max(wanted, _FEWEST_SEEDING_ROWS) / n_rows
        starts = (start for start, _ in points.bounds())
        batches = zip(points.parts, starts, strict=True)
        sample = gathered(_joined, *(task(_sample, *batch, share, settings.seed) for batch in batches))
        assumed, n_rows = n_rows, *fetch(field(sample, "n_rows"))
        # Where many rows turn out to be empty, the sample was too small.
        if share >= 1 or n_rows >= 0.8 * assumed:
            return gathered(seed_anchors, field(sample, "rows"), n_rows, settings, projection)


def refine(points: Batches, anchor_tree: Delayed, settings: GraphSettings) -> Delayed:
    """Each round is one pass that sums Zᵀ1 and ZᵀX, and one task that moves the anchors and spans them."""
    previous = np.inf
    for _ in range(settings.rounds()):
        sums = gathered(identity, points.sum(anchor_sums, anchor_tree))
        if settings.n_neighbors is None:
            (current,) = fetch(task(objective, anchor_tree, sums))
            if previous - current <= _SETTLED * abs(current):
                break
            previous = current
        anchor_tree = gathered(move_anchors, anchor_tree, sums)
    return anchor_tree


def place(points: Batches, anchor_tree: Delayed) -> Batches:
    """Batches of `Placement`, not yet computed."""
    return points.map(_place, anchor_tree)


def connect(cache: Batches, anchor_tree: Delayed) -> Delayed:
    """The `Graph`, from one pass over the row cache."""
    return gathered(link, anchor_tree, cache.sum(graph_sums, anchor_tree))


def _sample(points: Points, start: int, share: float, seed: int) -> _Sample:
    present = points.present
    return _Sample(int(present.sum()), points.coordinates[drawn(start, len(present), share, seed) & present])


def _joined(*samples: _Sample) -> _Sample:
    places = spans(len(each.rows) for each in samples)
    rows = np.empty((places[-1][1], samples[0].rows.shape[1]), np.float32)
    # Most of the time goes on touching fresh memory, which threads can share.
    spread_over(lambda at: np.copyto(rows[slice(*places[at])], samples[at].rows), range(len(samples)))
    return _Sample(sum(each.n_rows for each in samples), rows)


def _place(points: Points, anchor_tree: AnchorTree) -> Placement:
    return anchor_tree.place(points)
