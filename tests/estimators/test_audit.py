import dask.array as da
import numpy as np
import pandas as pd
import pytest
from samples import overlapping

from hidegl_dask import HiDeGL, InputError, load
from hidegl_dask.maths.trust.audit import BANDS, Audit, cells_of, draw_ranks, pooled
from hidegl_dask.maths.trust.scoring import Census, Score
from hidegl_dask.maths.trust.survey import Sample

X, y, truth = overlapping(rows=1500, features=3, classes=4)


@pytest.fixture
def model():
    return HiDeGL().fit(X, y)


def labels_of(rows):
    return {row: truth[row] for row in rows}


def test_the_variance_is_that_of_the_textbook_for_a_stratified_sample():
    rng = np.random.default_rng(0)
    strata, sizes, right = (
        np.repeat(np.arange(3), 4000),
        np.array([0.7, 0.2, 0.1]),
        rng.random((3, 4000)) < [[0.9], [0.6], [0.3]],
    )
    found = Sample(sizes[strata], np.arange(12_000), strata).rates(right.ravel(), 0 * strata, 1)
    deviation = np.sqrt(sizes**2 @ right.var(axis=1, ddof=1) / 4000)
    assert found.value[0] == pytest.approx(sizes @ right.mean(axis=1))
    assert (found.high - found.low)[0] == pytest.approx(2 * 1.96 * deviation, rel=0.002)


def test_intervals_cover_the_truth_and_are_narrower_than_a_simple_samples():
    rng, shares = np.random.default_rng(0), [0.6, 0.25, 0.1, 0.04, 0.01]
    given, confidence = rng.choice(5, 20_000, p=shares), rng.beta(4, 1, 20_000)
    true = np.where(rng.random(20_000) < confidence, given, rng.choice(5, 20_000))
    cells, hits = cells_of(given, confidence), np.bincount(true[true == given])
    line, counts = np.argsort(cells, kind="stable"), np.bincount(cells, minlength=5 * BANDS)
    census = Census(np.zeros(5), np.bincount(given) / 20_000)
    exact = np.r_[
        hits.sum() / 20_000, hits / np.bincount(given), hits / np.bincount(true), np.bincount(true) / 20_000
    ]
    found = []
    for _ in range(200):
        ranks, strata, sizes = draw_ranks(counts, 300, rng)
        rows, sample = pooled([Audit(line[ranks], strata, sizes, 20_000)], line[ranks])
        score = Score(np.arange(5), true[rows], given[rows], sample, census)
        estimates = score.estimate, score._precision, score._recall, score._shares
        found.append(np.column_stack([[each.value, each.low, each.high] for each in estimates]))
    value, low, high = np.transpose(found, (1, 0, 2))
    assert ((low <= exact) & (exact <= high)).mean(axis=0).min() > 0.9
    np.testing.assert_allclose(
        value.mean(axis=0)[[0, *range(11, 16)]], exact[[0, *range(11, 16)]], atol=0.005
    )
    assert (high - low)[:, 0].mean() < 2 * 1.96 * np.sqrt(exact[0] * (1 - exact[0]) / 300)


@pytest.mark.parametrize("seed", range(20))
def test_every_row_has_a_stratum_and_none_is_drawn_twice(seed):
    rng = np.random.default_rng(seed)
    counts = rng.geometric(0.3, 3 * BANDS) * (rng.random(3 * BANDS) < 0.2) + (np.arange(3 * BANDS) == seed)
    n = rng.integers(2, 60)
    ranks, strata, sizes = draw_ranks(counts, n, rng)
    assert len(set(ranks)) == min(n, counts.sum())
    assert sizes.sum() == counts.sum()
    np.testing.assert_array_equal(np.searchsorted(sizes.cumsum(), ranks, side="right"), strata)


def test_an_audit_of_every_row_gives_the_exact_figures(model):
    rows = model.audit(1400)
    assert len(set(rows)) == 1400
    assert (y[rows] == -1).all()
    result, right = model.evaluate(labels_of(rows)), model.transduction_ == truth
    assert result.accuracy == pytest.approx(right.mean(), abs=0.01)
    np.testing.assert_allclose(result.shares["share"], 0.25, atol=0.01)
    np.testing.assert_allclose(result.recall["recall"], np.bincount(truth, right) / 375, atol=0.02)
    assert list(result.shares) == ["share", "low", "high"]
    assert list(result.precision.index) == list(model.classes_)
    assert "from the audit" in str(result)


def test_the_rows_are_classified_once_for_each_set_of_labels(model, tmp_path):
    results = model._fitted.results
    model.audit(20), model.suggest(5), model.save(tmp_path / "model.zarr")
    assert model._fitted.results is results
    assert model.relabel(y)._fitted.results is not results


def test_an_audit_holds_after_relabelling_saving_and_loading(model, tmp_path):
    audits = [model.audit(150, random_state=seed) for seed in range(8)]
    model.save(tmp_path / "model.zarr")
    others = np.setdiff1d(np.arange(1500), np.concatenate(audits))
    model = load(tmp_path / "model.zarr").relabel(labels_of(others[:8]) | labels_of(others[-40:]))
    results = [model.evaluate(labels_of(rows)) for rows in audits]
    assert {result.basis for result in results} == {"audited rows"}
    assert np.mean([each.accuracy for each in results]) == pytest.approx(
        (model.transduction_ == truth).mean(), abs=0.025
    )


def test_the_same_seed_draws_the_same_rows_in_any_chunks_and_no_seed_draws_new_ones(model):
    chunked = HiDeGL().fit(da.from_array(X, (170, 3)), y)
    np.testing.assert_array_equal(chunked.audit(50, random_state=1), model.audit(50, random_state=1))
    assert set(model.audit(50)) != set(model.audit(50))


def test_two_audits_pool_and_half_of_one_still_serves(model):
    first, second = model.audit(100), model.audit(100)
    one, both = model.evaluate(labels_of(first)), model.evaluate(labels_of(np.r_[first, second]))
    with pytest.warns(UserWarning, match="50 of the audit's 100 rows have no class"):
        half = model.evaluate(labels_of(first[:50]))
    assert half.basis == both.basis == "audited rows"
    assert np.ptp(both.interval) < np.ptp(one.interval) < np.ptp(half.interval)


def test_learning_from_an_audit_is_reported_and_suggest_avoids_its_rows(model):
    rows = model.audit(600)
    assert not set(model.suggest(50)) & set(rows)
    model.relabel(labels_of(np.r_[np.flatnonzero(y >= 0), rows[:7]]))
    assert any("learnt from 7" in note for note in model.evaluate(labels_of(rows), warn=False).notes)


def test_other_test_labels_give_no_interval_for_the_shares(model):
    model.audit(100)
    result = model.evaluate(labels_of(range(1000, 1200)))
    assert result.basis == "test labels"
    np.testing.assert_allclose(result.shares["share"], np.bincount(model.transduction_) / 1500)
    assert result.shares["low"].isna().all()


def test_a_class_that_only_the_audit_finds_gets_its_share():
    model = HiDeGL().fit(X, np.where(y == 3, -1, y))
    shares = model.evaluate(labels_of(model.audit(300)), warn=False).shares
    assert shares.loc[3, "low"] < 0.25 < shares.loc[3, "high"]
    assert shares["share"].sum() == pytest.approx(1)


def test_rows_come_with_ids_and_have_features():
    frame = pd.DataFrame(X[:60], index=pd.Index([f"r{row}" for row in range(60)], name="id"))
    frame.iloc[50:] = np.nan
    rows = HiDeGL().fit(frame, {"r0": "a", "r1": "b"}).audit(100)
    assert sorted(rows) == list(range(2, 50))
    assert list(rows.ids) == [f"r{row}" for row in rows]


def test_bad_requests_are_refused(model):
    with pytest.raises(InputError, match="n must be a whole number from 2 to"):
        model.audit(1)
    with pytest.raises(InputError, match="random_state"):
        model.audit(10, random_state="x")
    with pytest.raises(InputError, match="nothing to audit"):
        model.relabel(truth).audit()
