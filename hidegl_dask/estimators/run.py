"""What surrounds the stages of a call: the clock, and the checkpoint from which the same call resumes."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from hidegl_dask.errors import InputError
from hidegl_dask.estimators import persistence
from hidegl_dask.estimators.persistence import SavedAnchors, SavedModel
from hidegl_dask.estimators.state import Origin, State
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.passes.tasks import constant, fetch
from hidegl_dask.progress import Clock
from hidegl_dask.writing import check_target

T = TypeVar("T")

_SAVED_STAGES = ("sampling", "refining anchors")
"""Those whose results make up `SavedAnchors`."""
_PARAMETERS = {"rank": "n_components", "seed": "random_state", "exact": "variant", "weights": "weighting"}


class Stage(Protocol):
    def __call__(self, name: str, function: Callable[..., T], /, *args: Any) -> T: ...


class Run:
    """Until `resume` gives it a path, it only keeps time."""

    def __init__(self, verbose: bool | str) -> None:
        self.clock = Clock(verbose)
        self.notes: tuple[str, ...] = ()
        self._results: dict[str, Any] = {}
        self._path: Any = None
        self._revision: str | None = None

    def stage(self, name: str, function: Callable[..., T], /, *args: Any) -> T:
        """`function(*args)`, unless the checkpoint holds its result."""
        if name in self._results:
            return self._results[name]
        with self.clock.stage(name):
            result = function(*args)
            if self._path is not None and name in _SAVED_STAGES:
                self._results[name] = result
                if name == _SAVED_STAGES[-1]:
                    self._save(SavedAnchors(self._origin, *fetch(*self._results.values())))
        return result

    def resume(self, path: Any, origin: Origin, settings: GraphSettings, overwrite: bool) -> State | None:
        """Take up what `path` holds, and return its graph if that is finished."""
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
        if fault := _difference(saved, origin, settings):
            if not overwrite:
                raise InputError(
                    f"{path} was built {fault}.\n"
                    "Choose another path, or replace it with --overwrite (overwrite=True)."
                )
            self.notes = (f"Rebuilt {path}, which was built {fault}.",)
            return None
        if isinstance(saved, SavedModel):
            self.notes = (f"Reused the graph in {path}.",)
            return saved.state
        self.notes = (f"Resumed from the anchors in {path}.",)
        results = constant(saved.projection), constant(saved.anchor_tree)
        self._results = dict(zip(_SAVED_STAGES, results, strict=True)) | {"seeding anchors": None}
        return None

    def checkpoint(self, name: str, model: SavedModel) -> None:
        if self._path is not None:
            self.stage(name, self._save, model)

    def _save(self, saved: SavedAnchors | SavedModel) -> None:
        self._revision = persistence.save(self._path, saved, overwrite=True, replaces=self._revision)


def _difference(saved: SavedAnchors | SavedModel, origin: Origin, settings: GraphSettings) -> str | None:
    if saved.origin.fingerprint != origin.fingerprint:
        return "from other features, or they have changed since"
    for name, value in vars(saved.anchor_tree.settings).items():
        if value != getattr(settings, name):
            shown = f" ({value!r})" if name in ("metric", "seed") else ""
            return f"with another {_PARAMETERS.get(name, name)}{shown}"
    return None
