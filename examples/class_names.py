"""No labels at all: start from the embeddings of the classes' names, made as those of the rows were.

From a shell, the same job is
    hidegl label photos.npy --examples names.npy names.csv -o animals.csv
"""

import numpy as np
import pandas as pd

from hidegl_dask import HiDeGL

NAMES = ["cat", "dog", "horse"]


def make_up_inputs():
    """900 photos and three names. As with CLIP, the names lie far from every photo."""
    rng = np.random.default_rng(0)
    meanings = rng.normal(size=(3, 128))
    np.save("photos.npy", meanings[np.arange(900) % 3] + rng.normal(size=(900, 128)))
    np.save("names.npy", meanings + rng.normal(size=(3, 128)) + 3 * rng.normal(size=128))
    pd.DataFrame({"class": NAMES}).to_csv("names.csv", index_label="row")


make_up_inputs()
model = HiDeGL().fit("photos.npy", examples=(np.load("names.npy"), NAMES))
print(model.write("animals.csv", overwrite=True))
