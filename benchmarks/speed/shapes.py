"""Inputs of awkward shapes, each through `hidegl label`."""

from benchmarks.speed.processes import label, print_header, print_row
from benchmarks.speed.stores import curved, parser

MILLION = 1_000_000
SHAPES = {
    "plain": {"rows": MILLION, "features": 128},
    "100,000 labels": {"rows": MILLION, "features": 128, "per_class": 10_000},
    "4,096 features": {"rows": 200_000, "features": 4096},
    "2 features": {"rows": MILLION, "features": 2},
    "10-row chunks": {"rows": MILLION, "features": 128, "chunk_rows": 10},
    "one chunk": {"rows": MILLION, "features": 128, "chunk_rows": MILLION},
}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    given = options.parse_args()
    print_header("Shape", "Rows x features", "Seconds", "Accuracy", "Peak MiB", "Slowest stage")
    for name in given.shapes:
        done, correct = label(curved(given.scratch, **SHAPES[name]))
        slowest = "{}, {:.1f} s".format(*max(done.stages().items(), key=lambda stage: stage[1]))
        print_row(
            name,
            "{rows:,} x {features:,}".format(**SHAPES[name]),
            done.seconds,
            correct,
            done.tree_mib,
            slowest,
        )
