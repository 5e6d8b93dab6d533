"""What the baselines share: reading all rows into memory, the size limits and the estimator interface."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import dask
import numpy as np
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.validation import check_is_fitted

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.inputs import require_width
from hidegl_dask.estimators.persistence import from_pickle, to_pickle
from hidegl_dask.estimators.results import class_names
from hidegl_dask.estimators.scikit import Conventions
from hidegl_dask.estimators.settings import require_choice, require_count
from hidegl_dask.maths.features.projection import Projection, Rank, fit_projection
from hidegl_dask.maths.features.scaling import METRICS
from hidegl_dask.maths.numerics.threads import using_threads
from hidegl_dask.passes.tasks import local_threads
from hidegl_dask.reading import Features, Labels, RowIndex, match_classes, open_features, read_labels
from hidegl_dask.reading.features.blocks import with_gaps

MAX_ROWS = 200_000
MAX_VALUES = 500_000_000
MAX_SCORES = 50_000_000
_SAMPLE_ROWS = 10_000


class Baseline(Conventions, ABC):
    """A method supplies `_scores`, and `_prepare` for the work that needs no labels."""

    metric: str | None
    n_components: Rank

    def fit(self, X: Any, y: Any = None) -> Self:
        """Give every row of `X` a class. Both take the forms of `HiDeGL.fit`. `y` may wait for `relabel`."""
        self._check_settings()
        features = open_features(X, y)
        self._refuse_past(self._max_rows(), features.index.n_rows, "rows")
        labels = None if y is None else self._read_labels(y, features.index)
        rows = self._load(features)
        for stale in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, stale)
        self._index, self._schema = replace(features.index, columns=None), features.schema
        self._projection = self._fit_projection(rows)
        self._points, self._present = self._project(rows)
        if len(self._points) < 2:
            raise InputError("Only 1 sample or none has features. Give at least two rows that do.")
        with using_threads(local_threads()):
            self._prepare(self._points)
        self.n_features_in_ = features.n_features
        return self if labels is None else self._classify(labels)

    def relabel(self, y: Any) -> Self:
        """Replace all the labels with `y`, keeping the graph."""
        check_is_fitted(self)
        return self._classify(self._read_labels(y, self._index))

    def predict(self, X: Any) -> Any:
        """A class for each new row of `X`."""
        features = self._open_new(X)
        return features.index.wrap(self._classes_of(self._distributions_of(features)))

    def predict_proba(self, X: Any) -> Any:
        """For the new rows of `X`, uncalibrated scores that sum to 1, in the order of `classes_`."""
        features = self._open_new(X)
        return features.index.wrap(self._distributions_of(features), self.classes_)

    def score(self, X: Any, y: Any) -> float:
        """The share of the rows of `X` labelled in `y` that are predicted right."""
        features = self._open_new(X)
        truth = read_labels(y, features.index, min_classes=1, known=self.classes_)
        distributions = self._distributions_of(features)[truth.rows]
        right = distributions.argmax(axis=1) == match_classes(truth.classes, self.classes_)[truth.codes]
        return float(np.mean(right & ~np.isnan(distributions[:, 0])))

    def __getstate__(self) -> dict[str, Any]:
        return to_pickle(super().__getstate__(), "_projection")

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(from_pickle(attributes, "_projection", Projection))

    def _check_settings(self) -> None:
        require_choice(METRICS, metric=self._metric())
        if self.n_components not in ("auto", None):
            require_count(n_components=self.n_components)

    def _metric(self) -> Any:
        return self.metric

    def _max_rows(self) -> int:
        return MAX_ROWS

    def _prepare(self, points: np.ndarray) -> None:
        """Build whatever does not depend on the labels."""

    @abstractmethod
    def _scores(self, targets: np.ndarray) -> np.ndarray:
        """n x c scores from n x c targets, which are one-hot on the labelled rows and zero on the rest."""

    def _new_distributions(self, points: np.ndarray) -> np.ndarray:
        """An unseen row follows the fitted row that is nearest to it."""
        return self._distributions[pairwise_distances_argmin(points, self._points)]

    def _classify(self, labels: Labels) -> Self:
        targets = np.zeros((len(self._present), len(labels.classes)))
        targets[labels.rows, labels.codes] = 1
        targets = targets[self._present]
        for name in labels.classes[~targets.any(axis=0)].tolist():
            raise InputError(f"No row labelled {name!r} has any features. Label another row of that class.")
        scores = self._scores(targets).clip(0)
        # No label reaches an island of the graph, where the first class would win every tie.
        decided = (np.ptp(scores, axis=1) > 0) | targets.any(axis=1)
        if not decided.all():
            scores[~decided] = scores[decided][
                pairwise_distances_argmin(self._points[~decided], self._points[decided])
            ]
        self._distributions = scores / scores.sum(axis=1, keepdims=True)
        distributions = with_gaps(self._distributions, self._present)
        self.classes_ = labels.classes
        self.label_distributions_ = self._index.wrap(distributions, self.classes_)
        self.transduction_ = self._index.wrap(self._classes_of(distributions))
        return self

    def _classes_of(self, distributions: np.ndarray) -> np.ndarray:
        codes = np.where(np.isnan(distributions[:, 0]), -1, distributions.argmax(axis=1))
        return class_names(codes, self.classes_)

    def _distributions_of(self, features: Features) -> np.ndarray:
        points, present = self._project(self._load(features))
        return with_gaps(self._new_distributions(points) if len(points) else self._distributions[:0], present)

    def _open_new(self, X: Any) -> Features:
        check_is_fitted(self, "classes_")
        features = open_features(X, fitted=self._schema)
        require_width(features, self.n_features_in_, type(self).__name__)
        self._refuse_past(MAX_SCORES, features.index.n_rows * len(self.classes_), "rows x classes")
        return features

    def _read_labels(self, y: Any, index: RowIndex) -> Labels:
        labels = read_labels(y, index)
        self._refuse_past(MAX_SCORES, index.n_rows * len(labels.classes), "rows x classes")
        return labels

    def _load(self, features: Features) -> np.ndarray:
        self._refuse_past(MAX_VALUES, features.index.n_rows * features.n_features, "rows x features")
        if features.is_sparse:
            return np.vstack([block.toarray() for block in dask.compute(*features.blocks)])
        return np.vstack(dask.compute(*features.blocks)) if features.array is None else features.array

    def _refuse_past(self, limit: int, size: int, unit: str) -> None:
        if size > limit:
            raise InputError(
                f"{self!r} works in memory, on at most {limit:,} {unit}, and this input has {size:,}. "
                "Use HiDeGL, which has no such limit."
            )

    def _fit_projection(self, rows: np.ndarray) -> Projection | None:
        rng = np.random.default_rng(0)
        sample = rows[np.sort(rng.permutation(len(rows))[:_SAMPLE_ROWS])]
        return fit_projection(sample, self._metric(), self.n_components, rng)

    def _project(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points of the rows that have features, and which rows those are."""
        if self._projection is None:
            present = ~np.isnan(rows).all(axis=1)
            return rows[present], present
        points = self._projection.apply(rows)
        return points.coordinates[points.present], points.present
