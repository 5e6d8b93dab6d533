"""A classifier's view of some rows: as arrays in the user's shape, as a file, or as counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.maths.context import Context
from hidegl_dask.maths.context.voting import holds_vote
from hidegl_dask.maths.trust.classifier import Classifier, Columns, Known
from hidegl_dask.passes import voting
from hidegl_dask.passes.batches import Batches
from hidegl_dask.passes.classifying import Tally, classify, lazy_array, narrow_sizes, tally
from hidegl_dask.passes.context import Pixels
from hidegl_dask.passes.tasks import fetch, is_gone, keep_for_tasks, task
from hidegl_dask.passes.windows import map_axes
from hidegl_dask.reading import RowIndex
from hidegl_dask.writing import write_result
from hidegl_dask.writing.data_frames import data_frame

_COLUMNS = ("label", "confidence", "novelty")


@dataclass(eq=False)
class Results:
    placements: Batches
    index: RowIndex
    classifier: Delayed
    classes: np.ndarray
    known: Known
    may_have_gaps: bool
    """Whether some row may have no features. A lazy array must know its type beforehand."""
    context: Context | None
    _kept: Sequence[Delayed] = ()

    def labels(self) -> Any:
        codes = self.column("label", now=not self.index.lazy)
        if self.index.in_memory:
            return class_names(np.concatenate(fetch(*codes)), self.classes)
        table = class_table(self.classes, self.may_have_gaps)
        return as_array([task(getitem, table, block) for block in codes], self.index, table.dtype)

    def values(self, name: str) -> Any:
        """The column "confidence" or "novelty"."""
        return as_array(self.column(name, now=not self.index.lazy), self.index, np.float32)

    def probabilities(self) -> Any:
        if voted := self._voted():
            blocks = [task(voting.probabilities, block) for block in voted]
            return as_array(blocks, self.index, np.float32, classes=self.classes)
        sizes = narrow_sizes(self.index.sizes, len(self.classes))
        return as_array(
            self._classify(Classifier.probabilities, sizes), self.index, np.float32, sizes, self.classes
        )

    def frame(self) -> Any:
        index, blocks = self.index, fetch(*(task(_public, block) for block in self.verdicts()))
        order = index.rows(np.arange(index.n_rows))
        columns = {name: np.concatenate([block[name] for block in blocks])[order] for name in _COLUMNS}
        columns["label"] = class_names(columns["label"], self.classes)
        if index.ids is None:
            return data_frame(columns, range(index.n_rows), "row")
        return data_frame(columns, np.concatenate(fetch(*index.ids))[order], "id")

    def column(self, name: str, now: bool = True) -> list[Delayed]:
        return [task(getitem, block, name) for block in self.verdicts(now)]

    def verdicts(self, now: bool = True) -> Sequence[Delayed]:
        """The columns of a result by block of the index, for tasks. Once computed, they are kept."""
        if not self._kept or is_gone(self._kept[0]):
            if not now:
                return self._lazy_verdicts
            self._kept = keep_for_tasks(self._lazy_verdicts)
        return self._kept

    def tally(self) -> Tally:
        return tally(self.verdicts(), self.index.sizes, self.classifier)

    def write(
        self, path: Any, min_confidence: float, runners_up: int, **options: Any
    ) -> tuple[Tally, list[str]]:
        """Also the names of the files that hold the classes."""
        if min_confidence or runners_up:
            verdicts: Sequence[Delayed] = keep_for_tasks(self._verdicts(min_confidence, runners_up))
        else:
            verdicts = self.verdicts()
        files = write_result(
            path, self.index, [task(_public, block) for block in verdicts], self.classes, **options
        )
        return tally(verdicts, self.index.sizes, self.classifier), [file.name for file in files]

    @cached_property
    def _lazy_verdicts(self) -> list[Delayed]:
        return self._verdicts()

    def _verdicts(self, *options: Any) -> list[Delayed]:
        if voted := self._voted():
            return [task(voting.verdicts, block, *options) for block in voted]
        return self._classify(Classifier.verdicts, self.index.sizes, *options)

    def _voted(self) -> list[Delayed]:
        """Nothing, unless the rows are pixels whose neighbours have a say."""
        index, axes = self.index, map_axes(self.index.dims)
        if not (axes and self.context and holds_vote(self.context, len(self.classes))):
            return []
        ballots = self._classify(voting.ballots, index.sizes)
        return voting.counted(Pixels(ballots, index.sizes, index.tiles, axes), self.context)

    def _classify(self, function: Callable, sizes: Sequence[int], *options: Any) -> list[Delayed]:
        return classify(function, self.placements, sizes, self.classifier, self.known, *options)


def _public(block: Columns) -> Columns:
    return {name: column for name, column in block.items() if name != "anchor"}


def as_array(
    blocks: list[Delayed], index: RowIndex, dtype: Any, sizes: Sequence[int] = (), classes: Any = None
) -> Any:
    """A value for each row, or for each row and class, in the shape and type of the user's input."""
    if index.in_memory:
        return np.concatenate(fetch(*blocks))
    width = () if classes is None else (len(classes),)
    return index.wrap(lazy_array(blocks, sizes or index.sizes, dtype, *width), classes)


def class_table(classes: np.ndarray, with_gaps: bool) -> np.ndarray:
    """What to index with codes. Code -1, for no class, gives -1 among integers and otherwise None."""
    if not with_gaps:
        return classes
    if classes.dtype.kind in "iu" and -1 not in classes and np.can_cast(classes.dtype, np.int64):
        return np.append(classes.astype(np.int64), -1)
    return np.array([*classes.tolist(), None], dtype=object)


def class_names(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return class_table(classes, with_gaps=bool((codes < 0).any()))[codes]
