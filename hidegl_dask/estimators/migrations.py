"""What an older saved model lacks, made up as it is opened.

Version 1 has no offsets. With zeros in their place each row stands at Z·C, and gets the class that it had.
Only its default variant has a diffusion_map.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from hidegl_dask.estimators.fitted import Structure
from hidegl_dask.estimators.records import from_record, to_record
from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.offsets import spread_of
from hidegl_dask.maths.prior import build_diffusion_map

Record = dict[str, Any]


_RENAMED = {"backbone": "anchor_tree", "recipe": "settings", "smoothing": "diffusion_map"}


def _renamed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {_RENAMED.get(name, name): _renamed(part) for name, part in value.items()}


def current_state(state: Record, version: int) -> Record:
    state = _renamed(state)
    if version < 2:
        structure = state["model"]["structure"] if "model" in state else None
        anchor_tree = (structure["graph"] if structure else state["anchors"])["anchor_tree"]
        anchor_tree["spread"] = spread_of(anchor_tree["anchors"])
        if structure and structure["diffusion_map"] is None:
            structure["diffusion_map"] = to_record(
                build_diffusion_map(from_record(Graph, structure["graph"]))
            )
    return state


def current_batch(batch: Record, version: int, rank: int) -> Record:
    return batch | {"offsets": np.zeros((len(batch["nearest"]), rank), np.int8)} if version < 2 else batch


def current_pickle(structure: Structure) -> Structure:
    """A pickle has no version, so it is known by what it lacks."""
    if hasattr(anchor_tree := structure.graph.anchor_tree, "spread"):
        return structure
    graph = replace(
        structure.graph, anchor_tree=AnchorTree(**vars(anchor_tree), spread=spread_of(anchor_tree.anchors))
    )
    return replace(structure, graph=graph)
