"""Time `hidegl label` on a made-up atlas of raw counts, on two workers of 2 GiB.

python -m benchmarks.atlases [--cells 1000000] [--folder SCRATCH]

The atlas has 20,000 genes at 5% density, which is 8 GB of .h5ad for a million cells. Its 20 types come in
five families, the smallest is 1/70 of the largest, and each has ten annotated cells. `--folder` keeps it.
"""

import argparse
import tempfile
from pathlib import Path

import anndata
import h5py
import numba
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.speed.processes import HIDEGL, print_header, print_row, run
from benchmarks.workloads import draw

GENES, TYPES, FAMILIES = 20_000, 20, 5
DEPTH = 1280
CELLS_PER_WRITE = 20_000


def gene_pools(rng):
    """For each type, genes repeated in proportion to their expression."""

    def changes(count, share):
        return np.exp(1.2 * rng.normal(size=(count, GENES)) * (rng.random((count, GENES)) < share))

    rates = rng.lognormal(0, 1.8, GENES) * changes(FAMILIES, 0.05)[np.arange(TYPES) % FAMILIES]
    rates *= changes(TYPES, 0.03)
    return np.stack([rng.choice(GENES, 2**18, p=each / each.sum()) for each in rates]).astype(np.int16)


@numba.njit
def sequence(pools, types, depths, rng):
    """The parts of a CSR matrix in which cell i has depths[i] counts, drawn from its type's pool."""
    values, genes = np.empty(depths.sum() + 1, np.float32), np.empty(depths.sum() + 1, np.int32)
    starts, counts, at = np.zeros(len(types) + 1, np.int64), np.zeros(GENES, np.float32), 0
    for cell in range(len(types)):
        for _ in range(depths[cell]):
            counts[pools[types[cell], int(rng.random() * pools.shape[1])]] += 1
        for gene in range(GENES):
            values[at], genes[at] = counts[gene], gene
            at += counts[gene] > 0
        counts[:] = 0
        starts[cell + 1] = at
    return values[:at], genes[:at], starts


def write_atlas(path, n_cells):
    rng = np.random.default_rng(0)
    pools, shares = gene_pools(rng), 0.8 ** np.arange(TYPES)
    types = rng.choice(TYPES, n_cells, p=shares / shares.sum())
    names = np.array([f"type {code}" for code in range(TYPES)])
    annotated = np.isin(np.arange(n_cells), draw(types, 10, trial=0))
    columns = {"truth": names[types], "cell_type": np.where(annotated, names[types], "Unknown")}
    obs = pd.DataFrame(columns, [f"cell-{cell}" for cell in range(n_cells)], dtype="category")
    anndata.AnnData(obs=obs, var=pd.DataFrame(index=[f"gene-{gene}" for gene in range(GENES)])).write_h5ad(
        path
    )
    with h5py.File(path, "a") as file:
        empty = sparse.csr_array((0, GENES), dtype=np.float32)
        anndata.io.write_elem(file, "X", empty, dataset_kwargs={"indptr_dtype": np.int64, "chunks": (2**18,)})
        for some in np.array_split(types, -(-n_cells // CELLS_PER_WRITE)):
            parts = sequence(pools, some, rng.lognormal(np.log(DEPTH), 0.5, len(some)).astype(int), rng)
            anndata.io.sparse_dataset(file["X"]).append(sparse.csr_array(parts, (len(some), GENES)))


def measure(folder, n_cells):
    atlas, result = folder / f"atlas-{n_cells}.h5ad", folder / "types.parquet"
    if not atlas.exists():
        write_atlas(folder / "unfinished.h5ad", n_cells)
        (folder / "unfinished.h5ad").rename(atlas)
    labels = [f"{atlas}/obs/cell_type", "--no-label", "Unknown"]
    workers = ["--workers", 2, "--memory-limit", "2GiB"]
    done = run([*HIDEGL, "label", atlas, *labels, "-o", result, "--overwrite", *workers])
    with h5py.File(atlas) as file:
        truth, entries = np.asarray(anndata.io.read_elem(file["obs/truth"])), len(file["X/data"])
    right = pd.Series(pd.read_parquet(result)["label"].to_numpy(object) == truth)
    print_header("Cells", "Density, %", "Seconds", "CPU seconds", "Peak MiB", "Accuracy", "Balanced accuracy")
    accuracies = 100 * right.mean(), 100 * right.groupby(truth).mean().mean()
    density = 100 * entries / n_cells / GENES
    print_row(f"{n_cells:,}", density, done.seconds, done.cpu_seconds, done.tree_mib, *accuracies)
    print("\n" + ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in done.stages().items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=int, default=1_000_000)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(arguments.folder or Path(scratch), arguments.cells)
