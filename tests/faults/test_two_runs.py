"""Two runs that use one saved model."""

import numpy as np
import pytest
from click.testing import CliRunner
from samples import blobs

from hidegl_dask import HiDeGL, InputError, load
from hidegl_dask.cli import main
from hidegl_dask.estimators import suggestions
from hidegl_dask.progress import watch


@pytest.fixture(autouse=True)
def features(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", blobs()[0])


def label(*classes):
    return HiDeGL().fit("x.npy", dict(zip((0, 39), classes, strict=True)), checkpoint="m.zarr")


def test_a_slow_suggest_leaves_newer_labels_and_is_remembered(monkeypatch):
    label("a", "b")
    real = suggestions.suggest
    monkeypatch.setattr(suggestions, "suggest", lambda *args: label("y", "z") and real(*args))
    outcome = CliRunner().invoke(main, ["suggest", "m.zarr", "-n", "3", "-o", "next.csv"])
    assert outcome.exit_code == 0, outcome.output
    assert load("m.zarr").classes_.tolist() == ["y", "z"]
    assert len(label("c", "d")._state.history.suggested) == 3


@pytest.mark.parametrize("stage", ["projecting", "placing rows", "solving"])
def test_a_run_that_another_has_overtaken_says_so(stage):
    def overtake(name):
        if name == stage:
            with watch(lambda _: None):
                label("y", "z")

    with watch(overtake), pytest.raises(InputError, match="Another run has saved"):
        label("a", "b")
    assert np.asarray(load("m.zarr").transduction_)[[1, 38]].tolist() == ["y", "z"]


def test_a_rebuild_keeps_the_saved_settings():
    CliRunner().invoke(main, "build x.npy --model m.zarr --anchors 7 --metric standardized".split())  # noqa: SIM905
    np.save("moved.npy", blobs(seed=1)[0])
    outcome = CliRunner().invoke(main, ["build", "moved.npy", "--model", "m.zarr", "--overwrite"])
    assert outcome.exit_code == 0, outcome.output
    assert (load("m.zarr").metric, len(load("m.zarr").anchors_)) == ("standardized", 7)


def test_a_model_knows_the_checkpoint_that_it_saved():
    label("a", "b").relabel({0: "c", 39: "d"}).save("m.zarr", overwrite=True, if_unchanged=True)
    assert load("m.zarr").classes_.tolist() == ["c", "d"]
