"""The labelled rows on the graph, and their division into folds."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from hidegl_dask.maths.numerics.sparse import Matrix, from_rows, multiply, multiply_transposed

FOLDS = 5
CLUMP_POWER = 0.75
"""A clump of n labels counts for n^(1 - this) separate ones."""


@dataclass(frozen=True)
class LabelledRows:
    weights: Matrix
    """Z_l, l x k."""
    nearest: np.ndarray
    """Each row's nearest anchor."""
    offsets: np.ndarray
    """X_l - Z_l·C, l x r."""
    codes: np.ndarray
    """Each row's class, from 0."""
    clumps: np.ndarray
    """From 0, and equal for labels that are one piece of evidence, such as a polygon's pixels."""
    evidence: np.ndarray
    """How much each label counts, up to 1."""
    n_classes: int
    n_examples: int = 0
    """So many of the last ones are examples from outside, which are no rows of the graph."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "LabelledRows":
        by_row = {name: value[rows] for name, value in vars(self).items() if not name.startswith("n_")}
        return replace(self, **by_row, n_examples=int((~self.is_row[rows]).sum()))

    @property
    def is_row(self) -> np.ndarray:
        return np.arange(len(self)) < len(self) - self.n_examples

    def without_examples(self) -> "LabelledRows":
        return self[self.is_row] if self.n_examples else self

    def points(self, anchors: np.ndarray) -> np.ndarray:
        """X_l, given C."""
        return multiply(self.weights, anchors) + self.offsets

    def counts(self) -> np.ndarray:
        """The evidence for each class."""
        return np.bincount(self.codes, self.evidence, self.n_classes).astype(np.float32)

    def one_hot(self) -> csr_array:
        """Y_l"""
        return from_rows(self.codes.astype(np.int32)[:, None], np.ones((len(self), 1)), self.n_classes)

    def votes(self, classes: slice = slice(None)) -> np.ndarray:
        """Z_lᵀ(Y_l - 1/c) for some of the classes."""
        votes = csr_array(self.weights.T @ self.one_hot()[:, classes]).toarray()
        return votes - self.mass()[:, None] / self.n_classes

    def mass(self) -> np.ndarray:
        """Z_lᵀ1"""
        return multiply_transposed(self.weights, np.ones((len(self), 1), np.float32))[:, 0]

    def thinned(self, most: int) -> "LabelledRows":
        """About `most` of them at the most, with the same share of each class and at least one."""
        if len(self) <= most:
            return self
        order = np.lexsort((np.random.default_rng(0).random(len(self)), self.codes))
        sizes = np.bincount(self.codes)
        turns = np.argsort(order) - (sizes.cumsum() - sizes)[self.codes]
        return self[turns < sizes[self.codes] * most / len(self)]


def evidence_of(clumps: np.ndarray) -> np.ndarray:
    return (np.bincount(clumps)[clumps] ** -CLUMP_POWER).astype(np.float32)


def has_company(codes: np.ndarray, clumps: np.ndarray) -> np.ndarray:
    """Which labels can be held out: those whose class has another clump."""
    firsts = np.unique(clumps, return_index=True)[1]
    return np.bincount(codes[firsts], minlength=codes.max(initial=0) + 1)[codes] > 1


def deal_folds(codes: np.ndarray, clumps: np.ndarray, seed: int, count: int = FOLDS) -> list[np.ndarray]:
    """Masks of the labels to hold out in turn. Each class's clumps are dealt round, so none goes missing."""
    _, firsts, clumps = np.unique(clumps, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(firsts)), codes[firsts]))
    order = order[has_company(codes, clumps)[firsts[order]]]
    return [np.isin(clumps, order[fold::count]) for fold in range(min(len(order), count))]
