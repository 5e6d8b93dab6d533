"""Averaging within fields, in three steps that each look only a fixed distance away.

1. A walk between adjacent pixels, which seldom crosses an edge, averages each field.
2. A pixel near an edge takes the average of the side that it resembles.
3. A line or a spot that resembles neither side, such as a road or a roof, gets its own values back.
"""

from dataclasses import dataclass
from math import ceil, comb, sqrt

import numpy as np

from hidegl_dask.maths.numerics.compiled import allocating_kernel, kernel

RUN = 1024
"""Pixels that a kernel takes at a time, to stay in the cache."""

_STAYING = 0.5
"""The walk's weight on staying, beside up to 1 for each of four neighbours."""
_LINE_REACH = 2


@dataclass(frozen=True)
class Context:
    """All distances are squared, and measured along `axes`."""

    axes: np.ndarray
    """From projected rows to the directions in which fields differ most and neighbours least."""
    steps: int
    edge: float
    """The walk crosses between neighbours this far apart with weight 1/e."""
    side: float
    """How much nearer a pixel must be to one side of an edge to take that side."""
    line: float
    """A line this far from its field gets half of the difference back."""
    spot: float
    """Likewise a single pixel."""
    kinship: float
    """In the vote that follows the solve, a neighbour this far away counts half."""

    @property
    def rank(self) -> int:
        return self.axes.shape[1]

    @property
    def halo(self) -> int:
        """Pixels farther away than this have no effect at all."""
        return halo_of(self.steps)

    def apply(self, window: np.ndarray) -> np.ndarray:
        """From height x width x r values that include a halo all round, those within it. NaN stays NaN."""
        halo = self.halo
        result = window[halo:-halo, halo:-halo].copy()
        if not np.isnan(result[..., 0]).all():
            image = Image.of(window)
            fields = image.walked(self.steps, self.edge)
            own = image.along_lines(fields)
            fields = image.sided(fields, own, self.steps, self.side)
            restore(fields, own, self.line)
            restore(fields, image.values, self.spot)
            _interleave(fields.reshape(len(fields), -1, image.width), halo, result)
        return result


def halo_of(steps: int) -> int:
    return len(_chebyshev(steps)) - 1 + max(_side_reach(steps), _LINE_REACH)


@dataclass(frozen=True)
class Image:
    """Pixels in one flat run for each coordinate, so that a neighbour is a fixed distance along it.

    The end of a line then touches the start of the next, which spoils only the halo.
    """

    values: np.ndarray
    """r x pixels, and zero where there are no features."""
    present: np.ndarray
    """1 or 0."""
    width: int

    @classmethod
    def of(cls, window: np.ndarray) -> "Image":
        height, width, rank = window.shape
        values, present = np.empty((rank, height * width), np.float32), np.empty(height * width, np.float32)
        _separate(np.ascontiguousarray(window).reshape(-1, rank), values, present)
        return cls(values, present, width)

    def walked(self, steps: int, edge: float) -> np.ndarray:
        """The mean of the values at which a walk from each pixel ends."""
        right, down = (self._crossing(shift, edge) for shift in (1, self.width))
        degrees = _STAYING + right + down + np.roll(right, 1) + np.roll(down, self.width)
        fields = np.zeros_like(self.values)
        _walk(self.values, right, down, 2 / degrees, _chebyshev(steps), self.width, fields)
        return fields

    def along_lines(self, fields: np.ndarray) -> np.ndarray:
        """Each pixel's own values with less noise: its field's, plus the residual along its best line."""
        own = fields.copy()
        _add_line_means(self.values - fields, self.width, own)
        return own

    def sided(self, fields: np.ndarray, own: np.ndarray, steps: int, side: float) -> np.ndarray:
        """A mean of the fields at the pixel and at eight places round it, by how like its own they are."""
        around = _side_reach(steps) * np.array([-1, 0, 1])
        sided = np.zeros_like(fields)
        _side(fields, own, self.present, np.add.outer(self.width * around, around).ravel(), side, sided)
        return sided

    def _crossing(self, shift: int, edge: float) -> np.ndarray:
        distances = np.zeros_like(self.present)
        add_distances(self.values, self.values, 0, shift, distances[:-shift])
        # The floor keeps the products clear of subnormal numbers, which are slow.
        weights = np.exp(np.maximum(distances / np.float32(-edge), -25))
        return weights * self.present * np.roll(self.present, -shift)


def _side_reach(steps: int) -> int:
    """About as far as the walk blurs an edge."""
    return ceil(0.44 * sqrt(steps))


def _chebyshev(steps: int) -> np.ndarray:
    """xⁿ in Chebyshev polynomials, cut where 98% of the weight is in: 80 steps take 20 products."""
    weights = np.zeros(steps + 1)
    for down in range(steps + 1):
        weights[abs(steps - 2 * down)] += comb(steps, down) / 2**steps
    kept = weights[: np.searchsorted(weights.cumsum(), 0.98) + 1]
    return (kept / kept.sum()).astype(np.float32)


# The kernels slice first and index from zero. Otherwise Numba allows for negative indices, and is not SIMD.


@kernel
def _separate(pixels: np.ndarray, values: np.ndarray, present: np.ndarray) -> None:
    for i in range(len(pixels)):
        present[i] = pixels[i, 0] == pixels[i, 0]
        for k in range(len(values)):
            values[k, i] = pixels[i, k] if present[i] else 0


@kernel
def _interleave(planes: np.ndarray, halo: int, tile: np.ndarray) -> None:
    for y in range(tile.shape[0]):
        for x in range(tile.shape[1]):
            if tile[y, x, 0] == tile[y, x, 0]:
                for k in range(len(planes)):
                    tile[y, x, k] = planes[k, y + halo, x + halo]


@kernel
def add_distances(a: np.ndarray, b: np.ndarray, start: int, shift: int, out: np.ndarray) -> None:
    """out[i] += |a[:, start + i] - b[:, start + i + shift]|²"""
    for k in range(len(a)):
        here, there = a[k, start:], b[k, start + shift :]
        for i in range(len(out)):
            out[i] += (here[i] - there[i]) * (here[i] - there[i])


@allocating_kernel
def _walk(
    values: np.ndarray,
    right: np.ndarray,
    down: np.ndarray,
    gain: np.ndarray,
    coefficients: np.ndarray,
    width: int,
    out: np.ndarray,
) -> None:
    """Σ c_j T_j(A) x by Clenshaw's b_j = c_j x + 2A b_{j+1} - b_{j+2}, where `gain` is 2 / degree."""
    n, last = values.shape[1], len(coefficients) - 1
    for k in range(len(values)):
        newer, older = coefficients[last] * values[k], np.zeros(n, np.float32)
        for j in range(last - 1, -1, -1):
            at = (last - j) * width  # each product leaves one more line of the halo behind
            x, b, g = values[k, at:], older[at : n - at], gain[at:]
            here, east, west = newer[at:], newer[at + 1 :], newer[at - 1 :]
            south, north = newer[at + width :], newer[at - width :]
            to_east, to_west, to_south, to_north = right[at:], right[at - 1 :], down[at:], down[at - width :]
            c, half = coefficients[j], np.float32(1 if j else 0.5)
            for i in range(len(b)):
                across = to_east[i] * east[i] + to_west[i] * west[i]
                along = to_south[i] * south[i] + to_north[i] * north[i]
                b[i] = c * x[i] + half * g[i] * (np.float32(_STAYING) * here[i] + across + along) - b[i]
            newer, older = older, newer
        out[k] = newer


@allocating_kernel
def _add_line_means(residuals: np.ndarray, width: int, out: np.ndarray) -> None:
    """Add the mean m of five residuals in a row, column or diagonal: that of the greatest m·(m + 2r)."""
    rank, n = residuals.shape
    means = np.empty((rank, RUN), np.float32)
    margin = _LINE_REACH * (width + 1)
    for start in range(margin, n - margin, RUN):
        size = min(RUN, n - margin - start)
        best, chosen = np.full(size, -np.inf, np.float32), np.zeros((rank, size), np.float32)
        for step in (1, width, width + 1, width - 1):
            score = np.zeros(size, np.float32)
            for k in range(rank):
                r, mean = residuals[k], means[k]
                a, b, c = r[start - 2 * step :], r[start - step :], r[start:]
                d, e = r[start + step :], r[start + 2 * step :]
                for i in range(size):
                    mean[i] = np.float32(0.2) * (a[i] + b[i] + c[i] + d[i] + e[i])
                    score[i] += mean[i] * (mean[i] + c[i] + c[i])
            for k in range(rank):
                mean, held = means[k], chosen[k]
                for i in range(size):
                    held[i] = mean[i] if score[i] > best[i] else held[i]
            best = np.maximum(best, score)
        for k in range(rank):
            total, held = out[k, start:], chosen[k]
            for i in range(size):
                total[i] += held[i]


@allocating_kernel
def _side(
    fields: np.ndarray, own: np.ndarray, present: np.ndarray, shifts: np.ndarray, side: float, out: np.ndarray
) -> None:
    """Σ w fields[i + shift] / Σ w, with w = (1 + (d - least d) / 4 side)⁻⁴ and d = |own[i] - that field|²."""
    rank, n = fields.shape
    one, slope = np.float32(1), np.float32(0.25 / side)
    for start in range(shifts[-1], n - shifts[-1], RUN):
        size = min(RUN, n - shifts[-1] - start)
        weights = np.empty((len(shifts), size), np.float32)
        least, total = np.full(size, np.inf, np.float32), np.zeros(size, np.float32)
        for j, shift in enumerate(shifts):
            d, there = weights[j], present[start + shift :]
            for i in range(size):
                d[i] = (one - there[i]) * np.float32(1e30)
            add_distances(own, fields, start, shift, d)
            least = np.minimum(least, d)
        for j in range(len(shifts)):
            w = weights[j]
            for i in range(size):
                root = one / (one + min(slope * (w[i] - least[i]), np.float32(1e4)))
                w[i] = (root * root) * (root * root)
                total[i] += w[i]
        for j, shift in enumerate(shifts):
            w = weights[j] / total
            for k in range(rank):
                mean, field = out[k, start:], fields[k, start + shift :]
                for i in range(size):
                    mean[i] += w[i] * field[i]


@allocating_kernel
def restore(fields: np.ndarray, own: np.ndarray, far: float) -> None:
    """fields += (own - fields) t / (1 + t), with t = (|own - fields|² / far)⁴"""
    share = np.zeros(fields.shape[1], np.float32)
    add_distances(own, fields, 0, 0, share)
    for i in range(len(share)):
        ratio = min(share[i] / np.float32(far), np.float32(1e3))
        share[i] = np.float32(1) - np.float32(1) / (np.float32(1) + (ratio * ratio) * (ratio * ratio))
    for k in range(len(fields)):
        field, mine = fields[k], own[k]
        for i in range(len(share)):
            field[i] += share[i] * (mine[i] - field[i])
