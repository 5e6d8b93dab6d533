"""The commands that work from a saved model alone: suggest, audit and evaluate."""

from collections.abc import Callable
from typing import Any

import click

from hidegl_dask.cli import options
from hidegl_dask.cli.options import Options
from hidegl_dask.cli.running import open_saved, running
from hidegl_dask.errors import InputError
from hidegl_dask.terminal import aligned

_SUSPECTS_SHOWN = 15

_model = click.argument("model_path", metavar="MODEL")
_table = click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE.csv",
    help="The table to fill in. For a scene, .gpkg or .geojson gives points.",
)
_overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace an earlier table that no one has filled in."
)


def _count(default: int) -> Callable:
    return click.option(
        "-n", "count", type=click.IntRange(1), default=default, show_default=True, help="How many rows."
    )


@click.command()
@_model
@_count(20)
@_table
@options.show
@options.cluster
@_overwrite
def suggest(
    model_path: str, count: int, output: str, show: tuple[str, ...], cluster: Options, overwrite: bool
) -> None:
    """Choose the rows of a saved MODEL most worth labelling next.

    Fill in the table's `class` column, and give it to `hidegl label` along with the earlier labels.
    """
    with running(cluster) as announce:
        model = open_saved(model_path, needs_labels=False)
        _check_table(model, model_path, output, overwrite)
        announce("choosing rows")
        table = model.suggestions_table(count, show)
        _write_to_fill_in(output, table, overwrite)
        try:
            model.save_history(model_path)
        except (InputError, OSError) as error:
            click.echo(f"evaluate will not know that these rows were suggested: {error}", err=True)
    click.echo(
        f"Wrote {len(table['row']):,} rows to {output}. Fill in its class column, and give it to hidegl label"
        + (" along with the earlier labels." if model.has_labels else ".")
    )


@click.command()
@_model
@_count(300)
@_table
@options.show
@click.option(
    "--seed", type=click.IntRange(0), help="The same seed draws the same rows.  [default: new rows]"
)
@options.cluster
@_overwrite
def audit(
    model_path: str,
    count: int,
    output: str,
    show: tuple[str, ...],
    seed: int | None,
    cluster: Options,
    overwrite: bool,
) -> None:
    """Draw a random sample that measures the result's accuracy.

    Fill in the table's `class` column, and give it to `hidegl evaluate MODEL --test`. MODEL keeps each row's
    chance of being drawn. Never give the table to `hidegl label`: it would then no longer be a fair test.
    """
    with running(cluster) as announce:
        model = open_saved(model_path)
        _check_table(model, model_path, output, overwrite)
        announce("drawing rows")
        table = model.audit_table(count, show, random_state=seed)
        # Without its design the table would be of no use, so that is saved first.
        model.save_history(model_path)
        _write_to_fill_in(output, table, overwrite)
    click.echo(
        f"Wrote {len(table['row']):,} rows to {output}. Fill in its class column, and then run: "
        f"hidegl evaluate {model_path} --test {output}"
    )


@click.command()
@_model
@click.option(
    "--test", multiple=True, metavar="LABELS", help="Score on an audit, or on labels of other rows."
)
@options.show
@click.option(
    "--suspects",
    "output",
    metavar="FILE.csv",
    help="Write the suspect labels as a table to fill in, for hidegl label --corrections.",
)
@options.labels
@options.cluster
@_overwrite
def evaluate(
    model_path: str,
    test: tuple[str, ...],
    show: tuple[str, ...],
    output: str | None,
    labelling: Options,
    cluster: Options,
    overwrite: bool,
) -> None:
    """Print a saved MODEL's accuracy and suspect labels.

    Without --test, the accuracy is estimated from the model's own labels. Simple supervised methods are
    scored beside it.
    """
    with running(cluster) as announce:
        from hidegl_dask.reading import Source

        model = open_saved(model_path)
        if output is not None:
            _check_table(model, model_path, output, overwrite)
        announce("evaluating")
        suspects = model.suspects_table(show)
        evaluation = model.evaluate([Source(path, **labelling) for path in test] or None, warn=False)
        if output is not None:
            _write_to_fill_in(output, suspects, overwrite)
    click.echo(f"{evaluation}\n")
    if lines := list(zip(*suspects.values(), strict=True)):
        click.echo(f"Suspect labels ({len(lines):,}), most doubtful first:")
        click.echo(aligned([list(suspects), *lines[:_SUSPECTS_SHOWN]]))
        if len(lines) > _SUSPECTS_SHOWN:
            click.echo(f"and {len(lines) - _SUSPECTS_SHOWN:,} more")
    else:
        click.echo("No label is contradicted by the others.")


def _check_table(model: Any, model_path: str, output: str, overwrite: bool) -> None:
    from hidegl_dask.writing import check_target
    from hidegl_dask.writing.target import POINTS_SUFFIXES

    if not output.lower().endswith((".csv", *POINTS_SUFFIXES)):
        raise InputError(f"The output {output} must end in .csv, or for a scene .gpkg or .geojson.")
    check_target(
        output, inputs=[model_path, *model.overview().origin.locations], overwrite=overwrite, kind="file"
    )


def _write_to_fill_in(output: str, table: dict[str, Any], overwrite: bool) -> None:
    from hidegl_dask.writing import write_table

    write_table(output, table | {"class": [""] * len(table["row"])}, overwrite=overwrite)
