"""Classes as clusters of the graph: spread the labels, then smooth and threshold until the cut is small."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hidegl_dask.maths.numerics.threads import spread_over
from hidegl_dask.maths.prior import diffusion
from hidegl_dask.maths.prior.balance import balanced
from hidegl_dask.maths.prior.diffusion_map import DiffusionMap
from hidegl_dask.maths.prior.examples import Examples

ROUNDS = 7
QUICK_ROUNDS = 3
"""Enough to judge the clusters by, in cross-validation."""
CONTRAST = 15.0
"""The inverse temperature of the threshold."""
LAST_CONTRAST = 5.0
"""Softer, so that rows between two anchors can fall either way."""
LONGEST_TIME = 0.6
"""How long the first round smooths, in lifetimes of a mode that has about one label in each lobe."""
PULL = 1.5
"""How strongly a label holds its anchors, where all of an anchor's links together count for 1."""
CORRECTION = 1.5
"""Above 1, so that a label wins back its anchors in spite of the smoothing."""

_COLUMNS = 64

Block = tuple[slice, slice]


@dataclass(frozen=True)
class Attempt:
    """One way to run the rounds."""

    sizes: np.ndarray
    """The shares that the classes lean towards."""
    firmness: float
    annealed: bool = False
    """Whether the early rounds are softer and keep more firmly to `sizes`, which moves borders further."""
    handicap: float = 0.0
    """Added to the logarithm of its leakage when attempts compete."""


def cluster(
    diffusion_map: DiffusionMap, examples: Examples, attempt: Attempt, first: np.ndarray, quick: bool = False
) -> np.ndarray:
    """k x c probabilities. Each round smooths the last, corrects that towards the labels, and thresholds."""
    rounds = QUICK_ROUNDS if quick else ROUNDS
    votes, rate = examples.votes(), diffusion.class_rate(diffusion_map, examples.n_classes)
    held, correction, scores = votes.sum(axis=1, keepdims=True), np.zeros_like(votes), np.empty_like(votes)
    guess = balanced(first, diffusion_map.weights, attempt.sizes, 50)

    def rescore(time: float, contrast: float, block: Block) -> None:
        smooth = diffusion.smooth(diffusion_map, guess[block], time)
        misses = PULL * (votes[block] - held * smooth)
        correction[block] = diffusion.settle(diffusion_map, correction[block], misses, rate + PULL * held, 10)
        scores[block] = contrast * (smooth + CORRECTION * correction[block])

    for time, contrast, firmness in _schedule(attempt, rate * examples.per_class, rounds):
        spread_over(partial(rescore, time, contrast), _blocks(examples))
        guess = balanced(scores, diffusion_map.weights, attempt.sizes, firmness)
    return guess


def _schedule(attempt: Attempt, label_rate: float, rounds: int) -> Iterator[tuple[float, float, float]]:
    """Each round's smoothing time, contrast and firmness. The time falls from long range to short."""
    longest = max(LONGEST_TIME / label_rate / diffusion.SHORT_TIME, 1)
    for early in np.linspace(1, 0, rounds).tolist():
        heat = early * attempt.annealed
        contrast = CONTRAST * 0.3**heat if early else LAST_CONTRAST
        yield diffusion.SHORT_TIME * longest**early, contrast, attempt.firmness * 10**heat


def first_scores(diffusion_map: DiffusionMap, examples: Examples) -> np.ndarray:
    """k x c, from spreading the labels along the walk."""
    votes, rate = examples.votes(), diffusion.class_rate(diffusion_map, examples.n_classes)
    return np.hstack(spread_over(lambda block: _reach(diffusion_map, votes[block], rate), _blocks(examples)))


def _blocks(examples: Examples) -> list[Block]:
    return [np.s_[:, at : at + _COLUMNS] for at in range(0, examples.n_classes, _COLUMNS)]


def _reach(diffusion_map: DiffusionMap, votes: np.ndarray, rate: float) -> np.ndarray:
    """From T = (I - walk + rate)⁻¹ votes. log T follows the nearest label; T speaks for far regions."""
    slow = diffusion_map.modes @ (diffusion_map.modes.T @ votes / (diffusion_map.rates + rate)[:, None])
    degrees = diffusion_map.degrees[:, None]
    reach = diffusion.settle(diffusion_map, slow, votes / degrees, np.full_like(degrees, rate), 24).clip(
        1e-20
    )
    reach /= diffusion_map.weights @ reach
    return 1.5 * np.log(reach + 0.01) + (reach - 1) / (diffusion_map.weights @ np.abs(reach - 1) + 1e-6)
