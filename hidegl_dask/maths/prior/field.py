"""What the unlabelled rows add: a Gaussian mixture on a Markov random field, fitted by mean-field EM.

An anchor's log-odds for a class add up its neighbours' classes, the pull of the labels, and the fit of its
features to the class's Gaussian. A *supple* field looks a few steps along the graph. A *stiff* one looks so
far, and holds so hard, that the Gaussians have no say: it suits classes with gaps between them.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.labelled import LabelledRows
from hidegl_dask.maths.features.metric import EMBEDDING_DIMENSIONS
from hidegl_dask.maths.features.pca import effective_dimension
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.search import squared_lengths
from hidegl_dask.maths.numerics.sparse import multiply
from hidegl_dask.maths.prior import diffusion
from hidegl_dask.maths.prior.background import Background, find_background
from hidegl_dask.maths.prior.balance import softmax
from hidegl_dask.maths.prior.columns import Columns
from hidegl_dask.maths.prior.diffusion_map import DiffusionMap

Schedule = Literal["supple", "stiff", "annealed"]
"""An annealed field is stiff, but starts softer and closer to the shares, which moves borders further."""

ROUNDS = 7
COUPLING = (4.0, 15.0)
"""The log-odds for a class that all the neighbours hold, in a supple field and in a stiff one."""
SUPPLE_TIME = 13
"""How many steps of the walk a supple field looks at."""
LONGEST_TIME = 0.6
"""How long a stiff field smooths at first, in lifetimes of a mode that has about one label in each lobe."""
FIRMNESS = 1.5
"""How firmly the classes keep to their shares at one label per class. More labels speak for themselves."""
SURENESS = 5.0
"""How much more firmly they keep to shares that are known."""
PULL = 1.5
"""How strongly a label holds its anchors, where all of an anchor's links together count for 1."""
LABEL_WEIGHT = 0.2
"""In a supple field, the weight of the labels' reach, of their planes and of the shares."""
FIRST_CONTRAST = 6.0
"""Before its first round, the log-odds for each unit of an anchor's cosine with a class's labels."""
BLUR = 0.5
"""How much of an anchor's features the Gaussians take from its neighbours."""
TEMPERATURE = 4.0
"""The Gaussians' log-odds are divided by this, since that averaging has narrowed the classes."""
SHRINKAGE = 0.85
"""How far the Gaussians' one covariance is drawn towards a sphere."""
SIZE_WEIGHT = 0.4
"""The power of a Gaussian's mixing weight. Below 1, so that a large class cannot swallow the others."""
MOST_TRUST = 15.0
"""A class of n rows counts for √n / 2 labels when its mean is found, and for this many at the most."""

_RANK = 96


@dataclass(frozen=True)
class Shares:
    of_class: np.ndarray
    """Each class's share of the rows."""
    given: bool = False
    has_majority: bool = False
    """Whether the graph showed that one class holds most of the rows."""


@dataclass(frozen=True)
class Cloud:
    """The anchors as the field sees them."""

    graph: Graph
    diffusion_map: DiffusionMap
    points: np.ndarray
    """Averaged with their neighbours, and of about length 1, so that heavy tails count for little."""
    covariance: np.ndarray
    dimension: float
    """In how many directions the anchors spread."""

    @classmethod
    def of(cls, graph: Graph, diffusion_map: DiffusionMap) -> "Cloud":
        weights, leading = diffusion_map.weights, graph.anchors[:, :_RANK]
        own = points = leading - weights @ leading
        for _ in range(3):
            points = multiply(diffusion_map.walk, points)
            points -= own
            points *= BLUR
            points += own
        squares, dimension = squared_lengths(points), effective_dimension(thinned(graph.anchors, 512))
        # In few dimensions a row's length matters as much as its direction.
        softness = 10 * float(np.median(squares)) / max(dimension, 1) ** 2
        points /= np.sqrt(squares + np.float32(softness + 1e-20))[:, None]
        return cls(graph, diffusion_map, points, (points.T * weights) @ points, dimension)


@dataclass(frozen=True)
class Field:
    """All that one set of labels fixes. Arrays are k x m unless they say otherwise."""

    cloud: Cloud
    columns: Columns
    votes: np.ndarray
    """Z_lᵀY_l"""
    counts: np.ndarray
    """c: the labels of each class."""
    planes: np.ndarray
    """The log-odds of the labels' planes."""
    rate: float
    reach: np.ndarray
    """(I - walk + rate)⁻¹ votes, with one unit from each class."""
    background: Background | None

    @classmethod
    def of(cls, cloud: Cloud, columns: Columns, labelled: LabelledRows, planes: np.ndarray) -> "Field":
        votes = labelled.weights.T @ (columns.one_hot(labelled.codes) * labelled.evidence[:, None])
        votes, counts = np.ascontiguousarray(votes, np.float32), labelled.counts()
        rate = diffusion.class_rate(cloud.diffusion_map, labelled.n_classes)
        sources = votes / columns.lay_out(np.maximum(counts, 1e-9))
        # Many classes outnumber the slow modes, which then say nothing of them.
        reach = diffusion.reach(cloud.diffusion_map, sources, rate, far=not columns.are_shared)
        background = None
        # In few dimensions, some of a class's own rows lie far out.
        if cloud.dimension >= EMBEDDING_DIMENSIONS:
            weights = cloud.diffusion_map.weights
            background = find_background(cloud.graph.anchors, weights, cloud.dimension, columns, labelled)
        return cls(cloud, columns, votes, counts, planes, rate, reach, background)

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

    def solve(self, shares: Shares, schedule: Schedule, rounds: int = ROUNDS) -> np.ndarray:
        """The log-odds, for classes that lean towards these `shares`."""
        columns, diffusion_map, stiff = self.columns, self.cloud.diffusion_map, schedule != "supple"
        firmness = FIRMNESS * max(self.per_class**-0.5, 0.2) * (1 if stiff else 1 / 3)
        firmness *= SURENESS if shares.given or shares.has_majority else 1
        reach, held = self._reach_odds() + self.out_of_range, PULL * self.votes.sum(axis=1, keepdims=True)
        if stiff:
            guess, _ = columns.balanced(reach, self.weights, shares.of_class, firmness=50)
        else:
            planes = self.planes - columns.lay_out(np.log(self.counts + 1e-3) / 2)
            means = self._label_sums()
            means /= np.linalg.norm(means, axis=1, keepdims=True) + 1e-9
            guess = softmax(reach / 2 + planes + FIRST_CONTRAST * columns.products(self.cloud.points, means))
            # Neighbours repeat the shares. With more than lone labels, that would drown a small class.
            lone = 1 / self.per_class
            by_share = (
                LABEL_WEIGHT * lone * np.log(shares.of_class) - (1 - lone) * COUPLING[0] * shares.of_class
            )
            from_labels = LABEL_WEIGHT * (reach + planes) + columns.lay_out(by_share)

        correction = np.zeros_like(guess)
        for early in np.linspace(1, 0, rounds).tolist():
            around = diffusion.smooth(diffusion_map, guess, self._time(early) if stiff else SUPPLE_TIME)
            # What the neighbours get wrong at the labels is spread, so that a label wins back its anchors.
            misses, steps = PULL * self.votes - held * around, diffusion.PRODUCTS // (1 if stiff else 2)
            correction = diffusion.settle(diffusion_map.walk, correction, misses, self.rate + held, steps)
            # The last round is soft, so that rows between two anchors can fall either way.
            heat = early * (schedule == "annealed")
            odds = (
                COUPLING[stiff and early > 0] * 0.3**heat * (around + PULL * correction) + self.out_of_range
            )
            if not stiff:
                odds += self._room() * (from_labels + self._gaussian_odds(guess))
            guess, boost = columns.balanced(odds, self.weights, shares.of_class, firmness * 10**heat)
        return odds + columns.lay_out(boost)

    def _time(self, early: float) -> float:
        """How long a stiff field smooths, from long range in the first round to short in the last."""
        longest = 0 if self.columns.are_shared else LONGEST_TIME / self.rate / self.per_class
        return diffusion.SHORT_TIME * max(longest / diffusion.SHORT_TIME, 1) ** early

    def _room(self) -> float:
        """It falls from 1 as labels come within sight of every anchor, and leave less to guess."""
        return 1 / (1 + SUPPLE_TIME * float(self.counts.sum()) / len(self.weights))

    def _reach_odds(self) -> np.ndarray:
        """The logarithm follows the nearest label, and the reach itself speaks for far regions."""
        columns = self.columns
        reach = self.reach / columns.lay_out(np.maximum(columns.totals(self.reach, self.weights), 1e-12))
        contrast = (reach - 1) / (self.weights @ np.abs(reach - 1) + 1e-6)
        return 1.5 * np.log(reach + 0.01) + columns.width / columns.n_classes * contrast

    def _label_sums(self) -> np.ndarray:
        """c x r: the sum of each class's labelled points."""
        held = np.flatnonzero(self.votes @ np.ones(self.columns.width, np.float32))
        return self.columns[held].sums(
            self.votes[held], np.ones(len(held), np.float32), self.cloud.points[held]
        )

    def _gaussian_odds(self, guess: np.ndarray) -> np.ndarray:
        """The M step and then the E step, for Gaussians whose means stay tied to the labels."""
        columns, points = self.columns, self.cloud.points
        sizes = columns.totals(guess, self.weights) + 1e-9
        means = columns.sums(guess, self.weights, points) / sizes[:, None]
        within = self.cloud.covariance - (means.T * sizes) @ means
        sphere = max(within.trace() / len(within), 1e-6) * np.eye(len(within))
        trust = np.minimum(np.sqrt(sizes * self.cloud.graph.n_rows) / 2, MOST_TRUST)[:, None]
        means = (self._label_sums() + trust * means) / (self.counts[:, None] + trust)
        slopes = np.linalg.solve((1 - SHRINKAGE) * within + SHRINKAGE * sphere, means.T).T / TEMPERATURE
        return columns.products(points, slopes) - columns.lay_out(
            (means * slopes).sum(axis=1) / 2 - SIZE_WEIGHT * np.log(sizes)
        )
