"""Sparse features and atlases, from the input to the classes."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.preprocessing import normalize

from hidegl_dask import HiDeGL, Source, load
from hidegl_dask.errors import InputError

TYPES = np.array(["B", "NK", "T"])
TRUTH = TYPES[np.arange(450) % 3]


def make_atlas(n_genes):
    """Counts whose depth varies far more than their types do, with two annotated cells of each type."""
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 1.3, n_genes) * rng.lognormal(0, 0.7, (3, n_genes))
    rates = 600 * rates / rates.sum(axis=1, keepdims=True)
    counts = rng.poisson(rates[np.arange(450) % 3] * rng.lognormal(0, 0.8, (450, 1)))
    obs = pd.DataFrame({"cell_type": np.where(np.arange(450) < 6, TRUTH, "Unknown")}, dtype="category")
    genes = pd.DataFrame(index=[f"gene-{i}" for i in range(n_genes)])
    return anndata.AnnData(sparse.csr_matrix(counts), obs.set_axis([f"cell-{i}" for i in range(450)]), genes)


def fit(X):
    return HiDeGL(metric="counts").fit(X, Source("cell_type", no_label="Unknown"))


@pytest.fixture(scope="module")
def wide():
    atlas = make_atlas(3000)
    return atlas, fit(atlas)


def test_the_result_joins_onto_obs_and_goes_back_into_the_file(tmp_path):
    atlas, path = make_atlas(300), tmp_path / "atlas.h5ad"
    atlas.write_h5ad(path)
    model = fit(path)
    atlas = atlas[::-1].copy()
    atlas.obs = atlas.obs.join(model.to_frame())
    atlas.write_h5ad(path)
    obs = anndata.read_h5ad(path).obs
    assert list(obs) == ["cell_type", "label", "confidence", "novelty"]
    assert np.mean(obs["label"] == TRUTH[::-1]) > 0.98
    assert_array_equal(obs["confidence"], np.asarray(model.confidence_)[::-1])


@pytest.mark.parametrize("n_genes", [300, 3000])
def test_dense_counts_give_the_classes_that_sparse_ones_do(n_genes):
    atlas = make_atlas(n_genes)
    from_sparse = fit(atlas).transduction_
    atlas.X = atlas.X.toarray()
    assert np.mean(fit(atlas).transduction_ == from_sparse) > 0.99
    assert np.mean(from_sparse == TRUTH) > 0.98


def test_predict_matches_genes_by_name_and_counts_the_missing(wide, tmp_path):
    atlas, model = wide
    model.save(tmp_path / "model")
    query = atlas[:, np.random.default_rng(0).permutation(3000)[:2700]]
    with pytest.warns(UserWarning, match="300 of the model's 3,000 are missing"):
        assert np.mean(load(tmp_path / "model").predict(query) == TRUTH) > 0.98


def test_normalised_rows_are_refused_by_a_model_of_counts(wide):
    atlas, model = wide
    with pytest.raises(InputError, match="normalised already"):
        model.predict((1e4 * normalize(atlas.X, "l1")).log1p())


def test_tfidf_with_100_000_columns():
    rng, topics = np.random.default_rng(0), np.arange(600) % 3
    words = np.c_[
        rng.integers(100_000, size=(600, 20)), 50 * topics[:, None] + rng.integers(50, size=(600, 15))
    ]
    X = sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(601) * 35), (600, 100_000))
    frame = HiDeGL().fit(normalize(X), dict(enumerate(topics[:6]))).to_frame()
    assert frame.index.name == "row" and np.mean(frame["label"] == topics) > 0.98
