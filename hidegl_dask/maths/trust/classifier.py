"""What is said of each row: its class, how sure that is, and how novel the row is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree, Placement
from hidegl_dask.maths.inference.scores import Scores
from hidegl_dask.maths.trust.calibration import Calibration
from hidegl_dask.maths.trust.novelty import Novelty

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Known:
    """Labelled rows, sorted. They keep the class that they were given."""

    rows: np.ndarray
    codes: np.ndarray
    clumps: np.ndarray | None = None
    """Equal for labels that were given together, such as a polygon's pixels."""

    def __getitem__(self, kept: np.ndarray) -> "Known":
        return Known(self.rows[kept], self.codes[kept], None if self.clumps is None else self.clumps[kept])

    def within(self, start: int, stop: int) -> "Known":
        """Those in a range of rows, numbered from its start."""
        inside = slice(*np.searchsorted(self.rows, (start, stop)))
        return Known(self.rows[inside] - start, self.codes[inside])


NONE_KNOWN = Known(np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclass(frozen=True)
class Chances:
    """The probabilities of some rows' classes."""

    values: np.ndarray
    """n x c, or n x 16 for `candidates`. NaN for a row that has no features."""
    candidates: np.ndarray | None
    rest: np.ndarray
    """The chance of each class that is no candidate."""

    def in_full(self, n_classes: int) -> "Chances":
        if self.candidates is None:
            return self
        values = np.repeat(self.rest[:, None], n_classes, axis=1)
        np.put_along_axis(values, self.candidates, self.values, axis=1)
        return Chances(values, None, self.rest)

    def verdicts(self, novelty: np.ndarray, min_confidence: float, runners_up: int) -> Columns:
        columns = self.take_best("") | {"novelty": novelty}
        columns["label"][columns["confidence"] < min_confidence] = -1
        for place in range(2, 2 + runners_up):
            columns |= self.take_best(f"_{place}")
        return columns

    def take_best(self, suffix: str) -> Columns:
        """Each row's likeliest class and its probability, which is then struck out."""
        rows, best = np.arange(len(self.values)), self.values.argmax(axis=1)
        confidence = self.values[rows, best]
        self.values[rows, best] -= 2
        label = best if self.candidates is None else self.candidates[rows, best]
        label = np.where(np.isnan(confidence), -1, label).astype(np.int32)
        return {f"label{suffix}": label, f"confidence{suffix}": confidence}


@dataclass(frozen=True)
class Classifier:
    anchor_tree: AnchorTree
    scores: Scores
    calibration: Calibration
    novelty: Novelty

    @property
    def n_classes(self) -> int:
        return self.scores.n_classes

    def probabilities(self, placement: Placement, known: Known = NONE_KNOWN) -> np.ndarray:
        """n x c, with NaN for a row that has no features."""
        tiles = self._tiles(placement, known, self.n_classes)
        return np.concatenate([chances.in_full(self.n_classes).values for chances, _ in tiles])

    def verdicts(
        self, placement: Placement, known: Known = NONE_KNOWN, min_confidence: float = 0, runners_up: int = 0
    ) -> Columns:
        """The columns of a result, and each row's nearest `anchor`. A label of -1 means no class."""
        width, tiles = self.scores.numerator.shape[1], []
        in_full = runners_up >= width
        for chances, novelty in self._tiles(placement, known, self.n_classes if in_full else width):
            chances = chances.in_full(self.n_classes) if in_full else chances
            tiles.append(chances.verdicts(novelty, min_confidence, min(runners_up, self.n_classes - 1)))
        columns = {name: np.concatenate([tile[name] for tile in tiles]) for name in tiles[0]}
        return columns | {"anchor": placement.nearest[:, 0].copy()}

    def _tiles(self, placement: Placement, known: Known, width: int) -> Iterator[tuple[Chances, np.ndarray]]:
        for rows, z in self.anchor_tree.tiles(placement, width):
            tile, given = placement[rows], known.within(rows.start, rows.stop)
            columns, candidates, places = self.scores.columns_of(tile), None, given.codes
            scores = self.scores.of(z, tile.offsets, columns)
            if columns is not None:
                candidates, places = columns.classes, columns.of_class[given.codes]
                candidates[given.rows, places] = given.codes
            novelty = self.novelty.of(tile).astype(np.float32)
            values, rest = self.calibration.probabilities(scores, novelty, self.n_classes)
            values[~tile.present] = rest[~tile.present] = np.nan
            values[given.rows] = rest[given.rows] = 0
            values[given.rows, places] = 1
            yield Chances(values, candidates, rest), novelty
