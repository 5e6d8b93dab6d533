import numpy as np
import pytest

from hidegl_dask.maths.anchoring.settings import MOST_ANCHORS, choose_anchor_count
from hidegl_dask.maths.features.pca import choose_rank, effective_dimension


def rank_of(rows):
    return choose_rank(np.linalg.eigvalsh(np.cov(rows.T))[::-1], len(rows))


def noise(rows, features):
    return np.random.default_rng(0).normal(size=(rows, features))


@pytest.mark.parametrize("signal", [1, 2, 9])
def test_white_noise_beside_a_clear_signal_is_dropped(signal):
    rows = noise(3000, 100)
    rows[:, :signal] *= 12
    assert rank_of(rows) == signal


def test_a_faint_signal_does_not_cost_the_other_components():
    rows = noise(3000, 100)
    rows[:, 0] *= 3
    assert rank_of(rows) == 100


def test_a_flat_spectrum_keeps_more_than_a_steep_one():
    places = np.arange(1, 401)
    assert 32 <= choose_rank(places**-1.2, 10_000) < 64 < choose_rank(places**-0.5, 10_000) <= 256


def test_a_few_features_are_all_kept():
    assert choose_rank(np.array([1e6, 1, 1e-3]), 1000) == 3


def test_constant_features_have_rank_one():
    assert choose_rank(np.zeros(50), 1000) == 1


@pytest.mark.parametrize("dimension", [1, 3, 20])
def test_effective_dimension_ignores_empty_directions_and_wild_rows(dimension):
    rows = np.hstack([noise(4000, dimension), np.zeros((4000, 5))]) + 7
    rows[:5] = 1e6
    assert effective_dimension(rows) == pytest.approx(dimension, rel=0.05)


def test_effective_dimension_of_sparse_bits_is_their_number():
    assert effective_dimension((noise(4000, 30) > 1).astype(float)) == pytest.approx(30, rel=0.1)


@pytest.mark.parametrize("n_rows", [1, 7, 300, 10_000, 10**9])
def test_anchor_count_grows_with_dimension_within_bounds(n_rows):
    counts = [choose_anchor_count(n_rows, 50, dimension) for dimension in (0, 2, 8, 30, np.inf)]
    assert counts == sorted(counts)
    assert counts[0] >= 1
    assert counts[-1] == min(n_rows, MOST_ANCHORS)


def test_wide_rows_get_fewer_anchors():
    counts = [choose_anchor_count(10**8, rank, 30) for rank in (50, 128, 4096)]
    assert counts == [
        MOST_ANCHORS,
        31_250,
        16_384,
    ]


def test_a_long_tail_of_unequal_noise_is_not_taken_for_signal():
    rng = np.random.default_rng(0)
    rows = noise(2000, 600) * rng.gamma(4, size=600) ** 0.5
    rows += (
        2 * rng.normal(size=(8, 600))[np.arange(2000) % 8] * 0.8 ** np.arange(8)[np.arange(2000) % 8, None]
    )
    assert 7 <= rank_of(rows) <= 40
