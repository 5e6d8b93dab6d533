"""How large the classes are. Label counts say nothing of that, so several guesses compete."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.numerics.sparse import from_rows
from hidegl_dask.maths.prior import clusters
from hidegl_dask.maths.prior.clusters import Attempt
from hidegl_dask.maths.prior.diffusion_map import DiffusionMap
from hidegl_dask.maths.prior.examples import Examples

FIRMNESS = 1.5
"""How firmly the classes keep to their sizes at one label per class. More labels speak for themselves."""
UNEQUAL = 0.1
"""The divergence from equal sizes past which the labels' regions suggest unequal classes."""
FEW_LABELS = 4
"""Below this many labels per class, the first scores are poor enough that annealing is worth a try."""

_NO_LEAK = 0.001


@dataclass(frozen=True)
class Clustering:
    attempt: Attempt
    guess: np.ndarray
    """k x c probabilities."""
    leakage: float
    """The share of a class's links that leave it, averaged by the attempt's sizes."""
    gapless: float
    """Its cut over the nearest label's, up to 1. At 1 it has found no gap, however little it leaks."""


def tightest(
    diffusion_map: DiffusionMap,
    overlap: csr_array,
    examples: Examples,
    nearest: np.ndarray,
    shares: np.ndarray | None,
) -> Clustering:
    """Of several attempts, the one whose clusters have the smallest normalised cut."""
    first = clusters.first_scores(diffusion_map, examples)
    by_walk = np.bincount(first.argmax(axis=1), diffusion_map.weights, examples.n_classes)
    regions = (by_walk + diffusion_map.weights @ nearest) / 2 + 1e-9
    rivals = _attempts(examples, regions, shares)
    guesses = examples.each(lambda attempt: clusters.cluster(diffusion_map, examples, attempt, first), rivals)
    if shares is None:
        # Where the rows have no gaps, the rounds can end on a worse border than the nearest label's.
        rivals, guesses = [*rivals, rivals[0]], [*guesses, nearest]
    leaks = np.array([leakage(overlap, guess) for guess in guesses])
    best = np.argmin(np.log(leaks.mean(axis=1) + 0.01) + [rival.handicap for rival in rivals])
    # By class and by row, since each measure can miss a gap: around a tiny class, or between two large ones.
    ratios = [by @ leaks[best] / (by @ leaks[-1] + _NO_LEAK) for by in (rivals[0].sizes, regions)]
    gapless = min(*ratios, 1) if shares is None else 0
    return Clustering(rivals[best], guesses[best], float(rivals[best].sizes @ leaks[best]), float(gapless))


def size_odds(examples: Examples, sizes: np.ndarray, are_known: bool) -> np.ndarray:
    """Bayes' correction from the labels' class shares to the data's.

    Guessed sizes count half, which also keeps a small class from vanishing beside a large one.
    """
    return (np.log(sizes) / (1 if are_known else 2) - np.log(examples.counts())).astype(np.float32)


def leakage(links: csr_array, guess: np.ndarray) -> np.ndarray:
    """The share of each class's links that leave it. Their mean is the normalised cut."""
    owner, n_classes = guess.argmax(axis=1).astype(np.int32), guess.shape[1]
    members = from_rows(owner[:, None], np.ones((len(owner), 1)), n_classes)
    between, loops = members.T @ (links @ members), members.T @ links.diagonal()
    return 1 - (between.diagonal() - loops) / np.maximum(between.sum(axis=1) - loops, 1e-9)


def _attempts(examples: Examples, regions: np.ndarray, class_shares: np.ndarray | None) -> list[Attempt]:
    """Equal sizes, and those of the `regions` that lie nearest to each class's labels."""
    per_class, equal = examples.per_class, np.full(len(regions), 1 / len(regions))
    firmness = max(FIRMNESS / per_class**0.5, 0.3)
    plain = (
        Attempt(equal, firmness) if class_shares is None else Attempt(class_shares.clip(1e-9), 5 * firmness)
    )
    found = [plain]
    if per_class < FEW_LABELS:
        found.append(replace(plain, annealed=True, handicap=0.2))
    divergence = float(regions @ np.log(regions / equal))
    if class_shares is None and divergence > UNEQUAL:
        # Few labels give unequal regions by chance, so they need a greater divergence to win.
        handicap = 2.5 * (UNEQUAL + 0.07 / per_class - divergence)
        found.append(Attempt(regions, FIRMNESS / per_class, handicap=handicap))
    return found
