"""The map: anchors and their tree in two dimensions. Only this needs matplotlib."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.base import Estimator
from hidegl_dask.estimators.overview import AnchorMap
from hidegl_dask.writing.colours import NO_CLASS, colour

_MOST_IN_LEGEND = 30
_MOST_MARKS = 1000


def require_matplotlib() -> None:
    if find_spec("matplotlib") is None:
        raise InputError("Pictures need matplotlib. Install it with: pip install 'hidegl-dask[plot]'")


def plot(model: Estimator, ax: Any = None) -> Any:
    require_matplotlib()
    anchors = model.anchor_map()
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(8, 6.5), layout="constrained")[1]
    draw_map(anchors, ax)
    if 0 < len(anchors.classes) <= _MOST_IN_LEGEND:
        _draw_legend(anchors, ax)
    return ax


def draw_map(anchors: AnchorMap, ax: Any) -> None:
    from matplotlib.colors import to_rgba_array

    palette = to_rgba_array([colour(code) for code in [*range(len(anchors.classes)), -1]])
    _draw_tree(anchors, ax)
    size = np.clip(15_000 / len(anchors.points), 2.5, 30)
    ax.scatter(*anchors.points.T, s=size, c=palette[anchors.codes], linewidths=0)
    marked = slice(None, None, 1 + len(anchors.labelled_codes) // _MOST_MARKS)
    marks, codes = anchors.points[anchors.labelled_anchors[marked]], anchors.labelled_codes[marked]
    ax.scatter(*marks.T, s=34, c=palette[codes], marker="D", edgecolors="black", linewidths=0.9)
    ax.set_axis_off()


def _draw_tree(anchors: AnchorMap, ax: Any) -> None:
    from matplotlib.collections import LineCollection

    segments = anchors.points[anchors.edges]
    lengths = np.linalg.norm(segments[:, 0] - segments[:, 1], axis=1)
    # Flattening stretches some edges across the picture, and at full strength those would hide it.
    ink = np.zeros((len(segments), 4))
    ink[:, 3] = 0.8 / np.sqrt(1 + len(segments) / 30 * lengths / max(np.ptp(anchors.points), 1e-30))
    ax.add_collection(LineCollection(list(segments), colors=ink, linewidths=0.5, zorder=0))


def _draw_legend(anchors: AnchorMap, ax: Any) -> None:
    from matplotlib.lines import Line2D

    names = [*map(str, anchors.classes), "labelled row"]
    keys = [Line2D([], [], ls="", marker="o", color=colour(code)) for code in range(len(anchors.classes))]
    keys.append(Line2D([], [], ls="", marker="D", color="black", markerfacecolor="white"))
    if (anchors.codes < 0).any():
        names.append("novel")
        keys.append(Line2D([], [], ls="", marker="o", color=NO_CLASS))
    box = ax.legend(keys, ["."] * len(keys), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    # Set afterwards, since matplotlib drops a name that starts with _ and typesets one between $ signs.
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name[:40], parse_math=False)
