"""The options that several commands share. Each group reaches its command as one dict."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

Options = dict[str, Any]

# What Python spells None. Here None means that the option was left out.
_ALL = object()


def _group(name: str, *options: Callable) -> Callable:
    """Add `options` to a command, and pass those that were given as the argument `name`."""
    keys = [str(option(click.Command(name)).params[0].name) for option in options]

    def decorate(command: Callable) -> Callable:
        @wraps(command)
        def grouped(**given: Any) -> Any:
            values = {key: given.pop(key) for key in keys}
            chosen = {
                key: None if value is _ALL else value
                for key, value in values.items()
                if value not in (None, ())
            }
            return command(**given, **{name: chosen})

        for option in reversed(options):
            option(grouped)
        return grouped

    return decorate


def _names(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def _count(_context: click.Context, _option: click.Parameter, text: str | None) -> object:
    if text == "all":
        return _ALL
    return int(text) if text is not None and text.isdecimal() else text


def _shares(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    pairs = [item.rpartition("=") for item in text.split(",")]
    try:
        shares = [float(share.strip().removesuffix("%")) for _, _, share in pairs]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not like cat=0.7,dog=0.3") from None
    return dict(zip((name.strip() for name, _, _ in pairs), shares, strict=True)) if "=" in text else shares


reading = _group(
    "reading",
    click.option(
        "--key", help="The array to read from a Zarr group, NetCDF file or atlas, such as obsm/X_pca."
    ),
    click.option(
        "--id-column", help="The column that names the rows, in the features and the labels.  [default: id]"
    ),
    click.option("--columns", callback=_names, metavar="A,B,...", help="The feature columns, or bands."),
    click.option(
        "--feature-dim",
        callback=_names,
        metavar="NAME",
        help="The dimension of an xarray cube that holds the features, such as band.",
    ),
    click.option(
        "--nodata", type=float, metavar="VALUE", help="The value that stands for a missing feature."
    ),
)

labels = _group(
    "labelling",
    click.option("--class-column", help="The column of the labels that holds the classes.  [default: class]"),
    click.option(
        "--no-label",
        multiple=True,
        metavar="VALUE",
        help="A value that marks an unlabelled row, such as Unknown or 0. Repeatable. "
        "With '' among them, every other value is a class.",
    ),
)

graph = _group(
    "graph",
    click.option(
        "--metric",
        type=click.Choice(["auto", "euclidean", "cosine", "standardized", "counts"], case_sensitive=False),
        help="Auto takes cosine for embeddings, counts for raw counts, standardized for columns in different "
        "units, and otherwise euclidean.  [default: auto]",
    ),
    click.option(
        "--context",
        type=click.Choice(["auto", "none"], case_sensitive=False),
        help="Whether the surroundings of a scene's pixel inform its class.  [default: auto]",
    ),
    click.option(
        "--variant",
        help="Or one of the paper's: L-accurate, L-approx, A-accurate or A-approx.  [default: auto]",
    ),
    click.option(
        "--anchors",
        "n_anchors",
        callback=_count,
        metavar="K",
        help="How many points stand for the rows. Fewer are faster, and less accurate.  [default: auto]",
    ),
    click.option(
        "--components",
        "n_components",
        callback=_count,
        metavar="R",
        help="How many principal components to keep, or all.  [default: auto]",
    ),
    click.option(
        "--neighbors",
        "n_neighbors",
        callback=_count,
        metavar="S",
        help="How many anchors each row is tied to, or all.  [default: auto]",
    ),
    click.option("--seed", "random_state", type=int, help="The random seed.  [default: 0]"),
)

class_prior = click.option(
    "--class-prior",
    callback=_shares,
    metavar="CLASS=SHARE,...",
    help="The classes' shares of the rows, if known.",
)

columns = _group(
    "result",
    click.option(
        "--min-confidence",
        type=click.FloatRange(0, 1),
        help="Give no class to a row whose confidence is under this.",
    ),
    click.option("--runners-up", type=click.IntRange(0), help="Also write this many next-best classes."),
)

cluster = _group(
    "cluster",
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler (an address or a file)."),
    click.option(
        "--workers", type=int, help="Start this many worker processes.  [default: threads in this process]"
    ),
    click.option("--memory-limit", metavar="SIZE", help="The memory of each worker, such as 4GiB."),
)

output = click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    help="The result: .zarr, .parquet, .csv, or .tif for a scene.",
)
overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace an earlier result, or a model of other features or settings."
)
show = click.option(
    "--show",
    multiple=True,
    metavar="COLUMN",
    help="Show this column of the features beside each row. Repeatable.",
)
