"""The memory of a run whose ids are far larger than its features: Parquet in, CSV out.

python -m benchmarks.long_ids [--rows N] [--group ROWS] [--only workers|threads]

Each row has 8 features and an id of 120 characters. The command runs on two workers of 600 MiB, and the
API in one process with no client. A run in which a worker is killed for its memory fails.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.speed.processes import HIDEGL, print_header, print_row, run

PREFIX = ("https://example.org/catalogue/" + "section/" * 11)[:112]
CLASSES = 5
COMMANDS = {
    "workers": [
        *HIDEGL,
        *["label", "x.parquet", "y.csv", "-o", "a.csv", "--workers", "2", "--memory-limit", "600MiB"],
    ],
    "threads": [
        sys.executable,
        "-c",
        "import hidegl_dask as h; h.HiDeGL().fit('x.parquet', 'y.csv').write('b.csv')",
    ],
}


def write_input(folder, rows, group):
    rng = np.random.default_rng(0)
    centres = 3 * rng.standard_normal((CLASSES, 8), np.float32)
    schema = pa.schema({"id": pa.string(), "v": pa.list_(pa.float32(), 8)})
    with pq.ParquetWriter(folder / "x.parquet", schema) as writer:
        for start in range(0, rows, group):
            numbers = np.arange(start, min(rows, start + group))
            X = centres[numbers % CLASSES] + rng.standard_normal((len(numbers), 8), np.float32)
            ids = pc.binary_join_element_wise(
                PREFIX, pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 8, "0"), ""
            )
            writer.write_table(
                pa.table([ids, pa.FixedSizeListArray.from_arrays(X.ravel(), 8)], schema=schema), group
            )
    lines = [f"{PREFIX}{row:08},{row % CLASSES}\n" for row in rng.choice(rows, 50, replace=False)]
    (folder / "y.csv").write_text("".join(["id,class\n", *lines]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--group", type=int, default=2**20, help="the rows in a row group")
    parser.add_argument("--only", choices=COMMANDS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_input(Path(folder), options.rows, options.group)
        print_header("Run on", "Seconds", "CPU seconds", "Peak MiB, all processes", "Peak MiB, driver")
        for name in [options.only] if options.only else COMMANDS:
            done = run(COMMANDS[name], cwd=folder)
            if "Restarting" in done.output:
                sys.exit(done.output)
            print_row(name, done.seconds, done.cpu_seconds, done.tree_mib, done.driver_mib)


if __name__ == "__main__":
    main()
