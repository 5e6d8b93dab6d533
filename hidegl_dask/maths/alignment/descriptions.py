"""Descriptions of classes, such as the embeddings of their names.

They may all lie far from the rows, as CLIP's text vectors do, so only their directions from their own mean
are used. Each counts as one label. Where a class has few real labels, the descriptions also start a
clustering of the anchors, and the sure members of its cluster stand in for the labels that it lacks.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.alignment.points import LabelledPoints, class_sums
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.search import squared_lengths
from hidegl_dask.maths.numerics.sparse import multiply

DAMPING = 0.9
"""Of the walk that averages each anchor with its neighbours."""
TEMPERATURE = 0.2
"""In standard deviations of the cosines between anchors and centres."""
BALANCE = 0.6
"""How far the clusters are pushed to equal sizes, from 0 to 1. It stops a vague name from taking all."""
PULL = 0.2
"""A description's share of its cluster's centre."""
MEMBERS = 24
"""How many anchors stand for a cluster."""
MEMBERS_WORTH = 8.0
"""In labels, for all of them together. It is divided by (1 + the class's real labels)²."""
CONTRADICTION = 0.25
"""A description is dropped if its cosine with its class's labels is under this share of the best class's."""

_STEPS = 6
_RIDGE = 0.5
_MOST_CELLS = 2**24
_MOST_PER_CLASS = 4


def ground_descriptions(
    examples: LabelledPoints, labels: LabelledPoints, n_classes: int, graph: Graph, walk: csr_array
) -> LabelledPoints:
    """The descriptions among the anchors, and the members of their clusters. `labels` are the real ones."""
    origin = (graph.mass @ graph.anchors / graph.mass.sum()).astype(np.float32)
    offsets, n_labels = graph.anchors - origin, np.bincount(labels.codes, minlength=n_classes)
    known = class_sums(_unit(labels.coordinates - origin), labels.codes, n_classes)
    hints = _directions(examples.coordinates - origin, examples.codes, n_classes)
    names = _unit(class_sums(hints, examples.codes, n_classes))
    cosines = names @ _unit(known).T
    names[(n_labels > 0) & (cosines.diagonal() < CONTRADICTION * cosines.max(axis=1))] = 0
    described = np.flatnonzero(names.any(axis=1))

    by_class = [thinned(np.flatnonzero(examples.codes == code), _MOST_PER_CLASS) for code in described]
    kept = np.concatenate([described[:0], *by_class])
    points = origin + np.sqrt(np.median(squared_lengths(offsets))) * hints[kept]
    grounded = replace(examples[kept], coordinates=points, clumps=examples.codes[kept])

    worth = MEMBERS_WORTH / (1 + n_labels) ** 2
    if not len(wanting := described[worth[described] > 0.5]):
        return grounded
    some = slice(None, None, 1 + len(offsets) * n_classes // _MOST_CELLS)
    averaged, mass = _unit(_averaged(_unit(offsets), walk))[some], graph.mass[some].astype(np.float32)
    members, codes = _sure_members(_cluster(averaged, mass, names, known), wanting)
    strength = (worth / np.bincount(codes, minlength=n_classes).clip(MEMBERS))[codes].astype(np.float32)
    standing_in = LabelledPoints.of(graph.anchors[some][members], codes)
    return grounded.followed_by(replace(standing_in, strength=strength, clumps=codes))


def _directions(offsets: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    sizes = np.bincount(codes)
    mean, count = np.average(offsets, axis=0, weights=1 / sizes[codes]), np.count_nonzero(sizes)
    if count < n_classes:
        # The mean of only some classes lies off the rows' own by chance, and that much is no offset.
        chance = offsets.var(axis=0).sum() / (count - 1) if count > 1 else np.inf
        mean = mean * max(1 - chance / (mean @ mean + 1e-30), 0)
    return _unit(offsets - mean)


def _cluster(points: np.ndarray, mass: np.ndarray, names: np.ndarray, known: np.ndarray) -> np.ndarray:
    """k x c memberships, by soft k-means. `known` sums each class's real labels."""
    described = names.any(axis=1)
    given = names[described]
    inverse = np.linalg.inv(given @ given.T + _RIDGE * np.eye(len(given), dtype=np.float32))
    centres = guides = _unit(names + known)
    for step in range(_STEPS + _STEPS // 2):
        memberships = _memberships(points @ centres.T, mass)
        means = _unit((memberships.T * mass) @ points)
        if step >= _STEPS // 2:
            centres = _unit((1 - PULL) * means + PULL * guides)
            continue
        # Names differ from rows in ways that they share, so each is first corrected by how the *others* miss
        # their clusters: the leave-one-out form of a ridge regression.
        misses = means[described] - given * (means[described] * given).sum(axis=1).mean()
        names = np.zeros_like(names)
        names[described] = means[described] - inverse @ misses / inverse.diagonal()[:, None]
        centres = guides = _unit(_unit(names) + known)
    return memberships


def _memberships(cosines: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """k x c with rows that sum to 1, by unbalanced Sinkhorn steps."""
    odds = np.exp((cosines - cosines.max(axis=1, keepdims=True)) / (TEMPERATURE * cosines.std() + 1e-9))
    boost = np.ones(odds.shape[1], np.float32)
    for _ in range(_STEPS):
        sizes = (mass / (odds @ boost)) @ odds
        boost = (sizes.mean() / (sizes + 1e-6 * sizes.mean())) ** BALANCE
    odds *= boost
    return odds / odds.sum(axis=1, keepdims=True)


def _sure_members(memberships: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the surer half of each of these classes' clusters, and the class of each."""
    owner, sureness, rng = memberships.argmax(axis=1), memberships.max(axis=1), np.random.default_rng(0)
    chosen = [classes[:0]]
    for code in np.intersect1d(owner, classes):
        own = np.flatnonzero(owner == code)
        chosen.append(rng.permutation(own[sureness[own] >= np.median(sureness[own])])[:MEMBERS])
    members = np.concatenate(chosen)
    return members, owner[members]


def _averaged(values: np.ndarray, walk: csr_array) -> np.ndarray:
    averaged = values
    for _ in range(_STEPS):
        averaged = DAMPING * multiply(walk, averaged) + (1 - DAMPING) * values
    return averaged


def _unit(rows: np.ndarray) -> np.ndarray:
    return (rows / np.sqrt(squared_lengths(rows)).clip(1e-12)[:, None]).astype(np.float32)
