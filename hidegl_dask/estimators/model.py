"""What a fitted model offers: classes for its own rows and for new ones."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.fitting import Fitting
from hidegl_dask.estimators.naming import class_names
from hidegl_dask.estimators.opening import open_for
from hidegl_dask.estimators.results import Results
from hidegl_dask.estimators.settings import require_below, require_count
from hidegl_dask.estimators.summary import Summary
from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.trust.classifier import NONE_KNOWN, Classifier
from hidegl_dask.passes import anchoring, projecting
from hidegl_dask.passes.classifying import Tally
from hidegl_dask.passes.memory import this_machine, worker_limits
from hidegl_dask.passes.tasks import constant
from hidegl_dask.reading import Features, read_labels
from hidegl_dask.reading.index import take
from hidegl_dask.reading.source import listed
from hidegl_dask.writing import check_target

# Up to here, starting Dask would cost more than it saves.
_ROWS_WITHOUT_DASK = 2048


class Model(Fitting):
    @property
    def has_labels(self) -> bool:
        return self._answer is not None

    @property
    def classes_(self) -> np.ndarray:
        return self._solved.classes

    @property
    def transduction_(self) -> Any:
        """A class for each fitted row. A row with no features has -1 among integers, and otherwise None."""
        return self._results().labels()

    @property
    def label_distributions_(self) -> Any:
        """Calibrated probabilities, fitted rows x `classes_`."""
        return self._results().probabilities()

    @property
    def confidence_(self) -> Any:
        """The largest of each fitted row's probabilities."""
        return self._results().values("confidence")

    @property
    def novelty_(self) -> Any:
        """The `novelty` of each fitted row."""
        return self._results().values("novelty")

    @property
    def anchors_(self) -> np.ndarray:
        """The high-dense points, k x r, in the projected space."""
        return self._built.graph.anchors

    @property
    def tree_(self) -> csr_array:
        """The anchors' spanning tree, k x k."""
        return self._built.graph.tree

    @property
    def chosen_(self) -> dict[str, float]:
        """The sizes that were chosen from the features, and the smoothing that was chosen from the labels."""
        sizes = dict(zip(("n_anchors", "n_components"), self.anchors_.shape, strict=True))
        return sizes | (self._answer.inference.chosen if self._answer else {})

    @property
    def residual_(self) -> float:
        """The relative residual of the n-row system after conjugate gradients, for the worst class."""
        return self._solved.inference.scores.residual

    @property
    def n_features_in_(self) -> int:
        return self._built.origin.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        if (names := self._built.origin.feature_names) is None:
            raise AttributeError("The features had no names.")
        return np.array(names, dtype=object)

    def predict(self, X: Any) -> Any:
        """A class for each new row."""
        features = self._open(X)
        if (few := self._place_few(features)) is not None:
            return class_names(self._classifier().verdicts(few)["label"], self.classes_)
        return self._results(features).labels()

    def predict_proba(self, X: Any) -> Any:
        """Calibrated probabilities, new rows x `classes_`."""
        features = self._open(X)
        if (few := self._place_few(features)) is not None:
            return self._classifier().probabilities(few)
        return self._results(features).probabilities()

    def novelty(self, X: Any) -> Any:
        """From 0 to 1 for each new row. Above 0.5, the labels do not speak for it."""
        return self._results(self._open(X)).values("novelty")

    def score(self, X: Any, y: Any) -> float:
        """The share of the rows labelled in `y` that `predict` gets right."""
        features = self._open(X)
        truth = read_labels(y, features.index, min_classes=1)
        codes = take(self._results(features).column("label"), features.index.sizes, truth.rows, np.int64)
        predicted = self.classes_.astype(str)[codes]
        return float(np.mean((predicted == truth.classes.astype(str)[truth.codes]) & (codes >= 0)))

    def write(
        self,
        path: Any,
        X: Any = None,
        *,
        min_confidence: float = 0,
        runners_up: int = 0,
        overwrite: bool = False,
        storage_options: Any = None,
    ) -> Summary:
        """Write the result for the fitted rows, or for new rows `X`, as .zarr, .parquet or .csv.

        A row under `min_confidence` gets no class. `runners_up` adds that many next-best classes.
        """
        require_below(1 + 1e-12, min_confidence=min_confidence)
        require_count(0, runners_up=runners_up)
        features = None if X is None else self._open(X)
        inputs = [self._built.origin.location, features and features.location]
        options: dict[str, Any] = {
            "inputs": inputs,
            "overwrite": overwrite,
            "storage_options": storage_options,
        }
        check_target(path, **options)
        return self._summary(
            self._results(features).write(path, min_confidence, runners_up, **options), features
        )

    def summary(self) -> Summary:
        """The predicted class shares, the counts of novel and empty rows, and what was chosen."""
        return self._summary(self._results().tally())

    def _summary(self, tally: Tally, features: Features | None = None) -> Summary:
        notes = (*self._built.origin.notes, *self._notes) if features is None else tuple(features.notes())
        return Summary(
            len(self._solved.known.rows), self.classes_, tally, self.chosen_, self.residual_, notes
        )

    def _classifier(self) -> Classifier:
        return self._solved.classifier(self._built)

    def _results(self, features: Features | None = None) -> Results:
        """For new rows, or else for the fitted ones."""
        structure, classifier = self._built, constant(self._classifier())
        if features is None:
            has_gaps = structure.graph.n_rows < structure.origin.n_rows
            rows = self._rows
            return Results(
                rows.placements, rows.index, classifier, self.classes_, self._solved.known, has_gaps
            )
        projection, index = structure.projection, features.index
        points = projecting.project(features.blocks, index.sizes, constant(projection), projection.rank)
        placements = anchoring.place(points, constant(structure.graph.anchor_tree))
        return Results(placements, index, classifier, self.classes_, NONE_KNOWN, may_have_gaps=True)

    def _place_few(self, features: Features) -> Placement | None:
        if features.array is None or not features.index.in_memory or len(features.array) > _ROWS_WITHOUT_DASK:
            return None
        return self._built.graph.anchor_tree.place(self._built.projection.apply(features.array))

    def _open(self, X: Any) -> Features:
        origin = self._built.origin
        limits = this_machine() if isinstance(X, np.ndarray) else worker_limits()
        features = open_for(limits, X, row_dims=origin.row_dims)
        if origin.feature_names and features.feature_names not in (None, origin.feature_names):
            raise InputError(_name_mismatch(origin.feature_names, features.feature_names or ()))
        if features.n_features != origin.n_features:
            raise InputError(
                f"X has {features.n_features} features, but {self.name} is expecting "
                f"{origin.n_features} features as input."
            )
        return features


def _name_mismatch(fitted: tuple[str, ...], given: tuple[str, ...]) -> str:
    fault = "They are in another order."
    if missing := [name for name in fitted if name not in given]:
        fault = f"Missing: {listed(missing)}."
    elif unseen := [name for name in given if name not in fitted]:
        fault = f"Unseen: {listed(unseen)}."
    return f"The feature names should match those given to fit. {fault}"
