"""Chunks of several MiB are decoded straight into their array."""

import numcodecs
import numpy as np
import pytest
import zarr
from read_back import matrix

from hidegl_dask import InputError
from hidegl_dask.reading import open_features

X = np.tile(np.arange(1024, dtype=np.float32), (1500, 1))


@pytest.mark.parametrize("codec", [None, numcodecs.Zstd(), numcodecs.Blosc(), numcodecs.GZip(1)])
def test_a_large_chunk_is_read_whole_or_refused(tmp_path, codec):
    zarr.create_array(tmp_path, data=X, chunks=(1024, 1024), zarr_format=2, compressors=codec)
    np.testing.assert_array_equal(matrix(open_features(tmp_path)), X)
    (tmp_path / "0.0").write_bytes(codec.encode(X[:1023]) if codec else X[:1023].tobytes())
    with pytest.raises(InputError, match="Cannot read"):
        matrix(open_features(tmp_path))
