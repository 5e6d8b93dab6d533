"""label, predict, build and demo."""

import errno
import re
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from click.testing import CliRunner
from samples import blobs

from hidegl_dask.cli import main


def hidegl(command, code=0):
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@pytest.fixture
def truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, _, codes = blobs()
    zarr.create_array("x.zarr", data=X, chunks=(15, 2))
    (tmp_path / "labels.csv").write_text("row,class\n0,cat\n20,dog\n")
    return np.array(["cat", "dog"])[codes]


def test_label_then_predict(truth):
    output = hidegl("label x.zarr labels.csv -o out.zarr --model m.zarr --class-prior 'cat=50%, dog=50%'")
    assert "40 rows, 2 labels, 2 classes" in output
    result = xr.open_zarr("out.zarr")
    np.testing.assert_array_equal(result["class"].values[result["label"]], truth)
    np.save("new.npy", [[20.0, 20.0], [0.0, 0.0], [1e6, 1e6]])
    hidegl("predict m.zarr new.npy -o new.csv --runners-up 1 --min-confidence 0.55")
    table = pd.read_csv("new.csv", keep_default_na=False)
    assert table["label"].tolist() == ["dog", "cat", ""]
    assert table["label_2"].tolist()[:2] == ["cat", "dog"]


def test_a_saved_graph_is_reused_only_for_the_same_features_and_settings(truth):
    hidegl("build x.zarr --model m.zarr")
    assert "no labels yet" in hidegl("predict m.zarr x.zarr -o out.csv", code=1)
    output = hidegl("label x.zarr labels.csv -o out.csv --model m.zarr")
    assert "Reused the graph" in output
    assert "projecting" not in output
    assert "another metric" in hidegl(
        "label x.zarr labels.csv -o b.csv --model m.zarr --metric cosine", code=1
    )
    zarr.open_array("x.zarr")[1] = 20
    assert "have changed" in hidegl("label x.zarr labels.csv -o b.csv --model m.zarr", code=1)
    assert "Rebuilt" in hidegl("label x.zarr labels.csv -o b.csv --model m.zarr --overwrite")
    assert pd.read_csv("b.csv")["label"][1] == "dog"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("label missing.zarr labels.csv -o out.zarr", "does not exist"),
        ("label x.zarr missing.csv -o out.zarr", "does not exist"),
        ("label x.zarr labels.csv -o x.zarr --overwrite", "one of the inputs"),
        ("label x.zarr labels.csv -o labels.csv --overwrite", "one of the inputs"),
        ("label x.zarr labels.csv -o out.zarr --model x.zarr --overwrite", "never replaced"),
        ("label x.zarr labels.csv -o out.zarr --model out.zarr", "one of the inputs"),
        ("label x.zarr labels.csv -o out.txt", "must end in"),
        ("label x.zarr labels.csv -o out.zarr --anchors many", "n_anchors must be"),
        ("label x.zarr labels.csv -o out.zarr --class-prior cat=1", "'dog' has no share"),
        ("predict x.zarr x.zarr -o out.zarr", "not a saved model"),
    ],
)
def test_a_mistake_is_named_before_the_long_work(truth, tmp_path, command, cause):
    output = hidegl(command, code=1)
    assert cause in output
    assert "sampling" not in output
    assert len(output.splitlines()) <= 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["labels.csv", "x.zarr"]


def test_demo_beats_the_nearest_labelled_row():
    ours, nearest = map(float, re.findall(r"([\d.]+)%$", hidegl("demo"), re.MULTILINE)[-2:])
    assert ours > nearest + 5


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", {"numpy", "dask"}),
        ("label x.zarr labels.csv -o out.zarr", {"sklearn", "pandas", "xarray", "distributed", "dask.array"}),
    ],
)
def test_commands_import_only_what_they_need(truth, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "hidegl_dask", *arguments.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & unwanted


def test_a_closed_pipe_is_no_error_to_report(truth, monkeypatch):
    monkeypatch.setattr("click.echo", mock.Mock(side_effect=BrokenPipeError(errno.EPIPE, "Broken pipe")))
    assert hidegl("build x.zarr --model m.zarr", code=1) == ""
