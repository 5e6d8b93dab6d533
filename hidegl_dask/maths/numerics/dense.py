"""The product of a tall float32 matrix and a small one."""

import numpy as np

from hidegl_dask.maths.numerics.compiled import kernel, plain
from hidegl_dask.maths.numerics.lanes import aligned, load_some, store, store_some
from hidegl_dask.maths.numerics.registers import ACROSS, DOWN, block_product
from hidegl_dask.maths.numerics.threads import spread

_PRODUCTS_PER_THREAD = 50_000_000
_CACHED_CELLS = 65_536


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right in float32, for n x d and d x m with d up to a few thousand.

    Unlike a BLAS's, a row of the result does not depend on the rows around it or on the threads.
    """
    left = plain(left, np.float32)
    if len(left) < DOWN:
        return product(np.vstack([left, np.zeros((DOWN, len(right)), np.float32)]), right)[: len(left)]
    out = np.empty((len(left), right.shape[1]), np.float32)
    panels = packed(right)
    spread(
        lambda start, stop: multiply_packed(left[start:stop], panels, out[start:stop]),
        len(out),
        smallest=DOWN + _PRODUCTS_PER_THREAD // (1 + right.size),
    )
    return out


def packed(right: np.ndarray) -> np.ndarray:
    """The columns ACROSS at a time, as `multiply_packed` reads them."""
    panels = aligned(len(right) * -(-right.shape[1] // ACROSS) * ACROSS, np.float32)
    _pack(plain(right, np.float32), panels)
    return panels


@kernel
def _pack(right: np.ndarray, panels: np.ndarray) -> None:
    steps, width = right.shape
    for j in range(0, width, ACROSS):
        for step in range(steps):
            store(panels, j * steps + step * ACROSS, load_some(right, step * width + j, width - j, ACROSS))


@kernel
def multiply_packed(left: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """For DOWN rows or more. The last block may overlap the one before."""
    (n, steps), width = left.shape, out.shape[1]
    height = DOWN * max(1, _CACHED_CELLS // DOWN // max(steps, width, 1))
    for top in range(0, n, height):
        for j in range(0, width, ACROSS):
            for start in range(top, min(top + height, n), DOWN):
                first = min(start, n - DOWN)
                sums = block_product(left, first * steps, panels, j * steps, steps)
                for i in range(DOWN):
                    store_some(out, (first + i) * width + j, width - j, sums[i])
