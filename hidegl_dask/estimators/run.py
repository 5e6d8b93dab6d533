"""What surrounds the stages of a call: the clock, the checks, and the checkpoint from which it resumes."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

from hidegl_dask.errors import InputError
from hidegl_dask.estimators import persistence
from hidegl_dask.estimators.migrations import has_old_fingerprint
from hidegl_dask.estimators.persistence import SavedAnchors, SavedModel
from hidegl_dask.estimators.state import Origin, Solution, State
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.passes.memory import Job, WorkerLimits, worker_limits
from hidegl_dask.passes.tasks import constant, fetch, field
from hidegl_dask.progress import Clock
from hidegl_dask.reading import Features, Labels
from hidegl_dask.writing import check_target

T = TypeVar("T")

_SAVED_STAGES = ("sampling", "refining anchors")
"""Those whose results make up `SavedAnchors`."""
_LARGEST_RESIDUAL = 0.02
_PARAMETERS = {"rank": "n_components", "seed": "random_state", "exact": "variant", "weights": "weighting"}


class Stage(Protocol):
    def __call__(self, name: str, function: Callable[..., T], /, *args: Any) -> T: ...


class Run:
    """Until it is asked to `resume` or to `require_memory`, it only keeps time."""

    def __init__(self, verbose: bool | str) -> None:
        self.clock = Clock(verbose)
        self.notes: tuple[str, ...] = ()
        self._results: dict[str, Any] = {}
        self._path: Any = None
        self._revision: str | None = None
        self._job: Job | None = None

    @cached_property
    def limits(self) -> WorkerLimits:
        return worker_limits()

    def stage(self, name: str, function: Callable[..., T], /, *args: Any) -> T:
        """`function(*args)`, unless the checkpoint holds its result."""
        if name not in self._results:
            with self.clock.stage(name):
                result = function(*args)
                if name not in _SAVED_STAGES:
                    return result
                self._results[name] = result
                if self._path is not None and name == _SAVED_STAGES[-1]:
                    self._save(SavedAnchors(self._origin, *fetch(*self._results.values())))
        if self._job and name == "sampling":
            self.limits.require(replace(self._job, rank=fetch(field(self._results[name], "rank"))[0]))
        return self._results[name]

    def require_memory(
        self, features: Features, labels: Labels | None, settings: GraphSettings, built: State | None
    ) -> None:
        """Refuse a job that cannot fit: now, and again as soon as the sample has given the rank."""
        n_rows = max(features.index.n_rows, built.structure.origin.n_rows if built else 0)
        job = Job(
            features.task_bytes, n_rows, features.n_features, len(labels.classes) if labels else 0, settings
        )
        self.limits.require(replace(job, rank=built.structure.projection.rank) if built else job)
        self._job = job

    def solve(self, function: Callable[..., Solution], *args: Any) -> Solution:
        solution = self.stage("solving", function, *args)
        if not (residual := solution.scores.residual) <= _LARGEST_RESIDUAL:
            warnings.warn(
                f"The solve did not converge (residual {residual:.0e}), so the classes may be wrong. "
                "Give less extreme values of fidelity and damping, or leave them at auto.",
                stacklevel=3,
            )
        return solution

    def resume(
        self, path: Any, features: Features, origin: Origin, settings: GraphSettings, overwrite: bool
    ) -> State | None:
        """Take up what `path` holds, and return its graph, with no labels, if that is finished."""
        if path is None:
            return None
        if origin.fingerprint is None:
            raise InputError(
                "A checkpoint needs features given by path or URL, to tell if they have changed."
            )
        check_target(path, inputs=[origin.location], overwrite=True, kind="model")
        self._path, self._origin = path, origin
        saved, self._revision = persistence.open_if_there(path)
        if saved is None:
            return None
        if fault := _difference(saved, features, origin, settings):
            if not overwrite:
                raise InputError(
                    f"{path} was built {fault}.\n"
                    "Choose another path, or replace it with --overwrite (overwrite=True)."
                )
            lost = " The rows that were appended to it are gone." if saved.origin.appended else ""
            self.notes = (f"Rebuilt {path}, which was built {fault}.{lost}",)
            return None
        if isinstance(saved, SavedModel):
            grown = ", with all the rows that were appended to it" if saved.origin.appended else ""
            self.notes = (f"Reused the graph in {path}{grown}.",)
            cache = saved.state.rows
            if not saved.origin.appended:  # Labels may name the features' other columns.
                cache = replace(cache, index=replace(cache.index, columns=features.index.columns))
            return replace(saved.state, cache=cache, solution=None)
        self.notes = (f"Resumed from the anchors in {path}.",)
        results = constant(saved.projection), constant(saved.anchor_tree)
        self._results = dict(zip(_SAVED_STAGES, results, strict=True)) | {"seeding anchors": None}
        return None

    def checkpoint(self, name: str, model: SavedModel) -> None:
        if self._path is not None:
            self.stage(name, self._save, replace(model, state=self.finished(model.state)))

    def finished(self, state: State) -> State:
        """`state` with what this run has to tell of it."""
        revision = state.revision if self._revision is None else self._revision
        return replace(state, notes=self.notes, timings=dict(self.clock.seconds), revision=revision)

    def _save(self, saved: SavedAnchors | SavedModel) -> None:
        self._revision = persistence.save(self._path, saved, overwrite=True, replaces=self._revision)


def _difference(
    saved: SavedAnchors | SavedModel, features: Features, origin: Origin, settings: GraphSettings
) -> str | None:
    sizes = saved.state.rows.index.sizes if isinstance(saved, SavedModel) else None
    if not saved.origin.holds(origin) and not (
        saved.origin.reading == origin.reading and has_old_fingerprint(saved.origin, features, sizes)
    ):
        return "from other features, or they have changed since"
    built = saved.anchor_tree.settings
    if isinstance(saved, SavedModel) and saved.parameters.get("context") != "none":
        settings = settings.allowing(built)  # it may be older than those choices
    for name, value in vars(built).items():
        if value != getattr(settings, name):
            shown = f" ({value!r})" if name in ("metric", "seed") else ""
            return f"with another {_PARAMETERS.get(name, name)}{shown}"
    return None
