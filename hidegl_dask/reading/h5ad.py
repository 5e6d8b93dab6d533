"""An .h5ad file, in the form of a Zarr store's nodes. No file stays open, so users may write to it again."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.reading.formats import h5ad_around
from hidegl_dask.reading.zarr_store import Node
from hidegl_dask.storage.location import Snapshot
from hidegl_dask.storage.source import Source

_TASK_BYTES = 2**22


@dataclass(frozen=True, eq=False)
class H5Node(Node):
    """`top` is the `Snapshot` of the file."""

    def __str__(self) -> str:
        return f"{self.root}{self.item.name}".rstrip("/")

    @property
    def is_group(self) -> bool:
        return not hasattr(self.item, "dtype")

    def get(self, path: str) -> "H5Node | None":
        item = self.item.get(path) if self.is_group else None
        return None if item is None else H5Node(item, self.top, self.root)

    @cached_property
    def members(self) -> dict[str, Node]:
        return {name: self[name] for name in self.item}

    @cached_property
    def stored(self) -> Any:
        return StoredDataset(self.top, self.item.name, self.item.shape, self.item.dtype)

    def lazy(self) -> Any:
        import dask.array as da

        shape, dtype = self.item.shape, self.item.dtype
        height = (self.item.chunks or (1,))[0]
        height *= max(1, _TASK_BYTES // (height * dtype.itemsize * max(1, int(np.prod(shape[1:])))))
        meta = np.empty((0,) * len(shape), dtype)
        return da.from_array(self.stored, (height, *shape[1:]), name=f"h5ad-{uuid4().hex}", meta=meta)


class StoredDataset:
    """An array of the file that can travel to a worker."""

    def __init__(self, snapshot: Snapshot, name: str, shape: tuple[int, ...], dtype: np.dtype):
        self.snapshot, self._name, self.shape, self.dtype, self.ndim = (
            snapshot,
            name,
            shape,
            dtype,
            len(shape),
        )

    def rows(self, start: int, stop: int) -> Callable[[], np.ndarray]:
        return partial(self.__getitem__, slice(start, stop))

    def __getitem__(self, selection: Any) -> np.ndarray:
        return _with_node(self.snapshot, self._name, lambda node: node.item[selection])

    def missing_chunks(self, feature_axes: tuple[int, ...]) -> list[str]:
        return []


def with_h5ad(source: Source, read: Callable[[Node, str], Any]) -> Any:
    """`read` of the atlas, and of the place within it that the path goes on to, such as "obs/cell_type"."""
    path = source.locate()
    file = h5ad_around(path) or path

    def checked(atlas: Node) -> Any:
        if not (obs := atlas.get("obs")) or "_index" not in obs.item.attrs:
            raise InputError(
                f"{file} is not in AnnData's present layout. Read it with anndata and save it again."
            )
        return read(atlas, path.url.removeprefix(file.url).strip("/"))

    return _with_node(Snapshot(file), "/", checked)


def later(node: Node, read: Callable[[Node], Any]) -> Callable[[], Any]:
    """`read(node)`, when any file of the node's may have been closed."""
    return (
        partial(_with_node, node.top, node.item.name, read)
        if isinstance(node, H5Node)
        else partial(read, node)
    )


def _with_node(snapshot: Snapshot, name: str, read: Callable[[Node], Any]) -> Any:
    import h5py

    file = snapshot.location

    def run() -> Any:
        with ExitStack() as stack:
            opened = file.url if file.is_local else stack.enter_context(file.open())
            return read(H5Node(stack.enter_context(h5py.File(opened, "r"))[name], snapshot, file))

    try:
        return file.attempt(run)
    finally:
        snapshot.check()
