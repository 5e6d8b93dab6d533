"""The same data gives the same rows, ids and labels wherever it lies, and what its own library reads.

Set HIDEGL_TEST_DRAWS to try more layouts of each format.
"""

import logging
import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import s3fs
import xarray as xr
import zarr
from moto.server import ThreadedMotoServer
from numpy.testing import assert_allclose
from read_back import by_position, ids, matrix

from hidegl_dask import InputError, Source
from hidegl_dask.reading import open_features

pytestmark = pytest.mark.filterwarnings("ignore")
N = 24


class Quiet(SimpleHTTPRequestHandler):
    """Python's own server serves no ranges, which shards need. Under /unlisted this one shows no folder."""

    def do_GET(self):
        if "Range" not in self.headers or "bare_matrix" not in self.path:
            return super().do_GET()
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        content = Path(self.translate_path(self.path)).read_bytes()
        self.send_response(206)
        self.end_headers()
        return self.wfile.write(content[int(first) : int(last) + 1] if first else content[-int(last) :])

    def log_message(self, *args):
        pass

    def list_directory(self, path):
        return self.send_error(404) if "unlisted" in self.path else super().list_directory(path)


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    """For a folder under `places.root`, the ways to name a path in it."""
    root = tmp_path_factory.mktemp("served")
    web = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=root))
    web.socket.listen(64)
    threading.Thread(target=web.serve_forever, daemon=True).start()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    (bucket := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    options = {
        "key": "a",
        "secret": "dummy",
        "endpoint_url": f"http://127.0.0.1:{bucket.get_host_and_port()[1]}",
    }

    def ways(folder):
        s3.put(str(folder), f"lab/{folder.name}", recursive=True)
        s3.put_file(shutil.make_archive(folder, "zip", folder), f"lab/{folder.name}.zip")
        return {
            "folder": lambda path: folder / path,
            "zip": lambda path: f"{folder}.zip/{path}",
            "s3": lambda path: Source(f"s3://lab/{folder.name}/{path}", storage_options=options),
            "zip on s3": lambda path: Source(f"s3://lab/{folder.name}.zip/{path}", storage_options=options),
            "http": lambda path: f"{ways.url}/{folder.name}/{path}",
        }

    ways.root, ways.url = root, f"http://127.0.0.1:{web.server_port}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        (s3 := s3fs.S3FileSystem(**options)).mkdir("lab", exist_ok=True)
        ways.s3 = s3
        yield ways
    web.shutdown()
    bucket.stop()


# Each writes a layout, and gives the paths of features and labels, then both as their library reads them.


def bare_matrix(folder, rng, rows, names, classes):
    chunks, version = (int(rng.integers(6, 30)), int(rng.integers(2, 5))), int(rng.choice([2, 3]))
    shards = (2 * chunks[0], chunks[1]) if version == 3 and rng.random() < 0.5 else None
    group = zarr.create_group(folder / "data", zarr_format=version)
    group.create_array("emb", data=rows.astype(rng.choice(["f4", ">f8", "i2"])), chunks=chunks, shards=shards)
    group.create_array("id", shape=N, dtype=str)[:] = names
    group["y"] = codes = np.where(pd.isna(classes), -1, classes == "T")
    return "data/emb", "data/y", pd.DataFrame(group["emb"][:].astype(float), names), codes


def cube(folder, rng, rows, names, classes):
    cover = np.where(pd.isna(classes), np.nan, 1 + (classes == "T")).reshape(4, 6)
    bands = np.where(rng.random(rows.shape) < 0.1, np.nan, rows).reshape(4, 6, -1)
    data = xr.Dataset(
        {"r": (("y", "x", "band"), bands), "cover": (("y", "x"), cover)}, {"x": np.arange(6) / 2}
    )
    packed = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 3, "_FillValue": -9999}
    encoding = {
        "r": packed if rng.random() < 0.5 else {"_FillValue": 1e20},
        "cover": {"dtype": "u1", "_FillValue": 255},
    }
    data.chunk(x=int(rng.integers(3, 7))).to_zarr(
        folder / "data", encoding=encoding, zarr_format=int(rng.choice([2, 3]))
    )
    opened = xr.open_zarr(folder / "data").load()
    return "data/r", "data/cover", opened["r"], opened["cover"]


def atlas(folder, rng, rows, names, classes):
    obs = pd.DataFrame({"kind": pd.Categorical(classes)}, names)
    group = zarr.create_group(folder / "data", zarr_format=int(rng.choice([2, 3]))).create_group("tables")
    anndata.io.write_elem(group, "cells", anndata.AnnData(obs=obs, obsm={"X_pca": rows}))
    opened = anndata.io.read_elem(group["cells"])
    return "data/tables/cells", "data/tables/cells/obs/kind", opened, opened.obs["kind"]


def parquet(folder, rng, rows, names, classes):
    table = pd.DataFrame({"v": list(rows)}) if rng.random() < 0.5 else pd.DataFrame(rows).add_prefix("f")
    table.index = pd.Index(names, name="id") if rng.random() < 0.5 else 3 * rng.permutation(N)
    (folder / "parts").mkdir()
    for name, part in zip(("0A.parquet", "10"), np.split(np.arange(N), [rng.integers(1, N)]), strict=True):
        table.iloc[part].to_parquet(folder / "parts" / name, row_group_size=int(rng.integers(5, 20)))
    pd.DataFrame({"id": table.index, "class": classes}).to_parquet(folder / "y.parquet")
    return "parts", "y.parquet", pd.read_parquet(folder / "parts"), pd.read_parquet(folder / "y.parquet")


def csv(folder, rng, rows, names, classes):
    separator = rng.choice(list(",;\t|"))
    pd.DataFrame(rows, pd.Index(names, name="id")).add_prefix("f").to_csv(folder / "x.csv", sep=separator)
    pd.DataFrame({"id": names, "class": classes}).to_csv(folder / "y.csv", sep=separator, index=False)
    return "x.csv", "y.csv", *(pd.read_csv(folder / name, sep=separator) for name in ("x.csv", "y.csv"))


def npy(folder, rng, rows, names, classes):
    np.save(folder / "x.npy", rows.astype(rng.choice(["f2", ">f4", "i1"])))
    np.save(folder / "y.npy", classes.astype(str))
    return "x.npy", "y.npy", np.load(folder / "x.npy"), np.load(folder / "y.npy")


def read(X, y):
    features = open_features(X, y, block_bytes=400)
    return matrix(features), features.index.ids and ids(features), by_position(y, features.index)


@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("HIDEGL_TEST_DRAWS", "1"))))
@pytest.mark.parametrize("write", [bare_matrix, cube, atlas, parquet, csv, npy])
def test_every_place_gives_what_the_formats_library_reads(places, write, seed):
    rng = np.random.default_rng([seed, len(write.__name__)])
    (folder := places.root / f"{write.__name__}-{seed}").mkdir()
    names = np.array([f"é{number:03}" for number in rng.permutation(N)], object)
    classes = rng.permutation(np.array(["B", "T"] * 3 + [None] * (N - 6)))
    X, y, *in_memory = write(folder, rng, 10 * rng.normal(size=(N, 4)), names, classes)
    rows, *expected = read(*in_memory)
    assert sorted(expected[1]) == np.flatnonzero(pd.notna(classes)).tolist()
    for place, name in places(folder).items():
        found, *rest = read(name(X), name(y))
        assert_allclose(found, rows, rtol=1e-6, err_msg=place)
        assert rest == expected, place


def test_a_store_on_a_server_that_lists_nothing_is_read_and_watched(places):
    folder, url = places.root / "unlisted", f"{places.url}/unlisted"
    rows = np.arange(24.0).reshape(12, 2)
    array = zarr.create_group(folder).create_array("emb", data=rows[:8], chunks=(4, 2))
    zarr.consolidate_metadata(folder)
    array.append(rows[8:])
    features = open_features(url)
    assert_allclose(matrix(features), rows)
    before = features.fingerprint()
    array[:4] = -rows[:4]
    assert open_features(url).fingerprint() != before
    features = open_features(url)
    shutil.rmtree(folder / "emb/c/1")
    with pytest.raises(InputError, match="gone missing"):
        matrix(features)
    assert open_features(url).notes()[0].startswith("4 rows")


def test_a_cube_is_found_by_its_name_where_nothing_lists_it(places):
    cube = xr.DataArray(np.ones((2, 3, 2)), {"band": ["r", "n"]}, ("y", "x", "band"), "dn")
    cube.to_zarr(places.root / "unlisted-cube", consolidated=False)
    assert open_features(f"{places.url}/unlisted-cube/dn").feature_names == ("r", "n")


def test_on_s3_a_stale_summary_and_a_folder_marker_are_ignored(places):
    folder, rows = places.root / "stale", np.arange(24.0).reshape(12, 2)
    array = zarr.create_group(folder / "store").create_array("emb", data=rows[:8], chunks=(4, 2))
    zarr.consolidate_metadata(folder / "store")
    array.append(rows[8:])
    (folder / "table").mkdir()
    pd.DataFrame(rows).to_parquet(folder / "table/000000_0")
    on_s3 = places(folder)["s3"]
    places.s3.call_s3("put_object", Bucket="lab", Key="stale/table/", Body=b"")
    for path in ("store", "store/emb", "table"):
        assert_allclose(matrix(open_features(on_s3(path))), rows)
