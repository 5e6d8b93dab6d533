import numpy as np
import pytest
from scipy.sparse import csr_array

from hidegl_dask.errors import InputError
from hidegl_dask.maths.features.projection import fit_projection
from hidegl_dask.maths.features.scaling import METRICS

RNG = np.random.default_rng(0)
RATES = RNG.lognormal(-3, 1.2, 600) * RNG.lognormal(0, 1, (4, 600))
COUNTS = RNG.poisson(RATES[np.arange(400) % 4]).astype(np.float32)


def fitted(sample, metric, rank=3):
    return fit_projection(sample, metric, rank, np.random.default_rng(0))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("metric", METRICS)
def test_sparse_rows_are_projected_as_dense_ones_are(metric, form):
    rows = COUNTS[:60].copy()
    rows[0], rows[1], rows[2, 7], rows[3, 9], rows[10:20, :40] = 0, np.nan, np.inf, 500, np.nan
    projection = fitted(form(COUNTS), metric)
    dense, sparse = projection.apply(rows), projection.apply(csr_array(rows))
    assert not dense.present[1] and dense.present[2:].all()
    np.testing.assert_allclose(sparse.coordinates, dense.coordinates, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(sparse.discarded, dense.discarded, rtol=1e-3, atol=1e-4)


def test_a_column_with_a_large_offset_keeps_its_precision():
    rows = np.c_[COUNTS, 1e9 + np.arange(400) % 4]
    projection = fitted(rows, "euclidean")
    np.testing.assert_allclose(
        *(projection.apply(each).coordinates for each in (rows, csr_array(rows))), atol=1e-5
    )


def test_the_axes_of_a_sparse_sample_are_its_singular_vectors():
    exact = np.linalg.svd(COUNTS - COUNTS.mean(axis=0), full_matrices=False)[2][:3]
    found = fitted(csr_array(COUNTS), "euclidean").axes.principal
    np.testing.assert_allclose(np.abs(exact @ found), np.eye(3), atol=0.02)


def test_a_sparse_sample_of_two_distinct_rows_gives_finite_points():
    rows = csr_array(COUNTS[np.arange(30) % 2])
    points = fitted(rows, "counts", "auto").apply(rows).coordinates
    assert np.isfinite(points).all() and np.linalg.norm(points[0] - points[1]) > 1


def test_counts_and_their_logarithms_are_never_mixed():
    logarithms = np.log1p(100 * COUNTS / COUNTS.sum(axis=1, keepdims=True))
    with pytest.raises(InputError, match="normalised already"):
        fitted(COUNTS, "counts").apply(logarithms)
    with pytest.raises(InputError, match="raw counts, and the model"):
        fitted(logarithms, "cosine").apply(csr_array(COUNTS))
