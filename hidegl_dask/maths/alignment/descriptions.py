"""Descriptions of classes, such as the embeddings of their names: each becomes one anchor of its class.

They may all lie far from the rows, as CLIP's text vectors do, so only their directions from their own mean
are used. These start a clustering of the anchors, and stay in it as a pull on each cluster's centre.
"""

import numpy as np

from hidegl_dask.maths.alignment.points import LabelledPoints, class_sums
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.search import squared_lengths
from hidegl_dask.maths.numerics.sparse import diagonal, multiply

DAMPING = 0.8
"""Of the walk that averages each anchor with its neighbours."""
TEMPERATURE = 0.2
"""In standard deviations of the cosines between anchors and centres."""
BALANCE = 0.5
"""How far the clusters are pushed to equal sizes, from 0 to 1. It stops a vague name from taking all."""
PULL = 0.3
"""A description's share of its cluster's centre."""

_STEPS = 6
_MOST_CELLS = 2**24
_MOST_PER_CLASS = 4


def ground_descriptions(
    examples: LabelledPoints, labels: LabelledPoints, n_classes: int, graph: Graph
) -> LabelledPoints:
    """For each description, the likest anchor in its class's cluster. `labels` are the real ones."""
    origin = (graph.mass @ graph.anchors / graph.mass.sum()).astype(np.float32)
    sizes = np.bincount(examples.codes, minlength=n_classes)
    middle = (
        np.average(examples.coordinates, 0, 1 / sizes[examples.codes])
        if sizes.max() < len(examples)
        else origin
    )
    hints = _unit(examples.coordinates - middle)
    known = class_sums(_unit(labels.coordinates - origin), labels.codes, n_classes)
    guides = _unit(_unit(class_sums(hints, examples.codes, n_classes)) + known)

    some = slice(None, None, 1 + len(graph.anchors) * n_classes // _MOST_CELLS)
    directions = _unit(graph.anchors - origin)
    averaged, mass = _unit(_averaged(directions, graph))[some], graph.mass[some].astype(np.float32)
    weakening = 1 / np.sqrt(1 + np.bincount(labels.codes, minlength=n_classes))
    pull, centres = 1 - (1 - PULL) * weakening[:, None], guides
    for _ in range(_STEPS):
        members = _memberships(averaged @ centres.T, mass)
        centres = _unit((1 - pull) * _unit((members.T * mass) @ averaged) + pull * guides)

    owner, chosen = members.argmax(axis=1), []
    for code in np.intersect1d(owner, examples.codes):
        own = np.flatnonzero(owner == code)
        wanted = thinned(hints[examples.codes == code], _MOST_PER_CLASS) + known[code]
        chosen.append(own[np.unique((wanted @ directions[some][own].T).argmax(axis=1))])
    anchors = np.concatenate([np.zeros(0, int), *chosen])
    return LabelledPoints(graph.anchors[some][anchors], owner[anchors], weakening[owner[anchors]])


def _memberships(cosines: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """k x c with rows that sum to 1, by unbalanced Sinkhorn steps."""
    odds = np.exp((cosines - cosines.max(axis=1, keepdims=True)) / (TEMPERATURE * cosines.std() + 1e-9))
    boost = np.ones(odds.shape[1], np.float32)
    for _ in range(_STEPS):
        sizes = (mass / (odds @ boost)) @ odds
        boost = (sizes.mean() / (sizes + 1e-6 * sizes.mean())) ** BALANCE
    odds *= boost
    return odds / odds.sum(axis=1, keepdims=True)


def _averaged(values: np.ndarray, graph: Graph) -> np.ndarray:
    links = graph.overlap - diagonal(graph.overlap.diagonal())
    walk = (diagonal(1 / links.sum(axis=1).clip(1e-9)) @ links).astype(np.float32)
    averaged = values
    for _ in range(_STEPS):
        averaged = DAMPING * multiply(walk, averaged) + (1 - DAMPING) * values
    return averaged


def _unit(rows: np.ndarray) -> np.ndarray:
    return (rows / np.sqrt(squared_lengths(rows)).clip(1e-12)[:, None]).astype(np.float32)
