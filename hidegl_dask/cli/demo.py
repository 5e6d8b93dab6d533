"""The main job on real data that needs no download."""

import tempfile
from pathlib import Path

import click

from hidegl_dask.cli import options
from hidegl_dask.cli.options import Options
from hidegl_dask.cli.running import running


@click.command()
@click.option(
    "--labels-per-class",
    type=click.IntRange(1, 100),
    default=3,
    show_default=True,
    help="How many images of each digit keep their label.",
)
@options.cluster
def demo(labels_per_class: int, cluster: Options) -> None:
    """Label scikit-learn's handwritten digits from a few labels."""
    with running(cluster), tempfile.TemporaryDirectory() as folder:
        import numpy as np
        import zarr
        from sklearn.datasets import load_digits
        from sklearn.neighbors import KNeighborsClassifier

        from hidegl_dask import HiDeGL

        X, y = load_digits(return_X_y=True)
        store = Path(folder, "digits.zarr")
        zarr.create_array(store, data=X.astype(np.uint8), chunks=(500, X.shape[1]))
        rng = np.random.default_rng(0)
        rows = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:labels_per_class] for c in range(10)])

        model = HiDeGL().fit(store, dict(zip(rows, y[rows], strict=True)))
        summary = model.summary()
        predictions = {
            "HiDeGL": np.asarray(model.transduction_),
            "nearest labelled row": KNeighborsClassifier(1).fit(X[rows], y[rows]).predict(X),
        }
    click.echo(f"{summary}\n\nAccuracy on the {len(y) - len(rows):,} digits that had no label:")
    for name, predicted in predictions.items():
        click.echo(f"  {name:<22}{np.delete(predicted == y, rows).mean():.1%}")
