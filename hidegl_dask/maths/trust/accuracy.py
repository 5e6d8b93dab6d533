"""How accurate a result is, judged from its own labels.

Held-out labels are no fair sample: they may be equal by class, or the hard rows that `suggest` chose. But
they do show how often a given lead in the log-odds is right, and that carries over to all the rows. With
about one label a class none can be held out, and the result is judged by how firmly the graph holds it.
"""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree, Placement
from hidegl_dask.maths.anchoring.graph import Graph
from hidegl_dask.maths.anchoring.labelled import LabelledRows, has_company
from hidegl_dask.maths.anchoring.offsets import decode
from hidegl_dask.maths.features.projection import Points
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.numerics.rows import thinned
from hidegl_dask.maths.numerics.search import divide, find_nearest
from hidegl_dask.maths.numerics.sparse import from_rows, multiply
from hidegl_dask.maths.prior import ODDS_PER_SHARE, DiffusionMap, Prior, estimate_prior
from hidegl_dask.maths.trust.calibration import Calibration, calibrate, confidence, root
from hidegl_dask.maths.trust.scoring import Score
from hidegl_dask.maths.trust.survey import Estimate, wilson

_SAMPLE_ROWS = 2000
FEWEST_ROWS = 20
"""With fewer, a mean confidence says little."""
_CAUTION = 60
"""How many held-out labels it takes to move the temperature by a factor of e."""
_OPTIMISM = 0.15
"""Held-out labels also chose the guess's weights, which flatters a poor result the most."""
_BEST_PRECISION = 150
"""However many labels are held out, the estimate is taken to be no better than a sample of this size."""
_MISSED_CLASS = 0.4
"""How often novel rows are of a class that has no label."""
_SIGNS = np.array([-0.54, 0.86, -0.97, 0.24, -0.68])
"""A logistic regression over 148 problems of 2 to 152 classes: a weight for each of `_signs_of_accuracy`."""
_USUAL_FIRMNESS = 2.5
"""The sign for a method that has no first guess."""
_MOST_WITNESSES = 4096


@dataclass(frozen=True)
class Result:
    """What there is to judge."""

    graph: Graph
    diffusion_map: DiffusionMap
    places: np.ndarray
    """As in `Hierarchies`."""
    labelled: LabelledRows
    prior: Prior | None
    """Only the default method has one."""
    given: np.ndarray
    """Each anchor's class."""

    def shares(self, classes: np.ndarray) -> np.ndarray:
        """Of the rows, where the anchors have these classes."""
        return np.bincount(classes, self.diffusion_map.weights, self.labelled.n_classes)


def sample_rows(n_rows: int, labelled: np.ndarray) -> np.ndarray:
    """Sorted rows from all over the collection, unlabelled unless nearly all have labels."""
    rows = np.random.default_rng(0).choice(n_rows, min(n_rows, _SAMPLE_ROWS), replace=False)
    free = np.setdiff1d(rows, labelled)
    return free if 20 * len(free) > len(rows) else np.sort(rows)


def assess(result: Result, scores: Scores, sample: Placement) -> Calibration:
    """Estimate the accuracy on a `sample` of the rows, and make their mean confidence equal to it."""
    labelled, anchor_tree = result.labelled, result.graph.anchor_tree
    sample = sample[sample.present]
    if len(sample) < FEWEST_ROWS:
        # Nearly all the rows are empty, so the anchors stand in for them.
        anchors = thinned(anchor_tree.anchors, _SAMPLE_ROWS)
        sample = anchor_tree.place(Points(anchors, np.zeros(len(anchors), np.float32)))
    odds = scores.of(anchor_tree.z(sample), sample.offsets, scores.columns_of(sample))
    untested = np.exp(1 - (labelled.clumps.max() + 1) / len(np.unique(labelled.codes)))
    untested, accuracy = untested * (untested > 0.1), 0.0
    guessed = _guessed_odds(prior, anchor_tree, sample) if (prior := result.prior) else odds
    if untested < 1:
        tested = _by_held_out(result, prior, guessed) if prior else _by_nearest_label(result)
        accuracy += (1 - untested) * tested
    if untested > 0:
        accuracy += untested * _untested(result, guessed)
    # An untested result may be wrong in whole clusters, so none of its rows is quite sure.
    trust = float(1 - untested * (1 - accuracy) / 2)
    return calibrate(odds, labelled.n_classes, accuracy, trust, anchor_tree.settings.exact)


def expected_accuracy(doubt: float, novel: float, held_out: Score) -> Estimate:
    """From the mean of 1 - confidence over the rows that are not novel, and the share that are.

    Novel rows may be a class that was missed, or a corner of a known one. The interval allows for both. Since
    no confidence is quite 1, it also reaches as high as the held-out labels allow.
    """
    size = 1 / (1 / len(held_out.sample.strata) + 1 / _BEST_PRECISION)
    usual = wilson(np.array(1 - doubt), np.array(size))
    high = np.maximum(usual.high, held_out.estimate.high)
    return Estimate(usual.value * (1 - _MISSED_CLASS * novel), usual.low * (1 - novel), high)


def _guessed_odds(prior: Prior, anchor_tree: AnchorTree, sample: Placement) -> np.ndarray:
    """The log-odds of the first guess, which are on the scale of its held-out labels."""
    odds, offsets = multiply(anchor_tree.z(sample), prior.guess), decode(sample.offsets, anchor_tree.spread)
    return ODDS_PER_SHARE * (odds + prior.columns[sample.nearest[:, 0]].products(offsets, prior.slopes.T))


def _by_held_out(result: Result, prior: Prior, guessed: np.ndarray) -> float:
    """The rows' mean confidence, at the temperature that makes held-out labels as sure as they are right."""
    labelled = result.labelled
    tried = np.flatnonzero(~np.isnan(prior.held_out[:, 0]) & labelled.is_row)
    tried = tried[:: 1 + len(tried) // _SAMPLE_ROWS]
    # Held-out labels stand for the rows that their classes are given.
    importance = result.shares(result.given) * labelled.evidence.sum() / np.maximum(labelled.counts(), 1e-9)
    evidence = (labelled.evidence * importance[labelled.codes])[tried]
    held = np.log(prior.held_out[tried] + np.float32(1e-30))
    right = prior.held_out_classes[tried, held.argmax(axis=1)] == labelled.codes[tried]
    temperature = root(
        lambda value: evidence @ (right - confidence(held / value)) + _CAUTION * np.log(value), 0.2, 20
    )
    accuracy = float(confidence(guessed / temperature).mean())
    return accuracy * (1 - _OPTIMISM * (1 - accuracy) ** 2)


def _by_nearest_label(result: Result) -> float:
    """For a method that holds no label out: how often a clump's class is that of the nearest other clump."""
    labelled = result.labelled
    labelled = labelled[np.unique(labelled.clumps, return_index=True)[1]].thinned(_MOST_WITNESSES)
    places = multiply(labelled.weights, result.places)
    nearest = find_nearest(places, places, 2)[0]
    other = np.where(nearest[:, 0] == np.arange(len(places)), nearest[:, -1], nearest[:, 0])
    right = (labelled.codes[other] == labelled.codes)[has_company(labelled.codes, labelled.clumps)]
    return (right.sum() + 1) / (len(right) + 2)


def _untested(result: Result, guessed: np.ndarray) -> float:
    by_chance = 1 / result.labelled.n_classes
    return float(by_chance + (1 - by_chance) / (1 + np.exp(-_SIGNS @ _signs_of_accuracy(result, guessed))))


def _signs_of_accuracy(result: Result, guessed: np.ndarray) -> np.ndarray:
    """A constant, and then what makes a result likelier to be right, or less so:

    - it is stable, so that other labels give it again more often than chance would (Cohen's kappa);
    - it is stable with few classes, which says less, since any rows have a widest gap or two;
    - the first guess is firm;
    - the rows are far from the nearest label, in clusters that may be of any class.
    """
    labelled, weights, n_classes = result.labelled, result.diffusion_map.weights, result.labelled.n_classes
    seeds = result.places[labelled.nearest]
    nearest, distances = find_nearest(result.places, seeds, 1, divide(seeds))
    again = labelled.codes[nearest[:, 0]] if result.prior is None else _from_other_labels(result)
    stable = _beyond_chance(
        weights @ (again == result.given), result.shares(again) @ result.shares(result.given)
    )
    firm = _beyond_chance(confidence(guessed).mean(), 1 / n_classes) if result.prior else _USUAL_FIRMNESS
    return np.array([1, stable, stable / n_classes, firm, weights @ distances[:, 0]])


def _beyond_chance(share: float, by_chance: float) -> float:
    """As log-odds."""
    excess = np.clip((share - by_chance) / max(1 - by_chance, 1e-3), 0.02, 0.985)
    return np.log(excess / (1 - excess))


def _from_other_labels(result: Result) -> np.ndarray:
    """The anchors' classes from other labels: one random anchor of each class, as the result has it."""
    graph = result.graph
    order = np.argsort(np.random.default_rng(0).exponential(size=len(graph.mass)) / (graph.mass + 1e-12))
    codes, firsts = np.unique(result.given[order], return_index=True)
    if len(codes) < 2:
        return result.given
    anchors, ones = order[firsts].astype(np.int32), np.ones(len(codes), np.float32)
    weights = from_rows(anchors[:, None], ones[:, None], len(order))
    offsets, clumps = np.zeros_like(graph.anchors[anchors]), np.arange(len(codes))
    others = LabelledRows(weights, anchors, offsets, codes, clumps, ones, result.labelled.n_classes)
    prior = estimate_prior(graph, result.diffusion_map, others, None)
    return prior.columns.best(prior.guess)
