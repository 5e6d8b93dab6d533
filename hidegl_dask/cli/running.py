"""What surrounds the work of every command: the cluster, and progress on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

from hidegl_dask.cli.options import Options
from hidegl_dask.progress import watch

if TYPE_CHECKING:
    from hidegl_dask.estimators.base import Estimator


@contextmanager
def running(cluster: Options) -> Iterator[Callable[[str], None]]:
    """Yield the function that announces a stage."""
    import dask.config
    import dask.threaded

    from hidegl_dask.cli.cluster import connect

    start = time.perf_counter()
    with ExitStack() as stack:
        stack.enter_context(
            connect(cluster.get("scheduler"), cluster.get("workers"), cluster.get("memory_limit"))
        )
        if not cluster:
            # Otherwise Dask imports all of distributed, only to find that there is no client.
            stack.enter_context(dask.config.set(scheduler=dask.threaded.get))
        show = (
            stack.enter_context(_spinner())
            if sys.stderr.isatty()
            else lambda line: click.echo(line, err=True)
        )

        def announce(stage: str) -> None:
            show(f"[{time.perf_counter() - start:6.1f} s] {stage}")

        stack.enter_context(watch(announce))
        yield announce
        announce("done")


def open_saved(path: str, needs_labels: bool = True) -> "Estimator":
    from hidegl_dask.errors import InputError
    from hidegl_dask.estimators.anchor_graph import PlainAnchorGraph
    from hidegl_dask.estimators.base import restore
    from hidegl_dask.estimators.hidegl import PlainHiDeGL
    from hidegl_dask.estimators.persistence import open_finished

    model = restore(open_finished(path)[0], PlainHiDeGL, PlainAnchorGraph)
    if needs_labels and not model.has_labels:
        raise InputError(f"{path} has a graph but no labels yet. Add some with hidegl label --model {path}.")
    return model


@contextmanager
def _spinner() -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True)
    with console.status("") as status:

        def show(line: str) -> None:
            console.print(Text(line, style="dim"))
            status.update("")

        yield show
