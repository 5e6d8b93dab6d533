"""How far to trust a model, and what to label next."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hidegl_dask.estimators import advising, evaluating
from hidegl_dask.estimators.evaluation import Evaluation
from hidegl_dask.estimators.model import Model
from hidegl_dask.estimators.origins import columns_of
from hidegl_dask.estimators.overview import AnchorMap, Overview, histogram_of, map_anchors, overview_of
from hidegl_dask.estimators.positions import identify, positions_of, unreserved
from hidegl_dask.estimators.settings import require_count
from hidegl_dask.reading import read_labels
from hidegl_dask.reading.source import as_tuple

MAX_SUGGESTIONS = 10_000

Columns = dict[str, np.ndarray]


class Loop(Model):
    """These methods work from the row cache, so they are quick however wide the features are."""

    def evaluate(self, test: Any = None, *, warn: bool = True) -> Evaluation:
        """Score the model on its own labels, held out in turn, or on `test`: labels of other fitted rows.

        It warns of whatever makes the scores mislead. With labels too few to estimate from, they are NaN.
        """
        answer, cache, seed = self._solved, self._warm_rows(), self._built.graph.anchor_tree.settings.seed
        if test is None:
            evaluation = evaluating.cross_validate(cache, answer, self._infer, seed)
        else:
            evaluation = evaluating.against(cache, answer, read_labels(test, cache.index, min_classes=1))
        for note in evaluation.notes if warn else ():
            warnings.warn(note, stacklevel=2)
        return evaluation

    def suggest(self, n: int = 20) -> np.ndarray:
        """The positions of `n` unlabelled rows, most worth labelling first. It needs no labels to start.

        Where rows have ids, they are the result's `ids`. The model remembers the rows, for `evaluate`.
        """
        require_count(0, MAX_SUGGESTIONS, n=n)
        cache = self._warm_rows()
        rows = advising.suggest(cache, self._answer, len(self.anchors_), n)
        self._cache = replace(cache, suggested=np.union1d(cache.suggested, rows))
        return positions_of(rows, cache.index)

    def suspects(self, n: int | None = None) -> np.ndarray:
        """The positions of labelled rows that the other labels contradict, most doubtful first.

        Given `n`, the `n` most doubtful, contradicted or not. Any ids are the result's `ids`.
        """
        return self._suspects(n)[0]

    def novelty(self, X: Any) -> Any:
        """From 0 to 1 for each new row. Above 0.5, the labels do not speak for it.

        Before there are labels, it says how far the row lies from the fitted ones.
        """
        model = self
        if not self.has_labels:
            model = copy.copy(self)
            model._answer = advising.blank_answer(self._built)
        return Model.novelty(model, X)

    def suggestions_table(self, n: int = 20, show: Sequence[str] = ()) -> Columns:
        """`suggest` as columns for a person, with the columns `show` of the features."""
        positions = self.suggest(n)
        table = identify(positions, self._rows.index)
        shown = columns_of(self._built.origin, as_tuple(show), table["row"]) if show else {}
        return table | {unreserved(name, table): values for name, values in shown.items()}

    def suspects_table(self) -> Columns:
        """`suspects` as columns for a person, with the class that the other labels point to."""
        positions, given, likely = self._suspects(None)
        return identify(positions, self._rows.index) | {"labelled": given, "looks like": likely}

    def overview(self) -> Overview:
        """The model's sizes and classes, without a pass over the rows."""
        return overview_of(self._built, self._answer)

    def anchor_map(self) -> AnchorMap:
        """What `plot` draws."""
        return map_anchors(self._built, self._rows, self._answer)

    def confidence_histogram(self) -> np.ndarray:
        """How many fitted rows have a confidence in each tenth."""
        return histogram_of(self._results())

    def _suspects(self, n: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their positions, the classes that they were given, and those that the other labels point to."""
        if n is not None:
            require_count(0, n=n)
        rows, given, likely = advising.suspects(self._warm_rows(), self._solved, n)
        return positions_of(rows, self._rows.index), self.classes_[given], self.classes_[likely]
