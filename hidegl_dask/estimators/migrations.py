"""What earlier releases stored, brought to the present form. Only `reading` knows another old name.

Format 1 has no offsets. With zeros in their place each row stands at Z·C, and gets the class that it had.
Format 2 took its keys from the dataclasses of release 0.2.0, whose pickles hold those dataclasses themselves.
"""

import hashlib
import sys
from dataclasses import is_dataclass
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from hidegl_dask.estimators.schema import Record, from_record, to_record
from hidegl_dask.estimators.state import Origin, Structure
from hidegl_dask.maths.anchoring.offsets import spread_of
from hidegl_dask.maths.inference.scores import Scores, anchor_classes
from hidegl_dask.maths.trust.groups import Seeds
from hidegl_dask.maths.trust.novelty import NOVEL, measure_novelty
from hidegl_dask.maths.trust.scoring import Census, Score
from hidegl_dask.maths.trust.survey import Sample
from hidegl_dask.passes.classifying import Tally
from hidegl_dask.reading import Features, FeatureSchema, RowIndex
from hidegl_dask.reading.features.schema import Axis
from hidegl_dask.storage.location import Snapshot, Zipped
from hidegl_dask.storage.row_index import Grid, as_ids
from hidegl_dask.storage.source import as_tuple

_PICKLED_PARTS = {
    "estimators.fitted": "Origin Structure Inference Answer",
    "maths.anchoring.backbone": "Backbone",
    "maths.anchoring.graph": "Graph",
    "maths.features.axes": "Axes",
    "maths.features.cleaning": "Cleaning",
    "maths.features.projection": "Projection",
    "maths.features.scaling": "Scaling",
    "maths.inference.scores": "Scores",
    "maths.numerics.search": "Cells",
    "maths.prior.smoothing": "Smoothing",
    "maths.recipe": "Recipe",
    "maths.trust.calibration": "Calibration",
    "maths.trust.classifier": "Known",
    "maths.trust.novelty": "Novelty",
}
_PICKLED_AND_MOVED: dict[str, list[Any]] = {
    "passes.judging": [Tally],
    "reading.ids": [as_ids],
    "reading.index": [RowIndex, Grid],
}
_OLD_AXIS = "features of 0.2.0"
_OLD_CUTOFF = 0.45
_OLD_STAMPS = ("size", "mtime", "ETag", "etag", "LastModified", "last_modified", "generation")


def upgrade(stored: Record, version: int) -> Record:
    """The root of a saved model or checkpoint."""
    if version >= 3:
        return stored
    if anchors := stored.get("anchors"):
        return {
            "anchors": anchors
            | {"origin": _origin(anchors["origin"]), "anchor_tree": _anchor_tree(anchors["backbone"])}
        }
    model = stored["model"]
    state = _state(model["structure"], model["answer"]) | {"history": {"suggested": stored["suggested"]}}
    return {
        "estimator": model["estimator"],
        "parameters": model["settings"],
        "state": state,
        "batch_sizes": stored["batch_sizes"],
    }


def upgrade_batch(batch: Record, version: int, rank: int) -> Record:
    return batch | {"offsets": np.zeros((len(batch["nearest"]), rank), np.int8)} if version < 2 else batch


def upgrade_pickle(attributes: Record) -> Record:
    """The attributes of a pickled estimator or baseline."""
    if "_format" in attributes:
        return attributes
    old = ("_structure", "_answer", "_notes", "timings_")
    kept = {name: value for name, value in attributes.items() if name not in old}
    if "_projection" in kept:
        kept["_projection"] = _fields(kept["_projection"])
    if "_feature_names" in kept:
        names, dims = kept.pop("_feature_names"), kept["_index"].dims
        kept["_schema"] = _schema(kept["n_features_in_"], names, dims, is_stored=False)
    if structure := attributes.get("_structure"):
        state = _state(_fields(structure), _fields(attributes["_answer"]))
        kept["_state"] = state | {"timings": attributes.get("timings_", {})}
    return kept


def upgrade_evaluation(attributes: Record) -> Record:
    """The attributes of a pickled `Evaluation`. Release 0.2.0 weighed all the scored rows alike."""
    if "sample" in attributes:
        return attributes
    classes, truth = attributes["classes"], attributes["truth"]
    if (attributes["predicted"] < 0).any():  # A row with no prediction counted as wrong.
        classes = np.array([*classes.tolist(), None], object)
    sample, census = Sample.of(np.arange(len(truth))), Census(np.zeros(len(classes)))

    def score(predicted: np.ndarray) -> Score:
        return Score(classes, truth, predicted % len(classes), sample, census)

    baselines = {name: score(each.predicted) for name, each in attributes["baselines"].items()}
    unknown = np.full(len(classes), np.nan)
    return attributes | vars(score(attributes["predicted"])) | {"baselines": baselines, "sizes": unknown}


def has_old_fingerprint(origin: Origin, features: Features, sizes: tuple[int, ...] | None = None) -> bool:
    """Whether these are the features, in blocks of `sizes`, that release 0.2.0 built a model from.

    Its digest was blind to changes in a zip or on a web server, so it is not trusted there.
    """
    store, is_as_wide = features.store, features.n_features == origin.n_features
    if store is None or store.is_web or isinstance(store, Zipped) or not is_as_wide:
        return False
    if origin.schema.axes[0].name != _OLD_AXIS:
        return False

    def listing(files: Snapshot) -> dict[str, str]:
        place = files.location
        if place.is_local and "" not in files.stamps:
            return files.stamps
        found, start = place.fs.find(place.path, detail=True), len(place.path) + 1
        return {
            path[start:]: " ".join(str(found[path].get(s)) for s in _OLD_STAMPS) for path in sorted(found)
        }

    names = ("key", "id_column", "columns", "feature_dim", "nodata")
    options = repr([list(map(str, as_tuple(origin.reading.get(name)))) for name in names])
    layout = (sizes or features.index.sizes, features.index.dims, origin.feature_names)
    members = dict(zip(features.members, map(listing, features.files), strict=True))
    return (
        hashlib.sha256(repr((str(store), options, layout, members)).encode()).hexdigest()
        == origin.fingerprint
    )


def accept_old_pickles() -> None:
    """Let `pickle.load` find the names of release 0.2.0. It imports a class's module before its parts."""
    for module, names in _PICKLED_PARTS.items():
        for name in names.split():
            vars(_module(module)).setdefault(name, SimpleNamespace)
    for module, kinds in _PICKLED_AND_MOVED.items():
        vars(_module(module)).update({kind.__name__: kind for kind in kinds})


def _state(structure: Record, answer: Record | None) -> Record:
    graph = structure["graph"] | {"anchor_tree": _anchor_tree(structure["graph"]["backbone"])}
    built = from_record(
        Structure,
        {"origin": _origin(structure["origin"]), "projection": structure["projection"], "graph": graph},
    )
    return {"structure": to_record(built), "solution": answer and _solution(built, answer)}


def _solution(structure: Structure, answer: Record) -> Record:
    """Rows keep the confidence and novelty that they had, but for those in a group with no label."""
    found = _neglect(structure, answer)
    novelty = answer["novelty"] | {"neglect": np.where(found > NOVEL, found, answer["novelty"]["remoteness"])}
    calibration = answer["calibration"] | {"cutoff": _OLD_CUTOFF}
    return answer | answer["inference"] | {"novelty": novelty, "calibration": calibration}


def _neglect(structure: Structure, answer: Record) -> np.ndarray:
    """A pickle has no rows to find the labels by, but a labelled anchor has no isolation."""
    graph, anchors = structure.graph, np.flatnonzero(answer["novelty"]["isolation"] == 0)
    given = anchor_classes(graph, from_record(Scores, answer["inference"]["scores"]))
    seeds = Seeds(anchors, given[anchors], np.bincount(answer["known"]["codes"]))
    return measure_novelty(graph, structure.diffusion_map.walk, structure.hierarchies, given, seeds).neglect


def _origin(origin: Record) -> Record:
    schema = _schema(
        origin["n_features"], origin["feature_names"], origin["row_dims"], bool(origin["location"])
    )
    return origin | {"schema": to_record(schema)}


def _schema(n_features: int, names: Any, row_dims: Any, is_stored: bool) -> FeatureSchema:
    """Release 0.2.0 applied a scale_factor only to cubes in a store."""
    was_unpacked = is_stored and tuple(row_dims) != ("row",)
    axis = Axis(_OLD_AXIS, n_features, names and tuple(names))
    chosen = {"embeddings": "as stored"} | ({} if was_unpacked else {"values": "as stored"})
    return FeatureSchema((axis,), tuple(row_dims), chosen=chosen)


def _anchor_tree(backbone: Record) -> Record:
    spread = backbone["spread"] if "spread" in backbone else spread_of(backbone["anchors"])
    return backbone | {"settings": backbone["recipe"], "spread": spread}


def _fields(part: Any) -> Any:
    """An unpickled part as format 2 holds it. Whatever its class is now, it has the fields that it had."""
    if isinstance(part, SimpleNamespace) or is_dataclass(part):
        return {name: _fields(value) for name, value in vars(part).items()}
    return part


def _module(name: str) -> ModuleType:
    path = f"hidegl_dask.{name}"
    try:
        return import_module(path)
    except ModuleNotFoundError:
        return sys.modules.setdefault(path, ModuleType(path))
