"""Examples from outside the collection, moved onto its rows so that they can stand as labelled rows."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.alignment.descriptions import ground_descriptions
from hidegl_dask.maths.alignment.points import LabelledPoints
from hidegl_dask.maths.alignment.reference import ENOUGH_EXAMPLES, give_way, shift_reference
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.features.projection import Projection, onto_sphere
from hidegl_dask.maths.numerics.search import squared_lengths

__all__ = ["LabelledPoints", "align", "for_examples"]


def for_examples(projection: Projection) -> Projection:
    """A linear form of the projection, whose further coordinates stand for what it would discard.

    The last of them lies along the rows' mean.
    """
    if (axes := projection.axes) is None or projection.context:
        return projection
    both = np.column_stack([axes.principal, axes.folding, _mean(projection)[0]])
    return replace(projection, axes=replace(axes, principal=both, unusual=np.inf), spherical=False)


def align(
    examples: LabelledPoints,
    labels: LabelledPoints,
    n_classes: int,
    projection: Projection,
    graph: Graph,
    walk: csr_array,
) -> LabelledPoints:
    """The examples, as `for_examples` gave them, among the anchors. Any that fit nowhere are dropped."""
    coordinates, residuals, along_mean = np.hsplit(
        examples.coordinates, [projection.rank, 2 * projection.rank]
    )
    if _are_descriptions(examples, projection):
        direction, length = _mean(projection)
        if along_mean.size == 0:  # Nothing was discarded, or the axes are those of a scene's context.
            along_mean = np.zeros(len(examples)) if projection.context else coordinates @ direction
        examples, pulls = replace(examples, coordinates=coordinates), length * along_mean.ravel()
        return ground_descriptions(examples, pulls, labels, n_classes, graph, walk)
    if projection.axes is not None and residuals.size:
        # A rare class of rows may have been folded in, and its examples must follow it.
        residuals = residuals - np.median(residuals, axis=0)
        share = np.clip(squared_lengths(residuals) / projection.axes.unusual - 1, 0, 1)[:, None]
        coordinates, residuals = coordinates + share * residuals, (1 - share) * residuals
    if projection.spherical:
        coordinates = onto_sphere(coordinates.copy())
    shifted = shift_reference(replace(examples, coordinates=coordinates), residuals, graph, walk)
    return give_way(shifted, labels, graph)


def _mean(projection: Projection) -> tuple[np.ndarray, float]:
    """The direction and length of what the scaling takes off each row."""
    mean = (projection.scaling.centre * projection.scaling.scales).astype(np.float32)
    length = float(np.linalg.norm(mean))
    return mean / max(length, 1e-12), length


def _are_descriptions(examples: LabelledPoints, projection: Projection) -> bool:
    """Embeddings are, if a class has only a few, or if they lie further from the rows than apart."""
    # An embedding's features lie on both sides of zero. Those of pixels, genes and words do not.
    if not projection.scaling.unit_length or not 0.2 < np.mean(projection.scaling.centre < -1e-6) < 0.8:
        return False
    sizes, points = np.unique(examples.codes, return_counts=True)[1], examples.coordinates
    is_far = (points.mean(axis=0) ** 2).sum() > points.var(axis=0).sum()
    return bool(np.median(sizes) < ENOUGH_EXAMPLES or is_far)
