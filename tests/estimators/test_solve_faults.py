"""A solve that cannot succeed ends at once, and says so."""

import numpy as np
import pytest
from samples import overlapping
from scipy.sparse import csr_array, eye_array

from hidegl_dask import HiDeGL, InputError
from hidegl_dask.maths.numerics import solvers
from hidegl_dask.passes import solving


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("setting", ["tree_weight", "tree_pull"])
def test_settings_that_overflow_are_named(setting):
    X, y, _ = overlapping()
    with pytest.raises(InputError, match=f"not finite.*{setting}"):
        HiDeGL("L-accurate", **{setting: 1e308}).fit(X, y)


def test_a_solve_stops_at_the_first_nan():
    products = []
    with pytest.raises(InputError, match="not finite"):
        solvers.solve_operator(lambda x: products.append(x) or x * np.nan, np.ones(3), np.ones((3, 1)), 1e-6)
    assert len(products) == 1


def test_a_solve_that_runs_out_of_steps_is_an_error(monkeypatch):
    monkeypatch.setattr(solvers, "_MAX_STEPS", 3)
    chain = csr_array(2 * eye_array(50) - eye_array(50, k=1) - eye_array(50, k=-1))
    with pytest.raises(InputError, match="did not converge"):
        solvers.solve(chain, np.ones((50, 1)), 1e-6)


def test_passes_that_run_out_are_told_of(monkeypatch):
    monkeypatch.setattr(solving, "_MAX_PASSES", 0)
    X, y, _ = overlapping()
    with pytest.warns(UserWarning, match="did not converge"):
        HiDeGL("L-accurate").fit(X, y)
