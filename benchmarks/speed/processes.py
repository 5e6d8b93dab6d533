"""Whole commands, timed from outside, with the memory of their process trees."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import psutil

HIDEGL = [sys.executable, "-m", "hidegl_dask"]


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    tree_mib: int
    """The peak of the resident memory summed over all its processes, sampled ten times a second."""
    driver_mib: int
    output: str

    def stages(self):
        marks = [(name, float(at)) for at, name in re.findall(r"\[ *([\d.]+) s\] (.+)", self.output)]
        stages = {name: end - start for (name, start), (_, end) in pairwise(marks)}
        return {"start and exit": self.seconds - sum(stages.values()), **stages}


def run(command, env=None, cwd=None):
    peaks, ended = [0, 0], threading.Event()

    def sample():
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                driver = psutil.Process(process.pid)
                sizes = [member.memory_info().rss for member in (driver, *driver.children(recursive=True))]
                peaks[:] = max(peaks[0], sum(sizes) >> 20), max(peaks[1], sizes[0] >> 20)

    with tempfile.TemporaryFile("w+") as log:
        start, before = time.perf_counter(), sum(os.times()[2:4])
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=env, cwd=cwd)
        threading.Thread(target=sample).start()
        try:
            process.wait()
        finally:
            ended.set()
        spent = time.perf_counter() - start, sum(os.times()[2:4]) - before
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{output}")
    return Run(*spent, *peaks, output)


def label(store, *options, **place):
    """Run `hidegl label`, and return the run with its accuracy."""
    with tempfile.TemporaryDirectory(dir=store.features.parent) as folder:
        result = f"{folder}/result.zarr"
        done = run([*HIDEGL, "label", store.features, store.labels, "-o", result, *options], **place)
        return done, store.accuracy(result)


def seconds(call, repeats=1, clock=time.perf_counter):
    """The median time of a call in this process."""

    def once():
        start = clock()
        call()
        return clock() - start

    return statistics.median(once() for _ in range(repeats))


def print_row(*cells):
    print(
        "|",
        " | ".join(f"{cell:,.1f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
