"""Labels that the other labels contradict."""

import numpy as np

from hidegl_dask.maths.anchoring.graph import Graph, LabelledRows
from hidegl_dask.maths.prior import DiffusionMap, estimate_prior
from hidegl_dask.maths.trust.scoring import deal_folds, has_company


def second_opinions(
    graph: Graph, diffusion_map: DiffusionMap, labelled: LabelledRows
) -> tuple[np.ndarray, np.ndarray]:
    """Without each label: the chance of its class (NaN if it is the only one), and the likeliest class."""
    codes, held_out = labelled.codes, estimate_prior(graph, diffusion_map, labelled, None).held_out
    # Of many labels, the prior holds out only as many as it needs.
    if np.isnan(held_out[has_company(codes), 0]).any():
        for held in deal_folds(codes, 0):
            held_out[held] = estimate_prior(graph, diffusion_map, labelled[~held], None).chances(
                labelled[held]
            )
    return held_out[np.arange(len(codes)), codes], held_out.argmax(axis=1)
