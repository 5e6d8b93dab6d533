"""Records that hold one entry for each row, and samples of rows."""

from typing import Self

import numpy as np


class PerRow:
    """For a dataclass whose fields are all arrays along the rows."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __sizeof__(self) -> int:
        """Dask spills by this, also on a worker that has only been handed the rows."""
        return sum(array.nbytes for array in vars(self).values())

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))

    def followed_by(self, *others: Self) -> Self:
        if not others:
            return self
        fields = zip(*(vars(piece).values() for piece in (self, *others)), strict=True)
        return type(self)(*map(np.concatenate, fields))


def drawn(start: int, size: int, share: float, seed: int) -> np.ndarray:
    """Which rows from `start` on are in a random `share`. A row's lot does not depend on the chunks."""
    rng = np.random.Generator(np.random.PCG64(seed).advance(start))
    return rng.random(size) < share


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` evenly spaced rows."""
    return rows[:: max(1, -(-len(rows) // most))]
