"""Each anchor's few likely classes, so that no array grows as anchors x classes.

Among many classes, those that are never confused share a column. A table says which of them the column
stands for at each anchor. Products with the graph then need only the columns, as neighbours agree on that.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.numerics.compiled import kernel, plain
from hidegl_dask.maths.numerics.search import find_nearest, squared_distances
from hidegl_dask.maths.numerics.softmax import exponentials

FEW_CLASSES = 32
"""Up to here, each class has a column of its own."""
SHARED_COLUMNS = 16

_NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Columns:
    of_class: np.ndarray
    """c: each class's column."""
    classes: np.ndarray
    """n x m int32: the class of each column, at each anchor or row."""

    @classmethod
    def one_each(cls, n_rows: int, n_classes: int) -> "Columns":
        codes = np.arange(n_classes, dtype=np.int32)
        return cls(codes, np.tile(codes, (n_rows, 1)))

    @property
    def n_classes(self) -> int:
        return len(self.of_class)

    @property
    def width(self) -> int:
        return self.classes.shape[1]

    @property
    def are_shared(self) -> bool:
        return self.width < self.n_classes

    def __getitem__(self, rows: np.ndarray) -> "Columns":
        return Columns(self.of_class, self.classes.take(rows, axis=0))

    def including(self, codes: np.ndarray) -> "Columns":
        """With each row's own class in its place."""
        classes = self.classes.copy()
        classes[np.arange(len(codes)), self.of_class[codes]] = codes
        return Columns(self.of_class, classes)

    def by_column(self, labelled: LabelledRows) -> LabelledRows:
        return replace(labelled, codes=self.of_class[labelled.codes], n_classes=self.width)

    def one_hot(self, codes: np.ndarray) -> np.ndarray:
        return np.eye(self.width, dtype=np.float32)[self.of_class[codes]]

    def lay_out(self, by_class: np.ndarray) -> np.ndarray:
        """c values as n x m."""
        values = by_class.astype(np.float32)
        return values.take(self.classes) if self.are_shared else values[None]

    def best(self, values: np.ndarray) -> np.ndarray:
        """The class of each row's largest value."""
        return self.classes[np.arange(len(values)), values.argmax(axis=1)]

    def totals(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Σ_i weights[i] values[i, class], for each class."""
        if not self.are_shared:
            return weights @ values
        totals = np.zeros(self.n_classes, np.float32)
        _add_up(plain(values, np.float32), plain(weights, np.float32), self.classes, totals)
        return totals

    def sums(self, values: np.ndarray, weights: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Σ_i weights[i] values[i, class] points[i], c x r."""
        if not self.are_shared:
            return (values * weights[:, None]).T @ points
        sums = np.zeros((self.n_classes, points.shape[1]), np.float32)
        values, weights, points = (plain(each, np.float32) for each in (values, weights, points))
        _add_points(values, weights, points, self.classes, sums)
        return sums

    def products(self, points: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """points[i] · vectors[class], n x m."""
        if not self.are_shared:
            return points @ vectors.T.astype(np.float32)
        products = np.empty(self.classes.shape, np.float32)
        _dot(plain(points, np.float32), plain(vectors, np.float32), self.classes, products)
        return products

    def balanced(
        self, odds: np.ndarray, weights: np.ndarray, shares: np.ndarray, firmness: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """softmax(odds + b) and b, where b = firmness · log(shares / the shares that result).

        It takes Sinkhorn's steps until they change little.
        """
        chances, boost = exponentials(odds), np.ones(self.n_classes, np.float32)
        for _ in range(12):
            unboosted = self.totals(chances, weights / self._row_sums(chances, boost)) + 1e-12
            before, boost = boost, ((shares / unboosted) ** (firmness / (1 + firmness))).clip(1e-8, 1e8)
            if shares @ np.abs(np.log(boost / before)) < 0.02:
                break
        chances *= self.lay_out(boost)
        chances /= np.einsum("km->k", chances)[:, None]
        return chances, np.log(boost)

    def _row_sums(self, values: np.ndarray, by_class: np.ndarray) -> np.ndarray:
        if self.are_shared:
            return np.einsum("km,km->k", values, self.lay_out(by_class))
        return values @ by_class.astype(np.float32)


def column_count(n_classes: int) -> int:
    return n_classes if n_classes <= FEW_CLASSES else SHARED_COLUMNS


def choose_columns(walk: csr_array, points: np.ndarray, labelled: LabelledRows) -> Columns:
    """For anchors at these `points`.

    In each column an anchor takes the class that has a label within two steps, or else the nearest mean.
    """
    k, n_classes = len(points), labelled.n_classes
    if column_count(n_classes) == n_classes:
        return Columns.one_each(k, n_classes)
    votes = csr_array(labelled.weights.T @ labelled.one_hot(), dtype=np.float32)
    # Stretched to the length of its rows, or the mean of many labels would be nearest to too many anchors.
    means, lengths = votes.T @ points, votes.T @ np.linalg.norm(points, axis=1) / (votes.sum(axis=0) + 1e-9)
    means *= (lengths / (np.linalg.norm(means, axis=1) + 1e-9))[:, None]
    of_class = _apart(means)
    classes = np.empty((k, SHARED_COLUMNS), np.int32)
    for column in range(SHARED_COLUMNS):
        members = np.flatnonzero(of_class == column)
        classes[:, column] = members[find_nearest(points, means[members], 1)[0][:, 0]]
    near = (votes + walk @ (walk @ votes)).tocoo()
    rising = np.flatnonzero(near.data > _NEGLIGIBLE)
    rising = rising[np.argsort(near.data[rising], kind="stable")]
    classes[near.row[rising], of_class[near.col[rising]]] = near.col[rising]
    return Columns(of_class, classes)


def _apart(means: np.ndarray) -> np.ndarray:
    """A column for each class: in turn, the one whose classes crowd it least."""
    scale = np.median(find_nearest(means, means, 2)[1][:, 1]) + 1e-9
    of_class, crowding = np.zeros(len(means), np.int32), np.zeros((SHARED_COLUMNS, len(means)))
    for code, mean in enumerate(means):
        of_class[code] = crowding[:, code].argmin()
        crowding[of_class[code]] += (1 + squared_distances(mean[None], means)[0] / scale) ** -4.0
    return of_class


@kernel
def _add_up(values: np.ndarray, weights: np.ndarray, classes: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(values)):
        for j in range(values.shape[1]):
            out[np.uint32(classes[i, j])] += weights[i] * values[i, j]


@kernel
def _add_points(
    values: np.ndarray, weights: np.ndarray, points: np.ndarray, classes: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(values)):
        for j in range(values.shape[1]):
            if abs(values[i, j]) > _NEGLIGIBLE:
                code, weight = np.uint32(classes[i, j]), weights[i] * values[i, j]
                for axis in range(points.shape[1]):
                    out[code, axis] += weight * points[i, axis]


@kernel
def _dot(points: np.ndarray, vectors: np.ndarray, classes: np.ndarray, out: np.ndarray) -> None:
    """Four columns at a time, which share each load of the point."""
    for i in range(len(points)):
        for j in range(0, SHARED_COLUMNS, 4):
            a, b = np.uint32(classes[i, j]), np.uint32(classes[i, j + 1])
            c, d = np.uint32(classes[i, j + 2]), np.uint32(classes[i, j + 3])
            first = second = third = fourth = np.float32(0)
            for axis in range(points.shape[1]):
                value = points[i, axis]
                first += value * vectors[a, axis]
                second += value * vectors[b, axis]
                third += value * vectors[c, axis]
                fourth += value * vectors[d, axis]
            out[i, j], out[i, j + 1], out[i, j + 2], out[i, j + 3] = first, second, third, fourth
