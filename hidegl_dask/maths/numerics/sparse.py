"""Products of sparse matrices."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.numerics.compiled import kernel, plain
from hidegl_dask.maths.numerics.lanes import RUN, add_product, aligned, load, repeat, store
from hidegl_dask.maths.numerics.threads import spread

Matrix: TypeAlias = csr_array | np.ndarray

_PRODUCTS_PER_THREAD = 2_000_000
_CACHED_BYTES = 2**23


def from_rows(columns: np.ndarray, values: np.ndarray, width: int) -> csr_array:
    """The matrix whose row i holds values[i, :] at columns[i, :]."""
    n, s = columns.shape
    starts = np.arange(n + 1, dtype=np.int32) * s
    # Copied, because SciPy sorts a matrix's arrays in place when it sees fit.
    return csr_array((values.flatten(), columns.flatten(), starts), shape=(n, width))


def diagonal(values: np.ndarray) -> csr_array:
    return from_rows(np.arange(len(values), dtype=np.int32)[:, None], values[:, None], len(values))


def scaled(matrix: csr_array, factors: np.ndarray) -> csr_array:
    """diag(factors) · matrix · diag(factors). It shares the matrix's indices, and so their order."""
    values = matrix.data * factors.take(matrix.indices) * factors.repeat(np.diff(matrix.indptr))
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def multiply(matrix: Matrix, dense: np.ndarray, *plus: tuple[float, np.ndarray]) -> np.ndarray:
    """matrix @ dense, for n x k and k x c, in the precision of `dense`.

    Up to two n x c terms, each with its factor, are added in the same pass.
    """
    if isinstance(matrix, np.ndarray):
        return sum((factor * term for factor, term in plus), matrix @ dense)
    dense, shape = plain(dense), (matrix.shape[0], dense.shape[1])
    out = aligned(shape[0] * shape[1], dense.dtype, fill=None).reshape(shape)
    starts, columns, values = parts(matrix)
    gather = _gathering(next(lanes for lanes in (1, 2, 4, 8, RUN) if shape[1] <= 2 * lanes or lanes == RUN))
    factors = np.array([factor for factor, _ in plus], dense.dtype)
    one, two = [plain(term, dense.dtype).reshape(shape) for _, term in plus] + [out] * (2 - len(plus))
    spread(
        lambda a, b: gather(
            starts[a : b + 1], columns, values, dense, factors, (one[a:b], two[a:b]), out[a:b]
        ),
        len(out),
        smallest=1 + _PRODUCTS_PER_THREAD * len(out) // (1 + matrix.nnz * dense.shape[1]),
    )
    return out


def multiply_transposed(matrix: Matrix, dense: np.ndarray, precision: Any = np.float64) -> np.ndarray:
    """matrixᵀ @ dense, for n x k and n x c, summed in this `precision`."""
    dense = dense.astype(precision, copy=False)
    # SciPy scatters each row into the result, which is slow once that outgrows the cache.
    if isinstance(matrix, csr_array) and matrix.shape[1] * dense.shape[1] * dense.itemsize > _CACHED_BYTES:
        return multiply(matrix.T.tocsr(), dense)
    return matrix.T @ dense


def gram(matrix: Matrix, row_weights: np.ndarray | None = None) -> Matrix:
    """matrixᵀ diag(row_weights) matrix, in float64."""
    right = matrix.astype(np.float64)
    left = right if row_weights is None else diagonal(row_weights) @ right
    product = left.T @ right
    return product if isinstance(product, np.ndarray) else product.tocsr()


def parts(matrix: csr_array, dtype: Any = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row starts, columns and values, as the kernels take them."""
    return plain(matrix.indptr, np.int32), plain(matrix.indices, np.int32), plain(matrix.data, dtype)


@cache
def _gathering(lanes: int) -> Callable:
    @kernel
    def gather(
        starts: np.ndarray,
        columns: np.ndarray,
        values: np.ndarray,
        dense: np.ndarray,
        factors: np.ndarray,
        terms: tuple[np.ndarray, np.ndarray],
        out: np.ndarray,
    ) -> None:
        """out[i, :] = Σ_j A[i, j] dense[j, :] + Σ_t factors[t] terms[t][i, :]

        It takes 2 · lanes columns at a time, and the last steps may overlap.
        """
        width, number, (one, two) = dense.shape[1], dense.dtype.type, terms
        for i in range(len(out)):
            start, stop = np.uint32(starts[i]), np.uint32(starts[i + 1])
            for j in range(0, width, 2 * lanes):
                first, second, own = min(j, width - lanes), min(j + lanes, width - lanes), i * width
                left = right = repeat(number(0), lanes)
                if len(factors):
                    factor = repeat(factors[0], lanes)
                    left, right = (
                        factor * load(one, own + first, lanes),
                        factor * load(one, own + second, lanes),
                    )
                if len(factors) > 1:
                    factor = repeat(factors[1], lanes)
                    left = add_product(left, factor, load(two, own + first, lanes))
                    right = add_product(right, factor, load(two, own + second, lanes))
                for entry in range(start, stop):
                    value, row = repeat(number(values[entry]), lanes), columns[entry] * width
                    left = add_product(left, value, load(dense, row + first, lanes))
                    right = add_product(right, value, load(dense, row + second, lanes))
                store(out, own + first, left)
                store(out, own + second, right)

    return gather
