"""What pictures and displays show of a model. None of it is larger than the anchors or the labels."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.estimators.results import Results
from hidegl_dask.estimators.state import Origin, State
from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.inference.scores import anchor_classes
from hidegl_dask.maths.trust.layout import lay_out
from hidegl_dask.passes.tasks import fetch, task, total

_BINS = 10


@dataclass(frozen=True)
class Overview:
    origin: Origin
    label_counts: np.ndarray
    """For each class; empty before there are labels."""
    shares: np.ndarray
    """Each class's share of the rows, roughly."""


@dataclass(frozen=True)
class AnchorMap:
    points: np.ndarray
    """k x 2"""
    edges: np.ndarray
    """(k - 1) x 2: the anchors that the tree joins."""
    classes: np.ndarray
    codes: np.ndarray
    """Each anchor's class; -1 where the labels do not speak for it."""
    labelled_anchors: np.ndarray
    """The nearest anchor of each labelled row."""
    labelled_codes: np.ndarray


def overview_of(state: State) -> Overview:
    structure, solution = state.structure, state.solution
    if solution is None:
        return Overview(structure.origin, np.zeros(0, np.int64), np.zeros(0))
    mass, codes = structure.graph.mass, anchor_classes(structure.graph, solution.scores)
    shares = np.bincount(codes, mass, len(solution.classes)) / mass.sum()
    return Overview(structure.origin, np.bincount(solution.known.codes, minlength=len(shares)), shares)


def map_anchors(state: State) -> AnchorMap:
    structure, solution, cache = state.structure, state.solution, state.rows
    graph, none = structure.graph, np.zeros(0, np.int64)
    points, edges = lay_out(graph.anchor_tree, structure.diffusion_map), np.column_stack(graph.tree.nonzero())
    edges = edges[edges[:, 0] < edges[:, 1]]
    if solution is None:
        return AnchorMap(points, edges, none, np.full(len(points), -1), none, none)
    (anchors,) = fetch(task(_nearest_anchors, cache.placements.take(solution.known.rows)))
    codes = np.where(solution.novelty.novel_anchors, -1, anchor_classes(graph, solution.scores))
    return AnchorMap(
        points, edges, solution.classes, codes, anchors[anchors >= 0], solution.known.codes[anchors >= 0]
    )


def histogram_of(results: Results) -> np.ndarray:
    return fetch(total([task(_histogram, block) for block in results.column("confidence")]))[0]


def _nearest_anchors(placement: Placement) -> np.ndarray:
    return np.where(placement.present, placement.nearest[:, 0], -1)


def _histogram(confidence: np.ndarray) -> np.ndarray:
    return np.histogram(confidence[~np.isnan(confidence)].clip(0, 1), _BINS, (0, 1))[0]
