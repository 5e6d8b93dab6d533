import pickle

import numpy as np
import pytest
import xarray as xr
from landscapes import ROAD, cube_of, field_classes, some_labels, with_roads
from scipy.ndimage import maximum_filter, minimum_filter

from hidegl_dask import HiDeGL, InputError, Source, load
from hidegl_dask.maths.context import Context, fit_context
from hidegl_dask.maths.context.polygons import weigh_polygons
from hidegl_dask.maths.context.smoothing import Image
from hidegl_dask.maths.context.voting import vote
from hidegl_dask.passes import context as passes
from hidegl_dask.passes.partition import block_sizes, split
from hidegl_dask.passes.tasks import constant, fetch
from hidegl_dask.passes.windows import block_layout, regroup, tile_boxes

TRUTH = with_roads(field_classes())
CUBE, LABELS = cube_of(TRUTH), some_labels(TRUTH)


@pytest.fixture(scope="module")
def model():
    return HiDeGL().fit(CUBE, LABELS)


def test_context_gains_in_fields_and_keeps_edges_and_roads(model):
    right = model.transduction_.values == TRUTH
    alone = HiDeGL(context="none").fit(CUBE, LABELS).transduction_.values == TRUTH
    at_edges = maximum_filter(TRUTH, 3) != minimum_filter(TRUTH, 3)
    assert right.mean() > 0.96 > 0.88 > alone.mean()
    assert right[at_edges].mean() > alone[at_edges].mean()
    assert right[TRUTH == ROAD].mean() > 0.95


def test_context_never_sees_the_labels(model):
    later = HiDeGL().fit(CUBE).relabel(LABELS)
    np.testing.assert_array_equal(later.transduction_, model.transduction_)


def test_predict_is_the_same_in_any_windows_and_chunks(model, monkeypatch):
    new = cube_of(TRUTH[::-1], seed=1)
    new[30:40, 20:50] = np.nan
    whole = model.predict_proba(new).values
    assert (whole.argmax(-1) == TRUTH[::-1])[:30].mean() > 0.95
    monkeypatch.setattr(passes, "WINDOW_SIDE", 40)
    pieces = model.predict_proba(new.chunk(y=25, x=31).transpose("band", "y", "x")).values
    assert np.isclose(pieces, whole, atol=0.02, equal_nan=True).mean() > 0.999


def test_context_is_stored(model, tmp_path):
    model.save(tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(CUBE), model.predict(CUBE))


def test_plain_rows_are_predicted_without_neighbours(model):
    assert (model.predict(CUBE.values.reshape(-1, 6)[:2000]) == TRUTH.ravel()[:2000]).mean() > 0.75


def test_the_noise_of_plain_rows_does_not_make_them_novel(model):
    rows = CUBE.values.reshape(-1, 6)[:2000]
    # A third lie beyond the anchors' own limits. Noise also takes a few to the odd anchors between fields.
    assert np.mean(model.novelty(rows) > 0.5) < 0.15
    assert np.mean(model.novelty(rows + 10 * rows.std()) > 0.5) > 0.95
    assert model.predict_proba(rows).max(axis=1).mean() > 0.7


def test_maps_along_another_dimension_do_not_mix():
    pair = CUBE.expand_dims(time=2).transpose("y", "time", "x", "band").copy()
    pair[:, 1] = CUBE.values[::-1]
    both = (
        HiDeGL()
        .fit(Source(pair, feature_dim="band"), {0: 0, 30: 2, 2 * 96 * 30 + 1: 1, 2 * 96 * 30 + 30: 3})
        .transduction_
    )
    assert (both[:, 0].values == TRUTH)[TRUTH != ROAD].mean() > 0.9
    assert (both[:, 1].values == TRUTH[::-1])[TRUTH[::-1] != ROAD].mean() > 0.9


@pytest.mark.parametrize("haze", [0, 6])
def test_there_is_no_context_where_neighbours_have_unrelated_classes(haze):
    truth = np.random.default_rng(0).integers(4, size=(64, 64))
    light = haze * np.linspace(0, 1, 64, dtype=np.float32)[:, None, None]
    assert fit_context([cube_of(truth, contrast=5).values + light], 32) is None


def test_without_context_the_result_is_that_of_plain_rows():
    shuffled = np.random.default_rng(0).permutation(TRUTH.ravel())[:1600].reshape(40, 40)
    cube, labels = cube_of(shuffled), some_labels(shuffled)
    np.testing.assert_array_equal(
        HiDeGL().fit(cube, labels).transduction_, HiDeGL(context="none").fit(cube, labels).transduction_
    )


def test_a_scene_without_noise_is_left_as_it_is():
    window = np.eye(5, dtype=np.float32)[TRUTH]
    context = fit_context([window], 32)
    padded = np.pad(window @ context.axes, [(context.halo,) * 2] * 2 + [(0, 0)], constant_values=np.nan)
    np.testing.assert_allclose(context.apply(padded), window @ context.axes, atol=1e-3)


def test_context_finds_the_few_bands_that_tell_fields_apart():
    noise = np.random.default_rng(1).normal(size=(*TRUTH.shape, 40))
    cube = xr.DataArray(np.dstack([noise, CUBE]), dims=CUBE.dims)
    assert (HiDeGL().fit(cube, LABELS).transduction_ == TRUTH).mean() > 0.93


def test_the_vote_settles_doubtful_pixels_but_not_sure_or_distinct_ones():
    context = Context(np.eye(1), 80, edge=1, side=1, line=1, spot=1, kinship=1)
    window = np.tile(np.float32([0, 0.8, 0.2]), (24, 44, 1))
    window[12, 8], window[12, 18], window[12, 28] = (0, 0.4, 0.6), (0, 0, 1), (3, 0.4, 0.6)
    window[10, 7] = np.nan
    voted = vote(context, window)
    assert voted[6, [2, 12, 22]].argmax(-1).tolist() == [0, 1, 1]
    assert np.isnan(voted).sum() == 2 and np.allclose(np.delete(voted, 4, axis=0).sum(-1), 1)


def test_classes_probabilities_and_scores_agree_after_the_vote(model):
    classes, probabilities = model.transduction_.values, model.label_distributions_.values
    np.testing.assert_array_equal(probabilities.argmax(-1), classes)
    np.testing.assert_array_equal(probabilities.max(-1), model.confidence_)
    assert all(classes.flat[at] == code for at, code in LABELS.items())
    assert model.evaluate(classes, warn=False).accuracy == 1


def test_polygons_count_by_their_areas():
    drawn = np.repeat([0, 1, 2, 3, 4], [60, 20, 15, 5, 1])
    weights = weigh_polygons(np.ones(101), np.array([0, 1, 1, 2, 3])[drawn], drawn)
    np.testing.assert_allclose(np.bincount(drawn, weights), [2.4, 0.8, 0.6, 1, 1], rtol=1e-6)


def test_sharp_edges_stay_sharp_in_a_small_scene():
    truth = np.arange(10)[:, None] // 5 + np.zeros(20, int)
    model = HiDeGL().fit(cube_of(truth, contrast=30), {0: 0, 100: 1})
    np.testing.assert_array_equal(model.transduction_, truth)


def test_the_switch_is_checked_and_the_published_variants_have_no_context():
    with pytest.raises(InputError, match="context must be one of"):
        HiDeGL(context=True).fit(CUBE)
    assert "context" not in HiDeGL("A-approx", n_anchors=30).fit(CUBE).chosen_


@pytest.mark.parametrize("steps", [1, 7, 80])
def test_nothing_beyond_the_halo_has_any_effect(steps):
    context = Context(np.eye(3), steps, edge=9.0, side=0.5, line=1.0, spot=8.0, kinship=1.0)
    window = np.random.default_rng(0).normal(size=(100, 110, 3)).astype(np.float32)
    window[45:48, 50:70] = np.nan
    np.testing.assert_allclose(
        context.apply(window[9:-5, 13:-7]), context.apply(window)[9:-5, 13:-7], atol=1e-6
    )


def test_the_walk_is_the_power_of_its_matrix():
    values = np.random.default_rng(0).normal(size=(9, 9, 2)).astype(np.float32)
    places, rows = np.indices((9, 9)).reshape(2, -1).T, values.reshape(-1, 2)
    adjacent = np.abs(places[:, None] - places).sum(-1) == 1
    weights = adjacent * np.exp(-((rows[:, None] - rows) ** 2).sum(-1) / 4) + np.eye(81) / 2
    expected = np.linalg.matrix_power(weights / weights.sum(1, keepdims=True), 30) @ rows
    image = Image.of(np.pad(values, [(16, 16), (16, 16), (0, 0)], constant_values=np.nan))
    np.testing.assert_allclose(image.walked(30, 4).T[image.present > 0], expected, atol=0.05)


@pytest.mark.parametrize("seed", range(8))
def test_regrouping_gives_any_box_from_any_blocks(seed):
    rng = np.random.default_rng(seed)
    grid = rng.random((*rng.integers(3, 12, size=2 + seed % 2), 2))
    tiles = [split(size, rng.integers(2, 9)) for size in grid.shape[:-1]]
    loads = [grid[tuple(slice(*side) for side in box)].reshape(-1, 2) for box in tile_boxes(tiles)]
    sizes = block_sizes(map(len, loads), rng.integers(5, 40))
    blocks = list(map(constant, np.split(np.concatenate(loads), np.cumsum(sizes)[:-1])))
    boxes = [
        tuple((a - 2, b + 2) for a, b in box) for box in tile_boxes([split(n, 6) for n in grid.shape[:-1]])
    ]
    padded = np.pad(grid, [(2, 2)] * len(tiles) + [(0, 0)], constant_values=np.nan)
    found = fetch(*regroup(blocks, block_layout(tiles, sizes), [[box] for box in boxes]))
    for box, rows in zip(boxes, found, strict=True):
        np.testing.assert_array_equal(rows, padded[tuple(slice(a + 2, b + 2) for a, b in box)].reshape(-1, 2))
