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

    def within(self, start: int, stop: int) -> "Known":
        """Those in a range of rows, numbered from its start."""
        inside = slice(*np.searchsorted(self.rows, (start, stop)))
        return Known(self.rows[inside] - start, self.codes[inside])


NONE_KNOWN = Known(np.zeros(0, np.int64), np.zeros(0, np.int64))


@dataclass(frozen=True)
class Classifier:
    anchor_tree: AnchorTree
    scores: Scores
    calibration: Calibration
    novelty: Novelty

    @property
    def n_classes(self) -> int:
        return self.scores.numerator.shape[1]

    def probabilities(self, placement: Placement, known: Known = NONE_KNOWN) -> np.ndarray:
        """n x c, with NaN for a row that has no features."""
        return np.concatenate([probabilities for probabilities, _ in self._tiles(placement, known)])

    def verdicts(
        self, placement: Placement, known: Known = NONE_KNOWN, min_confidence: float = 0, runners_up: int = 0
    ) -> Columns:
        """The columns of a result. A label of -1 means no class."""
        tiles = []
        for probabilities, novelty in self._tiles(placement, known):
            tile = _best_of(probabilities, "") | {"novelty": novelty}
            tile["label"][tile["confidence"] < min_confidence] = -1
            for place in range(2, 2 + min(runners_up, self.n_classes - 1)):
                tile |= _best_of(probabilities, f"_{place}")
            tiles.append(tile)
        return {name: np.concatenate([tile[name] for tile in tiles]) for name in tiles[0]}

    def _tiles(self, placement: Placement, known: Known) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows, z in self.anchor_tree.tiles(placement, self.n_classes):
            novelty = self.novelty.of(placement[rows]).astype(np.float32)
            scores = self.scores.of(z, placement.offsets[rows])
            probabilities = self.calibration.probabilities(scores, novelty).astype(np.float32, copy=False)
            probabilities[~placement.present[rows]] = np.nan
            given = known.within(rows.start, rows.stop)
            probabilities[given.rows] = 0
            probabilities[given.rows, given.codes] = 1
            yield probabilities, novelty


def _best_of(probabilities: np.ndarray, suffix: str) -> Columns:
    """Each row's likeliest class and its probability, which is then struck out."""
    rows, best = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    confidence = probabilities[rows, best]
    probabilities[rows, best] -= 2
    label = np.where(np.isnan(confidence), -1, best).astype(np.int32)
    return {f"label{suffix}": label, f"confidence{suffix}": confidence}
