import json
import os
import re
import sys
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security
from faults.problem import assert_correct, write_problem
from faults.programs import Programs, listening_addresses, until
from prerequisites import require
from slurm_node import SlurmNode

SCRIPTS = Path(__file__).parents[2] / "deploy" / "slurm"
LABEL = ["features.zarr", "labels.csv", "-o", "the result.zarr", "--model", "model.zarr"]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    require(
        "slurmctld", "slurmd", "sbatch", "munged", "openssl", root=os.name == "posix" and os.geteuid() == 0
    )
    with Programs(tmp_path_factory.mktemp("slurm")) as programs:
        yield SlurmNode(programs)


@pytest.fixture
def programs(slurm, tmp_path):
    (write_problem(tmp_path) / "spill").mkdir()
    with Programs(tmp_path) as programs:
        yield programs
    slurm.cancel_jobs()


def submit(slurm, programs, *arguments, options=()):
    env = slurm.env | {"HIDEGL_INTERFACE": "lo", "HIDEGL_SPILL": programs.folder / "spill"}
    return programs.start(
        "sbatch", "--wait", "--output=job.out", *options, SCRIPTS / "label.sbatch", *arguments, env=env
    )


def processes_in(folder):
    return [process for process in psutil.process_iter(["cwd"]) if process.info["cwd"] == str(folder)]


def wait_for_workers(folder, count):
    until(lambda: len(list(folder.glob("spill/*/*/worker-*/storage"))) >= count)


def assert_private(folder):
    assert {keys.stat().st_mode & 0o077 for keys in folder.glob(".*")} == {0}
    assert {address.ip for address in listening_addresses(processes_in(folder))} == {"127.0.0.1"}


def assert_nothing_left(slurm, folder):
    slurm.drain()
    until(lambda: not processes_in(folder))
    assert [*folder.glob(".*"), *folder.glob("spill/*")] == []


def test_a_fixed_allocation_labels_the_rows(slurm, programs):
    folder = programs.folder
    job = submit(slurm, programs, *LABEL)
    wait_for_workers(folder, 2)
    assert_private(folder)
    assert job.wait(150) == 0, (folder / "job.out").read_text()
    assert_correct(folder / "the result.zarr")
    assert_nothing_left(slurm, folder)


def test_a_job_with_all_of_a_nodes_memory_still_limits_its_workers(slurm, programs):
    def limits():
        commands = [" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])]
        ours = [command for command in commands if str(programs.folder) in command]
        return set(re.findall(r"--memory-limit (\d+MiB)", " ".join(ours)))

    job = submit(slurm, programs, *LABEL, options=["--mem=0"])
    job.wait_until(limits)
    assert limits() == {"12800MiB"}


def test_a_job_refuses_other_keys_and_cleans_up_when_cancelled(slurm, programs):
    folder = programs.folder
    submit(slurm, programs, *LABEL)
    scheduler_file = until(lambda: next(folder.glob(".hidegl-job-*/scheduler.json"), None))
    address = json.loads(until(scheduler_file.read_text))["address"]
    assert address.startswith("tls://127.0.0.1:")
    stranger = Security.temporary()
    stranger.tls_ca_file = str(scheduler_file.with_name("cert.pem"))
    with pytest.raises(OSError):
        Client(address, security=stranger, timeout=1)
    slurm.cancel_jobs()
    assert_nothing_left(slurm, folder)


def test_a_mistake_fails_the_job(slurm, programs):
    assert submit(slurm, programs, "absent.zarr", *LABEL[1:]).wait(150) != 0
    assert "absent.zarr" in (programs.folder / "job.out").read_text()
    assert_nothing_left(slurm, programs.folder)


def test_elastic_workers_label_the_rows(slurm, programs):
    folder = programs.folder
    options = ["--max-jobs", "2", "--cores", "1", "--interface", "lo", "--spill", folder / "spill"]
    driver = programs.start(sys.executable, SCRIPTS / "elastic.py", *options, *LABEL, env=slurm.env)
    wait_for_workers(folder, 1)
    assert_private(folder)
    assert any("tls://127.0.0.1" in " ".join(process.cmdline()) for process in processes_in(folder))
    driver.succeed()
    assert "Traceback" not in driver.output
    assert_correct(folder / "the result.zarr")
    assert_nothing_left(slurm, folder)
