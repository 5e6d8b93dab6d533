"""Writing beside the target, and taking its place only when everything is there."""

import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from hidegl_dask.errors import InputError
from hidegl_dask.storage.location import Location
from hidegl_dask.writing.target import unfinished_root


def put(file: Location, content: bytes) -> None:
    """Write one object atomically, so that a task which runs twice does no harm."""

    def write() -> None:
        if not file.is_local:
            file.fs.pipe_file(file.path, content)
            return
        temporary = Path(f"{file.url}.{uuid4().hex}.partial")
        temporary.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary.write_bytes(content)
            temporary.replace(file.url)
        finally:
            temporary.unlink(missing_ok=True)

    file.attempt(write, "write")


def remove(place: Location) -> None:
    if not place.is_local:
        for name in place.files():  # one by one, since `rm` takes brackets in a name for a pattern
            place.attempt(partial(place.fs.rm_file, (place / name).path), "remove")
    elif Path(place.url).is_dir():
        shutil.rmtree(place.url, ignore_errors=True)
    else:
        Path(place.url).unlink(missing_ok=True)


def check_shared(marker: Location, target: Location) -> None:
    """Called by a task before it writes: a worker with a disk of its own would write where no one looks."""
    if not marker.exists():
        raise InputError(
            f"A worker cannot see where {target} is being written, or another run has taken it over. "
            "Write to a folder that all workers share, or to an object store."
        )


class Staging:
    """A hidden folder beside the target. Tasks write into it, and `commit` moves one thing out."""

    def __init__(self, target: Location):
        self.target = target
        self._prefix = f".{Path(target.url).name}."
        self.folder = self._new_folder()

    def check(self) -> None:
        check_shared(self.folder / "open", self.target)

    def put(self, file: Location, content: bytes) -> None:
        """Write from a task. One that outlives a failed run must not bring the folder back."""
        self.check()
        try:
            put(file, content)
        finally:
            if file.is_local and not (self.folder / "open").exists():
                remove(self.folder)

    def commit(self, made: Location) -> None:
        self.check()
        move = self._rename if self.target.is_local else self._copy
        self.target.attempt(lambda: move(made), "write")

    def _rename(self, made: Location) -> None:
        target = Path(self.target.url)
        if target.exists():
            shutil.copymode(target, made.url)
        if target.is_dir():  # a folder cannot be replaced in one step; `discard` undoes half of this
            target.rename(Path(self.folder.url, "old"))
        Path(made.url).replace(target)

    def _copy(self, made: Location) -> None:
        """Object stores cannot rename. The store is marked unfinished until its root is copied, last."""
        fs, names = made.fs, made.files().keys()
        if "zarr.json" in names:
            put(self.target / "zarr.json", unfinished_root("result"))
            for name in self.target.files().keys() - names:
                fs.rm_file((self.target / name).path)
        with ThreadPoolExecutor(16) as pool:
            for batch in (names - {"zarr.json"}, names & {"zarr.json"}):
                list(pool.map(lambda name: fs.cp_file((made / name).path, (self.target / name).path), batch))

    def discard_stale(self) -> None:
        """Clear what killed runs left. A run that is still writing here will fail at its next check."""
        try:
            names = self.target.parent.children()
        except InputError:  # we may write here, but not list
            return
        for name in names:
            if (
                re.fullmatch(rf"{re.escape(self._prefix)}[0-9a-f]{{32}}\.partial", name)
                and name != self.folder.name
            ):
                self.discard(self.target.parent / name)

    def discard(self, folder: Location) -> None:
        if folder.is_local:
            old, doomed = Path(folder.url, "old"), self._new_folder()
            if old.exists() and not Path(self.target.url).exists():
                old.rename(self.target.url)
            with suppress(OSError):  # in one step, so that its owner cannot commit what is left of it
                Path(folder.url).rename(doomed.url)
                folder = doomed
        remove(folder / "open")
        remove(folder)

    def _new_folder(self) -> Location:
        return self.target.parent / f"{self._prefix}{uuid4().hex}.partial"


@contextmanager
def staged(target: Location) -> Iterator[Staging]:
    staging = Staging(target)
    try:
        put(staging.folder / "open", b"")  # first, so that of two runs at least one sees the other
        staging.discard_stale()
        yield staging
    finally:
        with suppress(InputError):  # the next run clears it, and the first error is the one to show
            staging.discard(staging.folder)
