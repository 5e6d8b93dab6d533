"""The place where a run saves its anchors and then its graph, so that the same run can resume."""

from dataclasses import dataclass
from typing import Any

from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.fitted import Origin, RowCache, Structure
from hidegl_dask.estimators.records import from_record, to_record
from hidegl_dask.estimators.saving import open_current, restore
from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.features.projection import Projection
from hidegl_dask.passes.tasks import constant, fetch
from hidegl_dask.writing import check_target, save_model
from hidegl_dask.writing.target import root_attributes

_NAMES = {"rank": "n_components", "seed": "random_state", "exact": "variant", "weights": "weighting"}


@dataclass(frozen=True)
class _Anchors:
    origin: Origin
    projection: Projection
    anchor_tree: AnchorTree


class Checkpoint:
    """With no path it holds nothing and saves nothing."""

    def __init__(self, path: Any, origin: Origin, settings: GraphSettings, overwrite: bool) -> None:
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
            self._resume(settings, overwrite)

    def anchors(self) -> tuple[Delayed, Delayed] | tuple[None, None]:
        """The saved projection and anchor_tree."""
        if self._anchors is None:
            return None, None
        return constant(self._anchors.projection), constant(self._anchors.anchor_tree)

    def save_anchors(self, projection: Delayed, anchor_tree: Delayed) -> None:
        if self._path is not None:
            state = {"anchors": to_record(_Anchors(self._origin, *fetch(projection, anchor_tree)))}
            save_model(self._path, state, overwrite=True)

    def _resume(self, settings: GraphSettings, overwrite: bool) -> None:
        stored = open_current(self._path)
        if "model" in stored.state:
            saved, cache = restore(stored)
            origin, anchor_tree = saved.structure.origin, saved.structure.graph.anchor_tree
        else:
            anchors = from_record(_Anchors, stored.state["anchors"])
            origin, anchor_tree = anchors.origin, anchors.anchor_tree

        if fault := self._difference(origin, anchor_tree.settings, settings):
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

    def _difference(self, origin: Origin, theirs: GraphSettings, ours: GraphSettings) -> str | None:
        if origin.fingerprint != self._origin.fingerprint:
            return "from other features, or they have changed since"
        for name, value in vars(theirs).items():
            if value != getattr(ours, name):
                shown = f" ({value!r})" if name in ("metric", "seed") else ""
                return f"with another {_NAMES.get(name, name)}{shown}"
        return None
