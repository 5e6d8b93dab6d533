"""What the unlabelled rows add: a mixture on a Markov random field, fitted by mean-field EM on the anchors.

    odds = COUPLING · (the neighbours' classes + the labels' pull)
         + CONCENTRATION · cos(anchor, class) + MIXING · log(the class's size and reach)

That is the *supple* field. A *stiff* one looks further and holds harder, and leaves the mixture out: it suits
classes of any shape that have gaps between them.
"""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.features.metric import EMBEDDING_DIMENSIONS
from hidegl_dask.maths.features.pca import effective_dimension
from hidegl_dask.maths.numerics.directions import unit_rows
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.softmax import softmax
from hidegl_dask.maths.prior import diffusion
from hidegl_dask.maths.prior.background import Background, find_background
from hidegl_dask.maths.prior.columns import Columns
from hidegl_dask.maths.prior.diffusion_map import DiffusionMap

COUPLING = 4.0
"""The log-odds for a class that all of an anchor's neighbours hold."""
STEPS = 5
"""How far those neighbours lie, in products with the walk."""
STIFFNESS = 2
"""A stiff field has this many times the coupling and the steps."""
PULL = 1.5
"""How strongly a label holds its anchors, where all of an anchor's links together count for 1."""
CONCENTRATION = 20.0
"""The log-odds for each unit of an anchor's cosine with a class's mean, as in a von Mises-Fisher mixture."""
TRUST = 10.0
"""A class's unlabelled rows count for this many labels in its mean."""
MIXING = 0.4
"""The power of a class's size and reach in the mixture. Below 1, so that no class swallows the others."""
FIRMNESS = 3.0
"""How firmly a stiff field keeps to the shares at one label a class, and any field to sure shares."""
MANY_DIMENSIONS = 50
"""From this effective dimension on, a row's own place and its single links are mostly noise."""

ROUNDS = 7
_FAINTEST_REACH = 3e-3


@dataclass(frozen=True)
class Shares:
    of_class: np.ndarray
    """Each class's share of the rows."""
    are_sure: bool = False
    """Whether they were given, or the rows showed that one class holds most of them."""


@dataclass(frozen=True)
class Cloud:
    """The anchors as the field sees them."""

    graph: Graph
    diffusion_map: DiffusionMap
    blurred: np.ndarray
    """Centred, and averaged with their neighbours."""
    directions: np.ndarray
    """The same at length 1, so that heavy tails count for little."""
    dimension: float
    """In how many directions the anchors spread."""

    @classmethod
    def of(cls, graph: Graph, diffusion_map: DiffusionMap) -> "Cloud":
        centred = graph.anchors - diffusion_map.weights @ graph.anchors
        blurred = diffusion.blur(diffusion_map.walk, centred, diffusion.BLUR, steps=3)
        dimension = max(effective_dimension(thinned(graph.anchors, 512)), 1)
        return cls(graph, diffusion_map, blurred, unit_rows(blurred), dimension)

    @property
    def noisiness(self) -> float:
        """From 0 in few dimensions to 1 in many."""
        return min(self.dimension / MANY_DIMENSIONS, 1) ** 2


@dataclass(frozen=True)
class Field:
    """All that one set of labels fixes. Arrays are k x m unless they say otherwise."""

    cloud: Cloud
    columns: Columns
    votes: np.ndarray
    """Z_lᵀY_l"""
    counts: np.ndarray
    """c: the labels of each class."""
    rate: float
    reach: np.ndarray
    """(I - walk + rate)⁻¹ votes, with a mean of 1 for each class."""
    background: Background | None

    @classmethod
    def of(cls, cloud: Cloud, columns: Columns, labelled: LabelledRows) -> "Field":
        votes = labelled.weights.T @ (columns.one_hot(labelled.codes) * labelled.evidence[:, None])
        votes, counts = np.ascontiguousarray(votes, np.float32), labelled.counts()
        rate, weights = diffusion.class_rate(cloud.diffusion_map, len(counts)), cloud.diffusion_map.weights
        sources = votes / columns.lay_out(np.maximum(counts, 1e-9))
        # Many classes outnumber the slow modes, which then say nothing of them.
        reach = diffusion.reach(cloud.diffusion_map, sources, rate, far=not columns.are_shared)
        reach /= columns.lay_out(np.maximum(columns.totals(reach, weights), 1e-12))
        background = None
        # In few dimensions, some of a class's own rows lie far out.
        if cloud.dimension >= EMBEDDING_DIMENSIONS:
            background = find_background(cloud.graph, weights, cloud.dimension, columns, labelled)
        return cls(cloud, columns, votes, counts, rate, reach, background)

    @property
    def out_of_range(self) -> np.ndarray | float:
        """The log-odds that tight classes lose far from their means."""
        return 0 if self.background is None else self.background.odds

    @property
    def weights(self) -> np.ndarray:
        return self.cloud.diffusion_map.weights

    @property
    def per_class(self) -> float:
        return max(float(self.counts[self.counts > 0].mean()), 1)

    def solve(self, shares: Shares, stiff: bool, rounds: int = ROUNDS) -> np.ndarray:
        """The log-odds, for classes that lean towards these `shares`."""
        walk, scale = self.cloud.diffusion_map.walk, STIFFNESS if stiff else 1
        held, labels = PULL * self.votes.sum(axis=1, keepdims=True), self._label_sums()
        # The mixture fades as labels come within sight of every anchor, and leave less to guess.
        room = 1 / (1 + STEPS**2 * float(self.counts.sum()) / len(self.weights))

        by_reach = np.log(self.reach + _FAINTEST_REACH)
        odds = scale * by_reach + self.out_of_range
        if not stiff:
            odds += self._cosine_odds(labels)
        pull = np.zeros_like(odds)
        for rounds_left in range(rounds, 0, -1):
            guess = self._balanced(odds, shares, stiff, rounds_left)[0]
            around = diffusion.smooth(walk, guess, scale * STEPS)
            # What the neighbours get wrong at the labels is spread, so that a label wins back its anchors.
            misses = PULL * self.votes - held * around
            pull = diffusion.settle(walk, pull, misses, self.rate + held, scale * STEPS)
            odds = scale * COUPLING * (around + PULL * pull) + self.out_of_range
            if not stiff:
                odds += room * (self._mixture_odds(guess, labels) + MIXING * by_reach)
        return odds + self._balanced(odds, shares, stiff, 1)[1]

    def _balanced(
        self, odds: np.ndarray, shares: Shares, stiff: bool, rounds_left: int
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """The E step: each class's chance, and the log-odds that were added to meet the shares.

        Sure shares are held hardest at first, when borders can still move far.
        """
        if not (stiff or shares.are_sure):
            return softmax(odds), 0
        firmness = FIRMNESS * (rounds_left if shares.are_sure else self.per_class**-0.5)
        guess, boost = self.columns.balanced(odds, self.weights, shares.of_class, firmness)
        return guess, self.columns.lay_out(boost)

    def _mixture_odds(self, guess: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The M step, for means that stay tied to the sums of the `labels`."""
        sizes = self.columns.totals(guess, self.weights) + 1e-9
        means = self.columns.sums(guess, self.weights, self.cloud.directions) / sizes[:, None]
        return self._cosine_odds(labels + TRUST * means) + self.columns.lay_out(MIXING * np.log(sizes))

    def _cosine_odds(self, means: np.ndarray) -> np.ndarray:
        return self.columns.products(self.cloud.directions, CONCENTRATION * unit_rows(means))

    def _label_sums(self) -> np.ndarray:
        """c x r: the sum of the directions of each class's labels."""
        held = np.flatnonzero(self.votes @ np.ones(self.columns.width, np.float32))
        ones = np.ones(len(held), np.float32)
        return self.columns[held].sums(self.votes[held], ones, self.cloud.directions[held])
