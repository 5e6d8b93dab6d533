"""What `evaluate` returns, and how it reads."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from hidegl_dask.estimators.migrations import upgrade_evaluation
from hidegl_dask.maths.trust.scoring import Score
from hidegl_dask.maths.trust.survey import Estimate
from hidegl_dask.terminal import aligned, printable
from hidegl_dask.writing.data_frames import data_frame

Lines = list[list[str]]
"""A table whose first line is the header."""

AUDITED = "audited rows"
_CLASSES_SHOWN = 30
_WORTHWHILE_GAIN = 0.005


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Score):
    """The model's scores, beside those of supervised methods on the same labels."""

    baselines: dict[str, Score]
    basis: str
    """Which labels were scored."""
    notes: tuple[str, ...]
    """Why the scores may mislead."""
    sizes: np.ndarray
    """Each class's share of the result as it stands."""
    expected: Estimate | None = None
    """The accuracy on the unlabelled rows, where the scored rows are no fair sample of them."""
    gain: float = np.nan
    """Roughly what twice the labels would add to the accuracy. NaN for test labels."""
    area: float | None = None
    """Of a scene's pixels that have features, in square metres."""

    @property
    def estimate(self) -> Estimate:
        return self.expected or super().estimate

    @property
    def precision(self) -> Any:
        """A data frame by class: of the rows given it, the share that is right, with `low` and `high`."""
        return self._frame(_columns("precision", self._precision))

    @property
    def recall(self) -> Any:
        """A data frame by class: of its true rows, the share that is given it, with `low` and `high`."""
        return self._frame(_columns("recall", self._recall))

    @property
    def shares(self) -> Any:
        """A data frame by class: its true `share` of all rows, with `low` and `high`.

        A scene adds `area`, `area_low` and `area_high`. Only an audit can correct the result's own shares,
        so without one those are given, and the intervals are NaN.
        """
        unknown = np.full(len(self.classes), np.nan)
        shares = self._shares if self.basis == AUDITED else Estimate(self.sizes, unknown, unknown)
        columns = _columns("share", shares)
        if (area := self.area) is not None:
            columns |= _columns("area", shares.map(lambda share: share * area), "area_")
        return self._frame(columns)

    def verdict(self) -> list[str]:
        """The findings in a sentence or two."""
        accuracy = _percent(self.accuracy, *self.interval)
        if self.basis == AUDITED:
            return [f"Accuracy of the whole result, from the audit: {accuracy}."]
        if self.expected is None:
            return [f"Accuracy on the test labels: {accuracy}. If they are random, it holds for all rows."]
        advice = f"More labels still help: twice as many would add about {100 * self.gain:.1f} points."
        return [
            f"Estimated accuracy of the whole result: {accuracy}. An audit would measure it.",
            advice if self.gain >= _WORTHWHILE_GAIN else "More labels would add little.",
        ]

    def overall(self) -> Lines:
        own = Score(self.classes, self.truth, self.predicted, self.sample, self.census)
        lines = [
            [name, _percent(s.accuracy, *s.interval), _percent(s.balanced_accuracy, *s.balanced_interval)]
            for name, s in {"this model": own, **self.baselines}.items()
        ]
        return [
            [f"On {len(self.truth):,} {self.basis}", "accuracy (95% interval)", "balanced accuracy"],
            *lines,
        ]

    def by_class(self) -> Lines:
        """Each class with what it was mistaken for. Of many classes, the worst; in an audit, the largest."""
        counts, figures = self.counts, {"precision": self._precision, "recall": self._recall}
        shown, order, heading = np.flatnonzero(counts), self._recall.value, f"worst {_CLASSES_SHOWN} classes"
        if self.basis == AUDITED:
            figures = {"share": self._shares, **figures}
            shown, order, heading = (
                np.arange(len(counts)),
                -self._shares.value,
                f"largest {_CLASSES_SHOWN} classes",
            )
        if is_cut := len(shown) > _CLASSES_SHOWN:
            shown = np.argsort(order, kind="stable")[:_CLASSES_SHOWN]
        cells = {name: [_percent(*ends) for ends in each.at(shown)] for name, each in figures.items()}
        if self.basis == AUDITED and (area := self.area) is not None:
            hectares = self._shares.map(lambda share: share * area / 1e4).at(shown)
            cells["hectares"] = ["{:,.1f} ({:,.1f} to {:,.1f})".format(*ends) for ends in hectares]
        lines = [
            [str(self.classes[code]), f"{counts[code]:,}", *line, self._mistakes(code)]
            for code, *line in zip(shown.tolist(), *cells.values(), strict=True)
        ]
        return [[heading if is_cut else "class", "rows", *cells, "taken for"], *lines]

    def __repr__(self) -> str:
        parts = (
            []
            if len(self.truth) == 0
            else ["\n".join(self.verdict()), *map(aligned, (self.overall(), self.by_class()))]
        )
        return "\n\n".join([*parts, *map(printable, self.notes)])

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(upgrade_evaluation(attributes))

    def _frame(self, columns: dict[str, np.ndarray]) -> Any:
        return data_frame(columns, self.classes, "class")

    def _mistakes(self, code: int) -> str:
        counts = Counter(
            self.predicted[(self.truth == code) & (self.predicted != code)].tolist()
        ).most_common()
        named = [f"{self.classes[other]} ({count:,})" for other, count in counts[:3]]
        return ", ".join(named) + (", ..." if len(counts) > len(named) else "")


def _columns(name: str, estimate: Estimate, prefix: str = "") -> dict[str, np.ndarray]:
    return {name: estimate.value, f"{prefix}low": estimate.low, f"{prefix}high": estimate.high}


def _percent(share: float, low: float, high: float) -> str:
    return "unknown" if np.isnan(share) else f"{share:.1%} ({100 * low:.1f} to {100 * high:.1f})"
