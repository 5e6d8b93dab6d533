"""Models and checkpoints, into a store or a pickle and out of it."""

import hashlib
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any

from hidegl_dask.errors import InputError
from hidegl_dask.estimators import migrations
from hidegl_dask.estimators.schema import Record, from_record, to_record
from hidegl_dask.estimators.state import History, Origin, RowCache, State
from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree, Placement
from hidegl_dask.maths.features.projection import Projection
from hidegl_dask.passes.batches import Batches
from hidegl_dask.passes.tasks import constant, task
from hidegl_dask.writing import model_store
from hidegl_dask.writing.target import FORMAT_VERSIONS


@dataclass(frozen=True)
class SavedAnchors:
    """A run's first checkpoint."""

    origin: Origin
    projection: Projection
    anchor_tree: AnchorTree


@dataclass(frozen=True)
class SavedModel:
    estimator: str
    parameters: dict[str, Any]
    state: State

    @property
    def origin(self) -> Origin:
        return self.state.structure.origin

    @property
    def anchor_tree(self) -> AnchorTree:
        return self.state.structure.graph.anchor_tree


def save(path: Any, saved: SavedAnchors | SavedModel, **options: Any) -> str:
    """Return the new revision. The options are those of `save_model`."""
    options["inputs"] = saved.origin.locations
    if isinstance(saved, SavedAnchors):
        anchors = {name: to_record(part) for name, part in vars(saved).items()}
        return model_store.save_model(path, {"anchors": anchors}, **options)
    rows = saved.state.rows
    root = {
        "estimator": saved.estimator,
        "parameters": saved.parameters,
        "state": to_record(saved.state),
        "batch_sizes": list(rows.placements.sizes),
    }
    batches = rows.placements.map(to_record).parts
    return model_store.save_model(
        path, root, rows.index, batches, stored_as=rows.stored_as, journal=_journal(saved.state), **options
    )


def save_history(path: Any, state: State, storage_options: Any = None) -> None:
    model_store.add_to_journal(path, _journal(state), to_record(state.history), storage_options)


def open_finished(path: Any, storage_options: Any = None) -> SavedModel:
    """The row cache is read only by the tasks that need it."""
    stored = model_store.open_model(path, storage_options)
    if isinstance(saved := _restored(stored), SavedAnchors):
        raise InputError(
            f"{path} holds only the checkpoint of an unfinished run. Run that again to finish it."
        )
    return saved


def open_if_there(path: Any) -> tuple[SavedAnchors | SavedModel | None, str]:
    """Whatever a run has saved at `path`, and its revision."""
    if not model_store.revision_at(path):
        return None, ""
    stored = model_store.open_model(path)
    return _restored(stored), stored.revision


def saved_options(path: Any) -> tuple[str, Record, list[Record]]:
    """The estimator and parameters of any model at `path`, and the reading options of each of its inputs."""
    if not model_store.revision_at(path):
        return "", {}, []
    stored = model_store.open_model(path)
    root = migrations.upgrade(stored.state, stored.version)
    if "anchors" in root:
        return "", {}, []
    origin = from_record(Origin, root["state"]["structure"]["origin"])
    return root["estimator"], root["parameters"], [piece.reading for piece in origin.pieces]


def to_pickle(attributes: Record, part: str) -> Record:
    """An object's attributes, with the one named `part` in its stored form."""
    stored = {part: to_record(attributes[part])} if part in attributes else {}
    return attributes | stored | {"_format": FORMAT_VERSIONS["model"]}


def from_pickle(attributes: Record, part: str, kind: type) -> Record:
    attributes = dict(migrations.upgrade_pickle(attributes))
    if attributes.pop("_format", 0) > FORMAT_VERSIONS["model"]:
        raise InputError("This model was pickled by a later hidegl-dask. Upgrade this one.")
    return attributes | ({part: from_record(kind, attributes[part])} if attributes.get(part) else {})


def _restored(stored: model_store.Stored) -> SavedAnchors | SavedModel:
    root = migrations.upgrade(stored.state, stored.version)
    if anchors := root.get("anchors"):
        return SavedAnchors(
            from_record(Origin, anchors["origin"]),
            from_record(Projection, anchors["projection"]),
            from_record(AnchorTree, anchors["anchor_tree"]),
        )
    state = from_record(State, root["state"])
    parts = [
        task(_placement, batch, stored.version, state.structure.projection.rank) for batch in stored.batches
    ]
    assert stored.index is not None
    stored_as = stored.parts if stored.version == FORMAT_VERSIONS["model"] else {}
    cache = RowCache(Batches(parts, root["batch_sizes"]), stored.index, constant(state.structure), stored_as)
    additions = [from_record(History, entry) for entry in stored.journal(_journal(state))]
    state = replace(
        state, cache=cache, revision=stored.revision, history=reduce(or_, additions, state.history)
    )
    return SavedModel(root["estimator"], root["parameters"], state)


def _placement(batch: Record, version: int, rank: int) -> Placement:
    return from_record(Placement, migrations.upgrade_batch(batch, version, rank))


def _journal(state: State) -> str:
    """A name that lasts through new labels and appended rows, and changes when the graph is rebuilt."""
    structure = state.structure
    return hashlib.sha256(
        structure.graph.anchors[0].tobytes() + repr(structure.origin.fingerprint).encode()
    ).hexdigest()[:16]
