"""The stored form of a model: nested dicts of plain values and arrays, which saved models and pickles share.

It does not depend on the code's names. To store a new part, give its dataclass a line in `KEYS`. A new field
with a default needs no migration, since a key that a record lacks takes the default.
"""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from hidegl_dask.estimators.state import History, Origin, PlacedExamples, Solution, State, Structure
from hidegl_dask.maths.alignment import LabelledPoints
from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree, Placement
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.context import Context
from hidegl_dask.maths.features.missing import Cleaning
from hidegl_dask.maths.features.pca import PrincipalAxes
from hidegl_dask.maths.features.projection import Projection
from hidegl_dask.maths.features.scaling import Scaling
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.numerics.search import Cells
from hidegl_dask.maths.prior import DiffusionMap, build_diffusion_map
from hidegl_dask.maths.prior.columns import Columns
from hidegl_dask.maths.trust.audit import Audit
from hidegl_dask.maths.trust.calibration import Calibration
from hidegl_dask.maths.trust.classifier import Known
from hidegl_dask.maths.trust.hierarchy import Hierarchies, build_hierarchies
from hidegl_dask.maths.trust.holdout import HeldOut
from hidegl_dask.maths.trust.novelty import Novelty
from hidegl_dask.reading.features.schema import Axis, FeatureSchema

T = TypeVar("T")
Record = dict[str, Any]

KEYS: dict[type, str] = {
    State: "structure solution history timings",
    History: "suggested audits",
    Audit: "rows strata sizes n_rows",
    # From the features
    Structure: "origin projection graph diffusion_map hierarchies",
    Origin: "n_rows n_features feature_names row_dims schema location fingerprint notes reading "
    "appended n_late",
    FeatureSchema: "axes row_dims nodata chosen",
    Axis: "name size labels kind",
    Projection: "cleaning scaling prototypes axes depth logarithms context metric spherical",
    Context: "axes steps edge side line spot kinship",
    Cleaning: "offset bounds",
    Scaling: "gain unit_length centre scales unit",
    PrincipalAxes: "principal folding unusual",
    Graph: "anchor_tree n_rows mass overlap distance discarded",
    AnchorTree: "settings anchors tree spacing cells bandwidth spread",
    GraphSettings: "metric rank n_anchors n_neighbors weights bandwidth tree_pull exact seed refine context",
    Cells: "centres candidates",
    DiffusionMap: "walk degrees rates modes weights",
    Hierarchies: "places parents",
    Placement: "nearest weights distance discarded coordinates offsets",
    # From the labels
    Solution: "classes known scores chosen calibration novelty held_out examples",
    PlacedExamples: "points notes",
    LabelledPoints: "coordinates codes strength clumps lone",
    Known: "rows codes clumps",
    Scores: "numerator denominator residual passes slopes columns",
    Columns: "of_class classes",
    Calibration: "sharpness trust relative cutoff",
    HeldOut: "predicted support",
    Novelty: "distance_limit discarded_limit isolation neglect",
}
"""The keys of each part. A key names the field that it holds; once a field is renamed, write `key:field`."""

DERIVED: dict[type, dict[str, Callable[[Record], Any]]] = {
    Structure: {
        "diffusion_map": lambda parts: build_diffusion_map(parts["graph"]),
        "hierarchies": lambda parts: build_hierarchies(parts["graph"], parts["diffusion_map"].walk),
    },
}
"""How to make a field from the others where a record lacks it. A migration need only drop the old one."""


def to_record(value: Any) -> Any:
    if isinstance(value, tuple):
        return [to_record(item) for item in value]
    if not is_dataclass(value):
        return value
    return {key: to_record(getattr(value, name)) for key, name in fields_by_key(type(value)).items()}


def from_record(kind: type[T], record: Record) -> T:
    hints, names = _hints(kind), fields_by_key(kind)
    parts = {name: _restored(hints[name], record[key]) for key, name in names.items() if key in record}
    for name, derive in DERIVED.get(kind, {}).items():
        if name not in parts:
            parts[name] = derive(parts)
    return kind(**parts)


def fields_by_key(kind: type) -> dict[str, str]:
    return {word.partition(":")[0]: word.rpartition(":")[2] for word in KEYS[kind].split()}


_hints: Callable[[type], Record] = cache(get_type_hints)


def _restored(hint: Any, value: Any) -> Any:
    if value is None:
        return None
    for option in get_args(hint) if isinstance(hint, UnionType) else (hint,):
        if option in KEYS:
            return from_record(option, value)
        if get_origin(option) is tuple:
            return tuple(_restored(get_args(option)[0], item) for item in value)
    return value
