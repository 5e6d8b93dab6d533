"""Nested groups of anchors, found without the labels: neighbours merge in pairs until one group is left."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.compiled import kernel, plain, subroutine
from hidegl_dask.maths.numerics.directions import unit_rows
from hidegl_dask.maths.numerics.nearest import squared_distance
from hidegl_dask.maths.numerics.pruning import strongest
from hidegl_dask.maths.numerics.sparse import diagonal, multiply, parts
from hidegl_dask.maths.numerics.threads import spread_over

_DIMENSIONS = 32
_WALK_STEPS = 5
_LINKS = 12
_ANCHORS_IN_ALL = 60_000
"""One misplaced merge can hide a group, so two to four hierarchies vote: as many as this allows."""


@dataclass(frozen=True)
class Hierarchies:
    places: np.ndarray
    """k x 32 at the most: the direction of each anchor's neighbourhood, of length 1."""
    parents: np.ndarray
    """For each hierarchy, the parents of its 2k - 1 groups. The anchors come first, and the root last."""


def build_hierarchies(graph: Graph, walk: csr_array) -> Hierarchies:
    """Half of them merge the groups that share the most rows, and half those that are most alike."""
    places, rng = _places(graph.anchors, walk), np.random.default_rng(graph.anchor_tree.settings.seed)
    # The tree joins any islands, so that the merging ends at one root.
    tree = 1e-6 * (graph.tree + diagonal(np.ones(len(places))))
    count, shared = np.clip(_ANCHORS_IN_ALL // len(places), 2, 4), strongest(graph.overlap, _LINKS)
    sizes = (graph.mass + 1e-3) * rng.lognormal(size=(count, len(places)))
    ways = [(shared.maximum(shared.T) + tree, places[:, :0]), (walk + tree, places)]
    parents = spread_over(lambda turn: agglomerate(*ways[turn % 2], sizes[turn]), range(count))
    return Hierarchies(places, np.stack(parents))


def agglomerate(links: csr_array, places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The parents of a hierarchy over a connected graph with no empty row. The root is its own parent.

    Linked groups merge by Ward's rule on `places`, or by the density of their links if that has no columns.
    """
    count = 2 * len(sizes) - 1
    parents, (starts, ends, weights) = np.arange(count, dtype=np.int32), parts(links)
    sizes, places = np.resize(sizes, count), plain(np.resize(places, (count, places.shape[1])), np.float32)
    first, last = np.resize(starts[:-1], count), np.resize(starts[1:] - 1, count)
    following = np.arange(1, len(ends) + 1, dtype=np.int32)
    following[last] = -1
    chains = first, last, following, ends.copy(), weights.astype(np.float32)
    slots, best = np.full((2, count), -1, np.int32)
    _merge_all(*chains, parents.copy(), slots, best, np.zeros(count), sizes, places, parents)
    return parents


def largest_groups_without(parents: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """For each anchor, the largest group that holds it and none of `anchors`; -1 for those themselves."""
    groups = np.arange(len(parents), dtype=np.int32)
    groups[anchors] = -1
    _descend(plain(parents), groups)
    return groups[: (len(parents) + 1) // 2]


def _places(anchors: np.ndarray, walk: csr_array) -> np.ndarray:
    centred = anchors - np.median(anchors[:: 1 + len(anchors) // 512], axis=0)
    # A small constant coordinate keeps apart the points of one ray, which matters in few dimensions.
    lift = np.full((len(anchors), 1), 0.1, np.float32)
    places = unit_rows(np.hstack([centred, lift]))
    for _ in range(_WALK_STEPS):
        places = multiply(walk, places)
    places = unit_rows(places)
    return unit_rows(places @ np.linalg.eigh(places.T @ places)[1][:, -_DIMENSIONS:])


@kernel
def _descend(parents: np.ndarray, groups: np.ndarray) -> None:
    """Pass each -1 up to the root, and then each other number down. A parent follows its children."""
    for node in range(len(parents)):
        if groups[node] < 0:
            groups[parents[node]] = -1
    for node in range(len(parents) - 1, -1, -1):
        if groups[parents[node]] >= 0:
            groups[node] = groups[parents[node]]


@kernel
def _merge_all(
    first: np.ndarray,
    last: np.ndarray,
    following: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    owners: np.ndarray,
    slots: np.ndarray,
    best: np.ndarray,
    affinity: np.ndarray,
    sizes: np.ndarray,
    places: np.ndarray,
    parents: np.ndarray,
) -> None:
    """From each group in turn, follow best neighbours until two choose each other, and merge those.

    A group's links are a chain through `following`, so that a merge joins two chains in one step.
    """
    new = (len(parents) + 1) // 2
    for start in range(len(parents) - 1):
        while parents[start] == start:
            before, here, level = -1, start, -1.0
            while True:
                if best[here] < 0 or parents[best[here]] != best[here]:
                    first[here], last[here] = _tidy(
                        here, first[here], following, ends, weights, owners, slots
                    )
                    best[here], affinity[here] = _choose(
                        here, first[here], following, ends, weights, sizes, places
                    )
                if before >= 0 and not (affinity[here] > level and best[here] != before):
                    break
                before, here, level = here, best[here], affinity[here]
            parents[here] = parents[before] = owners[here] = owners[before] = new
            sizes[new] = sizes[here] + sizes[before]
            share = sizes[here] / sizes[new]
            for axis in range(places.shape[1]):
                places[new, axis] = share * places[here, axis] + (1 - share) * places[before, axis]
            first[new], last[new], following[last[here]] = first[here], last[before], first[before]
            new += 1


@subroutine
def _tidy(
    group: int,
    link: int,
    following: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    owners: np.ndarray,
    slots: np.ndarray,
) -> tuple[int, int]:
    """Leave one link from `group` to each present neighbour, and return the chain's new first and last."""
    first = last = -1
    while link >= 0:
        other = ends[link]
        while owners[other] != other:
            owners[other] = owners[owners[other]]
            other = owners[other]
        if slots[other] >= 0:
            weights[slots[other]] += weights[link]
        elif other != group:
            slots[other], ends[link] = link, other
            if last < 0:
                first = link
            else:
                following[last] = link
            last = link
        link = following[link]
    following[last], link = -1, first
    while link >= 0:
        slots[ends[link]], link = -1, following[link]
    return first, last


@subroutine
def _choose(
    group: int,
    link: int,
    following: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    places: np.ndarray,
) -> tuple[int, float]:
    """The neighbour that `group` would best merge with, and their affinity."""
    best, highest = -1, -1.0
    while link >= 0:
        other = np.int64(ends[link])
        square = np.float32(1e-6) + squared_distance(places, np.int64(group), places, other)
        pull = (sizes[group] + sizes[other]) / square if places.shape[1] else weights[link]
        affinity = pull / (sizes[group] * sizes[other])
        if best < 0 or affinity > highest:
            best, highest = int(other), affinity
        link = following[link]
    return best, highest
