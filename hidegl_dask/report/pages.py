"""HTML: the report, and a model's display in a notebook. The templates escape all that they are given."""

import base64
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.base import Estimator
from hidegl_dask.report.picture import colour, draw_map, require_matplotlib
from hidegl_dask.report.scene import scene_pictures
from hidegl_dask.writing import check_target, write_text

_CLASSES_IN_REPORT = 60
_CLASSES_IN_NOTEBOOK = 12
_SUSPECTS_LISTED = 15
_GROUPS_LISTED = 8
_ROWS_SUGGESTED = 10

_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_templates.filters["number"] = "{:,}".format
_templates.filters["percent"] = "{:.1%}".format


def check_report(path: Any, inputs: Iterable[Any], **options: Any) -> None:
    """Refuse now what would fail after the long work."""
    require_matplotlib()
    target = check_target(path, inputs=inputs, kind="file", **options)
    if target.suffix not in (".html", ".htm"):
        raise InputError(f"The report {target} must end in .html.")


def write_report(model: Estimator, path: Any, show: Sequence[str] = (), **options: Any) -> None:
    """One page that needs no other file, network or script. The options are those of `write_text`.

    The columns `show` of the features stand beside each row that it names.
    """
    check_report(path, model.overview().origin.locations, **options)
    summary = model.summary()
    page = _templates.get_template("report.html").render(
        name=model.name,
        summary=summary,
        picture=_map_as_png(model),
        scenes=list(map(scene_pictures, model.thumbnails())),
        classes=_largest_classes(model, summary.tally.per_class, _CLASSES_IN_REPORT),
        histogram=model.confidence_histogram().tolist(),
        evaluation=model.evaluate(warn=False),
        suspects=_as_table(model.suspects_table(show)),
        suggestions=_as_table(model.suggestions_table(_ROWS_SUGGESTED, show)),
        groups=_as_table(model.groups_table(_GROUPS_LISTED, show)),
        groups_listed=_GROUPS_LISTED,
        suspects_listed=_SUSPECTS_LISTED,
        timings=model.timings_,
    )
    write_text(path, page, **options)


def notebook_display(model: Estimator) -> str:
    """It makes no pass over the rows, so it is instant at any size."""
    overview = model.overview()
    return _templates.get_template("notebook.html").render(
        call=repr(model),
        overview=overview,
        chosen=model.chosen_,
        classes=_largest_classes(model, overview.shares, _CLASSES_IN_NOTEBOOK),
    )


def _largest_classes(model: Estimator, sizes: np.ndarray, most: int) -> list[dict[str, Any]]:
    n_labels = model.overview().label_counts
    return [
        {
            "name": model.classes_[code],
            "colour": colour(code),
            "labels": n_labels[code],
            "size": sizes[code],
            "share": sizes[code] / sizes.sum(),
        }
        for code in np.argsort(-sizes, kind="stable")[:most].tolist()
    ]


def _as_table(columns: dict[str, np.ndarray]) -> list[Any]:
    return [list(columns), *zip(*columns.values(), strict=True)]


def _map_as_png(model: Estimator) -> str:
    from matplotlib.figure import Figure

    figure, png = Figure(figsize=(7.5, 6.5)), io.BytesIO()
    # The page's table of classes is the legend, since a browser has fonts for every script.
    draw_map(model.anchor_map(), figure.add_axes((0, 0, 1, 1)))
    figure.savefig(png, format="png", dpi=150)
    return base64.b64encode(png.getvalue()).decode()
