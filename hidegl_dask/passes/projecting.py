"""The two reads of the features: a sample fits the projection, and then every row is projected."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from dask.delayed import Delayed
from scipy.sparse import csr_array, vstack

from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.features.metric import EMBEDDING_COLUMNS
from hidegl_dask.maths.features.missing import is_blank
from hidegl_dask.maths.features.projection import Projection, fit_projection
from hidegl_dask.maths.features.sparse_rows import WIDE, holds_values
from hidegl_dask.maths.numerics.rows import drawn
from hidegl_dask.maths.numerics.sparse import Matrix
from hidegl_dask.passes.batches import Batches, in_batches
from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.tasks import fetch, gathered, keep, task

SAMPLE_ROWS = 8192
SAMPLE_CELLS = 2**23
_SAMPLED_BLOCKS = 64
_MOST_SPARSE_ROWS = 65_536


def sample_projection(
    blocks: Sequence[Delayed], sizes: Sequence[int], n_features: int, settings: GraphSettings
) -> Delayed:
    """Fit the projection to rows from all along the input, which may be sorted by class."""
    wanted = _sample_size(n_features, SAMPLE_ROWS)
    spaced = np.unique(np.linspace(0, len(blocks) - 1, _SAMPLED_BLOCKS).round().astype(int)).tolist()
    starts = [start for start, _ in spans(sizes)]
    # Only an input that is nearly all empty needs the second try.
    for chosen in (spaced, range(len(blocks))):
        share = wanted / sum(sizes[block] for block in chosen)
        pieces = keep([task(_sample, blocks[b], starts[b], share, settings) for b in chosen])
        if (
            len(chosen) == len(blocks)
            or 8 * sum(fetch(*(task(_height, piece) for piece in pieces))) >= wanted
        ):
            break
    return gathered(_fit, settings, sum(sizes), *pieces)


def project(blocks: Sequence[Delayed], sizes: Sequence[int], projection: Delayed, rank: int) -> Batches:
    """Batches of `Points`, not yet computed."""
    return in_batches([task(Projection.apply, projection, block) for block in blocks], sizes, 4 * (rank + 1))


def _sample_size(cells_per_row: int, most: int) -> int:
    return min(most, max(1024, SAMPLE_CELLS // cells_per_row))


def _sample(block: Matrix, start: int, share: float, settings: GraphSettings) -> Matrix:
    """About a `share` of the rows, passing over those that hold nothing.

    Wide rows that are mostly zeros stay or become sparse, and so many more of them fit in the sample.
    """
    n, d = block.shape
    is_dense = isinstance(block, np.ndarray)
    entries = 1 + (np.count_nonzero(block[::16]) * 16 if is_dense and d > WIDE else block.size) // n
    as_sparse = d > WIDE and (not is_dense or (4 * entries < d and settings.rank is not None))
    if as_sparse:
        share *= _sample_size(entries, _MOST_SPARSE_ROWS) / _sample_size(d, SAMPLE_ROWS)
    rows = block[drawn(start, n, share, settings.seed)]
    if not _hold_something(rows, settings).all():
        usable = _hold_something(block, settings)
        rows = block[usable & drawn(start, n, share * n / max(1, usable.sum()), settings.seed)]
    return csr_array(rows, dtype=np.float32) if as_sparse else rows if is_dense else rows.toarray()


def _hold_something(rows: Matrix, settings: GraphSettings) -> np.ndarray:
    needs_direction = settings.metric in ("cosine", "counts")
    if isinstance(rows, csr_array):
        return holds_values(rows) | (not needs_direction and rows.shape[1] <= WIDE)
    known = ~is_blank(rows)
    return np.any(known & (rows != 0) if needs_direction else known, axis=1)


def _height(piece: Matrix) -> int:
    return piece.shape[0]


def _fit(settings: GraphSettings, n_rows: int, *pieces: Matrix) -> Projection:
    if all(isinstance(piece, np.ndarray) for piece in pieces):
        sample = np.concatenate(pieces)
    else:
        sample = vstack([csr_array(piece, dtype=np.float32) for piece in pieces], format="csr")
        sample.data[is_blank(sample.data)] = 0
        sample = sample[holds_values(sample)]
    rng = np.random.default_rng(settings.seed)
    projection = fit_projection(sample, settings.metric, settings.rank, rng, n_rows)
    is_wide = projection.metric == "cosine" and projection.rank >= EMBEDDING_COLUMNS
    return replace(projection, spherical=is_wide and settings.weights == "adaptive" and not settings.exact)
