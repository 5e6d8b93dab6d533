"""Matrices cut to the largest entries of each row. Entries are float32."""

import numpy as np
from scipy.sparse import csr_array, vstack

from hidegl_dask.maths.numerics.compiled import kernel, plain, subroutine
from hidegl_dask.maths.numerics.lanes import prefetch
from hidegl_dask.maths.numerics.sparse import from_rows, parts
from hidegl_dask.maths.numerics.threads import spread

_ROWS_PER_THREAD = 2048
_ROWS_AHEAD = 8
_SAMPLED = 17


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
    columns, keys = np.empty((2, values.shape[1]), np.int32)
    _keep_largest_of_rows(plain(values, np.float32).view(np.int32), columns, keys, places, kept)
    return np.sort(~kept[:, :count].astype(np.int64) << 32 | places[:, :count]).astype(np.int32)


def _strongest_product(left: csr_array, right: csr_array, count: int) -> csr_array:
    (starts, members, shares), terms = parts(left, np.float32), parts(right, np.float32)
    n_rows, width = left.shape[0], right.shape[1]

    def some_rows(start: int, stop: int) -> csr_array:
        size = (stop - start) * min(count, width) + 1
        ends, columns, values = np.zeros(stop - start + 1, np.int32), *np.empty((2, size), np.int32)
        sums, (touched, keys) = np.zeros(width, np.float32), np.empty((2, width + 1), np.int32)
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
        first, stop, size = np.int64(left_starts[a]), np.int64(left_starts[a + 1]), 0
        for member in range(first, stop):
            coming = starts[np.uint32(left_columns[np.uint64(min(member + _ROWS_AHEAD, last))])]
            prefetch(columns, coming)
            prefetch(values, coming)
            i, share = np.uint32(left_columns[np.uint64(member)]), left_values[np.uint64(member)]
            for entry in range(np.uint32(starts[i]), np.uint32(starts[i + 1])):
                sums[np.uint32(columns[entry])] += share * values[entry]
        # A second walk collects the sums and clears them, so that a column's repeats find nothing.
        for member in range(first, stop):
            i = np.uint32(left_columns[np.uint64(member)])
            for entry in range(np.uint32(starts[i]), np.uint32(starts[i + 1])):
                b = np.uint32(columns[entry])
                key, sums[b] = np.float32(sums[b]).view(np.int32), 0
                touched[np.uint64(size)], keys[np.uint64(size)] = b, key
                size += int(key > 0)
        ends[a + 1] = ends[a] + _keep_largest(
            touched[:size], keys[:size], count, kept_columns[ends[a] :], kept[ends[a] :]
        )


@kernel
def _keep_largest_of_rows(
    bits: np.ndarray, columns: np.ndarray, keys: np.ndarray, places: np.ndarray, kept: np.ndarray
) -> None:
    """A sample of each row sets a floor, so that only a few more than `count` values need be searched."""
    count, width = kept.shape[1] - 1, bits.shape[1]
    for i in range(len(bits)):
        size, floor = width // _SAMPLED, np.int32(-(2**31))
        wanted = 3 * count // (2 * _SAMPLED) + 8
        if wanted <= min(count, size // 2):
            for j in range(size):
                keys[j] = _in_order(bits[i, j * _SAMPLED])
            _keep_largest(columns[:size], keys[:size], wanted, places[i], kept[i])
            floor = kept[i, 0]
            for j in range(wanted):
                floor = min(floor, kept[i, j])
        for lowest in (floor, np.int32(-(2**31))):
            size = 0
            for j in range(width):
                key = _in_order(bits[i, j])
                columns[np.uint64(size)], keys[np.uint64(size)] = j, key
                size += key >= lowest
            if size >= count:
                break
        _keep_largest(columns[:size], keys[:size], count, places[i], kept[i])


@subroutine
def _in_order(bits: np.int32) -> np.int32:
    """Negative floats would sort backwards."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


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
