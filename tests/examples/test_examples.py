"""Each example is run as a script, and then again as the shell command that its docstring gives."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_array_equal

from hidegl_dask.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2")


def check_topics(example):
    topics = pd.read_csv("topics.csv", dtype={"id": str})
    assert topics["id"].tolist() == [f"{i:05}" for i in range(3000)]
    assert np.mean(topics["label"] == np.tile(example["TOPICS"], 1000)) > 0.99


def check_cover(example):
    result, scene = xr.open_zarr("cover.zarr"), example["scene"]
    strips = xr.DataArray(np.arange(90) // 30, dims="x")
    xr.testing.assert_equal(result["label"], xr.where(scene.isnull().all("band"), -1, strips))
    assert result["class"].to_numpy().tolist() == [10, 20, 30]
    assert result["spatial_ref"].attrs == {"crs_wkt": "EPSG:32633"}
    assert Path("cover.png").exists()


def check_cell_types(example):
    cells = pd.read_parquet("cell_types.parquet")
    assert cells["id"].tolist() == example["atlas"].obs_names.tolist()
    assert_array_equal(cells["label"], np.tile(example["TYPES"], 500))


@pytest.mark.parametrize(
    ("name", "check"), [("embeddings", check_topics), ("satellite", check_cover), ("atlas", check_cell_types)]
)
def test_example(name, check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    example = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    check(example)

    arguments = shlex.split(re.search("hidegl (label .*)", example["__doc__"])[1])
    shutil.move(arguments[-1], "from-python")
    outcome = CliRunner().invoke(main, arguments)
    assert outcome.exit_code == 0, outcome.output
    check(example)
