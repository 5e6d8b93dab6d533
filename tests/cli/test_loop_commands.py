import re
import subprocess
import sys

import anndata
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.datasets import load_digits

from hidegl_dask import load
from hidegl_dask.cli import main

X, y = (part[:600] for part in load_digits(return_X_y=True))
TABLE = pd.DataFrame(
    {"name": [f"{row:04}" for row in range(600)], "text": [f"=1+{row}" for row in range(600)], "class": "old"}
).assign(vector=list(X))


def hidegl(line, fails=False):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def fill_in(path):
    sheet = pd.read_csv(path, dtype=str)
    sheet.assign(**{"class": y[sheet["row"].astype(int)]}).to_csv(path, index=False)
    return sheet


@pytest.fixture(autouse=True)
def built(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_parquet("rows.parquet")
    hidegl("build rows.parquet --id-column name --metric cosine --model model.zarr")


def test_the_whole_loop_from_no_labels_to_an_audited_result():
    hidegl("suggest model.zarr -n 30 -o first.csv --show text --show class")
    first = fill_in("first.csv")
    assert list(first) == ["row", "id", "text", "input class", "class"]
    assert first["class"].isna().all()
    assert list(first["id"]) == [row.zfill(4) for row in first["row"]]
    assert list(first["text"]) == [f"'=1+{row}" for row in first["row"]]

    assert "Reused the graph" in hidegl("label rows.parquet first.csv --model model.zarr -o out.csv")
    hidegl("suggest model.zarr -n 10 -o second.csv")
    assert not set(fill_in("second.csv")["row"]) & set(first["row"])
    output = hidegl("label rows.parquet first.csv second.csv --model model.zarr -o out.csv --overwrite")
    assert "Reused the graph" in output
    assert load("model.zarr").metric == "cosine"

    output = hidegl("evaluate model.zarr")
    assert "Estimated accuracy of the whole result" in output
    assert "logistic regression" in output
    pd.DataFrame({"id": TABLE["name"], "class": y}).to_csv("truth.csv", index=False)
    right = (pd.read_csv("out.csv")["label"] == y).sum() - 40
    assert right / 560 > 0.9
    assert f"{right / 560:.1%}" in hidegl("evaluate model.zarr --test truth.csv")

    hidegl("audit model.zarr -n 100 -o audit.csv --show text")
    assert list(fill_in("audit.csv")) == ["row", "id", "text", "class"]
    hidegl("suggest model.zarr -n 10 -o third.csv")
    fill_in("third.csv")
    hidegl("label rows.parquet first.csv second.csv third.csv --model model.zarr -o out.csv --overwrite")
    output = hidegl("evaluate model.zarr --test audit.csv")
    low, high = map(float, re.search(r"from the audit: \S+ \((\S+) to (\S+)\)", output).groups())
    assert 85 < low <= 100 * (pd.read_csv("out.csv")["label"] == y).mean() <= high
    assert re.search("share +precision +recall", output)


def test_a_wrong_label_is_named_with_its_text_and_corrected(tmp_path):
    pd.DataFrame({"row": range(80), "class": [7, *y[1:80]]}).to_csv("labels.csv", index=False)
    label = "label rows.parquet labels.csv --model model.zarr -o out.csv --overwrite"
    hidegl(f"{label} --report report.html --show text")
    assert "<td>=1+0</td>" in (tmp_path / "report.html").read_text()
    output = hidegl("evaluate model.zarr --show text --suspects fixes.csv")
    assert ["0", "0000", "7", "0", "=1+0"] in [
        line.split() for line in output.partition("looks like")[2].splitlines()
    ]
    fill_in("fixes.csv")
    assert "--corrections" in hidegl(f"{label} fixes.csv", fails=True)
    hidegl(f"{label} --corrections fixes.csv")
    assert pd.read_csv("out.csv")["label"][0] == 0


def test_tables_and_settings_survive_a_change_of_row_order():
    hidegl("suggest model.zarr -n 30 -o first.csv")
    first = fill_in("first.csv")
    TABLE[::-1].to_parquet("rows.parquet")
    hidegl("label rows.parquet first.csv --model model.zarr -o out.csv --overwrite")
    result = pd.read_csv("out.csv", dtype={"id": str, "name": str})[::-1].reset_index()
    assert (result["confidence"][first["row"].astype(int)] == 1).all()
    assert (result["label"] == y).mean() > 0.85
    assert load("model.zarr").metric == "cosine"


def test_an_array_within_an_atlas_is_found_again():
    cells = pd.DataFrame({"digit": y}, index=TABLE["name"].to_numpy(object))
    anndata.AnnData(obs=cells, obsm={"X_pca": X, "X_umap": X[:, :2]}).write_zarr("atlas.zarr")
    hidegl("build atlas.zarr/obsm/X_pca --metric cosine --model cells.zarr")
    hidegl("suggest cells.zarr -o next.csv --show digit")
    sheet = fill_in("next.csv")
    assert list(sheet["digit"].astype(int)) == list(y[sheet["row"].astype(int)])
    assert "Reused" in hidegl("label atlas.zarr/obsm/X_pca next.csv --model cells.zarr -o out.csv")


def test_mistakes_are_named_and_nothing_is_lost(tmp_path):
    (tmp_path / "next.csv").write_text("row,class\n3,cat\n4,dog\n")
    assert "exists" in hidegl("suggest model.zarr -o next.csv", fails=True)
    assert "must end in .csv" in hidegl("suggest model.zarr -o rows.parquet --overwrite", fails=True)
    assert "no column 'txt'" in hidegl("suggest model.zarr -o new.csv --show txt", fails=True)
    assert "no labels yet" in hidegl("evaluate model.zarr", fails=True)
    assert "inputs" in hidegl(
        "label rows.parquet next.csv -o o.csv --report next.csv --overwrite", fails=True
    )
    TABLE[::-1].to_parquet("rows.parquet")
    assert "has changed" in hidegl("suggest model.zarr -o new.csv --show text", fails=True)
    assert {path.name for path in tmp_path.iterdir()} == {"model.zarr", "next.csv", "rows.parquet"}
    assert "cat" in (tmp_path / "next.csv").read_text()


def test_suggest_needs_neither_scikit_learn_nor_matplotlib():
    code = "import sys; sys.modules.update(sklearn=None, matplotlib=None); "
    code += "from hidegl_dask.cli import main; main()"
    subprocess.run([sys.executable, "-c", code, "suggest", "model.zarr", "-o", "next.csv"], check=True)
    assert len(pd.read_csv("next.csv")) == 20
