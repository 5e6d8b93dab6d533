"""What a job will need, checked against what the workers have before any long work starts."""

from dataclasses import dataclass
from functools import cache

from dask.system import CPU_COUNT
from dask.utils import format_bytes

from hidegl_dask.errors import InputError
from hidegl_dask.maths.anchoring.graph import OVERLAPS_PER_ANCHOR
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.prior.columns import FEW_CLASSES
from hidegl_dask.passes import spilling
from hidegl_dask.passes.batches import BATCH_BYTES
from hidegl_dask.passes.machine import machine_memory
from hidegl_dask.passes.partition import BLOCK_BYTES
from hidegl_dask.passes.projecting import SAMPLE_CELLS, SAMPLE_ROWS
from hidegl_dask.passes.tasks import current_client

_WORKER_LIBRARIES = 220 * 2**20
_DRIVER_LIBRARIES = 300 * 2**20
_TILE_OF_SCORES = 24 * 2**20
_BLOCKS_BEFORE_GROWTH = 2048
_MOST_GROWTH = 8


@dataclass(frozen=True)
class Job:
    """The sizes that decide what a fit needs."""

    task_bytes: int
    """To load one block."""
    n_rows: int
    n_features: int
    n_classes: int
    settings: GraphSettings
    rank: int = 1
    """The least that it can be, until the sample has been seen."""


@dataclass(frozen=True)
class WorkerLimits:
    """The memory and threads of the smallest worker, or of this machine."""

    memory: int
    threads: int
    is_worker: bool = True
    """A worker spills rows to make room. Threads hold a fixed amount of them."""

    def block_bytes(self, growth: int = 1) -> int:
        """Only a small worker gets smaller blocks, so that results seldom depend on the cluster."""
        return min(growth * BLOCK_BYTES, max(2**20, self.memory // self.threads // 16))

    @property
    def load_bytes(self) -> int:
        """How much of a large stored chunk one task may hold, where the format allows a choice."""
        return min(2**30, self.memory // self.threads // 4)

    def require(self, job: Job) -> None:
        """Refuse a job whose largest step cannot fit."""
        need, remedy = self.peak(job)
        if need > 0.95 * self.memory:
            raise InputError(
                f"This job needs about {format_bytes(need)} in a process with {self.threads} thread(s), and "
                f"the limit is {format_bytes(self.memory)}.\n{remedy}, or raise the memory limit."
            )

    def peak(self, job: Job) -> tuple[int, str]:
        """The resident size of a process in its largest step, and what would lower it most.

        The factors count the copies that a step makes, and a test compares the outcome with real peaks.
        """
        settings, n = job.settings, job.n_rows
        rank = job.rank if settings.rank == "auto" else min(job.n_features, settings.rank or job.n_features)
        k = min(settings.anchor_count(n, rank, dimension=rank), n)
        # AGR solves a dense system.
        dense = 100 * k if settings.n_neighbors is None else 0 if settings.refine else 11 * k
        links = k * max(dense, 64 * OVERLAPS_PER_ANCHOR * (1 if settings.exact else 2))
        anchors = 48 * k * rank + (self.threads - 1) * (min(BATCH_BYTES, 4 * n * rank) + 8 * k * rank)
        scores = k * (128 * job.n_classes if settings.exact else 64 * min(job.n_classes, FEW_CLASSES))
        scores += self.threads * min(_TILE_OF_SCORES, 4 * n * job.n_classes)
        held = (
            0
            if self.is_worker
            else sum(min(spilling.MEMORY_BYTES, n * size) for size in (4 * rank, rank + 80))
        )

        on_anchors = (
            "Lower n_anchors, or use fewer classes"
            if scores > links + anchors
            else "Lower n_anchors or n_components"
        )
        needs = {
            "Store the features in smaller chunks": self.threads * job.task_bytes + held,
            "Use fewer features": 24 * min(SAMPLE_CELLS, min(n, SAMPLE_ROWS) * job.n_features),
            on_anchors: links + anchors + scores + held,
        }
        remedy = max(needs, key=needs.__getitem__)
        return (_WORKER_LIBRARIES if self.is_worker else _DRIVER_LIBRARIES) + needs[remedy], remedy


def block_growth(n_blocks: int) -> int:
    """How much larger the blocks of a huge input should be. Otherwise the scheduler sets the pace."""
    return min(_MOST_GROWTH, -(-n_blocks // _BLOCKS_BEFORE_GROWTH))


@cache
def this_machine() -> WorkerLimits:
    return WorkerLimits(machine_memory(), CPU_COUNT, is_worker=False)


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
