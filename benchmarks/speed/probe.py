"""What an owner of embeddings would write instead: logistic regression, streamed over all rows.

python -m benchmarks.speed.probe STORE.zarr LABELS.csv OUT.npy
"""

import sys

import dask.array as da
import numpy as np
import zarr
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

if __name__ == "__main__":
    store, labels, out = sys.argv[1:]
    rows, classes = np.loadtxt(labels, int, delimiter=",", skiprows=1).T
    model = LogisticRegression(C=30).fit(zarr.open_array(store).oindex[rows], classes)
    with threadpool_limits(1):
        np.save(out, da.from_zarr(store).map_blocks(model.predict, drop_axis=1, dtype=int).compute())
