"""Long passes show how far they have come, wherever the run is watched from."""

import os
import pty
import re
import subprocess
import sys
import time

import pytest
from samples import blobs

from hidegl_dask import HiDeGL, progress
from hidegl_dask.passes.tasks import fetch, task, total

HURRIED = """
from hidegl_dask import progress
progress._SECONDS_BEFORE_BAR = progress._SECONDS_BETWEEN_FRAMES = 0
"""
SLOW_PASS = f"""{HURRIED}
import time
from hidegl_dask.passes.tasks import fetch, task
with progress.Clock(verbose=True).stage("placing rows"):
    fetch(*(task(time.sleep, 0.01) for _ in range(10)))
"""


@pytest.fixture
def hurried(monkeypatch):
    for name in ("_SECONDS_BEFORE_BAR", "_SECONDS_BETWEEN_FRAMES", "_SECONDS_BETWEEN_LINES"):
        monkeypatch.setattr(progress, name, 0)


def logged_shares(capsys, seconds):
    def nap():
        time.sleep(seconds)
        return 1

    with progress.Clock(verbose=True).stage("placing rows"):
        assert fetch(total([task(nap) for _ in range(60)])) == (60,)
    log = capsys.readouterr().err
    assert "\r" not in log
    return list(map(int, re.findall(r"placing rows: (\d+)%, about \d:\d\d:\d\d left", log)))


def test_a_log_gets_a_line_for_each_quarter(hurried, capsys):
    assert [share // 25 for share in logged_shares(capsys, 0.001)] == [0, 1, 2, 3]


def test_a_sum_on_a_cluster_tells_its_share_though_it_is_one_future(hurried, capsys, cluster, monkeypatch):
    monkeypatch.setattr("hidegl_dask.passes.health._SECONDS_BETWEEN_CHECKS", 0.05)
    shares = logged_shares(capsys, 0.04)
    assert 2 <= len(shares) <= 4
    assert shares == sorted(shares)


@pytest.mark.parametrize("verbose", [True, "auto", False])
def test_a_model_shows_its_later_passes_only_if_asked_or_slow(hurried, capsys, tmp_path, verbose):
    HiDeGL(verbose=verbose).fit(*blobs()[:2]).write(tmp_path / "result.zarr")
    log = capsys.readouterr().err
    assert "writing: " in log if verbose is True else "writing" not in log
    assert verbose or not log


def test_a_terminal_gets_a_bar_that_is_then_erased():
    ours, theirs = pty.openpty()
    terminal = {"TERM": "xterm", "COLUMNS": "100", "PYTHONIOENCODING": "utf-8"}
    subprocess.run([sys.executable, "-c", SLOW_PASS], stderr=theirs, env=os.environ | terminal, check=True)
    shown = os.read(ours, 65536).decode()
    os.close(ours), os.close(theirs)
    assert re.search(r"placing rows .*━.* 50%, about 0:00:0\d left", shown)
    assert shown.endswith("\x1b[2K")


def test_a_notebook_gets_a_bar_in_one_output():
    manager = pytest.importorskip("jupyter_client.manager")
    messages = []
    with manager.run_kernel() as kernel:
        kernel.execute_interactive(SLOW_PASS, output_hook=messages.append, timeout=120)
    outputs = [message for message in messages if "display_data" in message["msg_type"]]
    assert len({output["content"]["transient"]["display_id"] for output in outputs}) == 1
    frames = [output["content"]["data"].get("text/html", "") for output in outputs]
    assert any('<progress value="0.500"></progress> 50%' in frame for frame in frames)
    assert not frames[-1]
