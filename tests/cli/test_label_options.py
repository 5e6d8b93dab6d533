"""The options that describe the labels."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from click.testing import CliRunner
from samples import blobs

from hidegl_dask.cli import main


@pytest.fixture
def items(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, _, codes = blobs()
    table = pd.DataFrame(X, columns=["a", "b"]).assign(image=[f"{i}.jpg" for i in range(40)], kind=codes + 1)
    table.assign(kind=np.where(table.index % 20 < 3, table["kind"], 0)).to_parquet("x.parquet")
    return table


def test_the_id_column_is_the_key_of_both_tables(items):
    pd.DataFrame({"id": [1, 2], "image": ["0.jpg", "39.jpg"], "label": [1, 2]}).to_csv("y.csv", index=False)
    result = CliRunner().invoke(main, "label x.parquet y.csv --id-column image --columns a,b -o out.csv")
    assert result.exit_code == 0, result.output
    assert pd.read_csv("out.csv")["label"].tolist() == items["kind"].tolist()


def test_a_background_stops_the_run_until_an_option_says_what_it_is(items):
    command = "label x.parquet x.parquet --id-column image --class-column kind -o out.zarr --overwrite"
    result = CliRunner().invoke(main, command)
    assert result.exit_code != 0
    assert "--no-label=0" in result.output
    for option, classes in (("--no-label=0", [1, 2]), ("--no-label=''", [0, 1, 2])):
        with zarr.config.set({"default_zarr_format": 2}):
            result = CliRunner().invoke(main, f"{command} {option}")
        assert "not used as features: kind" in result.output
        assert xr.open_zarr("out.zarr")["class"].values.tolist() == classes
