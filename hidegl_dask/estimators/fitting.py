"""`fit` and `relabel`, which every method on anchors shares."""

from abc import ABC, abstractmethod
from dataclasses import replace
from inspect import signature
from typing import Any, Self, TypeVar

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import ClusterError, InputError
from hidegl_dask.estimators import saving
from hidegl_dask.estimators.answering import answer
from hidegl_dask.estimators.building import build
from hidegl_dask.estimators.checkpoint import Checkpoint
from hidegl_dask.estimators.fitted import Answer, Origin, RowCache, Structure
from hidegl_dask.estimators.migrations import current_pickle
from hidegl_dask.estimators.opening import open_for
from hidegl_dask.estimators.origins import reading_options
from hidegl_dask.estimators.settings import MAX_CLASSES, MAX_FEATURES, checked
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.passes.memory import worker_limits
from hidegl_dask.passes.tasks import is_gone, keep
from hidegl_dask.progress import Clock
from hidegl_dask.reading import Features, Labels, RowIndex, read_labels

T = TypeVar("T")


class Fitting(ABC):
    """A method supplies `_graph_settings`, which shapes the graph, and `_infer`, which solves on it."""

    name: str
    """What a saved model calls this method."""
    verbose: bool | str

    _structure: Structure | None = None
    _cache: RowCache | None = None
    _answer: Answer | None = None
    _notes: tuple[str, ...] = ()

    @abstractmethod
    def _graph_settings(self) -> GraphSettings:
        """The graph's settings. Raise InputError for a bad value of any other setting."""

    @abstractmethod
    def _infer(self, cache: RowCache, labelled: Delayed, classes: np.ndarray) -> Delayed:
        """The `Inference` for one `LabelledRows`."""

    @abstractmethod
    def summary(self) -> object: ...

    def _check_classes(self, classes: np.ndarray) -> None:
        if len(classes) > MAX_CLASSES:
            raise InputError(f"The labels have {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")

    def fit(self, X: Any, y: Any = None, *, checkpoint: Any = None, overwrite: bool = False) -> Self:
        """Build the graph over the rows of `X` and, given labels `y`, a class for each.

        `checkpoint` is a path where the run saves its anchors, its graph and at last the model. The same
        call resumes from there. One of other features or settings is an error, unless `overwrite`.
        """
        clock, settings, limits = Clock(self.verbose), checked(self._graph_settings()), worker_limits()
        with clock.stage("reading labels"):
            features = open_for(limits, X, y)
            labels = None if y is None else self._read_labels(y, features.index)
            origin = _origin_of(X, features)
            n_classes = 0 if labels is None else len(labels.classes)
            limits.require(features.task_bytes, origin.n_rows, origin.n_features, n_classes, settings)
            saved = Checkpoint(checkpoint, origin, settings, overwrite)

        structure, cache = saved.graph or build(features, origin, settings, saved, clock)
        self._structure, self._cache, self._answer = structure, cache, None
        self._notes, self.timings_ = (saved.note,) if saved.note else (), clock.seconds
        if checkpoint is not None and saved.graph is None:
            with clock.stage("saving the graph"):
                self.save(checkpoint, overwrite=True)

        if labels is not None:
            self._solve(labels, clock)
            if checkpoint is not None:
                with clock.stage("saving the model"):
                    self.save(checkpoint, overwrite=True)
            if clock.speaking:
                clock.say(str(self.summary()))
        return self

    def relabel(self, y: Any) -> Self:
        """Replace all the labels. The graph stays, and the features are not read."""
        built = self._built.graph.anchor_tree.settings
        if replace(checked(self._graph_settings()), seed=built.seed) != built:
            raise InputError("The settings that shape the graph have changed since the fit. Fit again.")
        clock = Clock(self.verbose)
        self._solve(self._read_labels(y, self._rows.index), clock)
        self.timings_ = {**getattr(self, "timings_", {}), **clock.seconds}
        return self

    def save(self, path: Any, *, overwrite: bool = False, storage_options: Any = None) -> None:
        """Save the model with its row cache, for `load`."""
        saved = saving.Saved(self.name, self._settings(), self._built, self._answer)
        inputs = [self._built.origin.location]
        saving.save(path, saved, self._rows, inputs, overwrite=overwrite, storage_options=storage_options)

    @classmethod
    def _restored(cls, saved: saving.Saved, cache: RowCache) -> Self:
        model = cls(**saved.settings)
        model._structure, model._cache, model._answer = saved.structure, cache, saved.answer
        return model

    def _solve(self, labels: Labels, clock: Clock) -> None:
        with clock.stage("solving"):
            self._answer = answer(self._warm_rows(), labels, self._infer)

    def _warm_rows(self) -> RowCache:
        """The row cache, brought onto the workers if it was loaded from disk."""
        cache = self._rows
        if not cache.placements.is_kept:
            self._cache = cache = replace(
                cache, placements=cache.placements.kept(), structure=keep([cache.structure])[0]
            )
        return cache

    def _read_labels(self, y: Any, index: RowIndex) -> Labels:
        labels = read_labels(y, index)
        self._check_classes(labels.classes)
        return labels

    def _settings(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in signature(type(self)).parameters}
        return settings | {"random_state": self._built.graph.anchor_tree.settings.seed}

    @property
    def _built(self) -> Structure:
        return self._require(self._structure)

    @property
    def _solved(self) -> Answer:
        return self._require(self._answer, "This model has a graph but no labels yet. Give some to relabel.")

    @property
    def _rows(self) -> RowCache:
        cache = self._require(
            self._cache, "A pickled model only predicts. Use save and load to keep its rows."
        )
        if is_gone(cache.structure):
            raise ClusterError(
                "This model's rows were on a cluster that is now closed, so it only predicts. "
                "Compute, write or save its results while the client is open."
            )
        return cache

    def _require(self, part: T | None, message: str = "") -> T:
        if part is None:
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(
                message if self._structure else f"This {self.name} is not fitted yet. Call fit."
            )
        return part

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cache"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._structure is not None:
            self._structure = current_pickle(self._structure)


def _origin_of(X: Any, features: Features) -> Origin:
    index = features.index
    if index.n_rows < 2:
        raise InputError(f"X has {index.n_rows} sample(s), and a graph needs at least 2 rows.")
    if features.n_features > MAX_FEATURES:
        raise InputError(
            f"X has {features.n_features:,} features; the limit is {MAX_FEATURES:,}. Are its axes swapped?"
        )
    return Origin(
        index.n_rows,
        features.n_features,
        features.feature_names,
        index.dims,
        features.location,
        features.fingerprint(),
        tuple(features.notes()),
        reading_options(X),
    )
