"""Embeddings in a Parquet folder, and labels from a spreadsheet: a class for every id, in one CSV file.

The folder may as well be s3://bucket/embeddings. From a shell, the same job is
    hidegl label embeddings labels.csv -o topics.csv
"""

from pathlib import Path

import numpy as np
import pandas as pd

from hidegl_dask import HiDeGL

TOPICS = np.array(["billing", "delivery", "returns"])


def make_up_inputs():
    """3,000 messages in twelve files, and six of them labelled."""
    rng = np.random.default_rng(0)
    topic = np.arange(3000) % 3
    vectors = rng.normal(size=(3, 32))[topic] + 0.5 * rng.normal(size=(3000, 32))
    messages = pd.DataFrame({"id": [f"{i:05}" for i in range(3000)], "embedding": list(vectors.astype("f4"))})
    Path("embeddings").mkdir(exist_ok=True)
    for part in range(12):
        messages[250 * part : 250 * (part + 1)].to_parquet(f"embeddings/part.{part}.parquet", index=False)
    labels = pd.DataFrame({"ID": messages["id"], "Class": TOPICS[topic]})[:6]
    labels.to_csv("labels.csv", sep=";", index=False, encoding="utf-8-sig")


make_up_inputs()
model = HiDeGL().fit("embeddings", "labels.csv")
print(model.write("topics.csv", overwrite=True))
