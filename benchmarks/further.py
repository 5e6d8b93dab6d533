"""Build eight real data sets on which nothing was tuned, each as FOLDER/NAME.npz with `X` and `y`.

    apt-get install wordnet-base fortunes dataset-fashion-mnist r-cran-mlbench r-cran-kernlab
    pip install huggingface_hub onnxruntime rdata scanpy "tokenizers<1"
    python -m benchmarks.further FOLDER

Texts are embedded with all-MiniLM-L6-v2. Every label is that of the data's authors, whom `SETS` credits.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

MODEL = "Xenova/all-MiniLM-L6-v2"
SMALLEST_CLASS = 10
MIXED_FORTUNES = {"ascii-art", "cookie", "fortunes", "knghtbrd", "miscellaneous", "translate-me"}
"""These files have no one subject."""


def glosses(root):
    """Definitions of nouns and verbs by lexicographer file. WordNet 3.0, Princeton University."""
    files = (root / "usr/share/wordnet" / name for name in ("data.noun", "data.verb"))
    lines = [line for file in files for line in file.read_text().splitlines() if line[0].isdigit()]
    texts = [line.split(" | ")[1].split('; "')[0].strip() for line in lines]
    texts, y = _sample(texts, [line.split()[1] for line in lines], 6000)
    return embed(texts), y


def fortunes(root):
    """Short sayings by the file that holds them. The fortune-mod collection, from BSD and its editors."""
    files = [index.with_suffix("") for index in sorted((root / "usr/share/games/fortunes").glob("*.dat"))]
    sayings = [
        (" ".join(text.split()), file.name)
        for file in files
        if file.name not in MIXED_FORTUNES
        for text in file.read_text().split("\n%\n")
        if 20 <= len(text) <= 240
    ]
    texts, y = _sample(*zip(*sayings, strict=True), 6000)
    return embed(texts), y


def fashion(root):
    """Pixels of the test images of Fashion-MNIST. Xiao, Rasul and Vollgraf, Zalando Research, 2017 (MIT)."""
    folder = root / "usr/share/datasets/fashion-mnist"
    images, y = (
        np.frombuffer(gzip.decompress((folder / f"t10k-{name}-ubyte.gz").read_bytes()), "u1", offset=header)
        for name, header in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(len(y), -1), y


def satellite(root):
    """Landsat patches of 3 x 3 pixels in 4 bands, by soil and crop. A. Srinivasan, for Statlog (UCI)."""
    return _r_table(root, "mlbench", "Satellite")


def shuttle(root):
    """Nine sensors of a space shuttle, with one class near 80%. J. Catlett and NASA, for Statlog (UCI)."""
    return _sample(*_r_table(root, "mlbench", "Shuttle"), 20_000)


def dna(root):
    """Primate splice junctions as 180 bits. Towell, Noordewier and Shavlik, in Statlog's coding (UCI)."""
    return _r_table(root, "mlbench", "DNA")


def spam(root):
    """Frequencies and lengths in e-mails, in unlike units. Hopkins, Reeber, Forman and Suermondt (UCI)."""
    return _r_table(root, "kernlab", "spam")


def pbmc68k(root):
    """Log-normalised genes of 700 blood cells. Zheng and others, 10x Genomics, 2017, as cut by Scanpy."""
    import scanpy

    cells = scanpy.datasets.pbmc68k_reduced()
    return cells.raw.X.toarray(), cells.obs["bulk_labels"].to_numpy()


SETS = (glosses, fortunes, fashion, satellite, shuttle, dna, spam, pbmc68k)


def embed(texts):
    """Unit vectors: the mean over each text's tokens."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    network = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    vectors = np.empty((len(texts), 384))
    # Texts of like length share a batch, so that little of it is padding.
    for batch in np.array_split(np.argsort([len(text) for text in texts]), len(texts) // 32 + 1):
        tokens = tokenizer.encode_batch([texts[row] for row in batch])
        ids, mask = np.array([t.ids for t in tokens]), np.array([t.attention_mask for t in tokens])
        states = network.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        vectors[batch] = (states * mask[..., None]).sum(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _r_table(root, package, name):
    import rdata

    table = rdata.read_rda(root / f"usr/lib/R/site-library/{package}/data/{name}.rda")[name]
    return table.iloc[:, :-1].to_numpy().astype(float), table.iloc[:, -1].to_numpy()


def _sample(X, y, size):
    rows = np.random.default_rng(0).permutation(len(y))[:size]
    return np.array(X)[rows], np.array(y)[rows]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--root", type=Path, default="/", help="where the Debian packages are unpacked")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    credits = ["| Data | Rows x features | Classes | Source |", "|---|---|---|---|"]
    for build in SETS:
        X, y = build(arguments.root)
        _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        kept = sizes[codes] >= SMALLEST_CLASS
        X, (classes, y) = X[kept].astype(np.float32), np.unique(y[kept], return_inverse=True)
        np.savez_compressed(arguments.folder / build.__name__, X=X, y=y)
        credits.append(f"| {build.__name__} | {len(X):,} x {X.shape[1]} | {len(classes)} | {build.__doc__} |")
    print("\n".join(credits))


if __name__ == "__main__":
    main()
