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
import rasterio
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
    expected = np.tile(10 + 10 * (np.arange(90) // 30), (60, 1))
    expected[20:30, 25:50] = 0
    with rasterio.open("cover.tif") as result, rasterio.open("scene.tif") as scene:
        assert (result.crs, result.transform, result.nodata) == (scene.crs, scene.transform, 0)
        assert np.mean(result.read(1) == expected) > 0.99


def check_cell_types(example):
    cells = pd.read_parquet("cell_types.parquet")
    assert cells["id"].tolist() == example["atlas"].obs_names.tolist()
    assert_array_equal(cells["label"], np.tile(example["TYPES"], 500))


def check_animals(example):
    assert_array_equal(pd.read_csv("animals.csv")["label"], np.tile(example["NAMES"], 300))


def check_transfer(example):
    cells, truth = pd.read_csv("types.csv"), np.tile(example["TYPES"], 200)
    assert np.mean(cells["label"].where(cells["novelty"] <= 0.5, "ductal") == truth) > 0.97


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("embeddings", check_topics),
        ("satellite", check_cover),
        ("atlas", check_cell_types),
        ("class_names", check_animals),
        ("transfer", check_transfer),
    ],
)
def test_example(name, check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    example = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    check(example)

    arguments = shlex.split(re.search("hidegl (label .*)", example["__doc__"])[1])
    Path("from-python").mkdir()
    for result in Path().glob(f"{Path(arguments[-1]).stem}.*"):
        shutil.move(result, "from-python")
    outcome = CliRunner().invoke(main, arguments)
    assert outcome.exit_code == 0, outcome.output
    check(example)
