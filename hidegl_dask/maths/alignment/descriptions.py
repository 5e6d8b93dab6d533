"""Descriptions of classes, such as the embeddings of their names.

They may all lie far from the rows, as CLIP's text vectors do, so only their directions from their own mean
are used. Each counts as one label. Where a class has few real labels, the descriptions also start a
clustering of the anchors, and the sure members of its cluster stand in for the labels that it lacks.

Clusters of about equal size mend the bias of vague names, but would tear a large class apart among the names
of rare and absent ones. So the anchors first vote for their nearest description. The less even the votes, the
more the clusters keep to them.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.alignment.points import LabelledPoints
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.numerics.directions import class_sums, unit_rows
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.search import squared_lengths
from hidegl_dask.maths.prior.diffusion import blur

DAMPING = 0.9
"""Of the walk that averages each anchor with its neighbours."""
TEMPERATURE = 0.2
"""In standard deviations of the cosines between anchors and centres."""
BALANCE = 0.6
"""How far the clusters are pushed to their expected sizes, from 0 to 1."""
EVENNESS = (0.65, 0.85)
"""The votes' perplexity over the number of names, where they are believed in full and not at all."""
VOTE_WEIGHT = 4.0
"""Of an anchor's nearness to a description, where the votes are believed, beside 1 for that to a cluster."""
ABSENT = 0.05
"""A description is dropped if its class is expected to have under this part of an equal share."""
PULL = 0.2
"""A description's share of its cluster's centre."""
MEMBERS = 24
"""How many anchors stand for a cluster of the mean size."""
MEMBERS_WORTH = 8.0
"""In labels, for all of them together. It falls as the class, and then every class, gains real labels."""
CONTRADICTION = 0.25
"""A description is dropped if its cosine with its class's labels is under this share of the best class's."""

_STEPS = 6
_LEAST_WORTH = 0.6
_RIDGE = 0.5
_MOST_CELLS = 2**24
_MOST_PER_CLASS = 4


def ground_descriptions(
    examples: LabelledPoints,
    pulls: np.ndarray,
    labels: LabelledPoints,
    n_classes: int,
    graph: Graph,
    walk: csr_array,
) -> LabelledPoints:
    """The descriptions among the anchors, and the members of their clusters.

    `pulls` are their products with the rows' mean, and `labels` are the real ones.
    """
    origin = (graph.mass @ graph.anchors / graph.mass.sum()).astype(np.float32)
    offsets, n_labels = graph.anchors - origin, np.bincount(labels.codes, minlength=n_classes)
    directions = unit_rows(labels.coordinates - origin)
    known = class_sums(directions, labels.codes, n_classes)
    hints = _directions(examples.coordinates - origin, examples.codes, n_classes)
    names = unit_rows(class_sums(hints, examples.codes, n_classes))
    if len(labels):
        names[_contradicted(names, known, n_labels, (thinned(directions, 1024) @ names.T).std())] = 0
    if not len(described := np.flatnonzero(names.any(axis=1))):
        return examples[described]

    some = slice(None, None, 1 + len(offsets) * n_classes // _MOST_CELLS)
    mass = graph.mass[some].astype(np.float32)
    means = class_sums(np.c_[examples.coordinates, pulls], examples.codes, n_classes)[described]
    means /= np.bincount(examples.codes)[described, None]
    nearness = blur(walk, graph.anchors, DAMPING, _STEPS)[some] @ means[:, :-1].T + means[:, -1]
    sizes, leanings = np.ones(n_classes, np.float32), np.zeros((len(mass), n_classes), np.float32)
    sizes[described], leanings[:, described] = _expected(nearness, mass)
    is_absent = (sizes < ABSENT) & (n_labels == 0)
    names[is_absent], leanings[:, is_absent], described = 0, -np.inf, described[~is_absent[described]]

    by_class = [thinned(np.flatnonzero(examples.codes == code), _MOST_PER_CLASS) for code in described]
    kept = np.concatenate(by_class)
    points = origin + np.sqrt(np.median(squared_lengths(offsets))) * hints[kept]
    grounded = replace(examples[kept], coordinates=points, clumps=examples.codes[kept])

    # A class that lost its members early would be swamped by those of classes that have no labels.
    worth = MEMBERS_WORTH / (1 + n_labels) / np.sqrt(1 + n_labels[described].min(initial=len(labels)))
    if not len(wanting := described[worth[described] > _LEAST_WORTH]):
        return grounded
    averaged = unit_rows(blur(walk, unit_rows(offsets), DAMPING, _STEPS))[some]
    members, codes = _sure_members(_cluster(averaged, mass, names, known, sizes, leanings), wanting, sizes)
    standing_in = LabelledPoints.of(graph.anchors[some][members], codes)
    strength = (worth / MEMBERS)[codes].astype(np.float32)
    return grounded.followed_by(replace(standing_in, strength=strength, clumps=codes))


def _contradicted(names: np.ndarray, known: np.ndarray, n_labels: np.ndarray, spread: float) -> np.ndarray:
    """Which names fit their own class's labels badly, beyond the noise of cosines that have this `spread`."""
    counts = np.maximum(n_labels, 1)
    cosines, error = names @ known.T / counts, spread / np.sqrt(counts)
    return (n_labels > 0) & (cosines.diagonal() + error < CONTRADICTION * (cosines - error).max(axis=1))


def _expected(nearness: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From anchors x names: each class's size, where 1 is an equal share, and each anchor's lean to it."""
    count = nearness.shape[1]
    votes = np.bincount(nearness.argmax(axis=1), mass, count) / mass.sum() + 0.01 / count
    belief = np.interp(np.exp(-votes @ np.log(votes)) / count, EVENNESS, (1, 0))
    gaps = (nearness - nearness.max(axis=1, keepdims=True)) / (np.sqrt(nearness.var(axis=1).mean()) + 1e-9)
    return votes**belief / np.mean(votes**belief), VOTE_WEIGHT * belief * gaps


def _directions(offsets: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    sizes = np.bincount(codes)
    mean, count = np.average(offsets, axis=0, weights=1 / sizes[codes]), np.count_nonzero(sizes)
    if count < n_classes:
        # The mean of only some classes lies off the rows' own by chance, and that much is no offset.
        chance = offsets.var(axis=0).sum() / (count - 1) if count > 1 else np.inf
        mean = mean * max(1 - chance / (mean @ mean + 1e-30), 0)
    return unit_rows(offsets - mean).astype(np.float32)


def _cluster(
    points: np.ndarray,
    mass: np.ndarray,
    names: np.ndarray,
    known: np.ndarray,
    sizes: np.ndarray,
    leanings: np.ndarray,
) -> np.ndarray:
    """k x c memberships, by soft k-means. `known` sums each class's real labels. See `_expected` too."""
    described = names.any(axis=1)
    given = names[described]
    inverse = np.linalg.inv(given @ given.T + _RIDGE * np.eye(len(given), dtype=np.float32))
    centres = guides = unit_rows(names + known)
    for step in range(_STEPS + _STEPS // 2):
        cosines = points @ centres.T
        memberships = _memberships(cosines / (cosines.std() + 1e-9) + leanings, mass, sizes)
        means = unit_rows((memberships.T * mass) @ points)
        if step >= _STEPS // 2:
            centres = unit_rows((1 - PULL) * means + PULL * guides)
            continue
        # Names differ from rows in ways that they share, so each is first corrected by how the *others* miss
        # their clusters: the leave-one-out form of a ridge regression.
        misses = means[described] - given * (means[described] * given).sum(axis=1).mean()
        names = np.zeros_like(names)
        names[described] = means[described] - inverse @ misses / inverse.diagonal()[:, None]
        centres = guides = unit_rows(unit_rows(names) + known)
    return memberships


def _memberships(fits: np.ndarray, mass: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """k x c with rows that sum to 1, by unbalanced Sinkhorn steps."""
    odds = np.exp((fits - fits.max(axis=1, keepdims=True)) / TEMPERATURE)
    boost = np.ones(odds.shape[1], np.float32)
    for _ in range(_STEPS):
        sizes = (mass / (odds @ boost)) @ odds
        boost = (wanted * sizes.mean() / (sizes + 1e-6 * sizes.mean())) ** BALANCE
    odds *= boost
    return odds / odds.sum(axis=1, keepdims=True)


def _sure_members(
    memberships: np.ndarray, classes: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the surer half of each of these classes' clusters, and the class of each."""
    owner, sureness, rng = memberships.argmax(axis=1), memberships.max(axis=1), np.random.default_rng(0)
    chosen = [classes[:0]]
    for code in np.intersect1d(owner, classes):
        own = np.flatnonzero(owner == code)
        surer = own[sureness[own] >= np.median(sureness[own])]
        chosen.append(rng.permutation(surer)[: round(MEMBERS * sizes[code])])
    members = np.concatenate(chosen)
    return members, owner[members]
