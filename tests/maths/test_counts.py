import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_digits

from hidegl_dask.maths.features.counts import are_counts, are_logarithms, normalise, usual_depth

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(RNG.lognormal(-1.5, 1.8, 400) * RNG.lognormal(0, 0.5, (200, 1)))
PER_MILLION = 1e6 * COUNTS / COUNTS.sum(axis=1, keepdims=True)
KINDS = {
    "counts": (COUNTS, "counts"),
    "shallow counts": (RNG.poisson(0.3, (200, 60)), "counts"),
    "counts per million": (PER_MILLION, "counts"),
    "logarithms": (np.log1p(PER_MILLION / 100), "logarithms"),
    "scaled genes": (COUNTS - COUNTS.mean(axis=0), None),
    "pixels": (load_digits().data, None),
    "flags": (COUNTS.clip(max=1), None),
    "flags beside measures": (np.c_[COUNTS[:, :60].clip(max=1), RNG.integers(0, 999, (200, 9))], None),
    "genotypes": (COUNTS.clip(max=2), None),
    "a few columns": (COUNTS[:, :10], None),
    "zeros": (0 * COUNTS, None),
}


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("name", KINDS)
def test_counts_are_told_from_other_numbers(name, form):
    rows, kind = KINDS[name]
    assert (are_counts(form(rows)), are_logarithms(form(rows))) == (kind == "counts", kind == "logarithms")


def test_normalisation_is_the_usual_one_and_passes_over_missing_values():
    rows = COUNTS.astype(float)
    rows[::7, 3] = np.nan
    totals = np.nansum(rows, axis=1, keepdims=True)
    expected = np.log1p(rows / totals * np.median(totals))
    np.testing.assert_allclose(normalise(rows, usual_depth(rows)), expected, rtol=1e-5)
    sparse = csr_array(rows)
    np.testing.assert_allclose(normalise(sparse, usual_depth(sparse)).toarray(), expected, rtol=1e-5)
