"""The commands that read features: label, predict and build."""

from typing import Any

import click

from hidegl_dask.cli import options
from hidegl_dask.cli.options import Options
from hidegl_dask.cli.running import open_saved, running


@click.command()
@click.argument("features")
@click.argument("labels", nargs=-1)
@options.output
@click.option(
    "--examples",
    nargs=2,
    metavar="FEATURES LABELS",
    help="Labelled rows from outside, such as the embeddings of class names or an annotated reference.",
)
@click.option(
    "--corrections",
    multiple=True,
    metavar="LABELS",
    help="Labels that overrule the earlier ones. Repeatable.",
)
@click.option(
    "--model", "model_path", metavar="PATH", help="Save the model here; resume or reuse what is there."
)
@click.option(
    "--report", metavar="FILE.html", help="Also write a page with a map, scores and what to label next."
)
@options.show
@options.graph
@options.class_prior
@options.columns
@options.reading
@options.labels
@options.cluster
@options.overwrite
def label(
    features: str,
    labels: tuple[str, ...],
    output: str,
    examples: tuple[str, str] | None,
    corrections: tuple[str, ...],
    model_path: str | None,
    report: str | None,
    show: tuple[str, ...],
    graph: Options,
    class_prior: Any,
    result: Options,
    reading: Options,
    labelling: Options,
    cluster: Options,
    overwrite: bool,
) -> None:
    """Give a class to every row of FEATURES.

    FEATURES is a Zarr store, Parquet file or folder, .npy or CSV, by path or URL. LABELS is a table with
    the columns `row` (from 0) or `id`, and `class`. Several tables are merged. With --examples, LABELS may be
    left out.

    For an atlas, FEATURES is an .h5ad file or Zarr store, and LABELS may be atlas.h5ad/obs/COLUMN.

    For a map, FEATURES is a GeoTIFF, VRT or NetCDF file, or a folder or quoted pattern of GeoTIFFs. LABELS
    may then be a GeoPackage, GeoJSON, shapefile, GeoTIFF, or a table with `lon` and `lat`.

    Options that are left out are those that --model was built with.
    """
    if not labels and not examples:
        raise click.UsageError("Give LABELS or --examples.")
    with running(cluster) as announce:
        from hidegl_dask.estimators.hidegl import PlainHiDeGL
        from hidegl_dask.reading import Source
        from hidegl_dask.writing import check_target
        from hidegl_dask.writing.results import check_suits

        labelled = [*labels, *corrections, *(examples or ())]
        check_target(output, inputs=[features, *labelled, model_path], overwrite=overwrite)
        if model_path is not None:
            check_target(model_path, inputs=labelled, overwrite=True, kind="model")
            graph, reading = _with_saved_options(model_path, features, graph, reading)
        if report is not None:
            from hidegl_dask.report import check_report, write_report

            check_report(report, [features, *labelled, model_path, output], overwrite=overwrite)
        model = PlainHiDeGL(**graph, class_prior=class_prior)
        tables = [Source(path, **labelling) for path in labels]
        tables += [Source(path, overrule=True, **labelling) for path in corrections]
        check_suits(output, Source(features, **reading), tables)
        outside = examples and (examples[0], Source(examples[1], **labelling))
        model.fit(
            Source(features, **reading),
            tables or None,
            examples=outside,
            checkpoint=model_path,
            overwrite=overwrite,
        )
        announce("writing")
        summary = model.write(output, **result, overwrite=overwrite)
        if report is not None:
            announce("reporting")
            write_report(model, report, show, overwrite=overwrite)
            if model_path is not None:  # so that it remembers the rows that the report suggests
                model.save_history(model_path)
    click.echo(f"{summary}\nWrote {output}" + (f" and {report}" if report else ""))


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("features")
@options.output
@options.columns
@options.reading
@options.cluster
@options.overwrite
def predict(
    model_path: str,
    features: str,
    output: str,
    result: Options,
    reading: Options,
    cluster: Options,
    overwrite: bool,
) -> None:
    """Give a class to the new rows in FEATURES, with a saved MODEL.

    FEATURES takes any form that it does for `hidegl label`. It is read with the options of the fit, and its
    columns, bands or genes are lined up by name.
    """
    with running(cluster) as announce:
        from hidegl_dask.reading import Source
        from hidegl_dask.writing import check_target

        check_target(output, inputs=[features, model_path], overwrite=overwrite)
        model = open_saved(model_path)
        announce("predicting")
        summary = model.write(output, Source(features, **reading), **result, overwrite=overwrite)
    click.echo(f"{summary}\nWrote {output}")


@click.command()
@click.argument("features")
@click.option("--model", "model_path", required=True, metavar="PATH", help="Where to save the graph.")
@options.graph
@options.reading
@options.cluster
@options.overwrite
def build(
    features: str, model_path: str, graph: Options, reading: Options, cluster: Options, overwrite: bool
) -> None:
    """Build the graph over FEATURES before there are labels.

    FEATURES takes any form that it does for `hidegl label`. Next, `hidegl suggest` chooses the first rows to
    label.

    Options that are left out are those that --model was built with.
    """
    with running(cluster):
        from hidegl_dask.estimators.hidegl import PlainHiDeGL
        from hidegl_dask.reading import Source

        graph, reading = _with_saved_options(model_path, features, graph, reading)
        model = PlainHiDeGL(**graph).fit(
            Source(features, **reading), checkpoint=model_path, overwrite=overwrite
        )
    chosen = model.chosen_
    click.echo(f"{chosen['n_anchors']:,} anchors in {chosen['n_components']:,} dimensions, in {model_path}")


def _with_saved_options(
    model_path: str, features: str, graph: Options, reading: Options
) -> tuple[Options, Options]:
    """Fill in what was left out from the saved model. Its reading options suit only the same features."""
    from hidegl_dask.estimators.persistence import saved_options
    from hidegl_dask.reading import Source

    estimator, built_with, readings = saved_options(model_path)
    if estimator != "HiDeGL":
        return graph, reading
    # Class shares belong with the labels, which are given anew.
    del built_with["class_prior"]
    read_with = {each.pop("data", None): each for each in readings}.get(str(Source(features).locate()), {})
    return built_with | graph, read_with | reading
