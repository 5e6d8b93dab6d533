"""Records that hold one entry for each row."""

from typing import Self

import numpy as np


class PerRow:
    """For a dataclass whose fields are all arrays along the rows."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))

    def followed_by(self, *others: Self) -> Self:
        if not others:
            return self
        fields = zip(*(vars(piece).values() for piece in (self, *others)), strict=True)
        return type(self)(*map(np.concatenate, fields))
