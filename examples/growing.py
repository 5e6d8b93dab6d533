"""A collection that grows: append a month's rows to a saved model, and label the class that they bring.

From a shell, the same job is
    hidegl append model.zarr february.npy
    hidegl suggest model.zarr -n 3 -o next.csv
    hidegl label january.npy labels.csv next.csv --model model.zarr -o classes.csv
"""

import numpy as np

from hidegl_dask import HiDeGL, load

# January has two kinds of row, and February has a third.
truth = np.r_[np.arange(2000) % 2, np.arange(300) % 3]
X = np.random.default_rng(0).normal(size=(len(truth), 5)) + 12 * np.eye(5)[truth]
np.save("january.npy", X[:2000])
np.save("february.npy", X[2000:])
labels = {row: truth[row] for row in range(10)}
HiDeGL().fit("january.npy", labels).save("model.zarr", overwrite=True)

model = load("model.zarr").append("february.npy")
labels |= {row: truth[row] for row in model.suggest(3)}
model.relabel(labels).save("model.zarr", overwrite=True)
print(model.write("classes.csv", overwrite=True))
