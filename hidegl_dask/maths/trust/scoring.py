"""How often predictions are right."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hidegl_dask.maths.trust.survey import Estimate, Sample, combine, wilson


@dataclass(frozen=True)
class Census:
    """What is known of the whole collection without a sample, as shares of it by class."""

    labelled: np.ndarray
    """These rows are right by definition. The sample is of the others."""
    given: np.ndarray | None = None
    """All rows, by the class that they are given."""


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """Predictions beside the truth, as codes into `classes`. Shares are from 0 to 1, and NaN with no rows."""

    classes: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    sample: Sample
    census: Census

    @property
    def accuracy(self) -> float:
        """The share of the rows that are right."""
        return float(self.estimate.value)

    @property
    def interval(self) -> tuple[float, float]:
        """95%, for `accuracy`."""
        return float(self.estimate.low), float(self.estimate.high)

    @property
    def balanced_accuracy(self) -> float:
        """The mean of `per_class`."""
        return float(np.nanmean(self._recall.value)) if len(self.truth) else np.nan

    @property
    def balanced_interval(self) -> tuple[float, float]:
        """95%, for `balanced_accuracy`. Small classes widen it."""
        grains = self.sample.grains(self.truth, len(self.classes))[self.counts > 0]
        ends = wilson(np.array(self.balanced_accuracy), np.array(len(grains) ** 2 / max(grains.sum(), 1e-30)))
        return float(ends.low), float(ends.high)

    @property
    def per_class(self) -> dict:
        """For each class, the share of its rows that were given that class: its recall."""
        return dict(zip(self.classes.tolist(), self._recall.value.tolist(), strict=True))

    @property
    def counts(self) -> np.ndarray:
        """The rows that were scored in each class."""
        return np.bincount(self.truth, minlength=len(self.classes))

    @property
    def confusion(self) -> np.ndarray:
        """Counts of true class (row) by predicted class (column), in the order of `classes`."""
        table = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(table, (self.truth, self.predicted), 1)
        return table

    @property
    def estimate(self) -> Estimate:
        """`accuracy` with its `interval`."""
        right = self.sample.rates(self.truth == self.predicted, np.zeros_like(self.truth), 1)
        return right.map(lambda rate: self.census.labelled.sum() + self._unlabelled * rate[0])

    @cached_property
    def _precision(self) -> Estimate:
        with np.errstate(invalid="ignore"):
            return self._found.map(lambda found: found / (self.census.labelled + self._given))

    @cached_property
    def _recall(self) -> Estimate:
        found = self._found
        # Where no row of the sample was given a class, none is known to be right but its labels.
        found = Estimate(np.fmax(found.value, self.census.labelled), found.low, found.high)
        recall = combine(lambda hit, missed: hit / (hit + missed + 1e-30), found, self._missed)
        seen = self.counts > 0
        return Estimate(
            np.where(seen, recall.value, np.nan), recall.low * seen, np.where(seen, recall.high, 1)
        )

    @cached_property
    def _shares(self) -> Estimate:
        """The result's own shares, less the rows given a class in error, plus those that it missed."""
        wrong = self._errors(self.predicted).value
        found = Estimate(self.census.labelled + self._given - wrong, self._found.low, self._found.high)
        shares = combine(lambda hit, missed: np.maximum(hit + missed, 0), found, self._missed)
        value = shares.value / max(shares.value.sum(), 1e-30)
        return Estimate(value, np.minimum(shares.low, value), shares.high)

    @cached_property
    def _given(self) -> np.ndarray:
        """The share of the collection that has no label and is given each class."""
        if self.census.given is not None:
            return np.maximum(self.census.given - self.census.labelled, 0)
        return self._unlabelled * self.sample.shares(self.truth >= 0, self.predicted, len(self.classes)).value

    @cached_property
    def _found(self) -> Estimate:
        """The share of the collection that is of each class and is given it."""
        right = self.sample.rates(self.truth == self.predicted, self.predicted, len(self.classes))
        return right.map(lambda rate: self.census.labelled + np.where(self._given > 0, self._given * rate, 0))

    @cached_property
    def _missed(self) -> Estimate:
        """The share of the collection that is of each class and is given another."""
        return self._errors(self.truth)

    def _errors(self, codes: np.ndarray) -> Estimate:
        errors = self.sample.shares(self.truth != self.predicted, codes, len(self.classes))
        return errors.map(lambda share: share * self._unlabelled)

    @property
    def _unlabelled(self) -> float:
        return 1 - self.census.labelled.sum()
