"""Matrices cut to the largest entries of each row. Entries are float32."""

import numpy as np
from scipy.sparse import csr_array, vstack

from hidegl_dask.maths.numerics.compiled import kernel, plain, subroutine
from hidegl_dask.maths.numerics.lanes import prefetch
from hidegl_dask.maths.numerics.sparse import from_rows, parts
from hidegl_dask.maths.numerics.threads import spread

_ROWS_PER_THREAD = 2048
_ROWS_AHEAD = 8


def strongest(matrix: csr_array, count: int) -> csr_array:
    """Keep the `count` largest positive entries of each row."""
    return strongest_sum([matrix], count).astype(matrix.dtype, copy=False)


def strongest_sum(matrices: list[csr_array], count: int) -> csr_array:
    """strongest(Σ matrices, count)"""
    n_rows, terms = matrices[0].shape[0], len(matrices)
    picks = np.arange(n_rows * terms, dtype=np.int32).reshape(terms, n_rows).T
    adder = from_rows(picks, np.ones(picks.shape, np.float32), n_rows * terms)
    return _strongest_product(adder, vstack(matrices, format="csr") if terms > 1 else matrices[0], count)


def strongest_gram(z: csr_array, count: int) -> csr_array:
    """strongest(ZᵀZ, count), without the whole of ZᵀZ, which can be far larger."""
    return _strongest_product(z.T.tocsr(), z, count)


def largest_places(values: np.ndarray, count: int) -> np.ndarray:
    """The places of each row's `count` largest values, largest first."""
    places, kept = np.empty((len(values), count + 1), np.int32), np.empty((len(values), count + 1), np.int32)
    columns, keys = np.tile(np.arange(values.shape[1], dtype=np.int32), (2, 1))
    _keep_largest_of_rows(plain(values, np.float32).view(np.int32), columns, keys, places, kept)
    return np.sort(~kept[:, :count].astype(np.int64) << 32 | places[:, :count]).astype(np.int32)


def _strongest_product(left: csr_array, right: csr_array, count: int) -> csr_array:
    (starts, members, shares), terms = parts(left, np.float32), parts(right, np.float32)
    n_rows, width, longest = left.shape[0], right.shape[1], np.diff(right.indptr).max(initial=0)

    def some_rows(start: int, stop: int) -> csr_array:
        size = (stop - start) * min(count, width) + 1
        ends, columns, values = np.zeros(stop - start + 1, np.int32), *np.empty((2, size), np.int32)
        sums, (touched, keys) = np.zeros(width, np.float32), np.empty((2, width + longest), np.int32)
        own = starts[start : stop + 1], members, shares
        _prune_product(*own, *terms, sums, touched, keys, count, ends, columns, values)
        return csr_array(
            (values[: ends[-1]].view(np.float32), columns[: ends[-1]], ends), (stop - start, width)
        )

    pieces = spread(some_rows, n_rows, _ROWS_PER_THREAD)
    return pieces[0] if len(pieces) == 1 else vstack(pieces, format="csr")


@kernel
def _prune_product(
    left_starts: np.ndarray,
    left_columns: np.ndarray,
    left_values: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
    keys: np.ndarray,
    count: int,
    ends: np.ndarray,
    kept_columns: np.ndarray,
    kept: np.ndarray,
) -> None:
    """Row a of the product is Σ_i left[a, i] right[i, :]. Positive floats sort as their bits do."""
    last = len(left_columns) - 1
    for a in range(len(ends) - 1):
        size = 0
        for member in range(np.int64(left_starts[a]), np.int64(left_starts[a + 1])):
            coming = starts[np.uint32(left_columns[np.uint64(min(member + _ROWS_AHEAD, last))])]
            prefetch(columns, coming)
            prefetch(values, coming)
            i, share = np.uint32(left_columns[np.uint64(member)]), left_values[np.uint64(member)]
            if size + starts[i + 1] - starts[i] > len(touched):
                size = _without_repeats(touched, size)
            for entry in range(np.uint32(starts[i]), np.uint32(starts[i + 1])):
                b, product = np.uint32(columns[entry]), max(share * values[entry], np.float32(0))
                before = sums[b]
                is_new, sums[b] = (before == 0) & (product > 0), before + product
                # Writing only the new ones would make each sum wait for the last.
                touched[np.uint64(size)] = b if is_new else -1
                size += 1
        size = _without_repeats(touched, size)
        for place in range(size):
            b = np.uint32(touched[place])
            keys[place], sums[b] = np.float32(sums[b]).view(np.int32), 0
        ends[a + 1] = ends[a] + _keep_largest(
            touched[:size], keys[:size], count, kept_columns[ends[a] :], kept[ends[a] :]
        )


@subroutine
def _without_repeats(touched: np.ndarray, size: int) -> int:
    kept = 0
    for place in range(size):
        touched[np.uint64(kept)] = column = touched[place]
        kept += column >= 0
    return kept


@kernel
def _keep_largest_of_rows(
    bits: np.ndarray, columns: np.ndarray, keys: np.ndarray, places: np.ndarray, kept: np.ndarray
) -> None:
    for i in range(len(bits)):
        for j in range(len(keys)):
            # Negative floats would sort backwards.
            keys[j] = bits[i, j] ^ (bits[i, j] >> 31 & 0x7FFFFFFF)
        _keep_largest(columns, keys, kept.shape[1] - 1, places[i], kept[i])


@subroutine
def _keep_largest(
    columns: np.ndarray, keys: np.ndarray, count: int, kept_columns: np.ndarray, kept: np.ndarray
) -> int:
    """Write the `count` largest keys with their columns, and say how many. One more place is overwritten.

    The threshold is found by bisection, whose counting loop vectorises where a heap would branch.
    """
    low, high = np.int32(2**31 - 1), np.int32(-(2**31))
    for j in range(len(keys)):
        low, high = min(low, keys[j]), max(high, keys[j])
    # More than `count` keys are above `floor`, and at most `count` are above `ceiling`.
    floor, ceiling = low - 1, high if len(keys) > count else low - 1
    while ceiling - floor > 1:
        middle, above = np.int32((floor + ceiling) >> 1), np.int32(0)
        for j in range(len(keys)):
            above = np.int32(above + (keys[j] > middle))
        floor, ceiling = middle if above >= count else floor, middle if above <= count else ceiling
    size = 0
    for j in range(len(keys)):
        kept_columns[np.uint32(size)], kept[np.uint32(size)] = columns[j], keys[j]
        size += keys[j] > ceiling
    for j in range(len(keys) if floor < ceiling else 0):
        if size < count and keys[j] == ceiling:
            kept_columns[size], kept[size] = columns[j], keys[j]
            size += 1
    return size
