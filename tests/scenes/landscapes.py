"""Made-up scenes: fields of a few classes under noise."""

import numpy as np
import xarray as xr

ROAD = 4


def field_classes(shape=(72, 96), side=24):
    lines, columns = np.indices(shape)
    return (lines // side + 2 * (columns // side)) % 4


def with_roads(truth):
    truth = truth.copy()
    truth[10], truth[:, 60] = ROAD, ROAD
    np.fill_diagonal(truth[5:], ROAD)
    return truth


def cube_of(truth, contrast=3.0, seed=0):
    """Six bands with unit noise. Classes lie `contrast` apart, and roads farther."""
    spectra = np.eye(5, 6) * contrast / np.sqrt(2) * np.array([1, 1, 1, 1, 2.5])[:, None]
    values = spectra[truth] + np.random.default_rng(seed).normal(size=(*truth.shape, 6))
    return xr.DataArray(values.astype(np.float32), dims=("y", "x", "band"))


def some_labels(truth, each=5):
    rng, flat = np.random.default_rng(0), truth.ravel()
    return {int(at): int(c) for c in np.unique(flat) for at in rng.choice(np.flatnonzero(flat == c), each)}
