"""What users stored with an earlier release must open in every later one. Never rewrite these files."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hidegl_dask import HiDeGL, load
from hidegl_dask.estimators.migrations import current_state
from hidegl_dask.estimators.records import from_record, to_record
from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree

STORED = Path(__file__).parent / "stored"


@pytest.fixture(params=sorted(path.stem for path in STORED.glob("*.zip")))
def folder(request, tmp_path):
    """features.csv, and the models and results that were made from it."""
    shutil.unpack_archive(STORED / f"{request.param}.zip", tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["default", "dense"])
def test_a_stored_model_gives_its_stored_result(folder, name):
    model, result = load(folder / f"{name}-model.zarr"), xr.open_zarr(folder / f"{name}-result.zarr")
    expected = result["class"].values[result["label"].values]
    np.testing.assert_array_equal(model.transduction_, expected)
    np.testing.assert_allclose(model.confidence_, result["confidence"], atol=1e-4)
    np.testing.assert_allclose(model.novelty_, result["novelty"], atol=1e-4)
    np.testing.assert_array_equal(model.predict(folder / "features.csv"), expected)


def test_a_stored_model_saves_again_unchanged(folder):
    model = load(folder / "default-model.zarr")
    model.save(folder / "again.zarr")
    np.testing.assert_array_equal(load(folder / "again.zarr").confidence_, model.confidence_)


@pytest.mark.parametrize("name", ["default", "dense"])
def test_a_stored_model_takes_new_labels(folder, name):
    model = load(folder / f"{name}-model.zarr").relabel({"row-00": "first", "row-59": "last"})
    assert np.asarray(model.transduction_)[[1, 58]].tolist() == ["first", "last"]
    assert len(model.suggest(3).ids) == 3


def test_anchors_of_version_1_can_place_rows():
    X = np.random.default_rng(0).normal(size=(300, 4))
    structure = HiDeGL().fit(X)._built
    record = to_record(structure.graph.anchor_tree)
    del record["spread"]
    anchor_tree = from_record(
        AnchorTree, current_state({"anchors": {"anchor_tree": record}}, 1)["anchors"]["anchor_tree"]
    )
    points = structure.projection.apply(X)
    np.testing.assert_allclose(anchor_tree.points(anchor_tree.place(points)), points.coordinates, atol=0.03)


def test_a_stored_result_is_known_as_ours(folder):
    before = pd.read_parquet(folder / "result.parquet")
    model = load(folder / "default-model.zarr")
    for name in ("result.parquet", "default-result.zarr"):
        model.write(folder / name, overwrite=True)
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "result.parquet"), before, atol=1e-4)
