"""Self-training: train a classifier, take its predictions as labels, and train again."""

import warnings
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from hidegl_dask.baselines.estimator import Baseline
from hidegl_dask.errors import InputError
from hidegl_dask.estimators.settings import require_choice, require_count
from hidegl_dask.maths.features.projection import Projection, Rank
from hidegl_dask.maths.trust.supervised import UNIT_ROW_WEIGHT

_DEFAULT = LogisticRegression(max_iter=1000, warm_start=True)


class SelfTraining(Baseline):
    """Self-training around any scikit-learn `classifier`; by default, logistic regression.

    Each of at most `n_rounds` rounds adds, by `strategy`:
    - "confident": the `batch_size` most confident predictions, for good. None adds as many as are labelled.
    - "all": every prediction, in place of the last round's.
    - "weighted": likewise, but each weighted by its confidence.

    A given classifier sees the features as they are, unless a `metric` is set. That and `n_components` are
    as for `HiDeGL`.
    """

    def __init__(
        self,
        classifier: Any = None,
        *,
        strategy: str = "confident",
        n_rounds: int = 10,
        batch_size: int | None = None,
        metric: str | None = None,
        n_components: Rank = "auto",
    ) -> None:
        self.classifier = classifier
        self.strategy = strategy
        self.n_rounds = n_rounds
        self.batch_size = batch_size
        self.metric = metric
        self.n_components = n_components

    def _check_settings(self) -> None:
        super()._check_settings()
        require_choice(("confident", "all", "weighted"), strategy=self.strategy)
        require_count(n_rounds=self.n_rounds, batch_size=1 if self.batch_size is None else self.batch_size)
        if self.classifier is not None and not hasattr(self.classifier, "predict"):
            raise InputError(f"classifier must be a scikit-learn classifier, not {self.classifier!r}.")

    def _metric(self) -> str:
        return "euclidean" if self.metric is None else self.metric

    def _fit_projection(self, rows: np.ndarray) -> Projection | None:
        return None if self.metric is None and self.classifier is not None else super()._fit_projection(rows)

    def _scores(self, targets: np.ndarray) -> np.ndarray:
        given = targets.sum(axis=1) > 0
        codes, weights = targets.argmax(axis=1), given.astype(float)
        # The default starts each round from the last one's answer. A given classifier starts afresh.
        self.classifier_ = clone(_DEFAULT)
        self._train(codes, weights)
        for _ in range(self.n_rounds):
            scores = self._new_distributions(self._points)
            chosen = self._choose(scores.max(axis=1), given, weights > 0)
            guesses = scores[chosen].argmax(axis=1)
            trust = scores[chosen].max(axis=1) if self.strategy == "weighted" else 1
            if np.array_equal(codes[chosen], guesses) and np.allclose(weights[chosen], trust, atol=1e-3):
                break
            codes[chosen], weights[chosen] = guesses, trust
            self._train(codes, weights)
        return np.where(given[:, None], targets, self._new_distributions(self._points))

    def _choose(self, confidence: np.ndarray, given: np.ndarray, in_use: np.ndarray) -> np.ndarray:
        """The rows whose predictions become labels in this round."""
        if self.strategy != "confident":
            return np.flatnonzero(~given)
        waiting = np.flatnonzero(~in_use)
        return waiting[np.argsort(-confidence[waiting], kind="stable")[: self.batch_size or given.sum()]]

    def _train(self, codes: np.ndarray, weights: np.ndarray) -> None:
        if self.classifier is not None:
            self.classifier_ = clone(self.classifier)
        else:
            weights = UNIT_ROW_WEIGHT * weights
        is_weighted = self.strategy == "weighted" or self.classifier is None
        keyword = _weight_keyword(self.classifier_) if is_weighted else None
        # A classifier that takes no weights sees each row with a probability equal to its weight.
        used = weights > (0 if keyword else np.random.default_rng(0).random(len(weights)))
        options = {keyword: weights[used]} if keyword else {}
        with warnings.catch_warnings():
            # With one label a class, scikit-learn suspects a regression problem.
            warnings.filterwarnings("ignore", "The number of unique classes")
            self.classifier_.fit(self._points[used], codes[used], **options)

    def _new_distributions(self, points: np.ndarray) -> np.ndarray:
        if hasattr(self.classifier_, "predict_proba"):
            return self.classifier_.predict_proba(points)
        if hasattr(self.classifier_, "decision_function"):
            margins = self.classifier_.decision_function(points)
            return softmax(margins if margins.ndim == 2 else np.c_[-margins, margins], axis=1)
        return (self.classifier_.predict(points)[:, None] == self.classifier_.classes_).astype(float)


def _weight_keyword(classifier: Any) -> str | None:
    """The argument of `fit` that takes row weights, if there is one."""
    if isinstance(classifier, Pipeline):
        name, last = classifier.steps[-1]
        return (keyword := _weight_keyword(last)) and f"{name}__{keyword}"
    return "sample_weight" if has_fit_parameter(classifier, "sample_weight") else None
