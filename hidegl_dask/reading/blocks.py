"""How loads become blocks: a large load is cut up, and its values are made plain numbers."""

from collections.abc import Iterable, Sequence
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.passes.partition import grouped, spans
from hidegl_dask.passes.tasks import task

# Narrow, tall chunks would make one load the whole array. Past this many blocks, they are decoded again.
MAX_BLOCKS_PER_LOAD = 4


def cut(loads: Iterable[Delayed], load_sizes: Sequence[int], sizes: Sequence[int]) -> list[Delayed]:
    """Blocks of `sizes` rows, from loads that each hold a whole number of them."""
    blocks = []
    for load, run in zip(loads, grouped(sizes, sizes, load_sizes), strict=True):
        blocks += [load] if len(run) == 1 else [task(getitem, load, slice(*span)) for span in spans(run)]
    return blocks


def as_block(values: Any, nodata: Sequence[float] = ()) -> np.ndarray:
    """Contiguous native numbers, with NaN for masked and no-data values. Copies only where it must."""
    block = np.asarray(values)
    block = np.ascontiguousarray(block, np.uint8 if block.dtype == bool else block.dtype.newbyteorder("="))
    missing = np.ma.getmask(values)
    with np.errstate(over="ignore"):
        for value in nodata:
            missing = missing | (block == float(value))
    if not missing.any():
        return block
    return np.where(missing, np.nan, block.astype(np.result_type(block.dtype, np.float32), copy=False))
