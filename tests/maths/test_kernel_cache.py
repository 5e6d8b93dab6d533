"""Numba's cache on disk, with a copy of the package that has two small modules more."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from hidegl_dask.maths.numerics import compiled

OUTER = """
from hidegl_dask.inner import step
from hidegl_dask.maths.numerics.compiled import kernel

@kernel
def twice(x):
    return step(step(x))
"""
INNER = """
from hidegl_dask.maths.numerics.compiled import kernel

@kernel
def step(x):
    return x + {}
"""
BOTH = """
import numpy as np
from hidegl_dask.maths.numerics.compiled import allocating_kernel, kernel, rtsys

@kernel
def first(values):
    return values[0]

@allocating_kernel
def doubled(values):
    return values + first(values)

print(first(np.full(1, 3.0)), rtsys._init, doubled(np.full(1, 3.0)))
"""


def halve(x):
    return x / 2


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def test_a_change_to_an_inlined_file_compiles_anew(tmp_path):
    package = tmp_path / "hidegl_dask"
    (package / "maths/numerics").mkdir(parents=True)
    shutil.copy(compiled.__file__, package / "maths/numerics")
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(OUTER)
    call = [sys.executable, "-B", "-c", "from hidegl_dask.outer import twice; print(twice(0))"]
    for step in (1, 5):
        (package / "inner.py").write_text(INNER.format(step))
        printed = subprocess.check_output(call, cwd=tmp_path, env=os.environ | {"NUMBA_CACHE_DIR": "cache"})
        assert int(printed) == 2 * step
    assert len(list(tmp_path.rglob("outer.twice.*"))) == 1


def test_only_a_kernel_that_makes_arrays_starts_the_runtime(tmp_path):
    script = tmp_path / "both.py"
    script.write_text(BOTH)
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(compiled._ROOT)}
    subprocess.check_call([sys.executable, script], env=env)
    assert subprocess.check_output([sys.executable, script], env=env).split() == [b"3.0", b"False", b"[6.]"]


def test_two_writers_never_share_a_file(folder):
    """Each is made before the other saves, as on two nodes, and each saves other types."""
    first, second = compiled.allocating_kernel(halve), compiled.allocating_kernel(halve)
    first(np.ones(2, np.float32))
    (file,) = folder.rglob("*.nb?")
    held = file.read_bytes()
    file.unlink()
    second(3)
    file.write_bytes(held)
    later = compiled.allocating_kernel(halve)
    assert (later(3), later(np.ones(2, np.float32)).tolist()) == (1.5, [0.5, 0.5])
    assert sum(later.stats.cache_hits.values()) == 2


def test_a_file_that_was_cut_short_is_compiled_anew(folder):
    compiled.kernel(halve)(3)
    (file,) = folder.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:100])
    assert compiled.kernel(halve)(3) == 1.5


def test_a_full_disk_fails_nothing(folder, monkeypatch):
    def no_room(file, content):
        file.touch()
        raise OSError("Disk quota exceeded")

    monkeypatch.setattr(Path, "write_bytes", no_room)
    assert compiled.kernel(halve)(3) == 1.5
    assert not [path for path in folder.rglob("*") if path.is_file()]
