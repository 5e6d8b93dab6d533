"""The two reads of the features: a sample fits the projection, and then every row is projected."""

from collections.abc import Sequence

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.features.missing import is_blank
from hidegl_dask.maths.features.projection import Projection, fit_projection
from hidegl_dask.maths.numerics.rows import drawn
from hidegl_dask.passes.batches import Batches, in_batches
from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.tasks import fetch, gathered, keep, task

SAMPLE_ROWS = 8192
SAMPLE_CELLS = 2**23
_SAMPLED_BLOCKS = 64


def sample_projection(
    blocks: Sequence[Delayed], sizes: Sequence[int], n_features: int, settings: GraphSettings
) -> Delayed:
    """Fit the projection to rows from all along the input, which may be sorted by class."""
    wanted = min(SAMPLE_ROWS, max(1024, SAMPLE_CELLS // n_features))
    spaced = np.unique(np.linspace(0, len(blocks) - 1, _SAMPLED_BLOCKS).round().astype(int)).tolist()
    starts = [start for start, _ in spans(sizes)]
    # Only an input that is nearly all empty needs the second try.
    for chosen in (spaced, range(len(blocks))):
        share = wanted / sum(sizes[block] for block in chosen)
        pieces = keep([task(_sample, blocks[b], starts[b], share, settings) for b in chosen])
        if len(chosen) == len(blocks) or 8 * sum(fetch(*(task(len, piece) for piece in pieces))) >= wanted:
            break
    return gathered(_fit, settings, sum(sizes), *pieces)


def project(blocks: Sequence[Delayed], sizes: Sequence[int], projection: Delayed, rank: int) -> Batches:
    """Batches of `Points`, not yet computed."""
    return in_batches([task(Projection.apply, projection, block) for block in blocks], sizes, 4 * (rank + 1))


def _sample(block: np.ndarray, start: int, share: float, settings: GraphSettings) -> np.ndarray:
    """About a `share` of the rows, passing over those that hold nothing."""
    rows = block[drawn(start, len(block), share, settings.seed)]
    if _hold_something(rows, settings).all():
        return rows
    usable = _hold_something(block, settings)
    return block[usable & drawn(start, len(block), share * len(block) / max(1, usable.sum()), settings.seed)]


def _hold_something(rows: np.ndarray, settings: GraphSettings) -> np.ndarray:
    known = ~is_blank(rows)
    return np.any(known & (rows != 0) if settings.metric == "cosine" else known, axis=1)


def _fit(settings: GraphSettings, n_rows: int, *pieces: np.ndarray) -> Projection:
    return fit_projection(
        np.concatenate(pieces), settings.metric, settings.rank, np.random.default_rng(settings.seed), n_rows
    )
