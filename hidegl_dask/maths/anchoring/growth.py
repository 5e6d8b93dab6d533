"""Room in a finished graph for more rows. The old anchors stay where they are, so the old rows' Z holds."""

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree, span
from hidegl_dask.maths.anchoring.graph import Graph, GraphSums, link
from hidegl_dask.maths.features.pca import effective_dimension
from hidegl_dask.maths.features.projection import Points
from hidegl_dask.maths.numerics.kmeans import kmeans
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.search import find_nearest

_FAR = 1.5
"""A row is in a new region if its squared distance from an anchor is this many times the usual one there."""
_FAR_ROWS_PER_ANCHOR = 8
_SPARE_ANCHORS = 64
"""Far rows may have this many even where they are few beside the old rows, since they may be a new class."""


def add_anchors(graph: Graph, sample: Points, n_rows: int) -> AnchorTree:
    """For a `sample` of `n_rows` new rows: anchors in their new regions, and as many in all as a fit has."""
    tree, settings, rows = graph.anchor_tree, graph.anchor_tree.settings, sample.coordinates[sample.present]
    if len(rows) == 0:
        return tree
    k, rows_each = len(tree.anchors), n_rows / len(sample)
    total = graph.n_rows + round(rows_each * len(rows))
    dimension = effective_dimension(thinned(np.vstack([tree.anchors, rows]), 4096))
    wanted = settings.anchor_count(total, rows.shape[1], dimension)

    nearest, distances = (found[:, 0] for found in find_nearest(rows, tree.anchors, 1, tree.cells))
    is_far = distances > _FAR * np.maximum(tree.spacing, graph.distance)[nearest]
    n_far = int(is_far.sum())
    fair_share, spare = round(wanted * rows_each * n_far / total), -(-n_far // _FAR_ROWS_PER_ANCHOR)
    room = 3 * wanted // 2 + 4 * _SPARE_ANCHORS - k
    for_far = max(0, min(max(fair_share, min(spare, _SPARE_ANCHORS)), n_far, room))
    groups = (rows[is_far], for_far), (rows[~is_far], min(wanted - k - for_far, len(rows) - n_far))

    rng = np.random.default_rng([settings.seed, graph.n_rows])
    added = [kmeans(group, count, settings.seeding_steps(count), rng) for group, count in groups if count > 0]
    return span(settings, np.vstack([tree.anchors, *added]), tree.bandwidth, tree.spread) if added else tree


def link_more(graph: Graph, anchor_tree: AnchorTree, sums: GraphSums) -> Graph:
    """The graph over the rows of `graph` and those of `sums`, on anchors that begin with the old ones."""
    k, old = len(anchor_tree.anchors), graph.overlap
    padding = (0, k - len(graph.mass))
    means = np.column_stack([np.ones_like(graph.mass), graph.distance, graph.discarded])
    totals = np.pad(graph.mass[:, None] * means, (padding, (0, 0)))
    overlap = csr_array((old.data, old.indices, np.pad(old.indptr, padding, "edge")), shape=(k, k))
    return link(anchor_tree, sums + GraphSums(graph.n_rows, totals, overlap, sums.links))
