"""A classifier's view of some rows: as arrays in the user's shape, as a file, or as counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from hidegl_dask.estimators.naming import class_names, class_table
from hidegl_dask.maths.trust.classifier import Classifier, Known
from hidegl_dask.passes.batches import Batches
from hidegl_dask.passes.classifying import Tally, classify, lazy_array, narrow_sizes, tally
from hidegl_dask.passes.tasks import fetch, keep, task
from hidegl_dask.reading import RowIndex
from hidegl_dask.writing import write_result


@dataclass(frozen=True)
class Results:
    placements: Batches
    index: RowIndex
    classifier: Delayed
    classes: np.ndarray
    known: Known
    may_have_gaps: bool
    """Whether some row may have no features. A lazy array must know its type beforehand."""

    def labels(self) -> Any:
        codes = self.column("label")
        if self.index.in_memory:
            return class_names(np.concatenate(fetch(*codes)), self.classes)
        table = class_table(self.classes, self.may_have_gaps)
        return self._array([task(getitem, table, block) for block in codes], self.index.sizes, table.dtype)

    def values(self, name: str) -> Any:
        """The column "confidence" or "novelty"."""
        return self._array(self.column(name), self.index.sizes, np.float32)

    def probabilities(self) -> Any:
        sizes = narrow_sizes(self.index.sizes, len(self.classes))
        return self._array(
            self._classify(Classifier.probabilities, sizes), sizes, np.float32, len(self.classes)
        )

    def verdicts(self, min_confidence: float = 0, runners_up: int = 0) -> list[Delayed]:
        """The columns of a result, for each block of the index."""
        return self._classify(Classifier.verdicts, self.index.sizes, min_confidence, runners_up)

    def tally(self) -> Tally:
        return tally(self.verdicts(), len(self.classes))

    def write(self, path: Any, min_confidence: float, runners_up: int, **options: Any) -> Tally:
        verdicts = keep(self.verdicts(min_confidence, runners_up))
        write_result(path, self.index, verdicts, self.classes, **options)
        return tally(verdicts, len(self.classes))

    def _classify(self, function: Callable, sizes: Sequence[int], *options: Any) -> list[Delayed]:
        return classify(function, self.placements, sizes, self.classifier, self.known, *options)

    def column(self, name: str) -> list[Delayed]:
        return [task(getitem, block, name) for block in self.verdicts()]

    def _array(self, blocks: list[Delayed], sizes: Sequence[int], dtype: Any, *width: int) -> Any:
        if self.index.in_memory:
            return np.concatenate(fetch(*blocks))
        return self.index.wrap(lazy_array(blocks, sizes, dtype, *width), self.classes)
