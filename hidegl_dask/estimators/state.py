"""What a fitted model is made of. `schema.py` says how each part is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import ClusterError
from hidegl_dask.estimators.results import Results
from hidegl_dask.maths.alignment import LabelledPoints
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.features.projection import Projection
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.prior import DiffusionMap
from hidegl_dask.maths.trust.audit import Audit
from hidegl_dask.maths.trust.calibration import Calibration
from hidegl_dask.maths.trust.classifier import Classifier, Known
from hidegl_dask.maths.trust.hierarchy import Hierarchies
from hidegl_dask.maths.trust.holdout import HeldOut
from hidegl_dask.maths.trust.novelty import Novelty
from hidegl_dask.passes.batches import Batches
from hidegl_dask.passes.tasks import constant, is_gone, keep
from hidegl_dask.reading import FeatureSchema, Labels, RowIndex


@dataclass(frozen=True)
class Origin:
    """The features that a model was fitted to."""

    n_rows: int
    n_features: int
    feature_names: tuple[str, ...] | None
    row_dims: tuple[str, ...]
    location: str | None
    fingerprint: str | None
    notes: tuple[str, ...]
    reading: dict[str, Any] = field(default_factory=dict)
    """The arguments of its `Source`."""
    schema: FeatureSchema = field(default_factory=FeatureSchema)
    """The features' names and how they were read, by which new rows are lined up."""
    appended: tuple["Origin", ...] = ()
    """Those whose rows follow. `n_rows` and `notes` include theirs."""
    n_late: int = 0
    """How many rows were appended since the anchors were last found for all of them."""

    @property
    def pieces(self) -> list["Origin"]:
        """Each input on its own, in the order of their rows."""
        own_rows = self.n_rows - sum(piece.n_rows for piece in self.appended)
        return [replace(self, n_rows=own_rows, appended=()), *self.appended]

    @property
    def locations(self) -> list[str | None]:
        return [piece.location for piece in self.pieces]

    def holds(self, other: "Origin") -> bool:
        """Whether these stored features are one of its inputs, unchanged."""
        return other.fingerprint is not None and other.fingerprint in [
            each.fingerprint for each in self.pieces
        ]


@dataclass(frozen=True)
class Structure:
    """All that the features alone decide. It is k-sized."""

    origin: Origin
    projection: Projection
    graph: Graph
    diffusion_map: DiffusionMap
    hierarchies: Hierarchies


@dataclass(frozen=True)
class RowCache:
    """All that is n-sized. It lives on the workers, or on disk."""

    placements: Batches
    index: RowIndex
    structure: Delayed
    """The workers' copy."""
    stored_as: dict[str, Sequence[str]] = field(default_factory=dict)
    """The names of the first "batches" and blocks of "ids" in the model that they were loaded from."""

    def kept(self) -> "RowCache":
        """Brought onto the workers, if it was loaded from disk."""
        if self.placements.is_kept:
            return self
        return replace(self, placements=self.placements.kept(), structure=keep([self.structure])[0])


@dataclass(frozen=True)
class PlacedExamples:
    """Examples from outside the collection, as they lie among the anchors."""

    points: LabelledPoints
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Solution:
    """All that the labels add. It is k-sized, or as large as the labels."""

    classes: np.ndarray
    known: Known
    scores: Scores
    chosen: dict[str, Any]
    calibration: Calibration
    novelty: Novelty
    held_out: HeldOut | None = None
    """Where the method found it as it solved."""
    examples: PlacedExamples | None = None

    @property
    def labels(self) -> Labels:
        """Those that it was solved for."""
        return Labels(self.known.rows, self.known.codes, self.classes, self.known.clumps)

    def classifier(self, structure: Structure) -> Classifier:
        return Classifier(structure.graph.anchor_tree, self.scores, self.calibration, self.novelty)


@dataclass(frozen=True)
class History:
    """The rows that were handed out to be labelled. Several runs may add to it, so it merges with `|`."""

    suggested: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    audits: tuple[Audit, ...] = ()

    def __or__(self, other: "History") -> "History":
        audits = {audit.rows.tobytes(): audit for audit in (*self.audits, *other.audits)}
        return History(np.union1d(self.suggested, other.suggested), tuple(audits.values()))


@dataclass(frozen=True, eq=False)
class State:
    """A fitted model. An estimator swaps it whole, so a call that holds one never sees half of a change."""

    structure: Structure
    solution: Solution | None = None
    history: History = field(default_factory=History)
    timings: dict[str, float] = field(default_factory=dict)
    cache: RowCache | None = None
    """None in a pickle."""
    notes: tuple[str, ...] = ()
    """On the run that made this state."""
    revision: str = ""
    """That of the saved model which it was loaded from."""
    _results: list[Results] = field(default_factory=list, init=False)

    def changed(self, **changes: Any) -> "State":
        """`replace`, which keeps the rows' results if they still hold."""
        state = replace(self, **changes)
        if state.solution is self.solution and state.cache is self.cache:
            state._results.extend(self._results)
        return state

    @property
    def solved(self) -> Solution:
        return self.solution or not_fitted("This model has a graph but no labels yet. Give some to relabel.")

    @property
    def rows(self) -> RowCache:
        cache = self.cache or not_fitted("A pickled model only predicts. Use save and load to keep its rows.")
        if is_gone(cache.structure):
            raise ClusterError(
                "This model's rows were on a cluster that is now closed, so it only predicts. "
                "Compute, write or save its results while the client is open."
            )
        return cache

    @property
    def classifier(self) -> Classifier:
        return self.solved.classifier(self.structure)

    @property
    def chosen(self) -> dict[str, Any]:
        sizes = dict(zip(("n_anchors", "n_components"), self.structure.graph.anchors.shape, strict=True))
        if context := self.structure.projection.context:
            sizes["context"] = context.halo
        metric = self.structure.projection.metric or self.structure.graph.anchor_tree.settings.metric
        return {"metric": metric} | sizes | (self.solution.chosen if self.solution else {})

    @property
    def results(self) -> Results:
        """For the fitted rows. It is made once, so that they are classified once."""
        solution, rows = self.solved, self.rows
        if not self._results:
            has_gaps = self.structure.graph.n_rows < rows.index.n_rows
            parts = rows.placements, rows.index, constant(self.classifier), solution.classes, solution.known
            self._results.append(Results(*parts, has_gaps, self.structure.projection.context))
        return self._results[0]


def not_fitted(message: str) -> NoReturn:
    from sklearn.exceptions import NotFittedError

    raise NotFittedError(message)
