"""Sparse matrices and .h5ad files, against what SciPy and anndata read."""

import anndata
import dask
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from read_back import by_position, ids
from scipy import sparse

from hidegl_dask.errors import InputError
from hidegl_dask.reading import Source, open_features, read_columns

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2")

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(RNG.lognormal(-2, 1, 40), (500, 40)).astype(np.int32) * (np.arange(500) > 70)[:, None]
CELLS = [f"cell-{i}" for i in range(500)]
GENES = [f"gene-{i}" for i in range(40)]
SMALL = {"block_bytes": 2**12, "load_bytes": 2**14}


def make_atlas(form=sparse.csr_matrix, **parts):
    types = pd.Categorical.from_codes(np.where(np.arange(500) < 4, np.arange(500) % 2, -1), ["B", "T"])
    return anndata.AnnData(
        form(COUNTS), pd.DataFrame({"type": types}, CELLS), pd.DataFrame(index=GENES), **parts
    )


def rows_of(features):
    blocks = dask.compute(*features.blocks)
    assert [block.shape for block in blocks] == [(size, features.n_features) for size in features.index.sizes]
    assert {isinstance(block, sparse.csr_array) for block in blocks} == {features.is_sparse}
    return np.vstack([block.toarray() if features.is_sparse else block for block in blocks])


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.dok_array])
def test_every_sparse_format_is_read_in_blocks(form):
    features = open_features(form(COUNTS), **SMALL)
    assert len(features.index.sizes) > 3 and features.index.in_memory
    assert_array_equal(rows_of(features), COUNTS)


def test_a_saved_or_lazy_sparse_matrix_is_read(tmp_path):
    sparse.save_npz(tmp_path / "words.npz", sparse.csc_array(COUNTS))
    assert_array_equal(rows_of(open_features(tmp_path / "words.npz")), COUNTS)
    lazy = da.from_array(COUNTS, (200, 15)).map_blocks(sparse.csr_matrix)
    assert_array_equal(rows_of(open_features(lazy)), COUNTS)


def test_repeated_entries_add_up_and_the_users_matrix_stays_as_it_was():
    matrix = sparse.csr_array(([1.0, 2, 4, -9], [2, 0, 2, 1], [0, 3, 4]), (2, 3))
    assert_array_equal(rows_of(open_features(Source(matrix, nodata=-9))), [[2, 0, 5], [0, np.nan, 0]])
    assert (matrix.data.tolist(), matrix.indices.tolist()) == ([1, 2, 4, -9], [2, 0, 2, 1])


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_matrix, np.asarray])
@pytest.mark.parametrize("place", ["memory", "h5ad", "gzip", "backed", "zarr", "url"])
def test_an_atlas_reads_the_same_from_everywhere(tmp_path, form, place):
    given = atlas = make_atlas(form)
    if place == "zarr":
        atlas.write_zarr(given := tmp_path / "atlas.zarr")
    elif place != "memory":
        atlas.write_h5ad(given := tmp_path / "atlas.h5ad", compression="gzip" if place == "gzip" else None)
        given = {
            "backed": lambda: anndata.read_h5ad(given, backed="r"),
            "url": lambda: f"local://{given}",
        }.get(place, lambda: given)()
    features = open_features(given, **SMALL)
    assert_array_equal(rows_of(features), COUNTS)
    assert (ids(features), list(features.feature_names)) == (CELLS, GENES)
    assert by_position("type", features.index) == {0: "B", 1: "T", 2: "B", 3: "T"}


def test_a_path_goes_on_into_the_file(tmp_path):
    atlas = make_atlas(layers={"twice": sparse.csr_matrix(2 * COUNTS)}, obsm={"X_pca": COUNTS[:, :3]})
    atlas.raw = atlas
    atlas[::-1, :20].copy().write_h5ad(path := tmp_path / "atlas.h5ad")
    assert_array_equal(rows_of(open_features(path)), COUNTS[::-1, :3])
    assert_array_equal(rows_of(open_features(path / "layers/twice")), 2 * COUNTS[::-1, :20])
    assert open_features(Source(path, key="raw/X")).feature_names == tuple(GENES)
    assert by_position(path / "obs/type", open_features(atlas).index) == {0: "B", 1: "T", 2: "B", 3: "T"}
    assert read_columns(open_features(path), ["type"], [499, 0])["type"].tolist() == ["B", None]
    with pytest.raises(InputError, match="neither a file nor one of the columns type"):
        by_position("kind", open_features(path).index)


def test_the_file_is_left_closed_and_a_change_is_noticed(tmp_path):
    make_atlas().write_h5ad(path := tmp_path / "atlas.h5ad")
    features = open_features(path)
    make_atlas()[:100].copy().write_h5ad(path)
    with pytest.raises(InputError, match="has changed"):
        rows_of(features)


def test_a_damaged_matrix_is_refused(tmp_path):
    make_atlas().write_h5ad(path := tmp_path / "atlas.h5ad")
    with h5py.File(path, "a") as file:
        file["X/indices"][5] = 40
    with pytest.raises(InputError, match="is damaged"):
        rows_of(open_features(path))


@pytest.mark.parametrize("form", [sparse.csr_matrix, np.asarray])
def test_genes_are_matched_by_name_and_missing_ones_are_counted(form):
    fitted = open_features(make_atlas()).schema
    features = open_features(make_atlas(form)[:, :2:-1], fitted=fitted, **SMALL)
    assert_array_equal(rows_of(features), np.where(np.arange(40) < 3, np.nan, COUNTS))
    assert features.n_filled == 3 and "3 of the model's 40 are missing" in " ".join(features.notes())
    with pytest.raises(InputError, match="Missing: gene-20"):
        open_features(make_atlas(form)[:, :20], fitted=fitted)
