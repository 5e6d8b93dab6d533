"""Types for new cells from an annotated reference. A type that the reference lacks comes out as a group.

From a shell, the same job is
    hidegl label query.h5ad --examples reference.h5ad reference.h5ad/obs/cell_type -o types.csv
"""

import anndata
import numpy as np
import pandas as pd

from hidegl_dask import HiDeGL

TYPES = np.array(["alpha", "beta", "delta", "ductal"])


def make_up_inputs():
    """Two studies, each with its own bias and order of genes. Only the query has ductal cells."""
    rng = np.random.default_rng(0)
    rates, genes = rng.lognormal(-1, 1.2, (4, 300)), np.array([f"gene-{i}" for i in range(300)])
    for name, kind in {"reference": np.arange(600) % 3, "query": np.arange(800) % 4}.items():
        obs = pd.DataFrame({"cell_type": TYPES[kind]}, [f"{name}-{i}" for i in range(len(kind))])
        study = anndata.AnnData(
            rng.poisson(rates[kind] * rng.lognormal(0, 0.3, 300)), obs, pd.DataFrame(index=genes)
        )
        study[:, rng.permutation(300)].copy().write_h5ad(f"{name}.h5ad")


make_up_inputs()
model = HiDeGL().fit("query.h5ad", examples=("reference.h5ad", "cell_type"))
print(model.write("types.csv", overwrite=True))
