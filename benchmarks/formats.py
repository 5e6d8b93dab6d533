"""Time `hidegl label` on the same rows in each format, against plain Zarr in and out.

python -m benchmarks.formats [--rows N | --store FEATURES.zarr] [--folder SCRATCH] [--only NAME ...]

The rows are made-up embeddings, or those of `--store`. Every run is a new process, imports included.
The cube is read without spatial context, so that only the formats differ.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xarray as xr
import zarr

from benchmarks.speed.processes import HIDEGL, print_header, print_row, run

CHUNK_ROWS = 32_768
CUBE_WIDTH = 1000


def embeddings(rows, features=128, classes=10):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, features), np.float32)
    X += 2 * rng.standard_normal((classes, features), np.float32)[np.arange(rows) % classes]
    return X


def ids(X):
    return np.char.add("item-", np.arange(len(X)).astype(str)).astype(object)


def write_zarr(path, X, **layout):
    zarr.create_array(path, data=X, **{"chunks": (CHUNK_ROWS, X.shape[1]), **layout})


def write_zip(path, X):
    with zarr.storage.ZipStore(path, mode="w") as store:
        write_zarr(store, X)


def write_vectors(path, X, row_group_size=CHUNK_ROWS):
    vectors = pa.ListArray.from_arrays(np.arange(0, X.size + 1, X.shape[1]), X.ravel())
    pq.write_table(pa.table({"id": ids(X), "embedding": vectors}), path, row_group_size=row_group_size)


def write_columns(path, X):
    path.mkdir()
    for part, start in enumerate(range(0, len(X), CHUNK_ROWS)):
        frame = pd.DataFrame(X[start : start + CHUNK_ROWS]).add_prefix("f")
        frame.to_parquet(path / f"part.{part}.parquet", index=False)


def write_atlas(path, X):
    import anndata

    anndata.AnnData(obs=pd.DataFrame(index=ids(X)), obsm={"X_pca": X}).write_zarr(path)


def write_cube(path, X):
    cube = xr.DataArray(X.reshape(-1, CUBE_WIDTH, X.shape[1]), dims=("y", "x", "band"), name="bands")
    cube.transpose("band", "y", "x").chunk(y=250, x=250).to_zarr(path, consolidated=False)


# name: (the input, how it is written, what its labels go by, the suffix of the result)
CASES = {
    "Zarr": ("plain.zarr", write_zarr, "row", ".zarr"),
    "Zarr, Parquet result": ("plain.zarr", write_zarr, "row", ".parquet"),
    "Zarr, CSV result": ("plain.zarr", write_zarr, "row", ".csv"),
    "Zarr v2": ("v2.zarr", lambda path, X: write_zarr(path, X, zarr_format=2), "row", ".zarr"),
    "Zarr, sharded": (
        "sharded.zarr",
        lambda path, X: write_zarr(path, X, chunks=(2048, X.shape[1]), shards=(4 * CHUNK_ROWS, X.shape[1])),
        "row",
        ".zarr",
    ),
    "Zarr, 100-row chunks": (
        "tiny.zarr",
        lambda path, X: write_zarr(path, X, chunks=(100, X.shape[1])),
        "row",
        ".zarr",
    ),
    "Zarr, zipped": ("plain.zip", write_zip, "row", ".zarr"),
    "npy": ("plain.npy", np.save, "row", ".zarr"),
    "Parquet, list column": ("list.parquet", write_vectors, "id", ".parquet"),
    "Parquet, one row group": (
        "one.parquet",
        lambda path, X: write_vectors(path, X, len(X)),
        "id",
        ".parquet",
    ),
    "Parquet, folder of columns": ("columns", write_columns, "row", ".parquet"),
    "AnnData": ("atlas.zarr", write_atlas, "id", ".csv"),
    "Cube (band, y, x)": ("cube.zarr", write_cube, "row", ".zarr"),
}


def prepare(folder, names, store, rows):
    """Write the inputs that are not in `folder` yet."""
    missing = {file: write for file, write, _, _ in map(CASES.get, names) if not (folder / file).exists()}
    if missing:
        X = zarr.open_array(store)[:] if store else embeddings(rows)
        for file, write in missing.items():
            write(folder / file, X)
    for key, prefix in (("row", ""), ("id", "item-")):
        lines = [f"{prefix}{row},{row % 10}\n" for row in range(100)]
        (folder / f"by-{key}.csv").write_text("".join([f"{key},class\n", *lines]))


def label(folder, name):
    file, _, key, suffix = CASES[name]
    paths = folder / file, folder / f"by-{key}.csv", "-o", folder / f"result{suffix}"
    return run([*HIDEGL, "label", *paths, "--metric", "cosine", "--context", "none", "--overwrite"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="a multiple of 1,000")
    parser.add_argument("--store", help="take the rows from this Zarr array")
    parser.add_argument("--folder", type=Path, help="keep the inputs here, and reuse them")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="NAME")
    options = parser.parse_args()
    names = list(dict.fromkeys(["Zarr", *options.only]))
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        prepare(folder, names, options.store, options.rows)
        label(folder, "Zarr")  # compiles the kernels
        print_header("Format", "Seconds", "CPU seconds", "Against Zarr", "Peak MiB")
        runs = {}
        for name in names:
            done = runs[name] = label(folder, name)
            print_row(
                name,
                done.seconds,
                done.cpu_seconds,
                f"{done.cpu_seconds / runs['Zarr'].cpu_seconds:.2f}",
                done.tree_mib,
            )


if __name__ == "__main__":
    main()
