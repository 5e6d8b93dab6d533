"""A file or folder on this machine, an object store or a web server, or in a zip on any of them."""

import copy
import io
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar
from urllib.parse import unquote

from hidegl_dask.errors import InputError

T = TypeVar("T")

RETRY_PAUSES = (0.2, 0.6, 1.8)
_S3 = ("s3://", "s3a://")
# Otherwise s3fs asks for each object's size before it reads it, and lists the folder for one that is missing.
_S3_OPTIONS = {"max_concurrency": 1}
# How zips, object stores and web servers say that a file has changed, from the surest down.
_VERSIONS = ("CRC", "ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "Last-Modified")
# In Azure's URLs, a name before the @ is the container, and no secret.
_CONTAINER = r"(?:(?<=abfs://)|(?<=abfss://)|(?<=wasbs://)|(?<=az://))[\w$-]+@"
_URL_SECRETS = re.compile(rf"(?<=://)(?!{_CONTAINER})[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*")


def without_credentials(text: str) -> str:
    """`text` without the passwords and query strings of its URLs."""
    return _URL_SECRETS.sub("", text) if "://" in text else text


class Location:
    """Never shows its credentials. Not a dataclass: Dask would print the options of a task that fails."""

    def __init__(self, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None):
        url = os.fspath(path)
        url = unquote(url.removeprefix("file://")) if url.startswith("file://") else url
        self.is_local = "://" not in url
        self.is_web = url.startswith(("http://", "https://"))
        # Workers have other working folders, and a link must compare equal to its target.
        self.url = os.path.realpath(Path(url).expanduser()) if self.is_local else url.rstrip("/")
        self.name = PurePosixPath(without_credentials(url)).name
        defaults = {"use_listings_cache": False, **(_S3_OPTIONS if url.startswith(_S3) else {})}
        self._options = {} if self.is_local else {**defaults, **(storage_options or {})}

    def __repr__(self) -> str:
        return without_credentials(self.url)

    def __truediv__(self, name: str) -> "Location":
        return self._at(f"{self.url}/{name}") if name else self

    @property
    def parent(self) -> "Location":
        return self._at(str(Path(self.url).parent) if self.is_local else self.url.rpartition("/")[0])

    def parents(self) -> Iterator["Location"]:
        """The folders above, nearest first, up to the bucket, host or zip."""
        if re.search(r"[^/][/\\][^/]", self.url.rpartition("://")[2]):
            yield self.parent
            yield from self.parent.parents()

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @property
    def fs(self) -> Any:
        return self._resolved()[0]

    @property
    def path(self) -> str:
        """The path as `fs` spells it."""
        return self._resolved()[1]

    def unzipped(self) -> "Location":
        """This place, seen from inside the zip if it is one or its path leads into one."""
        for place in (self, *self.parents()):
            if place.suffix == ".zip" and not place.is_folder() and place.exists():
                return Zipped(place, self.url.removeprefix(place.url))
        return self

    def exists(self) -> bool:
        return self.attempt(lambda: self.fs.exists(self.path))

    def holds(self, *names: str) -> bool:
        """Whether any of these is seen in this folder, where the user may have no right to look."""
        with suppress(Exception):
            return any(self.fs.exists((self / name).path) for name in names)
        return False

    def is_folder(self) -> bool:
        return self.attempt(lambda: self.fs.isdir(self.path))

    def size(self) -> int:
        return self.attempt(lambda: self.fs.size(self.path)) or 0

    def open(self, mode: str = "rb") -> Any:
        if self.is_local:
            return Path(self.url).open(mode)
        if self.is_web and len(start := self.fs.cat_file(self.path, 0, 1)) > 1:  # it serves no ranges
            return io.BytesIO(start)
        # Readers here ask for just the bytes that they need; fsspec would read 50 MB ahead.
        return self.fs.open(self.path, mode, cache_type="none")

    def read_bytes(self, start: int = 0, stop: int | None = None) -> bytes:
        if stop is None:
            return self.attempt(lambda: self.fs.cat_file(self.path))[start:]
        content = self.attempt(lambda: self.fs.cat_file(self.path, start=start, end=stop))
        return content[start:stop] if len(content) > stop - start else content

    def children(self) -> list[str]:
        """The names directly inside this folder."""
        paths = self.attempt(lambda: self.fs.ls(self.path, detail=False)) if self.is_folder() else []
        names = {PurePosixPath(path).name for path in paths if path.rstrip("/") != self.path}
        return sorted(unquote(name) for name in names if "?" not in name) if self.is_web else sorted(names)

    def files(self) -> dict[str, str]:
        """Every file below, by relative path, with text that changes when it does. A lone file is ""."""
        if self.is_local and self.is_folder():
            return dict(sorted(self.attempt(lambda: list(_scan(self.url)))))
        if self.is_local or self.is_web:
            return self.stamps(self._linked())
        found, start = self.attempt(lambda: self.fs.find(self.path, detail=True)), len(self.path)
        # An object whose name ends in a slash only marks a folder.
        return {p[start:].lstrip("/"): _stamp(found[p]) for p in sorted(found) if not p.endswith("/")}

    def stamps(self, names: Iterable[str]) -> dict[str, str]:
        """As `files`, for those of these names that exist."""

        def stamp(name: str) -> str | None:
            with suppress(FileNotFoundError):
                if self.is_local:
                    return _local_stamp(Path(self.url, name).stat())
                return _stamp(self.fs.info((self / name).path))
            return None

        names = list(names)
        found = self.attempt(lambda: self.map(stamp, names))
        return {name: version for name, version in zip(names, found, strict=True) if version}

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Small requests to this place, several at a time if it is far away."""
        if self.is_local:
            return list(map(function, items))
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(function, items))

    def zarr_store(self, read_only: bool = True) -> Any:
        from zarr.storage import FsspecStore, LocalStore

        if self.is_local:
            return LocalStore(self.url, read_only=read_only)
        return FsspecStore.from_url(self.url, self._options, read_only=read_only)

    def attempt(self, action: Callable[[], T], verb: str = "read") -> T:
        """Run `action`, again if an object store fails it. A lasting failure is an InputError."""
        pauses = iter(RETRY_PAUSES if "://" in self.url else ())
        while True:
            try:
                return action()
            except (InputError, MemoryError):
                raise
            except Exception as error:
                pause = None if isinstance(error, FileNotFoundError | ImportError) else next(pauses, None)
                if pause is None:
                    # The cause is dropped, since its text may hold credentials.
                    raise InputError(f"Cannot {verb} {self}: {self._explain(error)}") from None
            time.sleep(pause)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, FileNotFoundError):
            return "it is missing, or a worker cannot see it. Every worker must reach it at this same path."
        if isinstance(error, ImportError) and self.url.startswith(_S3):
            return "S3 needs s3fs. Install it with: pip install 'hidegl-dask[s3]'"
        text = without_credentials(" ".join(str(error).split()) or type(error).__name__)
        for secret in _secrets(self._options):
            text = text.replace(secret, "***")
        return text[:300]

    def _linked(self) -> list[str]:
        """The files that a web server's index pages lead to."""
        below = [f"{name}/{file}".rstrip("/") for name in self.children() for file in (self / name)._linked()]
        return below or [""]

    def _resolved(self) -> tuple[Any, str]:
        import fsspec

        if self.is_local:
            return fsspec.filesystem("file"), Path(self.url).as_posix()
        return fsspec.core.url_to_fs(self.url, **self._options)

    def _at(self, url: str) -> "Location":
        other = copy.copy(self)
        other.url, other.name = url, PurePosixPath(without_credentials(url)).name
        return other


class Zipped(Location):
    """A place in a zip. Where the zip only wraps one folder or file, the path may leave that out."""

    def __init__(self, archive: Location, inner: str):
        self.is_local = self.is_web = False
        self.url, self.name, self._options = archive.url, archive.name, archive._options
        self._archive, self._version, self._wrapper = archive, archive.stamps([""]).get(""), ""
        names = [name for name in self.children() if name not in ("__MACOSX", ".DS_Store")]
        is_wrapper = len(names) == 1 and names[0] not in ("zarr.json", ".zarray", ".zgroup")
        if is_wrapper and not f"{inner}/".startswith(f"/{names[0]}/"):
            self._wrapper = names[0]
        self.url += inner
        self.name = PurePosixPath(self.path).name or archive.name

    def parents(self) -> Iterator[Location]:
        return (place for place in super().parents() if len(place.url) >= len(self._archive.url))

    def zarr_store(self, read_only: bool = True) -> Any:
        from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
        from zarr.storage import FsspecStore

        archive = AsyncFileSystemWrapper(self.fs, asynchronous=True)
        # Older releases of fsspec raise KeyError for a file that the zip lacks.
        return FsspecStore(archive, True, self.path, allowed_exceptions=(FileNotFoundError, KeyError))

    def stamps(self, names: Iterable[str]) -> dict[str, str]:
        """A remote zip's table of contents is read once, so it speaks only for a zip that is as it was."""
        is_current = self._archive.is_local or self._archive.stamps([""]).get("") == self._version
        return super().stamps(names) if is_current else {}

    def _resolved(self) -> tuple[Any, str]:
        inner = f"{self._wrapper}{self.url.removeprefix(self._archive.url)}".strip("/")
        # Places in one version of a zip share its open file, but never across a fork.
        version = Path(self._archive.url).stat().st_ctime_ns if self._archive.is_local else self._version
        opened = _open_zips(self._archive.url, version, os.getpid())
        if not opened:
            from fsspec.implementations.zip import ZipFileSystem

            archive = ZipFileSystem(self._archive.open())
            archive.ls("")  # its first listing is not safe among threads
            opened.append(archive)
        return opened[0], inner


@lru_cache(4)
def _open_zips(*_key: Any) -> list[Any]:
    return []


class Snapshot:
    """The files at a location as they were when the run began."""

    def __init__(self, location: Location, stamps: dict[str, str] | None = None):
        self.location, self._time = location, time.time()
        self.stamps = location.files() if stamps is None else stamps

    def of(self, names: Iterable[str]) -> "Snapshot":
        """The part that one task needs."""
        part = copy.copy(self)
        part.stamps = {name: self.stamps[name] for name in names if name in self.stamps}
        return part

    def read(self, action: Callable[[], T], names: Iterable[str] | None = None) -> T:
        """Attempt `action`, which reads these files. If one has changed, that is the error to report."""
        try:
            return self.location.attempt(action)
        finally:
            self.check(names)

    def check(self, names: Iterable[str] | None = None) -> None:
        """Refuse what was read from these files if one has changed, appeared or vanished."""
        names = list(self.stamps if names is None else names)
        now = self.location.stamps(names)
        for name in names:
            before, after, file = self.stamps.get(name), now.get(name), self.location / name
            if before != after and not (before and after and self._is_copy(file, before, after)):
                raise InputError(
                    f"{file} has {'changed' if after else 'gone missing'} since the run began, or a worker "
                    "cannot see it. Run again when the input is complete and nothing writes to it."
                )

    def _is_copy(self, file: Location, before: str, after: str) -> bool:
        """A worker may have a copy of the input on its own disk: as large, but of another date."""
        is_as_large = before.split()[0] == after.split()[0]
        return file.is_local and is_as_large and Path(file.url).stat().st_ctime < self._time - 1


def _stamp(details: Mapping[str, Any]) -> str:
    return f"{details.get('size') or 0} {next((details[v] for v in _VERSIONS if details.get(v)), '')}"


def _local_stamp(details: os.stat_result) -> str:
    return f"{details.st_size} {details.st_mtime_ns}"


def _scan(folder: str, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Several times as fast as fsspec, which matters for a store of tiny chunks."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                yield from _scan(entry.path, f"{prefix}{entry.name}/")
            else:  # a broken link is an error, and not a part that is quietly left out
                yield prefix + entry.name, _local_stamp(entry.stat())


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and value and not re.search("endpoint|region", name):
            yield value
