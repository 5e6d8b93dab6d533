"""The commands that work from a saved model alone: suggest and evaluate."""

import click

from hidegl_dask.cli import options
from hidegl_dask.cli.options import Options
from hidegl_dask.cli.running import open_saved, running
from hidegl_dask.errors import InputError
from hidegl_dask.terminal import aligned

_SUSPECTS_SHOWN = 15


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.option("-n", "count", type=click.IntRange(1), default=20, show_default=True, help="How many rows.")
@click.option("-o", "--output", required=True, metavar="FILE.csv", help="The table to fill in.")
@click.option("--show", multiple=True, metavar="COLUMN", help="Add this column of the features. Repeatable.")
@options.cluster
@click.option("--overwrite", is_flag=True, help="Replace an earlier table that no one has filled in.")
def suggest(
    model_path: str, count: int, output: str, show: tuple[str, ...], cluster: Options, overwrite: bool
) -> None:
    """Choose the rows most worth labelling next.

    Fill in the table's `class` column, and give it to `hidegl label` along with the earlier labels.
    """
    with running(cluster) as announce:
        from hidegl_dask.writing import check_target, write_table

        if not output.lower().endswith(".csv"):
            raise InputError(f"The output {output} must end in .csv.")
        model = open_saved(model_path, needs_labels=False)
        check_target(
            output, inputs=[model_path, model.overview().origin.location], overwrite=overwrite, kind="file"
        )
        announce("choosing rows")
        table = model.suggestions_table(count, show)
        write_table(output, table | {"class": [""] * len(table["row"])}, overwrite=overwrite)
        try:
            model.save_history(model_path)
        except (InputError, OSError) as error:
            click.echo(f"evaluate will not know that these rows were suggested: {error}", err=True)
    click.echo(
        f"Wrote {len(table['row']):,} rows to {output}. Fill in its class column, and give it to hidegl label"
        + (" along with the earlier labels." if model.has_labels else ".")
    )


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.option("--test", multiple=True, metavar="LABELS", help="Score on these labels of other rows instead.")
@options.cluster
def evaluate(model_path: str, test: tuple[str, ...], cluster: Options) -> None:
    """Print held-out scores, baselines and suspect labels."""
    with running(cluster) as announce:
        from hidegl_dask.reading import Source

        model = open_saved(model_path)
        announce("evaluating")
        evaluation = model.evaluate([Source(path) for path in test] or None, warn=False)
        suspects = model.suspects_table()
    click.echo(f"{evaluation}\n")
    if lines := list(zip(*suspects.values(), strict=True)):
        click.echo(f"Suspect labels ({len(lines):,}), most doubtful first:")
        click.echo(aligned([list(suspects), *lines[:_SUSPECTS_SHOWN]]))
        if len(lines) > _SUSPECTS_SHOWN:
            click.echo(f"and {len(lines) - _SUSPECTS_SHOWN:,} more")
    else:
        click.echo("No label is contradicted by the others.")
