"""What may be written, and what may be replaced."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hidegl_dask.errors import InputError
from hidegl_dask.reading.scenes import require_geo
from hidegl_dask.storage.location import Location
from hidegl_dask.storage.source import Source, as_source, listed

FORMAT_VERSIONS = {"result": 1, "model": 3}
GEOTIFF_SUFFIXES = (".tif", ".tiff")
POINTS_SUFFIXES = (".gpkg", ".geojson")
RESULT_SUFFIXES = (".zarr", ".parquet", ".csv", *GEOTIFF_SUFFIXES)
_RESULT_HEADER = re.compile(rb"(row|id),(.*,)?label,confidence,novelty(,(label|confidence)_\d+)*\r?\n")

PathLike = str | os.PathLike[str]
Options = Mapping[str, Any] | None


def stamp(kind: str) -> dict[str, Any]:
    """The attributes by which a result or model is known to be ours."""
    return {"hidegl_format": kind, "hidegl_format_version": FORMAT_VERSIONS[kind]}


def unfinished_root(kind: str) -> bytes:
    """A zarr.json that no Zarr reader accepts, but that tells the next run whose folder this is."""
    return json.dumps(
        {"zarr_format": "unfinished", "attributes": {**stamp(kind), "unfinished": True}}
    ).encode()


def root_attributes(store: Location) -> dict[str, Any]:
    """The attributes of a Zarr v3 store; none if it is something else."""
    if not (store.is_folder() and (store / "zarr.json").exists()):
        return {}
    raw = (store / "zarr.json").read_bytes()
    try:
        return dict(json.loads(raw)["attributes"])
    except (ValueError, KeyError, TypeError):
        return {}


def check_target(
    path: PathLike,
    *,
    inputs: Iterable[PathLike | Source | None] = (),
    overwrite: bool = False,
    kind: str = "result",
    storage_options: Options = None,
) -> Location:
    """Refuse a path for a "result", "model" or "file" if writing there would fail or destroy anything."""
    target = Location(path, storage_options)
    if kind == "result" and target.suffix not in RESULT_SUFFIXES:
        raise InputError(f"The output {target} must end in .zarr, .parquet or .csv, or for a scene .tif.")
    if target.suffix in (*GEOTIFF_SUFFIXES, *POINTS_SUFFIXES):
        require_geo(f"Writing {target.name}")
    for source in map(as_source, inputs):
        if source.is_path:
            _check_apart(target, source.locate())
    _check_writable(target)
    if target.exists():
        is_store = kind == "model" or (kind == "result" and target.suffix == ".zarr")
        (_check_store if is_store else _check_file)(target, kind, overwrite)
    if kind == "result" and target.suffix in GEOTIFF_SUFFIXES:
        for file in filter(Location.exists, (beside(target, name) for name in ("confidence", "novelty"))):
            _check_file(file, kind, overwrite)
    return target


def beside(file: Location, name: str) -> Location:
    """map.confidence.tif, for map.tif."""
    stem, _, suffix = Path(file.url).name.rpartition(".")
    return file.parent / f"{stem}.{name}.{suffix}"


def _check_store(store: Location, kind: str, overwrite: bool) -> None:
    attributes = root_attributes(store)
    is_ours = attributes.get("hidegl_format") == kind
    if (is_ours and attributes.get("unfinished")) or (store.is_folder() and not _visible(store)):
        return
    _check_replaceable(store, overwrite, None if is_ours else f"is not a {kind} of HiDeGL's")
    written = {"zarr.json", *attributes.get("hidegl_contents", "").split("/")}
    if kind == "result" and (added := sorted(set(_visible(store)) - written)):
        raise InputError(f"{store} also holds {listed(added)}, which would be lost. Move that out.")


def _check_file(file: Location, kind: str, overwrite: bool) -> None:
    objection = None
    if file.is_folder() or (file.is_local and not Path(file.url).is_file()):
        objection = "is a folder or a device"
    elif kind == "result" and file.read_bytes(0, 1) and not _is_result(file):
        objection = "is not a result of HiDeGL's"
    elif kind == "file" and file.suffix in (".csv", *POINTS_SUFFIXES) and not _is_unfilled(file):
        objection = "holds labels or other data"
    _check_replaceable(file, overwrite, objection)


def _check_replaceable(target: Location, overwrite: bool, objection: str | None) -> None:
    if objection:
        raise InputError(f"{target} exists and {objection}, so it is never replaced. Choose another path.")
    if not overwrite:
        raise InputError(
            f"{target} exists. Replace it with --overwrite or overwrite=True, or choose another path."
        )


def _visible(folder: Location) -> list[str]:
    return [name for name in folder.children() if name != ".DS_Store" and not name.endswith(".partial")]


def _check_apart(target: Location, source: Location) -> None:
    ours, theirs = (f"{place}/".replace("s3a://", "s3://") for place in (target, source))
    both_exist = all(place.is_local and Path(place.url).exists() for place in (target, source))
    if ours == theirs or (both_exist and Path(target.url).samefile(source.url)):
        raise InputError(f"The output {target} is one of the inputs. Choose another path.")
    if theirs.startswith(ours) or ours.startswith(theirs):
        relation = "holds" if theirs.startswith(ours) else "lies inside"
        raise InputError(f"The output {target} {relation} the input {source}. Choose another path.")


def _check_writable(target: Location) -> None:
    if target.is_local:
        folder = next(filter(Path.exists, Path(target.parent.url, "any").parents))
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise InputError(f"Cannot write {target}: {folder} is not a folder that you may write to.")
        return

    def probe() -> None:
        trial = f"{target.path}.{os.urandom(4).hex()}.partial"
        try:
            target.fs.pipe_file(trial, b"")
        except FileNotFoundError:
            raise InputError(f"Cannot write {target}: its bucket does not exist.") from None
        target.fs.rm_file(trial)

    target.attempt(probe, "write")


def _is_unfilled(file: Location) -> bool:
    """Whether this is a table of rows to label, in which no one has typed a class yet."""
    if file.suffix in POINTS_SUFFIXES:
        from hidegl_dask.writing.points import is_unfilled

        return is_unfilled(file)
    lines = csv.DictReader(io.StringIO(file.read_bytes(0, 2**26).decode("utf-8-sig", "replace"), newline=""))
    with suppress(csv.Error):
        return all(line.get("class") == "" for line in lines)
    return False


def _is_result(file: Location) -> bool:
    if file.suffix == ".csv":
        return bool(_RESULT_HEADER.match(file.read_bytes(0, 2**16)))
    if file.suffix in GEOTIFF_SUFFIXES:
        from hidegl_dask.reading.raster_file import is_result

        return is_result(file)
    import pyarrow as pa
    import pyarrow.parquet as pq

    with file.attempt(file.open) as stream:
        try:
            return b"hidegl_format" in (pq.read_schema(stream).metadata or {})
        except pa.ArrowInvalid:
            return False
