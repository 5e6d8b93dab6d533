"""What users stored with an earlier release must open in every later one. Never rewrite these files."""

import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from samples import blobs

from hidegl_dask import HiDeGL, load
from hidegl_dask.estimators.migrations import upgrade
from hidegl_dask.estimators.schema import DERIVED, KEYS, fields_by_key, from_record, to_record
from hidegl_dask.estimators.state import State
from hidegl_dask.maths.anchoring.anchor_tree import AnchorTree

STORED = Path(__file__).parent / "stored"


@pytest.fixture(params=sorted(path.stem for path in STORED.glob("version-*.zip")))
def folder(request, tmp_path):
    """features.csv, and the models and results that were made from it."""
    shutil.unpack_archive(STORED / f"{request.param}.zip", tmp_path)
    return tmp_path


@pytest.fixture(scope="module", params=sorted(path.name for path in STORED.glob("release-*.zip")))
def release(request, tmp_path_factory):
    """What stored/make_samples.py made with each release."""
    folder = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(STORED / request.param, folder)
    return folder


def unpickled(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def in_a_new_process(folder, name, printed="it"):
    script = f"import pickle; it = pickle.load(open('{name}.pickle', 'rb')); print({printed})"
    return subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)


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


@pytest.mark.parametrize("lacks", [(), ("spread",)])
def test_anchors_of_an_old_checkpoint_can_place_rows(lacks):
    X = np.random.default_rng(0).normal(size=(300, 4))
    structure = HiDeGL().fit(X)._state.structure
    old = to_record(structure.graph.anchor_tree)
    old = {key: value for key, value in old.items() if key not in lacks} | {"recipe": old["settings"]}
    del old["settings"]
    anchors = {"origin": to_record(structure.origin), "backbone": old}
    record = upgrade({"anchors": anchors}, 1 if lacks else 2)["anchors"]["anchor_tree"]
    anchor_tree, points = from_record(AnchorTree, record), structure.projection.apply(X)
    np.testing.assert_allclose(anchor_tree.points(anchor_tree.place(points)), points.coordinates, atol=0.03)


def test_the_pickles_of_a_release_open_in_a_new_process(release):
    for first in ("default", "baseline"):
        assert in_a_new_process(release, first, "*it.classes_") == "ant bee cat\n"
    assert in_a_new_process(release, "summary").startswith("90 rows, 9 labels")


def test_an_old_source_and_evaluation_open_in_a_new_process(tmp_path):
    shutil.unpack_archive(STORED / "pickles-0.2.0.zip", tmp_path)
    assert in_a_new_process(tmp_path, "source") == "Source('features.csv', columns=['a', 'b'])\n"
    then, now = (tmp_path / "evaluation.txt").read_text(), in_a_new_process(tmp_path, "evaluation")
    scores = re.compile(r"^([a-z ]+?) {3,}([\d.]+)% \(.*?\) +([\d.]+)% \(", re.MULTILINE)
    assert scores.findall(now) == scores.findall(then) != []
    assert now.splitlines()[-1] == then.splitlines()[-1]


@pytest.mark.parametrize("name", ["default", "published", "anchor-graph", "baseline"])
def test_an_old_pickle_gives_the_classes_that_it_gave(release, name):
    model, expected = unpickled(release, name), pd.read_csv(release / "classes.csv")[name]
    for opened in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(opened.predict(release / "features.csv"), expected)


def test_the_other_old_pickles_open(release):
    assert unpickled(release, "unfitted").get_params()["n_anchors"] == 7
    assert np.asarray(unpickled(release, "no-labels").novelty(release / "features.csv")).max() < 1
    assert str(unpickled(release, "summary")).startswith("90 rows, 9 labels")
    rows = unpickled(release, "suggestions")
    assert rows.ids.tolist() == [f"row-{row:02}" for row in rows]


@pytest.mark.parametrize("name", ["default", "anchor-graph"])
def test_a_model_of_a_release_gives_the_classes_that_it_gave(release, name):
    predicted = load(release / f"{name}-model.zarr").predict(release / "features.csv")
    np.testing.assert_array_equal(predicted, pd.read_csv(release / "classes.csv")[name])


def test_an_old_model_remembers_its_suggestions(release):
    suggested = load(release / "default-model.zarr")._state.history.suggested
    assert suggested.tolist() == sorted(unpickled(release, "suggestions"))


def test_a_new_pickle_names_no_part_of_a_model():
    assert re.findall(rb"hidegl_dask[\w.]*", pickle.dumps(HiDeGL().fit(*blobs()[:2]))) == [
        b"hidegl_dask.estimators.scikit"
    ]


@pytest.mark.parametrize("kind", [kind for kind in KEYS if kind is not State], ids=lambda kind: kind.__name__)
def test_the_schema_leaves_out_no_field(kind):
    assert {*fields_by_key(kind).values(), *DERIVED.get(kind, ())} == {field.name for field in fields(kind)}


def test_a_stored_result_is_known_as_ours(folder):
    before = pd.read_parquet(folder / "result.parquet")
    model = load(folder / "default-model.zarr")
    for name in ("result.parquet", "default-result.zarr"):
        model.write(folder / name, overwrite=True)
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "result.parquet"), before, atol=1e-4)
