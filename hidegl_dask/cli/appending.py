"""The command that lets a saved model grow."""

import click

from hidegl_dask.cli import options
from hidegl_dask.cli.options import Options
from hidegl_dask.cli.running import open_saved, running
from hidegl_dask.terminal import printable


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("features")
@click.option("-o", "--output", metavar="OUT", help="Also write the result for all rows, old and new.")
@options.columns
@options.reading
@options.cluster
@click.option("--overwrite", is_flag=True, help="Replace an earlier result.")
def append(
    model_path: str,
    features: str,
    output: str | None,
    result: Options,
    reading: Options,
    cluster: Options,
    overwrite: bool,
) -> None:
    """Add the rows of FEATURES to a saved MODEL.

    They follow its own rows, which keep their positions, ids and labels and are not read again. To give
    more labels afterwards, run `hidegl label` with --model MODEL and any of the features that it holds.
    """
    with running(cluster) as announce:
        from hidegl_dask.reading import Source
        from hidegl_dask.writing import check_target

        model = open_saved(model_path, needs_labels=output is not None)
        before = model.overview().origin
        check_target(model_path, inputs=[features], overwrite=True, kind="model")
        if output is not None:
            check_target(output, inputs=[features, model_path, *before.locations], overwrite=overwrite)
        model.append(Source(features, **reading), warn=False)
        announce("saving the model")
        model.save(model_path, overwrite=True, if_unchanged=True)
        added = model.overview().origin.appended[-1]
        lines = [f"Added {added.n_rows:,} rows to {model_path}, from position {before.n_rows:,} on."]
        if output is None:
            lines += map(printable, added.notes)
        else:
            announce("writing")
            lines += [str(model.write(output, **result, overwrite=overwrite)), f"Wrote {output}"]
    click.echo("\n".join(lines))
