"""The settings that shape the graph, and how many anchors the features call for."""

from dataclasses import dataclass, replace
from math import inf
from typing import Literal

NEIGHBOURS = 8
PUBLISHED_NEIGHBOURS = 5
DENSE_ANCHORS = 500
PUBLISHED_ANCHORS = 2048
MOST_ANCHORS = 32_768

_FEWEST_ANCHORS = 256
_CHEAP_ANCHORS = 16_384
_CHEAP_ANCHORS_PER_DIMENSION = 400
_MOST_COORDINATES = 4_000_000
_ROWS_PER_ANCHOR = 3
_ROWS_PER_COSTLY_ANCHOR = 25
_ANCHORS_PER_SQUARED_DIMENSION = 130


@dataclass(frozen=True)
class GraphSettings:
    """All that shapes the graph. A None stands for a value that is chosen from the features."""

    metric: str
    rank: int | Literal["auto"] | None
    """Here None means no projection."""
    n_anchors: int | None
    n_neighbors: int | None
    """Here None means dense Z."""
    weights: Literal["adaptive", "gaussian", "lae"]
    bandwidth: float | None
    """σ, in the metric's squared units."""
    tree_pull: float | None
    exact: bool
    """As published: every anchor is searched, and no link is cut or pruned."""
    seed: int
    refine: bool = True
    """Whether the k-means seeds are moved to the high-dense points."""
    context: bool = False
    """Whether the rows are pixels that may be averaged with their neighbours."""

    def allowing(self, built: "GraphSettings") -> "GraphSettings":
        """These settings, where what they leave to be chosen is as plain as it was `built`."""
        is_plain = (self.metric, built.metric) == ("auto", "euclidean")
        return replace(
            self, metric=built.metric if is_plain else self.metric, context=self.context and built.context
        )

    def anchor_count(self, n_rows: int, rank: int, dimension: float = inf) -> int:
        """k for rows of this rank and `effective_dimension`. Without it, the most that k can be."""
        if self.n_anchors is not None:
            return self.n_anchors
        chosen = choose_anchor_count(n_rows, rank, dimension)
        if self.exact:
            chosen = min(max(n_rows // 5, min(n_rows, 50)), PUBLISHED_ANCHORS)
        return min(chosen, DENSE_ANCHORS) if self.n_neighbors is None else chosen

    def seeding_steps(self, n_anchors: int) -> int:
        """k-means steps on the sample. Many anchors have few rows each, and settle at once."""
        return 2 if n_anchors > 4096 else 8

    def rounds(self) -> int:
        """The most passes over all rows that move the anchors. With dense Z the objective stops them."""
        if not self.refine:
            return 0
        return 20 if self.n_neighbors is None else 3 if self.exact else 1


def choose_anchor_count(n_rows: int, rank: int, dimension: float) -> int:
    """An anchor for every few rows, or up to one a row where the rows spread in many directions.

    In few dimensions, averaging rows shows where they are dense. In many, it mostly loses what they hold.
    """
    wanted = max(n_rows / _ROWS_PER_ANCHOR, _ANCHORS_PER_SQUARED_DIMENSION * dimension**2, _FEWEST_ANCHORS)
    # Further anchors are worth their time only where each still has many rows, and wide ones cost more.
    cheap = min(max(_CHEAP_ANCHORS_PER_DIMENSION * dimension, _CHEAP_ANCHORS), 2 * _CHEAP_ANCHORS)
    affordable = max(cheap, min(n_rows / _ROWS_PER_COSTLY_ANCHOR, _MOST_COORDINATES / rank))
    return int(max(1, min(wanted, n_rows, affordable, MOST_ANCHORS)))
