"""A file or folder, on this machine or an object store, whose credentials are never shown."""

import copy
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar
from urllib.parse import unquote

from hidegl_dask.errors import InputError

T = TypeVar("T")

RETRY_PAUSES = (0.2, 0.6, 1.8)
# How object stores say that a file has changed.
_STAMPS = ("size", "mtime", "ETag", "etag", "LastModified", "last_modified", "generation")
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*")


def without_credentials(text: str) -> str:
    """`text` without the passwords and query strings of its URLs."""
    return _URL_SECRETS.sub("", text) if "://" in text else text


class Location:
    """Not a dataclass: Dask would take it apart, and print the options of a task that fails."""

    def __init__(self, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None):
        url = os.fspath(path)
        url = unquote(url.removeprefix("file://")) if url.startswith("file://") else url
        self.is_local = "://" not in url
        # Workers have other working folders, and a link must compare equal to its target.
        self.url = os.path.realpath(Path(url).expanduser()) if self.is_local else url.rstrip("/")
        self.name = PurePosixPath(without_credentials(url)).name
        self._options = {} if self.is_local else {"use_listings_cache": False, **(storage_options or {})}

    def __repr__(self) -> str:
        return without_credentials(self.url)

    def __truediv__(self, name: str) -> "Location":
        return self._at(f"{self.url}/{name}") if name else self

    @property
    def parent(self) -> "Location":
        return self._at(str(Path(self.url).parent) if self.is_local else self.url.rpartition("/")[0])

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

    @property
    def is_in_archive(self) -> bool:
        return self.is_local and any(up.suffix == ".zip" and up.is_file() for up in Path(self.url).parents)

    def exists(self) -> bool:
        return self.attempt(lambda: self.fs.exists(self.path))

    def is_folder(self) -> bool:
        return self.attempt(lambda: self.fs.isdir(self.path))

    def open(self, mode: str = "rb") -> Any:
        # Readers here ask for just the bytes that they need; fsspec would read 50 MB ahead.
        return (
            Path(self.url).open(mode) if self.is_local else self.fs.open(self.path, mode, cache_type="none")
        )

    def read_bytes(self, start: int | None = None, stop: int | None = None) -> bytes:
        return self.attempt(lambda: self.fs.cat_file(self.path, start=start, end=stop))

    def children(self) -> list[str]:
        """The names directly inside this folder."""
        paths = self.attempt(lambda: self.fs.ls(self.path, detail=False)) if self.is_folder() else []
        return sorted(PurePosixPath(path).name for path in paths if path.rstrip("/") != self.path)

    def files(self) -> dict[str, str]:
        """Every file below, by relative path, with text that changes when it does. A lone file is ""."""
        if self.is_local and self.is_folder():
            return dict(sorted(self.attempt(lambda: list(_scan(self.url)))))
        found, start = self.attempt(lambda: self.fs.find(self.path, detail=True)), len(self.path) + 1
        return {path[start:]: " ".join(str(found[path].get(s)) for s in _STAMPS) for path in sorted(found)}

    def zarr_store(self, read_only: bool = True) -> Any:
        from zarr.storage import FsspecStore, LocalStore, ZipStore

        if not self.is_local:
            return FsspecStore.from_url(self.url, self._options, read_only=read_only)
        return ZipStore(self.url) if self.suffix == ".zip" else LocalStore(self.url, read_only=read_only)

    def attempt(self, action: Callable[[], T], verb: str = "read") -> T:
        """Run `action`, again if an object store fails it. A lasting failure is an InputError."""
        pauses = iter(() if self.is_local else RETRY_PAUSES)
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
        if isinstance(error, ImportError) and self.url.startswith(("s3://", "s3a://")):
            return "S3 needs s3fs. Install it with: pip install 'hidegl-dask[s3]'"
        text = without_credentials(" ".join(str(error).split()) or type(error).__name__)
        for secret in _secrets(self._options):
            text = text.replace(secret, "***")
        return text[:300]

    def _resolved(self) -> tuple[Any, str]:
        import fsspec

        if self.is_local:
            return fsspec.filesystem("file"), Path(self.url).as_posix()
        return fsspec.core.url_to_fs(self.url, **self._options)

    def _at(self, url: str) -> "Location":
        other = copy.copy(self)
        other.url, other.name = url, PurePosixPath(without_credentials(url)).name
        return other


def _scan(folder: str, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Several times as fast as fsspec, which matters for a store of tiny chunks."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                yield from _scan(entry.path, f"{prefix}{entry.name}/")
            else:  # a broken link is an error, and not a part that is quietly left out
                details = entry.stat()
                yield prefix + entry.name, f"{details.st_size} {details.st_mtime_ns}"


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and value and not re.search("endpoint|region", name):
            yield value
