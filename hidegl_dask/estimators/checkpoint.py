"""The place where a run saves its anchors and then its graph, so that the same run can resume."""

from dataclasses import dataclass
from typing import Any

from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.fitted import Origin, RowCache, Structure
from hidegl_dask.estimators.records import from_record, to_record
from hidegl_dask.estimators.saving import open_current, restore
from hidegl_dask.maths.anchoring.backbone import Backbone
from hidegl_dask.maths.features.projection import Projection
from hidegl_dask.maths.recipe import Recipe
from hidegl_dask.passes.tasks import constant, fetch
from hidegl_dask.writing import check_target, save_model
from hidegl_dask.writing.target import root_attributes

_NAMES = {"rank": "n_components", "seed": "random_state", "exact": "variant", "weights": "weighting"}


@dataclass(frozen=True)
class _Anchors:
    origin: Origin
    projection: Projection
    backbone: Backbone


class Checkpoint:
    """With no path it holds nothing and saves nothing."""

    def __init__(self, path: Any, origin: Origin, recipe: Recipe, overwrite: bool) -> None:
        self.graph: tuple[Structure, RowCache] | None = None
        self.note: str | None = None
        self._path, self._origin = path, origin
        self._anchors: _Anchors | None = None
        if path is None:
            return
        if origin.fingerprint is None:
            raise InputError(
                "A checkpoint needs features given by path or URL, to tell if they have changed."
            )
        root = root_attributes(check_target(path, inputs=[origin.location], overwrite=True, kind="model"))
        if root and not root.get("unfinished"):
            self._resume(recipe, overwrite)

    def anchors(self) -> tuple[Delayed, Delayed] | tuple[None, None]:
        """The saved projection and backbone."""
        if self._anchors is None:
            return None, None
        return constant(self._anchors.projection), constant(self._anchors.backbone)

    def save_anchors(self, projection: Delayed, backbone: Delayed) -> None:
        if self._path is not None:
            state = {"anchors": to_record(_Anchors(self._origin, *fetch(projection, backbone)))}
            save_model(self._path, state, overwrite=True)

    def _resume(self, recipe: Recipe, overwrite: bool) -> None:
        stored = open_current(self._path)
        if "model" in stored.state:
            saved, cache = restore(stored)
            origin, backbone = saved.structure.origin, saved.structure.graph.backbone
        else:
            anchors = from_record(_Anchors, stored.state["anchors"])
            origin, backbone = anchors.origin, anchors.backbone

        if fault := self._difference(origin, backbone.recipe, recipe):
            if not overwrite:
                raise InputError(
                    f"{self._path} was built {fault}.\n"
                    "Choose another path, or replace it with --overwrite (overwrite=True)."
                )
            self.note = f"Rebuilt {self._path}, which was built {fault}."
        elif "model" in stored.state:
            self.graph, self.note = (saved.structure, cache), f"Reused the graph in {self._path}."
        else:
            self._anchors, self.note = anchors, f"Resumed from the anchors in {self._path}."

    def _difference(self, origin: Origin, theirs: Recipe, ours: Recipe) -> str | None:
        if origin.fingerprint != self._origin.fingerprint:
            return "from other features, or they have changed since"
        for name, value in vars(theirs).items():
            if value != getattr(ours, name):
                shown = f" ({value!r})" if name in ("metric", "seed") else ""
                return f"with another {_NAMES.get(name, name)}{shown}"
        return None
