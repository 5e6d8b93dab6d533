"""Workers die, are replaced and arrive in the middle of a run."""

import gc
import os
import re
import signal
import sys
import threading
from pathlib import Path
from unittest import mock

import dask.config
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster, SchedulerPlugin
from faults.command import STAGES, complaint_in, label
from faults.forks import Forks, kill
from faults.problem import ANCHORS, CHUNK_ROWS, LABELS, assert_correct, write_problem
from faults.programs import until

from hidegl_dask import ClusterError, HiDeGL
from hidegl_dask.passes.tasks import task
from hidegl_dask.progress import watch

# The first stage runs on the driver alone.
CLUSTER_STAGES = STAGES[1:]


class Ambush(SchedulerPlugin):
    """Once armed, it kills the next worker that is given a task, so that the task is sure to be lost."""

    armed = False
    victim = None

    def __init__(self, scheduler):
        self.scheduler = scheduler
        scheduler.add_plugin(self)

    def transition(self, key, start, finish, *_, **__):
        if self.armed and finish == "processing":
            self.armed, self.victim = False, self.scheduler.tasks[key].processing_on.name
            os.kill(self.victim, signal.SIGKILL)


def run(folder, stage=None, action=None):
    """What `hidegl label` does, on the current client. It returns the result's columns."""

    def announce(name):
        if name == stage:
            action()

    # Small blocks, so that each pass has tasks for every worker.
    with watch(announce), mock.patch("hidegl_dask.passes.memory.BLOCK_BYTES", CHUNK_ROWS * 8):
        model = HiDeGL(n_anchors=ANCHORS).fit(
            folder / "features.zarr", LABELS, checkpoint=folder / "model.zarr"
        )
        announce("writing")
        model.write(folder / "result.zarr")
    return xr.open_zarr(folder / "result.zarr", chunks=None).load()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = write_problem(tmp_path_factory.mktemp("undisturbed"))
    result = run(folder)
    assert_correct(folder / "result.zarr")
    return result


@pytest.fixture
def forks(tmp_path):
    with Forks(write_problem(tmp_path)) as forks:
        yield forks


@pytest.fixture
def client():
    with LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0") as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def add_workers(client, forks):
    def add(count):
        workers = [forks.worker(client.scheduler.address) for _ in range(count)]
        names = {worker.pid for worker in workers}
        until(lambda: names <= {each["name"] for each in client.scheduler_info(-1)["workers"].values()})
        return workers

    return add


@pytest.mark.parametrize("stage", CLUSTER_STAGES)
def test_a_worker_killed_in_a_task_changes_nothing(undisturbed, client, forks, add_workers, stage):
    workers = add_workers(2)
    ambush = Ambush(client.cluster.scheduler)
    result = run(forks.folder, stage, lambda: setattr(ambush, "armed", True))
    assert [worker.pid for worker in workers if not worker.is_alive()] == [ambush.victim]
    xr.testing.assert_equal(result, undisturbed)


@pytest.mark.parametrize("stage", ["refining anchors", "solving", "writing"])
def test_replacing_every_worker_changes_nothing(undisturbed, client, forks, add_workers, stage):
    workers = add_workers(2)

    def replace():
        for worker in workers:
            kill(worker)
        forks.worker(client.scheduler.address)

    xr.testing.assert_equal(run(forks.folder, stage, replace), undisturbed)
    assert len(client.nthreads()) == 1


def test_workers_added_in_the_run_change_nothing(undisturbed, client, forks, add_workers):
    add_workers(1)
    xr.testing.assert_equal(run(forks.folder, "projecting", lambda: add_workers(2)), undisturbed)
    assert len(client.nthreads()) == 3


@pytest.mark.parametrize("stage", ["placing rows", "saving the graph", "writing"])
def test_a_run_that_loses_its_workers_for_good_says_so(client, forks, add_workers, stage):
    (worker,) = add_workers(1)
    with dask.config.set({"hidegl.worker-timeout": "100ms"}), pytest.raises(ClusterError, match="no workers"):
        run(forks.folder, stage, lambda: kill(worker))
    assert not (forks.folder / "result.zarr").exists()


def profile_amid_garbage():
    """Look at the threads as a worker's profiler does, with a collection due that needs their list too."""

    def look():
        return sys._current_frames()

    for allocations in range(8):
        gc.set_threshold(1000)
        gc.collect(0)
        cycle = [threading.local()]
        cycle.append(cycle)
        del cycle
        gc.set_threshold(gc.get_count()[0] + allocations)
        frames = look()
    return threading.get_ident() in frames and gc.isenabled()


def test_a_workers_profiler_cannot_freeze_it(client, add_workers):
    add_workers(1)
    assert client.compute(task(profile_amid_garbage)).result(timeout=60)


def hide_the_features():
    Path("features.zarr").rename("elsewhere.zarr")


def test_a_worker_that_cannot_see_the_features_says_so(client, forks, add_workers):
    add_workers(1)
    # The driver has opened them by then, so only the worker misses them.
    status, printed = forks.run(
        label, "--scheduler", client.scheduler.address, stage="sampling", action=hide_the_features
    )
    assert status == 1
    assert re.search(r"features\.zarr.*a worker cannot see it", complaint_in(printed))


def test_repeated_fits_leave_nothing_on_the_workers(client, forks, add_workers):
    add_workers(2)
    model = HiDeGL(n_anchors=ANCHORS)
    held = []
    for _ in range(3):
        np.asarray(model.fit(forks.folder / "features.zarr", LABELS).transduction_)
        gc.collect()
        held.append(len(client.futures))
    assert held[0] == held[-1] > 0
    del model
    gc.collect()
    until(lambda: not client.cluster.scheduler.tasks, 30)
    until(lambda: not any(client.run(lambda dask_worker: len(dask_worker.data)).values()), 30)
