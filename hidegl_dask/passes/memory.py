"""What a job will need, checked against what the workers have before any long work starts."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
from dask.system import CPU_COUNT
from dask.utils import format_bytes

from hidegl_dask.errors import InputError
from hidegl_dask.maths.anchoring.graph import OVERLAPS_PER_ANCHOR
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.passes.anchoring import SEEDING_ROWS_PER_ANCHOR
from hidegl_dask.passes.batches import BATCH_BYTES
from hidegl_dask.passes.partition import BLOCK_BYTES
from hidegl_dask.passes.projecting import SAMPLE_CELLS
from hidegl_dask.passes.tasks import current_client

_LIBRARIES = 280 * 2**20
_BLOCKS_BEFORE_GROWTH = 2048
_MOST_GROWTH = 8


@dataclass(frozen=True)
class WorkerLimits:
    """The memory and threads of the smallest worker, or of this machine."""

    memory: int
    threads: int

    def block_bytes(self, growth: int = 1) -> int:
        """Only a small worker gets smaller blocks, so that results seldom depend on the cluster."""
        return min(growth * BLOCK_BYTES, max(2**20, self.memory // self.threads // 16))

    @property
    def load_bytes(self) -> int:
        """How much of a large stored chunk one task may hold, where the format allows a choice."""
        return min(2**30, self.memory // self.threads // 4)

    def require(
        self,
        task_bytes: int,
        n_rows: int,
        n_features: int,
        n_classes: int,
        settings: GraphSettings,
        rank: int,
    ) -> None:
        """Refuse a job whose largest step cannot fit. `rank` stands in for one that is to be chosen."""
        k = min(settings.anchor_count(n_rows), n_rows)
        rank = rank if settings.rank == "auto" else min(n_features, settings.rank or n_features)
        batch = min(BATCH_BYTES, 4 * n_rows * rank)
        links = k if settings.n_neighbors is None else 2 * OVERLAPS_PER_ANCHOR
        needs = {
            "Store the features in smaller chunks": self.threads * task_bytes,
            "Use fewer features": 16 * min(SAMPLE_CELLS, n_rows * n_features),
            "Lower n_anchors or n_components": max(
                12 * SEEDING_ROWS_PER_ANCHOR * k * rank, self.threads * (batch + 8 * k * rank), 64 * k * links
            ),
            "Lower n_anchors, or use fewer classes": 48 * k * n_classes,
        }
        remedy = max(needs, key=needs.__getitem__)
        if (need := _LIBRARIES + needs[remedy]) > 0.95 * self.memory:
            raise InputError(
                f"This job needs about {format_bytes(need)} in a process with {self.threads} thread(s), and "
                f"the limit is {format_bytes(self.memory)}.\n{remedy}, or raise the memory limit."
            )


def block_growth(n_blocks: int) -> int:
    """How much larger the blocks of a huge input should be. Otherwise the scheduler sets the pace."""
    return min(_MOST_GROWTH, -(-n_blocks // _BLOCKS_BEFORE_GROWTH))


@cache
def this_machine() -> WorkerLimits:
    return WorkerLimits(min([psutil.virtual_memory().total, *cgroup_limits()]), CPU_COUNT)


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """The memory limits of this process's control group and of those above it, as in a container or a job."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers == "" or "memory" in controllers.split(","):
                tree, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
                group = Path(path.lstrip("/"))
                for folder in (group, *group.parents):
                    with suppress(OSError, ValueError):  # No such file, or "max".
                        yield int((root / "sys/fs/cgroup" / tree / folder / file).read_text())


def worker_limits() -> WorkerLimits:
    """Wait for a cluster's first worker, if there is a cluster, and check it."""
    machine = this_machine()
    if (client := current_client()) is None:
        return machine
    from hidegl_dask.passes.health import check_cluster

    check_cluster(client)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    limits = [
        WorkerLimits(worker["memory_limit"] or machine.memory, worker["nthreads"]) for worker in workers
    ]
    return min(limits, key=lambda each: each.memory / each.threads, default=machine)
