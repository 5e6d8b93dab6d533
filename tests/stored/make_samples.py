"""Store samples of what the installed release writes: python make_samples.py FOLDER, then zip the folder."""

import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from hidegl_dask import AnchorGraph, HiDeGL, Source
from hidegl_dask.baselines import LGC

os.chdir(sys.argv[1])
rng = np.random.default_rng(0)
truth = np.arange(90) % 3
values = rng.normal(size=(90, 6)) + rng.normal(0, 1.5, (3, 6))[truth]
features = pd.DataFrame(values.round(2), [f"row-{row:02}" for row in range(90)], list("abcdef"))
features.rename_axis("id").to_csv("features.csv")
labels = {row: ["ant", "bee", "cat"][truth[row]] for row in range(9)}

models = {
    "default": HiDeGL(n_anchors=30, n_components=4),
    "published": HiDeGL("A-approx", metric="cosine", n_anchors=12, n_neighbors=None),
    "anchor-graph": AnchorGraph("lae", n_anchors=15),
}
objects = {name: model.fit("features.csv", labels) for name, model in models.items()}
objects["baseline"] = LGC(n_components=4).fit(features.to_numpy(), labels)
pd.DataFrame({name: np.asarray(model.predict("features.csv")) for name, model in objects.items()}).to_csv(
    "classes.csv", index=False
)
objects["no-labels"] = HiDeGL(n_anchors=10).fit("features.csv")
objects["unfitted"] = HiDeGL(n_anchors=7)
objects["suggestions"] = objects["default"].suggest(3)
objects["source"] = Source("features.csv", columns=["a", "b"])
objects["evaluation"] = HiDeGL(n_anchors=30).fit("features.csv", labels | {9: "dog"}).evaluate()
Path("evaluation.txt").write_text(str(objects["evaluation"]))
objects["summary"] = objects["default"].summary()
for name, stored in objects.items():
    with open(f"{name}.pickle", "wb") as file:  # noqa: PTH123
        pickle.dump(stored, file)

objects["default"].save("default-model.zarr")
objects["anchor-graph"].save("anchor-graph-model.zarr")
