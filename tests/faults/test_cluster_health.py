import os
import signal
import sys
import time

import dask.config
import pytest
from distributed import Client, LocalCluster
from faults.forks import Forks, kill
from faults.programs import until

import hidegl_dask
from hidegl_dask.errors import ClusterError
from hidegl_dask.passes.health import check_cluster, gather, wait_for
from hidegl_dask.passes.tasks import keep, task


@pytest.fixture
def forks(tmp_path):
    with Forks(tmp_path) as forks:
        yield forks


@pytest.fixture
def client(forks):
    _, address = forks.scheduler()
    return forks.client(address)


@pytest.fixture
def impatient():
    with dask.config.set({"hidegl.worker-timeout": "100ms"}):
        yield


def without_the_package():
    sys.modules["hidegl_dask"] = None


async def shut_down(dask_scheduler):
    await dask_scheduler.close()


def with_another_version():
    hidegl_dask.__version__ = "0.0.1"


def test_a_cluster_with_no_workers_is_refused(client, impatient):
    with pytest.raises(ClusterError, match=r"no workers for 0\.1 s.*DASK_HIDEGL__WORKER_TIMEOUT"):
        check_cluster(client)


def test_an_adaptive_cluster_is_asked_for_its_first_worker():
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, processes=False, **loopback) as cluster, Client(cluster) as client:
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1000)
        check_cluster(client)
        assert len(client.nthreads()) == 1


@pytest.mark.parametrize(
    ("prepare", "fault"), [(without_the_package, "cannot import it"), (with_another_version, "has 0.0.1")]
)
def test_a_worker_needs_the_same_package(forks, client, prepare, fault):
    forks.worker(client.scheduler.address)
    forks.worker(client.scheduler.address, prepare)
    client.wait_for_workers(2)
    with pytest.raises(ClusterError, match=f"The worker tcp://127.0.0.1:.* {fault}"):
        check_cluster(client)


def test_the_scheduler_needs_the_package_too(forks, client):
    forks.worker(client.scheduler.address)
    client.run_on_scheduler(without_the_package)
    with pytest.raises(ClusterError, match="The scheduler cannot import it"):
        check_cluster(client)


def test_the_error_of_a_task_does_not_wait_for_the_others(forks, client):
    forks.worker(client.scheduler.address)
    never_runs = client.submit(int, resources={"absent": 1})
    with pytest.raises(ZeroDivisionError):
        wait_for(client, [client.submit(divmod, 1, 0), never_runs])


def test_a_slow_task_is_no_fault(forks, client, impatient):
    forks.worker(client.scheduler.address)
    client.wait_for_workers(1)
    slow = client.submit(time.sleep, 1.2)
    wait_for(client, [slow])
    assert slow.status == "finished"


def test_a_task_that_kills_its_workers_is_given_up(forks, client):
    for _ in range(4):
        forks.worker(client.scheduler.address)
    with pytest.raises(ClusterError, match=r"4 workers .* died .* memory"):
        wait_for(client, [client.submit(os._exit, 1)])


def test_losing_the_last_worker_ends_the_wait(forks, client, impatient):
    forks.worker(client.scheduler.address)
    client.wait_for_workers(1)
    with pytest.raises(ClusterError, match="no workers"):
        wait_for(client, [client.submit(os._exit, 1)])


def test_workers_that_are_paused_for_good_end_the_wait(forks, client, impatient):
    forks.worker(client.scheduler.address, memory_limit="10MB")
    until(lambda: [each["status"] for each in client.scheduler_info()["workers"].values()] == ["paused"])
    with pytest.raises(ClusterError, match="out of memory"):
        wait_for(client, [client.submit(int)])


def test_a_lost_scheduler_ends_the_wait(forks):
    scheduler, address = forks.scheduler()
    forks.worker(address)
    client = forks.client(address)
    future = client.submit(os.kill, scheduler.pid, signal.SIGKILL)
    with pytest.raises(ClusterError, match="Lost the connection to the scheduler"):
        wait_for(client, [future, client.submit(time.sleep, 100)])
    with pytest.raises(ClusterError, match="Lost the connection to the scheduler"):
        check_cluster(client)


def test_a_scheduler_that_shuts_down_ends_the_wait(forks, client):
    future = client.submit(int)
    client.run_on_scheduler(shut_down, wait=False)
    with pytest.raises(ClusterError, match="Lost the connection to the scheduler"):
        wait_for(client, [future])


def test_losing_every_worker_before_a_gather_ends_it(forks, client, impatient):
    worker = forks.worker(client.scheduler.address)
    kept = keep([task(int, "7")])
    assert gather(client, kept) == (7,)
    kill(worker)
    with pytest.raises(ClusterError, match="no workers"):
        gather(client, kept)
