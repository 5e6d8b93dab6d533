"""A real S3 server on loopback, reached with dummy keys from two worker processes."""

import io
import logging
import threading
from uuid import uuid4

import dask
import numpy as np
import pandas as pd
import pytest
import s3fs
import xarray as xr
import zarr
from moto.server import DomainDispatcherApplication, create_backend_app
from numpy.testing import assert_array_equal
from werkzeug.serving import make_server

from hidegl_dask.errors import InputError
from hidegl_dask.reading import Source, open_features, read_labels
from hidegl_dask.storage import location
from hidegl_dask.writing import check_target, open_model, save_model, write_result

X = np.random.default_rng(0).random((60, 4), np.float32)
KEY, SECRET = "DUMMYKEYID", "dummy-secret"


class Bucket:
    """Refuses the next so many requests of a method for a path, in a way that s3fs does not retry."""

    def __init__(self):
        self.faults, self._moto = {}, DomainDispatcherApplication(create_backend_app)
        self.server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        self.options = {"key": KEY, "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{self.server.port}"}
        self.fs = s3fs.S3FileSystem(**self.options, use_listings_cache=False)

    def _serve(self, environ, respond):
        for (method, ending), count in self.faults.items():
            if count and environ["REQUEST_METHOD"] == method and environ["PATH_INFO"].endswith(ending):
                self.faults[method, ending] -= 1
                respond("403 Forbidden", [])
                return [f"<Error><Code>AccessDenied</Code><Message>{KEY} may not</Message></Error>".encode()]
        return self._moto(environ, respond)

    def source(self, name):
        return Source(f"{self.url}/{name}", storage_options=self.options)


@pytest.fixture(scope="module")
def server():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        bucket = Bucket()
        threading.Thread(target=bucket.server.serve_forever, daemon=True).start()
        yield bucket
        bucket.server.shutdown()


@pytest.fixture
def s3(server, cluster, monkeypatch, caplog):
    def stay_local():
        import os

        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

    cluster.run(stay_local)
    caplog.set_level(logging.ERROR, "werkzeug")
    monkeypatch.setattr(location, "RETRY_PAUSES", (0, 0, 0))
    server.faults.clear()
    server.url = f"s3://{uuid4().hex}"
    server.fs.mkdir(server.url)
    return server


def upload(s3, name):
    if name.endswith(".zarr"):
        zarr.create_array(f"{s3.url}/{name}", data=X, chunks=(20, 4), storage_options=s3.options)
    elif name.endswith(".npy"):
        np.save(raw := io.BytesIO(), X)
        s3.fs.pipe_file(f"{s3.url}/{name}", raw.getvalue())
    else:
        for part in (2, 10):
            table = pd.DataFrame({"v": list(X[:30] if part == 2 else X[30:])})
            s3.fs.pipe_file(f"{s3.url}/{name}/part.{part}.parquet", table.to_parquet())
    return open_features(s3.source(name), block_bytes=480)


def results(features):
    def classify(rows):
        return {"label": (rows[:, 0] > 0.5).astype("int32"), "confidence": rows[:, 1], "novelty": rows[:, 2]}

    return features.index, list(map(dask.delayed(classify), features.blocks)), ["low", "high"]


@pytest.mark.parametrize(
    ("name", "part"), [("x.zarr", "c/1/0"), ("x", "part.10.parquet"), ("x.npy", "x.npy")]
)
def test_a_read_that_fails_once_is_tried_again(s3, name, part):
    features = upload(s3, name)
    s3.faults["GET", part] = 1
    assert_array_equal(np.vstack(dask.compute(*features.blocks)), X)
    assert s3.faults["GET", part] == 0


def test_a_read_that_keeps_failing_shows_no_credentials(s3, cluster):
    features = upload(s3, "x.zarr")
    s3.faults["GET", "c/1/0"] = 99
    with pytest.raises(InputError, match=r"Cannot read s3://\w+/x.zarr: .*may not") as error:
        dask.compute(*features.blocks)
    told = f"{error.getrepr(chain=True, style='native')} {cluster.get_worker_logs()} {features!r}"
    assert "Compute Failed" in told
    assert KEY not in told
    assert SECRET not in told


def test_labels_fingerprints_and_missing_chunks(s3):
    features = upload(s3, "x.zarr")
    s3.fs.pipe_file(f"{s3.url}/y.csv", b"row,class\n3,a\n40,b\n")
    assert read_labels(s3.source("y.csv"), features.index).rows.tolist() == [3, 40]
    before = features.fingerprint()
    opened = zarr.open_array(f"{s3.url}/x.zarr", storage_options=s3.options)
    assert open_features(opened, block_bytes=480).fingerprint() == before
    s3.fs.rm_file(f"{s3.url}/x.zarr/c/1/0")
    features = open_features(s3.source("x.zarr"), block_bytes=480)
    assert features.fingerprint() != before
    assert features.notes()[0].startswith("20 rows")


@pytest.mark.parametrize("name", ["out.zarr", "out.parquet", "out.csv"])
def test_a_result_is_written_and_replaced(s3, name):
    url, options = f"{s3.url}/{name}", {"storage_options": s3.options}
    write_result(url, *results(open_features(pd.DataFrame(X[:9], list("abcdefghi")))), **options)
    s3.faults["PUT", "confidence/c/0" if name == "out.zarr" else "part-0"] = 1
    write_result(url, *results(open_features(X)), overwrite=True, **options)
    result = {"zarr": xr.open_zarr, "parquet": pd.read_parquet, "csv": pd.read_csv}[name[4:]](url, **options)
    assert_array_equal(result["confidence"].astype(np.float32), X[:, 1])
    assert all(name in path and "/id/" not in path and "partial" not in path for path in s3.fs.find(s3.url))
    assert not any(SECRET.encode() in content for content in s3.fs.cat(s3.fs.find(s3.url)).values())


def test_a_commit_that_dies_leaves_nothing_that_opens(s3):
    url, options = f"{s3.url}/out.zarr", {"storage_options": s3.options}
    s3.faults["PUT", "/out.zarr/label/c/0"] = 99
    with pytest.raises(InputError, match="Cannot write"):
        write_result(url, *results(open_features(X)), **options)
    with pytest.raises((ValueError, KeyError, FileNotFoundError)):
        xr.open_zarr(url, **options)
    s3.faults.clear()
    write_result(url, *results(open_features(X)), **options)
    assert_array_equal(xr.open_zarr(url, **options)["novelty"], X[:, 2])


def test_a_model_is_saved_over_itself_without_credentials(s3):
    url = f"{s3.url}/model.zarr"
    save_model(url, {"round": 1}, batches=[dask.delayed(dict)(z=X)], storage_options=s3.options)
    loaded = open_model(url, s3.options)
    save_model(url, {"k": np.eye(2)}, batches=loaded.batches, overwrite=True, storage_options=s3.options)
    assert_array_equal(loaded.batches[0].compute()["z"], X)
    assert list(open_model(url, s3.options).state) == ["k"]
    assert not any(SECRET.encode() in content for content in s3.fs.cat(s3.fs.find(url)).values())


def test_bad_targets_are_refused_early(s3):
    features, options = upload(s3, "x.zarr"), {"overwrite": True, "storage_options": s3.options}
    with pytest.raises(InputError, match="one of the inputs"):
        check_target(f"{s3.url}/x.zarr/", inputs=[features.location], **options)
    with pytest.raises(InputError, match="never replaced"):
        check_target(f"{s3.url}/x.zarr", **options)
    with pytest.raises(InputError, match="bucket does not exist"):
        check_target("s3://no-such-bucket/out.zarr", **options)
