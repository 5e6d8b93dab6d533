"""How much memory this process may use."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def machine_memory() -> int:
    return min([psutil.virtual_memory().total, *cgroup_limits()])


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
