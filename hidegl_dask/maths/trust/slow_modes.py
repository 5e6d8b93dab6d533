"""What the random walk's slow modes say about the clusters of the graph."""

import numpy as np

from hidegl_dask.maths.numerics.sparse import from_rows, multiply_transposed
from hidegl_dask.maths.prior import DiffusionMap


def diffusion_places(diffusion_map: DiffusionMap) -> np.ndarray:
    """The anchors on the unit sphere of the slow modes, where clusters lie at right angles to each other."""
    places = diffusion_map.modes * np.exp(-diffusion_map.rates / max(diffusion_map.rates[-1], 1e-9))
    return (places / np.maximum(np.linalg.norm(places, axis=1, keepdims=True), 1e-20)).astype(np.float32)


def clusteredness(diffusion_map: DiffusionMap, scores: np.ndarray) -> float:
    """How far the classes that k x c `scores` give are clusters, from 0 to 1.

    It is the share of the variance of their indicators that lies in the 2c slowest modes.
    """
    n_classes, total = scores.shape[1], diffusion_map.degrees.sum()
    members = from_rows(
        scores.argmax(axis=1).astype(np.int32)[:, None], diffusion_map.degrees[:, None], n_classes
    )
    volumes, slow = members.sum(axis=0), diffusion_map.modes[:, : 2 * n_classes]
    centred = multiply_transposed(members, slow - diffusion_map.degrees @ slow / total)
    return float(min((centred**2).sum() / max(total - volumes @ volumes / total, 1e-6 * total), 1))
