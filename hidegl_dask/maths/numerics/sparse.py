"""Products of sparse matrices."""

from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.numerics.compiled import kernel, plain
from hidegl_dask.maths.numerics.lanes import WIDTH, add_product, load, repeat, store
from hidegl_dask.maths.numerics.threads import spread

Matrix: TypeAlias = csr_array | np.ndarray

_PRODUCTS_PER_THREAD = 2_000_000


def from_rows(columns: np.ndarray, values: np.ndarray, width: int) -> csr_array:
    """The matrix whose row i holds values[i, :] at columns[i, :]."""
    n, s = columns.shape
    starts = np.arange(n + 1, dtype=np.int32) * s
    # Copied, because SciPy sorts a matrix's arrays in place when it sees fit.
    return csr_array((values.flatten(), columns.flatten(), starts), shape=(n, width))


def diagonal(values: np.ndarray) -> csr_array:
    return from_rows(np.arange(len(values), dtype=np.int32)[:, None], values[:, None], len(values))


def multiply(matrix: Matrix, dense: np.ndarray) -> np.ndarray:
    """matrix @ dense, for n x k and k x c, in the precision of `dense`."""
    if isinstance(matrix, np.ndarray):
        return matrix @ dense
    dense = plain(dense)
    out = np.empty((matrix.shape[0], dense.shape[1]), dense.dtype)
    starts, columns, values = parts(matrix)
    spread(
        lambda a, b: _gather(starts[a : b + 1], columns, values, dense, out[a:b]),
        len(out),
        smallest=1 + _PRODUCTS_PER_THREAD * len(out) // (1 + matrix.nnz * dense.shape[1]),
    )
    return out


def multiply_transposed(matrix: Matrix, dense: np.ndarray) -> np.ndarray:
    """matrixᵀ @ dense, for n x k and n x c, summed in float64."""
    if isinstance(matrix, np.ndarray):
        return matrix.T @ dense.astype(np.float64, copy=False)
    out = np.zeros((matrix.shape[1], dense.shape[1]))
    _scatter(*parts(matrix), plain(dense), out)
    return out


def gram(matrix: Matrix, row_weights: np.ndarray | None = None) -> Matrix:
    """matrixᵀ diag(row_weights) matrix, in float64."""
    right = matrix.astype(np.float64)
    left = right if row_weights is None else diagonal(row_weights) @ right
    product = left.T @ right
    return product if isinstance(product, np.ndarray) else product.tocsr()


def parts(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row starts, columns and values, as the kernels take them."""
    return plain(matrix.indptr, np.int32), plain(matrix.indices, np.int32), plain(matrix.data)


@kernel
def _gather(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """out[i, :] = Σ_j A[i, j] dense[j, :], sixteen columns at a time. The last steps may overlap."""
    width, number = dense.shape[1], dense.dtype.type
    for i in range(len(out)):
        start, stop = np.uint32(starts[i]), np.uint32(starts[i + 1])
        for j in range(0, width if width < WIDTH else 0):
            total = number(0)
            for entry in range(start, stop):
                total += values[entry] * dense[np.uint32(columns[entry]), j]
            out[i, j] = total
        for j in range(0, 0 if width < WIDTH else width, 2 * WIDTH):
            first, second = min(j, width - WIDTH), min(j + WIDTH, width - WIDTH)
            left = right = repeat(number(0))
            for entry in range(start, stop):
                value, row = repeat(number(values[entry])), columns[entry] * width
                left = add_product(left, value, load(dense, row + first))
                right = add_product(right, value, load(dense, row + second))
            store(out, i * width + first, left)
            store(out, i * width + second, right)


@kernel
def _scatter(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """out[j, :] += Σ_i A[i, j] dense[i, :]"""
    for i in range(len(dense)):
        for entry in range(starts[i], starts[i + 1]):
            j, value = np.uint32(columns[entry]), np.float64(values[entry])
            for c in range(dense.shape[1]):
                out[j, c] += value * dense[i, c]
