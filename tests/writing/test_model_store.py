import json
import shutil
from contextlib import nullcontext, suppress

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse

from hidegl_dask.errors import InputError
from hidegl_dask.reading import open_features
from hidegl_dask.writing import model_store, open_model, save_model


def batch(seed):
    return {"weights": np.random.default_rng(seed).random((5, 3), np.float32), "rows": np.arange(seed)}


def batches(*seeds):
    return [dask.delayed(batch)(seed) for seed in seeds]


def assert_batches(lazy, *seeds):
    np.testing.assert_equal(dask.compute(*lazy), tuple(map(batch, seeds)))


@pytest.fixture
def model(tmp_path):
    save_model(tmp_path / "model.zarr", {"round": 1}, batches=batches(0, 1, 2))
    return tmp_path / "model.zarr"


def test_state_comes_back_as_it_was(tmp_path):
    arrays = {
        "text": np.array(["cat", "é"]),
        "objects": np.array(["cat", "dog"], dtype=object),
        "boxed numbers": np.array([7, None], dtype=object),
        "half": np.ones((2, 3), np.float16).T,
        "flags": np.array([True, False]),
        "empty": np.zeros((0, 3)),
        "scalar": np.array(2.5),
        "word": np.array("tile"),
        "dates": np.array(["2024-05-01"], "datetime64[ns]"),
    }
    plain = {"array": "0", 7: [None, True, {"limit": np.inf}], "k": np.int64(3), "nothing": {}}
    tree = sparse.csr_array(np.eye(3, 4, dtype=np.float32))
    save_model(tmp_path / "m", {"arrays": arrays, "plain": plain, "tree": tree})
    state = open_model(tmp_path / "m").state
    for name, values in arrays.items():
        assert_array_equal(state["arrays"][name], values, strict=True)
    assert state["plain"] == plain
    assert_array_equal(state["tree"].toarray(), tree.toarray(), strict=True)


def test_an_object_that_would_need_pickle_is_refused(tmp_path):
    with pytest.raises(TypeError, match="cannot hold a set"):
        save_model(tmp_path / "m", {"odd": set()})
    assert not list(tmp_path.iterdir())


def test_a_model_is_a_zarr_v3_group(model):
    group = zarr.open_group(model, mode="r", zarr_format=3)
    assert group.attrs["hidegl_format_version"] == 3
    assert_array_equal(group["parts"][group.attrs["parts"]["batches"][1]]["weights"], batch(1)["weights"])


def test_workers_write_and_read_the_cache_and_the_ids(tmp_path, cluster):
    ids = ["007", "7", "é", ""]
    index = open_features(pd.DataFrame({"a": [1.0, 2, 3, 4]}, ids), block_bytes=16).index
    save_model(tmp_path / "m", {}, index, [dask.delayed(dict)(z=np.eye(2))] * 2)
    stored = open_model(tmp_path / "m")
    assert (stored.index.sizes, stored.index.in_memory) == ((2, 2), True)
    assert stored.index.ids_of([0, 1, 2, 3]).tolist() == ids
    assert_array_equal(stored.batches[1].compute()["z"], np.eye(2))


def test_the_layout_of_a_cube_is_kept(tmp_path):
    coords = {
        "y": ("y", [2.5, 1.5], {"step": np.float32(1)}),
        "time": pd.Timestamp("2024-05-01"),
        "x": list("abc"),
    }
    cube = xr.DataArray(np.zeros((2, 3, 1)), coords, ("y", "x", "band"), attrs={"crs": "EPSG:4326"})
    index = open_features(cube.chunk(x=2), block_bytes=8).index
    save_model(tmp_path / "m", {}, index)
    xr.testing.assert_identical(open_model(tmp_path / "m").index.wrap(np.arange(6)), index.wrap(np.arange(6)))


def test_saving_over_itself_rewrites_no_batch_and_leaves_them_readable(model):
    loaded = open_model(model)
    written = {path: path.stat().st_ino for path in model.glob("parts/*/weights/c/0/0")}
    save_model(model, {"round": 2}, batches=[dask.delayed(dict)(b) for b in loaded.batches], overwrite=True)
    assert {path: path.stat().st_ino for path in model.glob("parts/*/weights/c/0/0")} == written != {}
    assert open_model(model).state == {"round": 2}
    assert_batches(loaded.batches, 0, 1, 2)


def test_a_replaced_model_leaves_nothing_behind_and_its_readers_fail(model):
    loaded = open_model(model)
    with pytest.raises(InputError, match="--overwrite"):
        save_model(model, {})
    save_model(model, {}, batches=batches(3), overwrite=True)
    assert_batches(open_model(model).batches, 3)
    assert len(list(model.glob("parts/*/weights"))) == 1
    with pytest.raises(InputError, match="replaced since it was loaded"):
        loaded.batches[1].compute()


def test_a_failed_save_keeps_the_old_model(model, tmp_path):
    failing = [*batches(4, 5), dask.delayed(batch)("not a seed")]
    before = sorted(model.rglob("*"))
    for path in (model, tmp_path / "new.zarr"):
        with dask.config.set(num_workers=1), pytest.raises(TypeError):
            save_model(path, {"round": 2}, batches=failing, overwrite=True)
    assert sorted(model.rglob("*")) == before
    with pytest.raises(InputError, match="never finished"):
        open_model(tmp_path / "new.zarr")
    assert open_model(model).state == {"round": 1}


def test_a_half_written_model_is_never_read_and_needs_no_overwrite(tmp_path):
    def snapshot():
        shutil.copytree(tmp_path / "m", tmp_path / "killed")
        return batch(0)

    save_model(tmp_path / "m", {}, batches=[dask.delayed(snapshot)()])
    with pytest.raises(InputError, match="never finished"):
        open_model(tmp_path / "killed")
    save_model(tmp_path / "killed", {"round": 1})
    assert open_model(tmp_path / "killed").state == {"round": 1}


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(bytes(60))])
def test_a_lost_or_altered_chunk_is_an_error_and_a_new_save_mends_it(model, damage):
    damage(next(model.glob("parts/*/weights/c/0/0")))
    with pytest.raises(InputError, match="missing or damaged"):
        dask.compute(*open_model(model).batches)
    save_model(model, {}, batches=batches(0, 1, 2), overwrite=True)
    assert_batches(open_model(model).batches, 0, 1, 2)


def test_what_is_not_a_model_of_this_version_is_refused(model, tmp_path):
    root = json.loads((model / "zarr.json").read_text())
    root["attributes"]["hidegl_format_version"] = 4
    (model / "zarr.json").write_text(json.dumps(root))
    zarr.create_array(tmp_path / "x.zarr", data=np.eye(2))
    for path, message in (
        (model, "version 4.*Upgrade"),
        ("x.zarr", "not a saved model"),
        ("no", "not exist"),
    ):
        with pytest.raises(InputError, match=message):
            open_model(tmp_path / path)
    with pytest.raises(InputError, match="never replaced"):
        save_model(tmp_path / "x.zarr", {}, overwrite=True)


def test_zarrs_default_format_does_not_matter(model):
    with zarr.config.set({"default_zarr_format": 2}):
        save_model(model, {"round": np.arange(2)}, batches=batches(3), overwrite=True)
        assert_batches(open_model(model).batches, 3)
    assert_batches(open_model(model).batches, 3)


def test_no_flipped_bit_in_the_root_changes_the_model_unnoticed(model):
    good, expected = (model / "zarr.json").read_bytes(), open_model(model)
    for place in np.flatnonzero(np.frombuffer(good, np.uint8) > 32):
        bad = bytearray(good)
        bad[place] ^= 1 << place % 3
        (model / "zarr.json").write_bytes(bad)
        with suppress(InputError):
            opened = open_model(model)
            assert (opened.state, opened.parts, opened.version) == (expected.state, expected.parts, 3)


@pytest.mark.parametrize("step", ["write_part", "_commit", "_sweep"])
@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("is_local", [False, True])
def test_of_two_saves_at_once_the_later_wins_whole(tmp_path, monkeypatch, step, is_new, is_local):
    """It runs from start to end just before one step of the earlier, and wants a part of the old model."""
    path, real = f"{'' if is_local else 'memory://'}{tmp_path}/m", getattr(model_store, step)
    if not is_new:
        save_model(path, {}, batches=batches(0, 1, 2))

    def overtaken(*args):
        monkeypatch.setattr(model_store, step, real)
        save_model(path, {"by": "later"}, batches=batches(2, 4), overwrite=True)
        return real(*args)

    monkeypatch.setattr(model_store, step, overtaken)
    has_committed = step == "_sweep"
    with nullcontext() if has_committed else pytest.raises(InputError, match="Another run"):
        save_model(path, {"by": "earlier"}, batches=batches(3), overwrite=True)
    assert open_model(path).state == {"by": "later"}
    assert_batches(open_model(path).batches, 2, 4)


def test_a_save_may_insist_on_the_model_that_it_replaces(model):
    seen = open_model(model).revision
    newer = save_model(model, {"round": 2}, replaces=seen, overwrite=True)
    with pytest.raises(InputError, match="Another run"):
        save_model(model, {"round": 3}, replaces=seen, overwrite=True)
    assert open_model(model).revision == newer


def test_a_journal_outlives_saves_under_its_name_only(model):
    model_store.add_to_journal(model, "mine", {"rows": np.array([[3, 4]], np.int32)})
    save_model(model, {}, journal="mine", overwrite=True)
    (entry,) = open_model(model).journal("mine")
    assert_array_equal(entry["rows"], np.array([[3, 4]], np.int32), strict=True)
    save_model(model, {}, journal="another", overwrite=True)
    assert open_model(model).journal("mine") == []
