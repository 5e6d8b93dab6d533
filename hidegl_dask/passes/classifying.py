"""Results from the row cache, block by block and only when they are asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.maths.trust.classifier import Classifier, Columns, Known
from hidegl_dask.maths.trust.novelty import NOVEL
from hidegl_dask.passes.batches import Batches
from hidegl_dask.passes.partition import regular, spans
from hidegl_dask.passes.tasks import fetch, task, total

_CELLS_PER_CHUNK = 2**22


@dataclass(frozen=True)
class NovelRows:
    """By nearest anchor: how many rows there are, how many of them are novel, and a novel one or -1."""

    rows: np.ndarray
    novel: np.ndarray
    example: np.ndarray

    def __add__(self, other: "NovelRows") -> "NovelRows":
        example = np.maximum(self.example, other.example)
        return NovelRows(self.rows + other.rows, self.novel + other.novel, example)


@dataclass(frozen=True)
class Tally:
    """How many rows ended up where."""

    per_class: np.ndarray
    unsure: int
    """Under the minimum confidence."""
    empty: int
    """With no features."""
    novel: int
    by_anchor: NovelRows
    novel_labels: int
    """Of the novel rows, those that are labelled."""
    doubt: float
    """The sum of 1 - confidence over the rows that are not novel."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            *(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def classify(
    function: Callable, rows: Batches, sizes: Sequence[int], classifier: Delayed, known: Known, *options: Any
) -> list[Delayed]:
    """A method of `Classifier`, later, on blocks of these `sizes`."""
    return [
        task(_classify, function, classifier, part, span, known.within(start, start + size), *options)
        for (part, span, start), size in zip(rows.split(sizes), sizes, strict=True)
    ]


def narrow_sizes(sizes: Sequence[int], n_classes: int) -> list[int]:
    """Split blocks so that no piece of a rows x classes array is large."""
    most = max(1, _CELLS_PER_CHUNK // n_classes)
    return [piece for size in sizes for piece in regular(size, most)]


def lazy_array(blocks: Sequence[Delayed], sizes: Sequence[int], dtype: Any, *width: int) -> Any:
    import dask.array as da

    meta = np.empty((0, *width), dtype)
    pieces = [
        da.from_delayed(block, (size, *width), meta=meta) for block, size in zip(blocks, sizes, strict=True)
    ]
    return da.concatenate(pieces)


def tally(verdicts: Sequence[Delayed], sizes: Sequence[int], classifier: Delayed) -> Tally:
    blocks = zip(verdicts, spans(sizes), strict=True)
    return fetch(total([task(_tally, block, start, classifier) for block, (start, _) in blocks]))[0]


def _classify(function: Callable, classifier: Classifier, batch: Placement, span: slice, *rest: Any) -> Any:
    return function(classifier, batch[span], *rest)


def _tally(block: Columns, start: int, classifier: Classifier) -> Tally:
    k, n_classes = len(classifier.scores.numerator), classifier.n_classes
    counts, present = np.bincount(block["label"] + 1, minlength=n_classes + 1), ~np.isnan(block["confidence"])
    anchors, novel, example = block["anchor"], np.flatnonzero(block["novelty"] > NOVEL), np.full(k, -1)
    example[anchors[novel]] = start + novel
    by_anchor = NovelRows(
        np.bincount(anchors[present], minlength=k), np.bincount(anchors[novel], minlength=k), example
    )
    empty = int((~present).sum())
    doubts = 1 - block["confidence"]
    novel_labels, doubt = int((doubts[novel] == 0).sum()), float(doubts.sum(where=block["novelty"] <= NOVEL))
    return Tally(counts[1:], int(counts[0]) - empty, empty, len(novel), by_anchor, novel_labels, doubt)
