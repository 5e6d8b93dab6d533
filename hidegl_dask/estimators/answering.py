"""The part of the algorithm that starts from the labels. It reads the row cache, never the features."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.fitted import Answer, Inference, RowCache, Structure
from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.anchoring.graph import LabelledRows
from hidegl_dask.maths.anchoring.offsets import decode
from hidegl_dask.maths.prior import estimate_prior
from hidegl_dask.maths.trust.calibration import calibrate
from hidegl_dask.maths.trust.classifier import Known
from hidegl_dask.maths.trust.novelty import measure_novelty
from hidegl_dask.passes.spilling import identity
from hidegl_dask.passes.tasks import fetch, gathered
from hidegl_dask.reading import Labels

Infer = Callable[[RowCache, Delayed, np.ndarray], Delayed]


def answer(cache: RowCache, labels: Labels, infer: Infer) -> Answer:
    placement = gathered(identity, cache.placements.take(labels.rows))
    labelled = gathered(labelled_rows, cache.structure, placement, labels.codes, labels.classes)
    inference = infer(cache, labelled, labels.classes)
    return fetch(gathered(_finish, cache.structure, labels, placement, labelled, inference))[0]


def labelled_rows(
    structure: Structure, placement: Placement, codes: np.ndarray, classes: np.ndarray
) -> LabelledRows:
    """The labelled rows that have features."""
    codes = codes[placement.present]
    for name in np.delete(classes, codes).tolist():
        raise InputError(f"No row labelled {name!r} has any features. Label another row of that class.")
    anchor_tree, placement = structure.graph.anchor_tree, placement[placement.present]
    return LabelledRows(
        anchor_tree.z(placement), codes, len(classes), decode(placement.offsets, anchor_tree.spread)
    )


def _finish(
    structure: Structure, labels: Labels, placement: Placement, labelled: LabelledRows, inference: Inference
) -> Answer:
    graph, diffusion_map = structure.graph, structure.diffusion_map
    # The other methods hold no labels out, so the default's prior is their yardstick too.
    prior = inference.prior or estimate_prior(graph, diffusion_map, labelled, None)
    return Answer(
        labels.classes,
        Known(labels.rows, labels.codes),
        replace(inference, prior=None),
        calibrate(graph, diffusion_map, labelled, prior, inference.scores),
        measure_novelty(graph, diffusion_map, placement.nearest[placement.present, 0]),
    )
