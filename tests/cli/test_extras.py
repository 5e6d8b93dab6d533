"""A missing extra names the command that installs it."""

import subprocess
import sys
from pathlib import Path

import pytest

ELASTIC = Path(__file__).parents[2] / "deploy/slurm/elastic.py"
HIDEGL = "runpy.run_module('hidegl_dask', run_name='__main__')"


@pytest.mark.parametrize(
    ("extra", "module", "program", "arguments"),
    [
        ("plot", "matplotlib", HIDEGL, "label x.csv y.csv -o out.csv --report page.html"),
        ("s3", "s3fs", HIDEGL, "label s3://bucket/x.zarr y.csv -o out.csv"),
        ("hpc", "dask_jobqueue", f"runpy.run_path({str(ELASTIC)!r})", ""),
    ],
)
def test_a_missing_extra_names_its_command(tmp_path, extra, module, program, arguments):
    code = f"import runpy, sys; sys.modules[{module!r}] = None; {program}"
    command = [sys.executable, "-c", code, *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"pip install 'hidegl-dask[{extra}]'" in done.stderr
    assert "Traceback" not in done.stderr
