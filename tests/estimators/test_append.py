"""More rows for a fitted or saved model."""

import runpy
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, overlapping
from sklearn.datasets import load_digits

from hidegl_dask import AnchorGraph, HiDeGL, InputError, load
from hidegl_dask.cli import main
from hidegl_dask.maths.anchoring.graph import graph_sums, link
from hidegl_dask.passes.tasks import fetch


def shuffled_blobs(rows=200, groups=3):
    X, _, truth = blobs(rows, 4, groups)
    order = np.random.default_rng(0).permutation(len(X))
    return X[order], truth[order]


def named(X, start):
    return pd.DataFrame(X, [f"row-{start + row}" for row in range(len(X))], list("abcd")).rename_axis("id")


def test_ten_appends_are_as_accurate_as_a_fresh_fit():
    X, truth = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    X, truth = X[order], truth[order]
    y = dict(enumerate(truth[:100]))
    model = HiDeGL().fit(X[:400], y)
    for more in np.array_split(X[400:], 10):
        assert model.append(more) is model
    assert_array_equal(model.transduction_[:100], truth[:100])
    assert np.mean(model.transduction_ == truth) > np.mean(HiDeGL().fit(X, y).transduction_ == truth) - 0.01


@pytest.mark.parametrize("added", [1, 40, 300])
@pytest.mark.parametrize(
    "method", [HiDeGL(), HiDeGL("L-accurate"), HiDeGL("A-approx", n_neighbors=None), AnchorGraph()], ids=repr
)
def test_the_grown_graph_is_that_of_all_the_rows(method, added):
    X, truth = shuffled_blobs()
    model = method.fit(X[:300], dict(enumerate(truth[:12]))).append(X[300 : 300 + added])
    assert_array_equal(model.transduction_, truth[: 300 + added])
    graph, (rows,) = (
        model._state.structure.graph,
        fetch(model._state.rows.placements.take(np.arange(300 + added))),
    )
    direct = link(graph.anchor_tree, graph_sums(rows, graph.anchor_tree))
    assert_allclose(graph.overlap.toarray(), direct.overlap.toarray(), atol=1e-3)
    assert_allclose(graph.mass, direct.mass, atol=1e-3)


@pytest.mark.parametrize("new_rows", [30, 300])
def test_a_class_that_first_appears_in_new_rows_is_found_suggested_and_labelled(new_rows):
    X, _, truth = blobs(rows=300, features=4, groups=3)
    X, truth = X[: 600 + new_rows], truth[: 600 + new_rows]
    y = {0: 0, 1: 0, 300: 1, 301: 1}
    model = HiDeGL(n_anchors=60).fit(X[:600], y).append(X[600:])
    assert np.mean(model.novelty_[600:] > 0.5) > 0.9
    (row,) = model.suggest(1)
    assert_array_equal(model.relabel(y | {row: truth[row]}).transduction_, truth)


def test_old_features_are_not_read_and_old_anchors_stay():
    X, truth = shuffled_blobs()
    reads = []
    lazy = da.from_array(X[:550], (100, 4)).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    model = HiDeGL().fit(lazy, dict(enumerate(truth[:12])))
    anchors = model.anchors_
    reads.clear()
    assert_array_equal(model.append(X[550:]).transduction_, truth)
    assert_array_equal(model.anchors_[: len(anchors)], anchors)
    model.append(X)
    assert not reads


def test_a_graph_without_labels_grows_and_so_does_a_tiny_one():
    X, truth = shuffled_blobs()
    X[50] = np.nan
    model = HiDeGL().fit(X[:3]).append(X[3:50], warn=False).append(X[50:51]).append(X[51:], warn=False)
    assert_array_equal(
        model.relabel(dict(enumerate(truth[:12]))).transduction_, np.where(np.isnan(X[:, 0]), -1, truth)
    )


def test_rows_that_the_projection_misses_call_for_a_rebuild():
    rng = np.random.default_rng(0)
    flat = rng.normal(size=(600, 12)) * np.r_[np.ones(4), np.full(8, 0.05)]
    model = HiDeGL(n_components=4).fit(flat[:300], {0: "a", 1: "b"})
    assert "rebuild" not in str(model.append(flat[300:]).summary())
    with pytest.warns(UserWarning, match="rebuild is due"):
        model.append(flat[:100, ::-1])
    assert "rebuild is due" in str(model.summary())


def test_a_new_class_in_a_dropped_direction_calls_for_a_rebuild_even_under_much_noise():
    X = np.random.default_rng(0).normal(size=(2400, 300))
    X[::2, 0] += 6
    X[2200:, 1] += 4
    model = HiDeGL(n_components=5, n_anchors=50).fit(X[:2000]).append(X[2000:2200])
    assert not model.overview().origin.notes
    with pytest.warns(UserWarning, match="rebuild is due"):
        model.append(X[2200:])


def test_ids_are_kept_and_never_doubled(tmp_path):
    X, truth = shuffled_blobs()
    y = {f"row-{row}": truth[row] for row in range(12)}
    model = HiDeGL().fit(named(X[:500], 0), y)
    for rows, message in (named(X[499:], 499), "already has a row with the id 'row-499'"), (X, "have none"):
        with pytest.raises(InputError, match=message):
            model.append(rows)
    model.append(named(X[500:590], 500)[list("dcba")]).append(named(X[590:], 0).set_axis(np.arange(10) * 7))
    model.relabel(y | {"row-580": 9}).write(tmp_path / "all.csv")
    result = pd.read_csv(tmp_path / "all.csv", dtype={"id": str}).set_index("id")["label"]
    assert result.index.tolist() == [*named(X[:590], 0).index, *map(str, range(0, 70, 7))]
    assert (result["row-580"], result["row-0"]) == (9, truth[0])


def test_a_cube_grows_along_its_first_dimension_and_a_map_does_not():
    X, truth = shuffled_blobs()
    coords = {"day": np.arange(6), "site": np.arange(100)}
    cube = xr.DataArray(X.reshape(6, 100, 4), coords, ("day", "site", "band"))
    model = HiDeGL().fit(cube[:5], dict(enumerate(truth[:12])))
    with pytest.raises(InputError, match="other values of site"):
        model.append(cube[5:].assign_coords(site=np.arange(100) + 1))
    expected = xr.DataArray(truth.reshape(6, 100), coords, ("day", "site"))
    xr.testing.assert_equal(model.append(cube[5:]).transduction_, expected)
    scene = cube.rename(day="y", site="x")
    with pytest.raises(InputError, match="pixels of one map"):
        HiDeGL(context="none").fit(scene).append(scene)


def test_workers_append_as_threads_do(request):
    X, y, _ = overlapping(rows=900)

    def grown():
        return HiDeGL().fit(X[:400], y[:400]).append(X[400:850]).append(X[850:]).label_distributions_

    expected = grown()
    request.getfixturevalue("cluster")
    assert_array_equal(grown(), expected)


def test_a_save_after_appending_touches_no_old_rows_and_undoes_no_other_run(tmp_path):
    X, _ = shuffled_blobs()
    path = tmp_path / "model.zarr"
    HiDeGL().fit(X[:500]).save(path)
    mine, theirs = load(path), load(path)
    (old,) = path.glob("parts/*/nearest/c/0/0")
    old.rename(tmp_path / "aside")
    for rows in X[500:520], X[520:540]:
        theirs.append(rows).save(path, overwrite=True, if_unchanged=True)
    (tmp_path / "aside").rename(old)
    with pytest.raises(InputError, match="Another run"):
        mine.append(X[550:]).save(path, overwrite=True, if_unchanged=True)
    assert len(load(path).relabel({0: "a", 539: "b"}).transduction_) == 540


def test_the_command_appends_and_the_loop_goes_on(tmp_path, monkeypatch):
    def hidegl(command, status=0):
        outcome = CliRunner().invoke(main, command.split())
        assert outcome.exit_code == status, outcome.output
        return outcome.output

    monkeypatch.chdir(tmp_path)
    X, _, truth = blobs(rows=100, features=4, groups=3)
    table = named(X, 0).assign(text=[f"text {row}" for row in range(300)])
    table[:200].to_parquet("old.parquet")
    table[200:].to_parquet("new.parquet")
    (tmp_path / "first.csv").write_text("id,class\nrow-0,0\nrow-100,1\n")
    hidegl("label old.parquet first.csv --columns a,b,c,d --model m.zarr -o old.csv")
    assert "Added 100 rows" in hidegl("append m.zarr new.parquet --columns a,b,c,d -o all.csv")
    assert pd.read_csv("all.csv")["id"].tolist() == table.index.tolist()
    assert "already has the rows" in hidegl("append m.zarr new.parquet --columns a,b,c,d", status=1)

    hidegl("suggest m.zarr -n 8 --show text -o next.csv")
    asked = pd.read_csv("next.csv")
    assert asked["text"].tolist() == [f"text {row}" for row in asked["row"]]
    asked.assign(**{"class": truth[asked["row"]]}).to_csv("next.csv", index=False)
    for features in ("old.parquet", "new.parquet"):
        hidegl(f"label {features} first.csv next.csv --model m.zarr -o all.csv --overwrite")
        assert_array_equal(pd.read_csv("all.csv")["label"], truth)


def test_the_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "growing.py"))
    assert_array_equal(pd.read_csv("classes.csv")["label"], example["truth"])
