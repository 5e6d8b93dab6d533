"""What a job is predicted to need, and what it is refused for."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from hidegl_dask import HiDeGL, InputError
from hidegl_dask.estimators import run
from hidegl_dask.passes.machine import cgroup_limits
from hidegl_dask.passes.memory import Job, WorkerLimits
from hidegl_dask.progress import watch

MEASURED_FIT = """
import json, re, sys
import numpy as np
from hidegl_dask import HiDeGL
from hidegl_dask.passes.memory import Job, WorkerLimits

def resident(which):
    return 1024 * int(re.search(which + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

n, d, c, settings = json.loads(sys.argv[1])
rng = np.random.default_rng(0)
X = rng.standard_normal((n, d), np.float32)
X += 0.6 * rng.standard_normal((c, d), np.float32)[np.arange(n) % c]
model = HiDeGL(verbose=False, **settings).fit(X, {row: row % c for row in range(3 * c)})
model.summary()
job = Job(0, n, d, c, model._graph_settings(), model.anchors_.shape[1])
print(resident("VmHWM") - X.nbytes, WorkerLimits(0, 1, is_worker=False).peak(job)[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "shape",
    [
        (17_000, 256, 100, {"n_components": None}),
        (4000, 32, 200, {"variant": "L-accurate", "n_neighbors": None, "n_anchors": 1200}),
    ],
)
def test_the_real_peak_is_near_the_prediction(shape):
    def measure():
        command = [sys.executable, "-c", MEASURED_FIT, json.dumps(shape)]
        printed = subprocess.check_output(command, env=os.environ | {"DASK_NUM_WORKERS": "1"})
        real, predicted = map(int, printed.split())
        return real / predicted

    # A first run may have had to compile kernels, which takes memory of its own.
    ratio = measure()
    assert 0.65 < (ratio if ratio < 1.05 else measure()) < 1.05


def test_a_job_that_cannot_fit_is_refused_with_a_remedy():
    limits, job = (
        WorkerLimits(2**30, threads=1),
        Job(2**26, 30_000_000, 128, 10, HiDeGL()._graph_settings(), 128),
    )
    limits.require(job)
    for change, remedy in [
        ({"task_bytes": 2**31}, "smaller chunks"),
        ({"settings": HiDeGL(n_anchors=250_000)._graph_settings()}, "Lower n_anchors or"),
        ({"settings": HiDeGL("L-approx")._graph_settings(), "n_classes": 9000}, "fewer classes"),
    ]:
        with pytest.raises(InputError, match=remedy):
            limits.require(replace(job, **change))


def test_a_rank_that_turns_out_too_high_is_refused_before_the_long_work(monkeypatch):
    X, stages = np.random.default_rng(0).standard_normal((20_000, 300), np.float32), []
    monkeypatch.setattr(run, "worker_limits", lambda: WorkerLimits(500 * 2**20, threads=1))
    with watch(stages.append), pytest.raises(InputError, match="n_components"):
        HiDeGL().fit(X)
    assert stages[-1] == "sampling"


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/jobs/7/step",
            {"jobs/memory.max": 900, "jobs/7/memory.max": 500, "jobs/7/step/memory.max": "max"},
        ),
        ("0::/", {"memory.max": 500}),
        ("5:cpu:/other\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 500, "other/memory.max": 1}),
    ],
)
def test_the_limit_of_a_control_group_or_of_one_above_it_counts(tmp_path, groups, files):
    assert not list(cgroup_limits(tmp_path))
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        file = (tmp_path / "sys/fs/cgroup" / name).resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
    assert min(cgroup_limits(tmp_path)) == 500
