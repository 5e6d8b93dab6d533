"""A single-cell atlas of raw counts in .h5ad, with a few annotated cells: a type for every cell.

From a shell, the same job is
    hidegl label atlas.h5ad atlas.h5ad/obs/cell_type -o cell_types.parquet
"""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from hidegl_dask import HiDeGL

TYPES = np.array(["B cell", "monocyte", "NK cell", "T cell"])


def make_up_inputs():
    """2,000 cells with sparse counts of 500 genes, eight of them annotated."""
    rng = np.random.default_rng(0)
    kind = np.arange(2000) % 4
    counts = rng.poisson(rng.lognormal(-2, 1.2, (4, 500))[kind] * rng.lognormal(0, 0.4, (2000, 1)))
    annotations = pd.Categorical.from_codes(np.where(np.arange(2000) < 8, kind, -1), TYPES)
    obs = pd.DataFrame({"cell_type": annotations}, index=[f"cell-{i}" for i in range(2000)])
    anndata.AnnData(sparse.csr_matrix(counts), obs).write_h5ad("atlas.h5ad")


make_up_inputs()
model = HiDeGL().fit("atlas.h5ad", "cell_type")
print(model.write("cell_types.parquet", overwrite=True))

atlas = anndata.read_h5ad("atlas.h5ad")
atlas.obs = atlas.obs.join(model.to_frame())
print(atlas.obs.tail())
