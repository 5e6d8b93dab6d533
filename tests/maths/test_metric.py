import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.preprocessing import normalize

from benchmarks.workloads import three_moon
from hidegl_dask import HiDeGL
from hidegl_dask.maths.features.metric import choose_metric

rng = np.random.default_rng(0)
EMBEDDINGS = rng.normal(size=(600, 128)) * rng.uniform(0.5, 2, (600, 1)) + rng.normal(size=128)
COUNTS = rng.poisson(rng.gamma(0.3, 2, 300), (600, 300))
FAR_BLOBS = rng.normal(size=(600, 30)) + np.outer(np.arange(600) < 300, 1000 * np.eye(30)[0])
NOISY_PIXELS = load_digits().data[:1100] + rng.normal(0, 0.01, (1100, 64)) * (np.arange(1100) >= 900)[:, None]
TIGHT = rng.normal(size=(3, 128)).repeat(200, axis=0) + 0.5 * rng.normal(size=(600, 128))

CASES = {
    "embeddings": (EMBEDDINGS, "cosine"),
    "embeddings in bytes": ((EMBEDDINGS * 10).astype(np.int8), "cosine"),
    "embeddings of which some failed": (EMBEDDINGS * (np.arange(600) > 9)[:, None], "cosine"),
    "embeddings of three tight classes": (normalize(TIGHT), "cosine"),
    "tight classes far from the origin": (TIGHT + 100 * TIGHT[0], "euclidean"),
    "activations": (np.maximum(EMBEDDINGS, 0) * 20, "cosine"),
    "pixels": (load_digits().data.repeat(4, axis=1), "cosine"),
    "a few pixels": (load_digits().data, "euclidean"),
    "dead pixels with noise": (NOISY_PIXELS, "euclidean"),
    "counts": (COUNTS, "counts"),
    "sparse counts": (csr_array(COUNTS.astype(np.float32)), "counts"),
    "logarithms of counts": (np.log1p(COUNTS), "euclidean"),
    "flags, of which a row may have none": (rng.random((600, 160)) < 0.02, "euclidean"),
    "principal components": (rng.normal(size=(600, 50)) / np.arange(1, 51) ** 0.6, "euclidean"),
    "signal among noise": (three_moon()[0], "euclidean"),
    "groups far apart in one column": (FAR_BLOBS, "euclidean"),
    "wine": (load_wine().data, "standardized"),
    "cancer": (load_breast_cancer().data, "standardized"),
    "an income among scores": (rng.normal(size=(600, 20)) * np.r_[20_000, np.ones(19)], "standardized"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_metric_suits_the_kind_of_features(name):
    rows, metric = CASES[name]
    assert choose_metric(rows) == metric


def test_gaps_and_sentinels_do_not_change_the_choice():
    rows = rng.normal(size=(600, 5))
    rows[::7, 0], rows[::5, 1] = -9999, np.nan
    assert choose_metric(rows) == "euclidean"


def test_the_choice_is_shown_and_the_published_variants_make_none():
    X = load_wine().data
    assert HiDeGL().fit(X).chosen_["metric"] == "standardized"
    assert HiDeGL("L-accurate").fit(X).chosen_["metric"] == "euclidean"


@pytest.mark.parametrize("name", ["a few pixels", "pixels", "embeddings", "wine", "signal among noise"])
def test_a_few_wild_rows_do_not_change_the_choice(name):
    rows, metric = CASES[name]
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:400]].astype(float)
    rows[::100] = 1e6 * np.random.default_rng(1).normal(size=rows[::100].shape)
    assert choose_metric(rows) == metric


def test_the_dim_bands_of_spectra_are_not_another_unit():
    rng = np.random.default_rng(0)
    curves = rng.normal(size=(600, 3)) @ np.cos(np.outer([0, 1, 2], np.linspace(0, 3, 120)))
    spectra = (10 + curves + 0.05 * rng.normal(size=curves.shape)) * np.geomspace(500, 1, 120)
    assert choose_metric(spectra) == "euclidean"
    assert choose_metric(rng.permuted(spectra, axis=0) - spectra.mean(axis=0)) != "euclidean"
    assert choose_metric(np.c_[spectra, 1e5 * rng.normal(size=600)]) == "standardized"
