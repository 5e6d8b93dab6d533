"""Features, opened in blocks that suit the input's size and the workers' memory."""

from typing import Any

from hidegl_dask.passes.memory import WorkerLimits, block_growth
from hidegl_dask.reading import Features, open_features


def open_for(limits: WorkerLimits, X: Any, y: Any = None, row_dims: tuple[str, ...] = ()) -> Features:
    def in_blocks(growth: int) -> Features:
        return open_features(
            X, y, limits.block_bytes(growth), row_dims=row_dims, load_bytes=limits.load_bytes
        )

    features = in_blocks(1)
    growth = block_growth(len(features.index.sizes))
    return features if growth <= 1 else in_blocks(growth)
