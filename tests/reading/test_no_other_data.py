"""A table's features are its features: never an index, the column beside them, or some of its files."""

import base64
import json
import tracemalloc

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from read_back import IDS, X, by_position, ids, matrix

from hidegl_dask import InputError, Source
from hidegl_dask.reading import open_features
from hidegl_dask.storage.row_index import keep_ids

WIDE = pd.DataFrame(X, columns=list("abcd"))
SHUFFLED = WIDE.sample(frac=1, random_state=0)


def forms(frame, folder):
    """In memory, in Parquet without pandas' metadata, and in CSV."""
    pq.write_table(pa.table(frame.reset_index(drop=True)).replace_schema_metadata(None), folder / "x.parquet")
    frame.to_csv(folder / "x.csv", index=False)
    return frame, folder / "x.parquet", folder / "x.csv"


@pytest.mark.parametrize(
    "name", ["index", "level_0", "__index_level_0__", "Unnamed: 0.1", "row_nr", "FID", "user_id"]
)
def test_an_index_that_became_a_column_is_not_a_feature(tmp_path, name):
    for table in forms(WIDE.assign(**{name: 50 * SHUFFLED.index}), tmp_path):
        assert open_features(table).feature_names == tuple("abcd")


def test_a_first_column_that_counts_the_rows_is_a_feature_only_on_request(tmp_path):
    for table in forms(WIDE.set_axis(pd.RangeIndex(1, 61, name="Nr")).reset_index(), tmp_path):
        assert open_features(table).feature_names == tuple("abcd")
        assert matrix(open_features(Source(table, columns=["Nr", "a"])))[-1, 0] == 60


def test_the_column_of_classes_and_an_empty_one_are_not_features(tmp_path):
    for table in forms(WIDE.assign(kind=[1, 2] * 30, note=None), tmp_path):
        assert open_features(table, Source(table, class_column="kind")).feature_names == tuple("abcd")


@pytest.mark.parametrize(
    "index",
    [
        SHUFFLED.index,
        pd.RangeIndex(1, 61, name="id"),
        pd.RangeIndex(5, 125, 2),
        pd.RangeIndex(60),
        np.arange(60),
    ],
)
def test_an_index_of_integers_names_the_rows_wherever_the_frame_is(tmp_path, index):
    frame = WIDE.set_axis(index)
    expected = None if list(index) == list(range(60)) else list(index)
    frame.to_parquet(tmp_path / "x.parquet", row_group_size=25)
    (lazy := dd.from_pandas(frame, 3, sort=False)).to_parquet(tmp_path / "parts")
    for table in (frame, lazy, tmp_path / "x.parquet", tmp_path / "parts"):
        features = open_features(table, block_bytes=160)
        assert (features.index.ids and ids(features)) == expected


def test_an_index_of_several_levels_or_a_range_is_a_key_in_parquet_too(tmp_path):
    frame = WIDE.set_axis(pd.MultiIndex.from_product([list("pqr"), range(20)]))
    frame.to_parquet(tmp_path / "x.parquet")
    features = open_features(tmp_path / "x.parquet")
    assert ids(features) == ids(open_features(frame))
    pd.DataFrame({"class": ["a", "b"]}, pd.RangeIndex(3, 9, 3, name="row")).to_parquet(tmp_path / "y.parquet")
    assert by_position(tmp_path / "y.parquet", features.index) == {3: "a", 6: "b"}


def test_fractions_stored_as_text_are_numbers(tmp_path):
    for table in forms(WIDE.astype({"a": str}), tmp_path):
        assert_array_equal(matrix(open_features(table)).astype("f4"), X)


CODED = {
    "printed": [str(row) for row in X.tolist()],
    "postgres": ["{" + ",".join(map(str, row)) + "}" for row in X],
    "spaced": [" ".join(map(str, row)) for row in X],
    "tensor": [f"tensor({row})" for row in X.tolist()],
    "scalars": [str(list(row)) for row in X],
    "bytes_listed": ["1,5,7,2,8,9,3,3"] * 60,
    "late": [None] * 59 + ["(0.1, 0.2)"],
    "clip": [np.tile(row, 32).tobytes() for row in X],
    "spark": [{"type": 1, "size": None, "indices": None, "values": row} for row in X.tolist()],
    "nested": [[row] for row in X.tolist()],
    "embedding": [row.tobytes() for row in X],
    "text_vector": [base64.b64encode(row.tobytes()).decode() for row in X],
    "features": [list(map(str, row)) for row in X],
}


@pytest.mark.parametrize("name", CODED)
def test_vectors_that_cannot_be_read_are_an_error(tmp_path, name):
    frame = pd.DataFrame({"n_tokens": np.arange(60) % 7, name: CODED[name]})
    frame.to_parquet(tmp_path / "x.parquet")
    for table in (tmp_path / "x.parquet", frame)[: 1 if name == "printed" else 2]:
        with pytest.raises(InputError, match=f"'{name}' holds vectors as text, bytes or records"):
            open_features(table)
        assert open_features(Source(table, columns="n_tokens")).n_features == 1


def test_other_text_bytes_and_records_are_only_left_out(tmp_path):
    others = {
        "title": "(1999) 3 films",
        "embedding_model": "all-MiniLM-L6-v2-int8",
        "image": [{"bytes": b"1"}] * 60,
    }
    WIDE.assign(**others, geometry=b"\x01", version="1.2.3").to_parquet(tmp_path / "x.parquet")
    assert open_features(tmp_path / "x.parquet").feature_names == tuple("abcd")


def test_no_data_is_compared_in_the_type_of_each_column(tmp_path):
    frame = pd.DataFrame({"a": np.float32([-9999.9, 1]), "b": [2, -9999.9]})
    for table in forms(frame, tmp_path):
        assert_array_equal(matrix(open_features(Source(table, nodata=-9999.9))), [[np.nan, 2], [1, np.nan]])


def test_a_tensor_column_and_ids_in_bytes(tmp_path):
    table = {"id": [name.encode() for name in IDS], "v": pa.FixedShapeTensorArray.from_numpy_ndarray(X)}
    pq.write_table(pa.table(table), tmp_path / "x.parquet")
    features = open_features(tmp_path / "x.parquet")
    assert_array_equal(matrix(features), X)
    assert ids(features) == IDS.tolist()


def test_ids_that_are_kept_count_as_memory_and_spill(monkeypatch):
    monkeypatch.setattr("hidegl_dask.passes.spilling.MEMORY_BYTES", 10_000)
    blocks = [dask.delayed(lambda: np.array([f"{i:0>9000}" for i in range(100)], object))() for _ in range(8)]
    keep_ids(blocks[:1])
    tracemalloc.start()
    kept = keep_ids(blocks)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 900_000
    assert kept[7].compute()[99] == f"{99:0>9000}"


def test_long_ids_make_smaller_blocks(tmp_path):
    pd.DataFrame({"id": [f"{i:0>9000}" for i in range(4000)], "a": 1.0}).to_parquet(tmp_path / "x.parquet")
    assert max(open_features(tmp_path / "x.parquet").index.sizes) * 9000 < 2**24


@pytest.mark.parametrize(
    "names",
    [
        ["00000009.parquet", "0000000A.parquet", "00000010.parquet"],
        ["20240101_bucket-00000", "part-0.snappy.parquet", "part-1.parquet.gzip"],
        ["_day=2/a.parquet", "_day=10/9.parquet", "_day=10/10.parquet"],
    ],
)
def test_every_part_of_a_folder_is_read_in_order(tmp_path, names):
    for name, start in zip(names, (0, 20, 40), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        WIDE[start : start + 20].to_parquet(tmp_path / name, index=False)
    assert_array_equal(matrix(open_features(tmp_path)), X)


def test_what_is_not_read_of_a_folder_is_named(tmp_path):
    for name in ("part-0.parquet", "_part-1.parquet"):
        WIDE.to_parquet(tmp_path / name)
    (tmp_path / "labels.csv").write_text("row,class")
    assert open_features(tmp_path).notes() == [
        "Files not read as parts of the table: labels.csv, _part-1.parquet."
    ]
    WIDE.to_csv(tmp_path / "part-2.csv")
    with pytest.raises(InputError, match=r"part-2\.csv is named like a part"):
        open_features(tmp_path)


def test_partitions_are_columns(tmp_path):
    WIDE.assign(year=[2020] * 30 + [2021] * 30).to_parquet(tmp_path / "x", partition_cols=["year"])
    pd.DataFrame({"row": [0, 1], "class": ["p q", "r/s"]}).to_parquet(
        tmp_path / "y", partition_cols=["class"]
    )
    features = open_features(tmp_path / "x")
    assert features.feature_names == tuple("abcd")
    assert by_position(tmp_path / "y", features.index) == {0: "p q", 1: "r/s"}
    assert (
        matrix(open_features(Source(tmp_path / "x", columns="year"))).ravel().tolist()
        == [2020] * 30 + [2021] * 30
    )


@pytest.mark.parametrize(
    ("log", "part", "given", "kind"),
    [
        ("_delta_log/0.json", "a.parquet", "", "Delta"),
        ("_delta_log/0.json", "year=1/a.parquet", "year=1", "Delta"),
        ("metadata/v1.metadata.json", "data/a.parquet", "", "Iceberg"),
        ("metadata/v1.metadata.json", "data/year=1/a.parquet", "data/year=1", "Iceberg"),
        (".hoodie/hoodie.properties", "a.parquet", "", "Hudi"),
    ],
)
def test_a_table_with_a_log_of_deletions_is_refused(tmp_path, log, part, given, kind):
    for name, content in ((log, json.dumps({}).encode()), (part, WIDE.to_parquet())):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"in {kind} format"):
        open_features(tmp_path / given)


def test_a_page_that_fails_its_checksum_is_an_error(tmp_path):
    path = tmp_path / "x.parquet"
    WIDE.to_parquet(path, compression=None, use_dictionary=False, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(X[:2, 0].tobytes(), bytes(8)))
    with pytest.raises(InputError, match=r"Cannot read .*CRC"):
        matrix(open_features(path))


@pytest.mark.parametrize(
    "titles", ["Plot,Measured,,,", "Plot,Bands,Bands,Bands,Bands", "Exported,2024,,,\n,Bands,,,"]
)
def test_the_header_lies_under_any_titles(tmp_path, titles):
    (tmp_path / "x.csv").write_text(f"{titles}\n" + WIDE.set_axis(IDS).to_csv(index_label="id"))
    features = open_features(tmp_path / "x.csv")
    assert (features.feature_names, ids(features)) == (tuple("abcd"), IDS.tolist())


@pytest.mark.parametrize(
    "text", ["0,5,10\n0.1,4.2,9.5\n9.9,5.5,0.3", "0,1,2\n3,1,2\n0,0,1", "400,450,500\n12,7,9\n10,9,3"]
)
def test_a_first_line_that_could_be_a_header_or_a_row_says_so(tmp_path, text):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(InputError, match="line 1 could be a header or a row"):
        open_features(tmp_path / "x.csv")
