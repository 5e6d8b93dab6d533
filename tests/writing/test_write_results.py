import resource
import signal
import subprocess
import sys

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from hidegl_dask.errors import InputError
from hidegl_dask.reading import open_features
from hidegl_dask.writing import boxes, check_target, save_model, write_result, write_table, write_text

SUFFIXES = [".zarr", ".parquet", ".csv"]
CLASSES = np.array(["-1", "<script>", "=1+1", 'a, "b"'])
NUMBERS = np.arange(60.0)[:, None]


def classify(rows):
    """A result from which each row's position can be read."""
    position = rows[:, 0]
    return {
        "label": (position % 5 - 1).astype(np.int32),
        "confidence": (position / 64).astype(np.float32),
        "novelty": np.where(position % 5 == 0, np.nan, 0.5).astype(np.float32),
        "label_2": np.zeros(len(rows), np.int32),
    }


def write(path, X=NUMBERS, classify=classify, classes=CLASSES, **options):
    features = open_features(X, block_bytes=56)
    write_result(path, features.index, list(map(dask.delayed(classify), features.blocks)), classes, **options)


def read(path):
    if path.suffix == ".zarr":
        return xr.open_zarr(path).drop_vars("class").to_dataframe().reset_index()
    if path.suffix == ".csv":
        return pd.read_csv(path, dtype={"id": str, "label": str}, keep_default_na=False, na_values=[""])
    return pd.read_parquet(path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(params=SUFFIXES)
def out(request, tmp_path):
    return tmp_path / f"out [1]{request.param}"


@pytest.fixture
def small_boxes(monkeypatch):
    """Stored chunks that span several blocks, and end in the middle of one."""
    monkeypatch.setattr(boxes, "BOX_ROWS", 16)


@pytest.mark.filterwarnings("error")
def test_zarr_opens_in_xarray(tmp_path, small_boxes):
    write(tmp_path / "out.zarr")
    result = xr.open_zarr(tmp_path / "out.zarr")
    assert result["label"].chunks == ((16, 16, 16, 12),)
    for name, values in classify(NUMBERS).items():
        assert_array_equal(result[name].to_numpy(), values, strict=True)
    assert result["class"].to_numpy().tolist() == CLASSES.tolist()
    assert result["label"].attrs["flag_meanings"] == "-1 _script_ _1+1 a___b_"
    assert result.attrs["hidegl_format_version"] == 1


def test_a_lost_chunk_reads_as_no_class(tmp_path, small_boxes):
    write(tmp_path / "out.zarr")
    (tmp_path / "out.zarr/label/c/1").unlink()
    assert (xr.open_zarr(tmp_path / "out.zarr")["label"][16:32] == -1).all()


def test_tables_give_the_class_as_it_was_given(tmp_path, small_boxes):
    write(tmp_path / "out.parquet", classes=np.array([7, 90, 300, 2**60 + 1]))
    labels = pd.read_parquet(tmp_path / "out.parquet", dtype_backend="pyarrow")["label"]
    assert labels[:5].tolist() == [pd.NA, 7, 90, 300, 2**60 + 1]
    write(tmp_path / "out.csv")
    table = read(tmp_path / "out.csv")
    assert list(table) == ["row", "label", "confidence", "novelty", "label_2"]
    assert table["row"].tolist() == list(range(60))
    assert table["label"][:5].fillna("none").tolist() == ["none", "-1", "<script>", "'=1+1", 'a, "b"']


def test_ids_are_written_back_unchanged_from_a_cluster(out, small_boxes, cluster):
    ids = ["007", "7", *(f"é{i}" for i in range(58))]
    write(
        out,
        pd.DataFrame(NUMBERS, index=ids),
        classify=lambda rows: {n: rows[:, 0].astype(t) for n, t in FLAT.items()},
        classes=np.arange(60),
    )
    assert read(out)["id"].tolist() == ids
    assert_array_equal(read(out)["confidence"], np.arange(60))
    assert [path.name for path in out.parent.iterdir()] == [out.name]


FLAT = {"label": "int32", "confidence": "float32", "novelty": "float32"}


def make_cube(chunks):
    coords = {
        "time": pd.date_range("2024-05-01", periods=2),
        "y": ("y", [5.5, 4.5, 3.5, 2.5, 1.5], {"units": "m"}),
        "x": np.arange(6),
        "lat": (("y", "x"), np.arange(30.0).reshape(5, 6)),
        "spatial_ref": ((), 0, {"crs_wkt": "EPSG:32633"}),
    }
    cube = xr.DataArray(
        NUMBERS.reshape(2, 5, 6, 1), coords, ("time", "y", "x", "band"), attrs={"crs": "EPSG:32633"}
    )
    return cube.chunk(chunks) if chunks else cube


@pytest.mark.parametrize("chunks", [None, {"y": 2, "x": 4}, {"time": 1, "y": (1, 3, 1), "x": (2, 1, 3)}])
def test_a_cube_is_written_on_its_grid(out, small_boxes, chunks):
    cube = make_cube(chunks)
    write(out, cube)
    if out.suffix == ".zarr":
        result = xr.open_zarr(out)
        xr.testing.assert_equal(result["confidence"] * 64, cube.isel(band=0))
        assert result["y"].attrs == {"units": "m"}
        assert result["label"].attrs["crs"] == result[result["label"].attrs["grid_mapping"]].attrs["crs_wkt"]
    else:
        table = read(out)
        assert table["row"].tolist() == (table["confidence"] * 64).tolist() == list(range(60))
        assert table.loc[37, ["y", "x"]].tolist() == [4.5, 1]
    write(out, cube, overwrite=True)


def test_an_existing_result_needs_overwrite(out):
    write(out)
    with pytest.raises(InputError, match="--overwrite"):
        write(out)
    write(out, NUMBERS[:9], overwrite=True)
    assert len(read(out)) == 9


def test_overwrite_never_replaces_what_is_not_our_result(tmp_path):
    zarr.create_array(tmp_path / "features.zarr", data=NUMBERS)
    save_model(tmp_path / "model.zarr", {})
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "folder.csv/thesis.tex").write_text("years of work")
    (tmp_path / "labels.csv").write_text("row,label\n0,cat\n")
    (tmp_path / "checked.csv").write_text("row,label,confidence,novelty,my notes\n0,cat,1,0,yes\n")
    pd.DataFrame({"label": [1]}).to_parquet(tmp_path / "table.parquet")
    write(tmp_path / "annotated.zarr")
    (tmp_path / "annotated.zarr/notes.txt").write_text("mine")
    before = contents(tmp_path)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"never replaced|notes\.txt, which would be lost"):
            write(path, overwrite=True)
    assert contents(tmp_path) == before


def test_a_table_of_suggestions_is_replaced_only_until_it_is_filled_in(tmp_path):
    table = tmp_path / "next.csv"
    for row in (3, 4):
        write_table(table, {"row": [row], "class": [""]}, overwrite=True)
    for filled in ("row,class\n4,cat\n", "row;class\n4;cat\n"):
        table.write_text(filled)
        with pytest.raises(InputError, match="holds labels"):
            write_table(table, {"row": [5], "class": [""]}, overwrite=True)


def test_the_output_is_never_an_input(tmp_path):
    source = tmp_path / "outer.zarr/inner.zarr"
    write(source)
    write(tmp_path / "a.csv")
    (tmp_path / "link.zarr").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(tmp_path / "a.csv")
    before = contents(tmp_path)
    for path in (source, source.parent, source / "x.csv", source / "../inner.zarr", "link.zarr", "hard.csv"):
        with pytest.raises(InputError, match="input"):
            write(tmp_path / path, inputs=[str(source), None, tmp_path / "a.csv"], overwrite=True)
    assert contents(tmp_path) == before


def test_a_path_that_cannot_be_written_is_refused_early(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a folder that you may write to"):
        check_target(tmp_path / "file/deeper/out.csv")
    with pytest.raises(InputError, match=r"must end in \.zarr, \.parquet or \.csv"):
        check_target(tmp_path / "out.xlsx")
    with pytest.raises(InputError, match="is a folder"):
        write_text(tmp_path, "report", overwrite=True)


def fail_late(rows):
    if rows[0, 0] > 50:
        raise RuntimeError("half way")
    return classify(rows)


def test_a_failed_write_leaves_things_as_they_were(out, small_boxes):
    for _ in ("with no earlier result", "with one"):
        before = contents(out.parent)
        with dask.config.set(num_workers=1), pytest.raises(RuntimeError, match="half way"):
            write(out, classify=fail_late, overwrite=True)
        assert contents(out.parent) == before
        write(out, overwrite=True)


def test_a_full_disk_is_a_clear_error_and_keeps_the_old_result(out):
    write(out)
    before, limits = contents(out.parent), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(InputError, match=r"Cannot write.*File too large"):
            write(out, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(out.parent) == before


def test_a_killed_write_keeps_the_old_result_and_is_cleared_by_the_next(tmp_path):
    out = tmp_path / "out.zarr"
    write(out)
    before = contents(out)
    script = """
import os, dask, numpy as np
from hidegl_dask.reading import RowIndex
from hidegl_dask.writing import write_result
first = dask.delayed(dict)(label=np.zeros(2**18, "int32"))
second = dask.delayed(lambda _: os.kill(os.getpid(), 9))(first)
write_result("out.zarr", RowIndex((2**18, 1)), [first, second], [0], overwrite=True)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    assert contents(out) == before
    assert len(list(tmp_path.iterdir())) == 2
    write(out, overwrite=True)
    assert list(tmp_path.iterdir()) == [out]


def test_a_result_that_a_killed_run_had_moved_aside_is_put_back(tmp_path):
    out, left = tmp_path / "out.zarr", tmp_path / f".out.zarr.{'0' * 32}.partial"
    write(left / "old.zarr")
    (left / "old.zarr").rename(left / "old")
    with pytest.raises(InputError, match="--overwrite"):
        write(out, NUMBERS[:9])
    assert len(read(out)) == 60


def test_of_two_runs_on_one_path_the_later_wins_and_the_earlier_fails(out):
    def start_another(rows):
        write(out, NUMBERS[:9], overwrite=True)
        return classify(rows)

    with pytest.raises(InputError, match="another run has taken it over"):
        write(out, NUMBERS[:5], start_another, overwrite=True)
    assert len(read(out)) == 9


def test_tasks_that_run_twice_do_no_harm(out, small_boxes, monkeypatch):
    def twice(graph, keys, **_):
        dask.get(graph, keys)
        return dask.get(graph, keys)

    monkeypatch.setattr(dask.threaded, "get", twice)
    write(out)
    monkeypatch.undo()
    assert (read(out)["confidence"] * 64).tolist() == list(range(60))
