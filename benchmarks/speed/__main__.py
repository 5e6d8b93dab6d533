"""The headline timings, each beside its rival, as whole processes."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.speed.processes import label, print_header, print_row, run
from benchmarks.speed.stores import blended, copied, curved, parser, warped_mnist

NO_CLIENT = """
import sys, hidegl_dask
hidegl_dask.HiDeGL(verbose=False).fit(*sys.argv[1:3]).write(sys.argv[3])
"""
LOOP = """
import sys, time, hidegl_dask
model = hidegl_dask.HiDeGL(verbose=False, metric=sys.argv[3]).fit(*sys.argv[1:3])
model.evaluate(warn=False) if sys.argv[4] == "warm" else None
for call in (lambda: model.relabel(sys.argv[2]), lambda: model.evaluate(warn=False)):
    start = time.perf_counter()
    call()
    print(time.perf_counter() - start)
"""


def compare(work, ours, name, theirs):
    """Each side is a run with its accuracy."""
    (own, right), (other, others_right) = ours, theirs
    times = (f"{value:.2f}" for value in (own.seconds, other.seconds, other.seconds / own.seconds))
    accuracies = f"{right:.2f}", f"{others_right:.2f}"
    cpu = own.cpu_seconds, other.cpu_seconds
    print_row(work, name, *times, *accuracies, own.tree_mib, other.tree_mib, *cpu)


def median(given, measure):
    return sorted((measure() for _ in range(given.repeats)), key=lambda pair: pair[0].seconds)[
        given.repeats // 2
    ]


@cache
def release(where, scratch):
    """How to run the release at a path or a git revision, whose kernels are compiled first."""
    folder = Path(where).resolve()
    if not (folder / "hidegl_dask").is_dir():
        folder = scratch / f"release-{where}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", where, "hidegl_dask"])
        tarfile.open(fileobj=io.BytesIO(archive)).extractall(folder, filter="data")  # noqa: SIM115
    place = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder)}}
    warm_up(scratch, **place)
    return place


def warm_up(scratch, **place):
    label(curved(scratch, 20_000, 128), **place)


def against(given, work, store, name, measure_rival):
    label(store, "--anchors", 2000)  # The store is read into the page cache, and its kernels are compiled.
    ours = median(given, partial(label, store))
    compare(work, ours, name, measure_rival())
    if given.release:
        old = label(store, "--metric", "cosine", **release(given.release, given.scratch))
        compare(work, ours, "the release", old)
    return ours[0]


def digits(given, copies):
    store = warped_mnist(given.scratch, given.data, copies)

    def peer():
        done = run([sys.executable, "-m", "benchmarks.speed.peer", store.features, store.truth])
        return done, float(done.output.split()[-1])

    rival = partial(median, given, peer) if copies == 1 else peer
    return against(given, f"Digits, {70_000 * copies:,} x 784", store, "graph peer", rival)


def embeddings(given):
    store, result = blended(given.scratch, given.data), given.scratch / "probe.npy"

    def probe():
        done = run([sys.executable, "-m", "benchmarks.speed.probe", store.features, store.labels, result])
        return done, store.accuracy_of(np.load(result))

    return against(given, "Embeddings, 1,000,000 x 384", store, "linear probe", partial(median, given, probe))


def classes(given):
    few, many = (curved(given.scratch, 1_000_000, 128, count) for count in (10, 1000))
    ours, other = (median(given, partial(label, store)) for store in (many, few))
    compare("1,000 classes, 1,000,000 x 128", ours, "10 classes", other)
    return ours[0]


def larger_than_memory(given, workers):
    store = curved(given.scratch, given.rows, 128)

    def on_threads(**place):
        with tempfile.TemporaryDirectory(dir=store.features.parent) as folder:
            result = f"{folder}/result.zarr"
            done = run([sys.executable, "-c", NO_CLIENT, store.features, store.labels, result], **place)
            return done, store.accuracy(result)

    measure = partial(label, store, "--workers", 2, "--memory-limit", "1GiB") if workers else on_threads
    ours, how = measure(), "two 1 GiB workers" if workers else "no client"
    old = measure(**release(given.release, given.scratch)) if given.release else ours
    compare(f"{given.rows:,} x 128, {how}", ours, "the release" if given.release else "itself", old)
    return ours[0]


def loop(given):
    stores = {
        "20,000 rows, 100 classes": (copied(given.scratch, given.data, "cifar100"), "warm"),
        "1,050,000 rows, 10 classes": (warped_mnist(given.scratch, given.data, 15), "once"),
    }
    print_header("Labelling loop", "Version", "`relabel`, s", "`evaluate`, s", "In relabels")
    for work, (store, warmth) in stores.items():
        versions = [("this", "auto", {})]
        if given.release:
            versions.append(("the release", "cosine", release(given.release, given.scratch)))
        for name, metric, place in versions:
            arguments = store.features, store.labels, metric, "once" if place else warmth
            output = run([sys.executable, "-c", LOOP, *arguments], **place).output
            relabel, evaluate = map(float, output.split()[-2:])
            print_row(work, name, f"{relabel:.2f}", f"{evaluate:.2f}", evaluate / relabel)


RACES = {
    "small": partial(digits, copies=1),
    "digits": partial(digits, copies=15),
    "embeddings": embeddings,
    "classes": classes,
    "large": partial(larger_than_memory, workers=False),
    "workers": partial(larger_than_memory, workers=True),
}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=[*RACES, "loop"], default=[*RACES, "loop"])
    options.add_argument("--release", help="an earlier release to run as well: a folder or a git revision")
    options.add_argument("--rows", type=int, default=30_000_000, help="of the input larger than memory")
    options.add_argument("--repeats", type=int, default=3, help="of each run that takes seconds")
    given = options.parse_args()
    given.scratch = given.scratch.resolve()
    # OpenML has MNIST, but not the embeddings.
    chosen = [name for name in given.only if given.data or name not in ("embeddings", "loop")]
    warm_up(given.scratch)
    if races := [name for name in RACES if name in chosen]:
        pairs = ("Accuracy", "Rival's", "Peak MiB", "Rival's", "CPU seconds", "Rival's")
        print_header("Work", "Rival", "Seconds", "Rival's", "Times as fast", *pairs)
        stages = {name: RACES[name](given).stages() for name in races}
        print_header("Seconds by stage", *stages)
        for stage in stages[races[0]]:
            print_row(stage, *(f"{each[stage]:.2f}" for each in stages.values()))
    if "loop" in chosen:
        loop(given)
