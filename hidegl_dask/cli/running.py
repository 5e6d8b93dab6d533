"""What surrounds the work of every command: the cluster, and progress on standard error."""

import atexit
import gc
import importlib.util
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

from hidegl_dask.cli.options import Options
from hidegl_dask.passes.allocator import share_one_heap
from hidegl_dask.progress import Meter, stamped, watch

if TYPE_CHECKING:
    from hidegl_dask.estimators.base import Estimator


@contextmanager
def running(cluster: Options) -> Iterator[Callable[[str], None]]:
    """Yield the function that announces a stage."""
    start = time.perf_counter()
    share_one_heap()
    with ExitStack() as stack:
        imported = stack.enter_context(_collecting_late())
        _defer_numpys_tools()
        import dask.config
        import dask.threaded

        from hidegl_dask.cli.cluster import connect

        stack.enter_context(
            connect(cluster.get("scheduler"), cluster.get("workers"), cluster.get("memory_limit"))
        )
        if not cluster:
            # Otherwise Dask imports all of distributed, only to find that there is no client.
            stack.enter_context(dask.config.set(scheduler=dask.threaded.get))
        meter = Meter()
        stack.enter_context(meter.in_use())

        def announce(stage: str) -> None:
            click.echo(stamped(stage, start), err=True)
            meter.begin(stage)
            if stage != "reading labels":  # That imports the readers.
                imported()

        stack.enter_context(watch(announce))
        yield announce
        announce("done")


def open_saved(path: str, needs_labels: bool = True) -> "Estimator":
    from hidegl_dask.errors import InputError
    from hidegl_dask.estimators.anchor_graph import PlainAnchorGraph
    from hidegl_dask.estimators.base import restore
    from hidegl_dask.estimators.hidegl import PlainHiDeGL
    from hidegl_dask.estimators.persistence import open_finished

    model = restore(open_finished(path), PlainHiDeGL, PlainAnchorGraph)
    if needs_labels and not model.has_labels:
        raise InputError(f"{path} has a graph but no labels yet. Add some with hidegl label --model {path}.")
    return model


def _defer_numpys_tools() -> None:
    """SciPy imports all of NumPy's modules. These two are slow to load, and no command uses them."""
    import numpy as np

    for name in {"numpy.f2py", "numpy.testing"} - sys.modules.keys():
        if (spec := importlib.util.find_spec(name)) and spec.loader:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(np, name.partition(".")[2], module)


@contextmanager
def _collecting_late() -> Iterator[Callable[[], None]]:
    """Hold off the cycle collector until the yielded function says that the libraries are imported.

    It would search their objects again and again, and once more at exit, for a fifth of a small run's time.
    """

    def resume() -> None:
        if not gc.isenabled():
            gc.freeze()
            gc.enable()

    gc.disable()
    try:
        yield resume
    finally:
        gc.enable()
        gc.unfreeze()
        atexit.register(gc.freeze)
