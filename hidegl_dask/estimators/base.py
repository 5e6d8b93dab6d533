"""All that an estimator on anchors offers. The work itself is in `pipeline.py` and the files beside it."""

import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from inspect import signature
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.errors import InputError
from hidegl_dask.estimators import (
    appending,
    audits,
    groups,
    inputs,
    persistence,
    pipeline,
    prediction,
    scenes,
    suggestions,
    validation,
)
from hidegl_dask.estimators.evaluation import Evaluation
from hidegl_dask.estimators.examples import Examples, place, preferred_reading, read_examples
from hidegl_dask.estimators.overview import AnchorMap, Overview, histogram_of, map_anchors, overview_of
from hidegl_dask.estimators.persistence import SavedModel
from hidegl_dask.estimators.run import Run
from hidegl_dask.estimators.settings import MAX_CLASSES, checked, require_below, require_count
from hidegl_dask.estimators.state import History, Origin, PlacedExamples, State, not_fitted
from hidegl_dask.estimators.summary import Summary, summarise
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.passes.windows import map_axes
from hidegl_dask.progress import with_progress
from hidegl_dask.reading import Features, Labels, RowIndex, read_labels
from hidegl_dask.storage.source import listed
from hidegl_dask.writing import check_target

_swapping = threading.Lock()


class Estimator(ABC):
    """A method supplies `_graph_settings` and `_method`. Each call reads the fitted `State` once."""

    name: str
    """What a saved model calls this method."""
    verbose: bool | str

    _state: State | None = None

    @abstractmethod
    def _graph_settings(self) -> GraphSettings: ...

    @abstractmethod
    def _method(self) -> pipeline.Infer:
        """The step from labels to scores. Raise InputError for a bad value of any of its settings."""

    # Fitting

    def fit(
        self, X: Any, y: Any = None, *, examples: Any = None, checkpoint: Any = None, overwrite: bool = False
    ) -> Self:
        """Build the graph over the rows of `X` and, given labels, a class for each. Return the model.

        Parameters
        ----------
        X : an array, sparse matrix, data frame, xarray cube or AnnData, or the path or URL of one.
            Wrap it, or `y`, in a `Source` to say how it is read.
        y : a mapping from row position or id to class, an array with -1 for no label, a table with the
            columns `row` or `id` and `class`, the name of a column of `X`, or for a scene a GIS file. A list
            of paths is merged. Without labels the graph is built alone, ready for `suggest` and `relabel`.
        examples : a pair (features, classes) of labelled rows that are not in `X`, such as the embeddings of
            the classes' names or an annotated reference. `y` overrules them.
        checkpoint : a path where the run saves its anchors, its graph and at last the model. The same call
            resumes from there.
        overwrite : whether to replace a checkpoint of other features or settings, which is else an error.
        """
        run, settings, infer = Run(self.verbose), checked(self._graph_settings()), self._method()
        with run.clock.stage("reading labels"):
            features = inputs.open_for(run.limits, X, y, preferred_reading(examples, run.limits))
            origin = inputs.origin_of(X, features)
            settings = replace(settings, context=settings.context and bool(map_axes(origin.row_dims)))
            state = run.resume(checkpoint, features, origin, settings, overwrite)
            index = state.rows.index if state else features.index
            labels, outside = self._read_labels(y, examples, index, origin, run)
            run.require_memory(features, labels, settings, state)

        if state is None:
            state = pipeline.build_graph(features, origin, settings, run.stage)
            run.checkpoint("saving the graph", self._saved(state))
        try:
            if labels:
                state = _solved(run, state, labels, outside, infer)
                run.checkpoint("saving the model", self._saved(state))
        finally:  # Labels that cannot be used must not cost the graph.
            self._state = run.finished(state)
        if labels and run.clock.speaking:
            run.clock.say(str(self.summary()))
        return self

    def relabel(self, y: Any = None, *, examples: Any = None) -> Self:
        """Replace all the labels and examples, and return the model. The features are not read again.

        `y` and `examples` are as for `fit`. Give the earlier ones too, if they should stay.
        """
        state, run = self._with_rows_kept(), Run(self.verbose)
        infer = self._method_for(state)
        labels, outside = self._read_labels(y, examples, state.rows.index, state.structure.origin, run)
        if labels is None:
            raise InputError("relabel needs labels or examples.")
        solution = _solved(run, state, labels, outside, infer).solution
        self._update(state, solution=solution, notes=run.notes, timings=state.timings | run.clock.seconds)
        return self

    def append(self, X: Any, *, warn: bool = True) -> Self:
        """Add the rows of `X` after the fitted ones, solve again for the same labels, and return the model.

        The old rows keep their positions, ids and labels, and their features are not read. Unless `warn` is
        false, it warns if the new rows differ so much from the fitted ones that a new fit is due.
        """
        (state, features), run = self._open(X), Run(self.verbose)
        infer, labels = self._method_for(state), state.solution.labels if state.solution else None
        run.require_memory(features, labels, state.structure.graph.anchor_tree.settings, state)
        grown = appending.append(state, features, inputs.origin_of(X, features, fewest_rows=1), run.stage)
        if labels:
            grown = _solved(run, grown, labels, state.solved.examples, infer)
        self._state = run.finished(grown)
        if warn and appending.REBUILD_DUE in grown.structure.origin.appended[-1].notes:
            warnings.warn(appending.REBUILD_DUE, stacklevel=2)
        return self

    @with_progress("saving")
    def save(
        self, path: Any, *, overwrite: bool = False, if_unchanged: bool = False, storage_options: Any = None
    ) -> None:
        """Save the model with all that it knows of each row, for `load`.

        Parameters
        ----------
        path : the folder to write, or a URL.
        overwrite : whether to replace a model that is there.
        if_unchanged : replace only the model that this one was loaded from or last saved as, and so never
            undo what another run has saved meanwhile.
        storage_options : passed to fsspec, for a URL.
        """
        state = self._fitted
        options = {"overwrite": overwrite, "storage_options": storage_options}
        replaces = state.revision if if_unchanged else None
        self._update(state, revision=persistence.save(path, self._saved(state), replaces=replaces, **options))

    # The fitted rows

    @property
    def has_labels(self) -> bool:
        """Whether `fit` or `relabel` has been given labels or examples."""
        return self._state is not None and self._state.solution is not None

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted."""
        return self._fitted.solved.classes

    @property
    def transduction_(self) -> Any:
        """A class for each fitted row. A row with no features has -1 among integers, and otherwise None."""
        return self._fitted.results.labels()

    @property
    def label_distributions_(self) -> Any:
        """Calibrated probabilities, fitted rows x `classes_`."""
        return self._fitted.results.probabilities()

    @property
    def confidence_(self) -> Any:
        """The chance that each fitted row's class is right: the largest of its probabilities."""
        return self._fitted.results.values("confidence")

    @property
    def novelty_(self) -> Any:
        """From 0 to 1 for each fitted row. Above 0.5, the labels do not speak for it."""
        return self._fitted.results.values("novelty")

    @property
    def anchors_(self) -> np.ndarray:
        """The points that stand for the rows around them: anchors x components, in the projected space."""
        return self._fitted.structure.graph.anchors

    @property
    def tree_(self) -> csr_array:
        """The anchors' spanning tree, as a sparse matrix of anchors x anchors."""
        return self._fitted.structure.graph.tree

    @property
    def chosen_(self) -> dict[str, Any]:
        """What was chosen from the data: the `metric`, `n_anchors`, `n_components` and the first guess."""
        return self._fitted.chosen

    @property
    def residual_(self) -> float:
        """How far the linear system is from solved, as a share of its right side, for the worst class."""
        return self._fitted.solved.scores.residual

    @property
    def timings_(self) -> dict[str, float]:
        """Seconds by stage."""
        return self._fitted.timings

    @property
    def n_features_in_(self) -> int:
        """How many features `predict` expects."""
        return self._fitted.structure.origin.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The features' names, by which `predict` lines them up."""
        if (names := self._fitted.structure.origin.feature_names) is None:
            raise AttributeError("The features had no names.")
        return np.array(names, dtype=object)

    @with_progress("counting")
    def summary(self) -> Summary:
        """The predicted class shares, the counts of novel and empty rows, and what was chosen."""
        state = self._fitted
        return summarise(state, state.results.tally())

    @with_progress("writing")
    def to_frame(self) -> Any:
        """The fitted rows' `label`, `confidence` and `novelty` as a pandas data frame, by id or else by row.

        It brings every row to this process. For an atlas, `adata.obs.join(model.to_frame())` lines it up.
        """
        return self._fitted.results.frame()

    @with_progress("writing")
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
        """Write each row's `label`, `confidence` and `novelty`, and return their `summary`.

        Parameters
        ----------
        path : a path or URL that ends in .zarr, .parquet or .csv, or for a scene .tif.
        X : new rows to classify, in place of the fitted ones.
        min_confidence : from 0 to 1. A row with less gets no class.
        runners_up : how many next-best classes to write too.
        overwrite : whether to replace an earlier result. Nothing else is ever replaced.
        storage_options : passed to fsspec, for a URL.
        """
        require_below(1 + 1e-12, min_confidence=min_confidence)
        require_count(0, runners_up=runners_up)
        state, features = (self._fitted, None) if X is None else self._open(X)
        options: dict[str, Any] = {
            "inputs": [*state.structure.origin.locations, features and features.location],
            "overwrite": overwrite,
            "storage_options": storage_options,
        }
        check_target(path, **options)
        results = prediction.results_for(state, features) if features else state.results
        tally, files = results.write(path, min_confidence, runners_up, **options)
        summary = summarise(state, tally, features)
        notes = (f"Each scene has its own map: {listed(files)}.",) if len(files) > 1 else ()
        return replace(summary, notes=summary.notes + notes)

    # New rows

    @with_progress("predicting")
    def predict(self, X: Any) -> Any:
        """A class for each new row of `X`, which may take any form that it does in `fit`.

        Features are lined up by name. The result is a NumPy array for input in memory, and otherwise lazy.
        """
        return prediction.classes_of(*self._open(X, warn=True))

    @with_progress("predicting")
    def predict_proba(self, X: Any) -> Any:
        """Calibrated probabilities: the new rows of `X` x `classes_`."""
        return prediction.probabilities_of(*self._open(X, warn=True))

    @with_progress("predicting")
    def novelty(self, X: Any) -> Any:
        """From 0 to 1 for each new row of `X`. Above 0.5, the labels do not speak for it.

        Before there are labels, it says how far the row lies from the fitted ones.
        """
        return prediction.novelty_of(*self._open(X, warn=True))

    @with_progress("scoring")
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows labelled in `y` that `predict` gets right.

        `sample_weight` has one number for each row of `X`, labelled or not.
        """
        return prediction.accuracy_of(*self._open(X, warn=True), y, sample_weight)

    # The labelling loop

    @with_progress("evaluating")
    def evaluate(self, test: Any = None, *, warn: bool = True) -> Evaluation:
        """Estimate the accuracy of the whole result from the model's own labels, or measure it on `test`.

        `test` is labels of other fitted rows, in any form that `fit` takes, and at best those of an `audit`.
        Unless `warn` is false, it warns of whatever makes the scores mislead.

        Print the result, or read its `accuracy`, `interval`, `precision`, `recall`, `shares` and
        `baselines`. With labels too few to estimate from, the scores are NaN.
        """
        state = self._with_rows_kept()
        if test is None:
            result = validation.cross_validate(state, self._method_for(state))
        else:
            result = validation.against(
                state, read_labels(test, state.rows.index, min_classes=1, known=state.solved.classes)
            )
        result = replace(result, area=scenes.area_of(state.results))
        for note in result.notes if warn else ():
            warnings.warn(note, stacklevel=2)
        return result

    @with_progress("choosing rows")
    def suggest(self, n: int = 20) -> np.ndarray:
        """The positions of `n` unlabelled rows, most worth labelling first. It needs no labels to start.

        Where rows have ids, they are the result's `ids`. The model remembers the rows, for `evaluate`.
        """
        state = self._with_rows_kept()
        rows = suggestions.suggest(state, n)
        self._update(state, History(suggested=rows))
        return suggestions.positions_of(rows, state.rows.index)

    @with_progress("choosing rows")
    def audit(self, n: int = 300, *, random_state: Any = None) -> np.ndarray:
        """The positions of a probability sample of `n` unlabelled rows, as `suggest` returns them.

        Label them and give the labels to `evaluate`, never to `relabel`. The model remembers each row's
        chance of being drawn. Without a `random_state`, each call draws new rows.
        """
        state = self._with_rows_kept()
        audit, rows = audits.draw_audit(state, n, random_state)
        self._update(state, History(audits=(audit,)))
        return suggestions.positions_of(rows, state.rows.index)

    def suspects(self, n: int | None = None) -> np.ndarray:
        """The positions of labelled rows that the other labels clearly contradict, most doubtful first.

        Given `n`, the `n` most doubtful, contradicted or not. Any ids are the result's `ids`.
        """
        return suggestions.suspects(self._with_rows_kept(), n)[0]

    def unlabelled_groups(self, X: Any = None) -> Any:
        """A data frame of the groups that no label speaks for, among the fitted rows or new rows `X`.

        Each line has a group's `size`, its `typical_rows`, any `typical_ids`, and the `class` it was given.
        """
        state, features = (self._fitted, None) if X is None else self._open(X)
        return groups.groups_frame(
            state, prediction.results_for(state, features) if features else state.results
        )

    def suggestions_table(self, n: int = 20, show: Sequence[str] = ()) -> suggestions.Table:
        """`suggest(n)` as a dict of columns for a person, with the features' columns named in `show`."""
        return suggestions.rows_table(self._fitted, self.suggest(n), show)

    def audit_table(self, n: int, show: Sequence[str] = (), random_state: Any = None) -> suggestions.Table:
        """`audit(n, random_state=...)` as a dict of columns, with the features' columns named in `show`."""
        return suggestions.rows_table(self._fitted, self.audit(n, random_state=random_state), show)

    def suspects_table(self, show: Sequence[str] = ()) -> suggestions.Table:
        """`suspects()` as a dict of columns, with the class that each looks like and the columns `show`."""
        return suggestions.suspects_table(self._with_rows_kept(), show)

    def groups_table(self, n: int, show: Sequence[str] = ()) -> suggestions.Table:
        """The typical rows of the `n` largest `unlabelled_groups` as a dict of columns, with `show`."""
        return groups.groups_table(self._fitted, n, show)

    def save_history(self, path: Any, *, storage_options: Any = None) -> None:
        """Tell the model saved at `path` which rows `suggest` and `audit` have handed out since.

        Its labels stay as they are. `storage_options` go to fsspec, for a URL.
        """
        persistence.save_history(path, self._fitted, storage_options)

    def overview(self) -> Overview:
        """The model's sizes and classes, without a pass over the rows."""
        return overview_of(self._fitted)

    def anchor_map(self) -> AnchorMap:
        """What `plot` draws: the anchors as `points` in two dimensions, with their `edges` and classes."""
        return map_anchors(self._fitted)

    def thumbnails(self) -> list[scenes.Thumbnail]:
        """The classes and confidence of a scene at the size of a picture. Other rows have none."""
        return scenes.thumbnails_of(self._fitted.results)

    def confidence_histogram(self) -> np.ndarray:
        """How many fitted rows have a confidence in each tenth of the range from 0 to 1."""
        return histogram_of(self._fitted.results)

    # The state

    @property
    def _fitted(self) -> State:
        return self._state or not_fitted(f"This {self.name} is not fitted yet. Call fit.")

    def _with_rows_kept(self) -> State:
        state = self._fitted
        if (cache := state.rows.kept()) is state.cache:
            return state
        self._update(state, cache=cache)
        return replace(state, cache=cache)

    def _update(self, basis: State, added: History | None = None, **changes: Any) -> None:
        """Swap in changes worked out from `basis`, and keep what other threads have changed since."""
        with _swapping:
            if (state := self._fitted).structure is basis.structure:
                history = state.history | added if added else state.history
                self._state = state.changed(history=history, **changes)

    def _method_for(self, state: State) -> pipeline.Infer:
        built = state.structure.graph.anchor_tree.settings
        now = checked(self._graph_settings())
        if replace(now.allowing(built), seed=built.seed) != built:
            raise InputError("The settings that shape the graph have changed since the fit. Fit again.")
        return self._method()

    def _open(self, X: Any, warn: bool = False) -> tuple[State, Features]:
        """`warn` is for calls that return no summary, which would count the missing features."""
        state = self._fitted
        features = inputs.open_like(state.structure.origin, X, self.name)
        if warn and features.n_filled:
            warnings.warn(features.remarks[-1], stacklevel=3)
        return state, features

    def _read_labels(
        self, y: Any, examples: Any, index: RowIndex, origin: Origin, run: Run
    ) -> tuple[Labels | None, Examples | None]:
        labels = None if y is None else read_labels(y, index, min_classes=2 if examples is None else 0)
        outside = None
        if examples is not None:
            if self._graph_settings().exact:
                raise InputError("The published methods take no examples. Use HiDeGL's default variant.")
            labels, outside = read_examples(examples, labels, origin.schema, run.limits)
        if labels:
            self._check_classes(labels.classes)
        return labels, outside

    def _check_classes(self, classes: np.ndarray) -> None:
        if len(classes) > MAX_CLASSES:
            raise InputError(f"The labels have {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")

    def _parameters(self) -> dict[str, Any]:
        """In a form that can be saved."""
        return {name: getattr(self, name) for name in signature(type(self)).parameters}

    def _saved(self, state: State) -> SavedModel:
        seed = state.structure.graph.anchor_tree.settings.seed
        return SavedModel(self.name, self._parameters() | {"random_state": seed}, state)

    def __getstate__(self) -> dict[str, Any]:
        return persistence.to_pickle(vars(self), "_state")

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        # A parameter that is newer than the pickle takes its default.
        defaults = {name: parameter.default for name, parameter in signature(type(self)).parameters.items()}
        vars(self).update(defaults | persistence.from_pickle(attributes, "_state", State))

    def __dir__(self) -> list[str]:
        """scikit-learn's reads every attribute, and some of these take a pass over the rows."""
        return [name for name in object.__dir__(self) if name != "feature_names_in_" or hasattr(self, name)]


def _solved(
    run: Run, state: State, labels: Labels, examples: Examples | PlacedExamples | None, infer: pipeline.Infer
) -> State:
    cache = state.rows.kept()
    if isinstance(examples, Examples):
        examples = run.stage("aligning examples", place, cache, examples, labels)
    run.notes += labels.remarks
    return replace(state, cache=cache, solution=run.solve(pipeline.solve, cache, labels, infer, examples))


def restore(saved: SavedModel, *methods: type[Estimator]) -> Any:
    """The saved model as whichever of `methods` saved it."""
    model = {method.name: method for method in methods}[saved.estimator](**saved.parameters)
    model._state = saved.state
    return model
