"""What an older saved model lacks, made up as it is opened.

Version 1 has no offsets. With zeros in their place each row stands at Z·C, and gets the class that it had.
Only its default variant has a smoothing.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hidegl_dask.estimators.fitted import Structure
from hidegl_dask.estimators.records import from_record, to_record
from hidegl_dask.maths.anchoring.backbone import Backbone
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.offsets import spread_of
from hidegl_dask.maths.prior import label_free

Record = dict[str, Any]


def current_state(state: Record, version: int) -> Record:
    if version < 2:
        structure = state["model"]["structure"] if "model" in state else None
        backbone = (structure["graph"] if structure else state["anchors"])["backbone"]
        backbone["spread"] = spread_of(backbone["anchors"])
        if structure and structure["smoothing"] is None:
            structure["smoothing"] = to_record(label_free(from_record(Graph, structure["graph"])))
    return state


def current_batch(batch: Record, version: int, rank: int) -> Record:
    return batch | {"offsets": np.zeros((len(batch["nearest"]), rank), np.int8)} if version < 2 else batch


def current_pickle(structure: Structure) -> Structure:
    """A pickle has no version, so it is known by what it lacks."""
    if hasattr(backbone := structure.graph.backbone, "spread"):
        return structure
    graph = replace(structure.graph, backbone=Backbone(**vars(backbone), spread=spread_of(backbone.anchors)))
    return replace(structure, graph=graph)
