import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from read_back import IDS, X, ids, matrix

from hidegl_dask.errors import InputError
from hidegl_dask.reading import Source, open_features, read_columns

WIDE = pd.DataFrame(X, columns=list("abcd"))
VECTORS = pd.DataFrame({"id": IDS, "year": 2020, "title": IDS + "!", "embedding": list(X)})


def as_parquet(frame, folder):
    frame.to_parquet(folder / "x.parquet", row_group_size=7)
    return folder / "x.parquet"


def as_csv(frame, folder):
    frame.to_csv(folder / "x.csv", index=frame.index.name is not None)
    return folder / "x.csv"


FORMS = {
    "pandas": lambda frame, _: frame,
    "dask": lambda frame, _: dd.from_map(lambda start: frame[start : start + 7], range(0, 70, 7)),
    "arrow": lambda frame, _: pa.table(frame),
    "parquet": as_parquet,
    "csv": as_csv,
}


@pytest.fixture(params=FORMS)
def table(request, tmp_path):
    with dd.dask.config.set({"dataframe.convert-string": False}):
        yield lambda frame, **options: Source(FORMS[request.param](frame, tmp_path), **options)


def test_numeric_columns_are_the_features(table):
    features = open_features(table(WIDE), block_bytes=320)
    assert_array_equal(matrix(features).astype(np.float32), X)
    assert (features.feature_names, features.index.ids, features.notes()) == (tuple("abcd"), None, [])


def test_ids_classes_and_text_are_not_features(table):
    features = open_features(table(WIDE.assign(ID=np.arange(60) + 100, label=1, note="hello")))
    assert features.feature_names == tuple("abcd")
    assert ids(features) == list(range(100, 160))
    assert features.notes() == ["Columns not used as features: label, note."]


def test_a_column_of_vectors_is_the_features(table):
    features = open_features(table(VECTORS), block_bytes=320)
    np.testing.assert_allclose(matrix(features), X, atol=1e-7)
    assert ids(features) == IDS.tolist()
    assert features.index.ids_of([41, 3]).tolist() == ["cell-41", "cell-3"]


def test_columns_and_ids_can_be_chosen(table):
    features = open_features(table(WIDE.assign(name=IDS), columns=["d", "a"], id_column="name"))
    assert_array_equal(matrix(features).astype(np.float32), X[:, [3, 0]])
    assert ids(features) == IDS.tolist()


def test_ids_keep_their_zeros(table):
    assert ids(open_features(table(WIDE[:3].assign(id=["007", "7", "NA"])))) == ["007", "7", "NA"]


def test_nulls_become_nan(table):
    frame = pd.DataFrame({"a": pd.array([1] * 59 + [None], "Int16"), "b": [-9999] + [2] * 59})
    assert_array_equal(matrix(open_features(table(frame, nodata=-9999)))[[0, -1]], [[1, np.nan], [np.nan, 2]])
    rows = matrix(open_features(table(VECTORS.assign(embedding=[None, *X[1:50], *[None] * 10]))))
    assert np.isnan(rows).all(axis=1).tolist() == [True] + [False] * 49 + [True] * 10


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (VECTORS.assign(other=list(X)), {}, "embedding, other. Choose one with --columns"),
        (VECTORS.assign(embedding=[*X[:59], X[0, :3]]), {}, "'embedding'"),
        (VECTORS, {"columns": ["title"]}, "'title' is not numeric"),
        (WIDE, {"columns": ["e"]}, "no column 'e'. It has: a, b, c, d"),
        (WIDE, {"id_column": "name"}, "no column 'name'"),
        (VECTORS[["id", "title"]], {}, "No column holds numbers"),
        (WIDE[:0], {}, "no rows|0 sample"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(table, frame, options, message):
    with pytest.raises(InputError, match=message):
        matrix(open_features(table(frame, **options)))


def test_a_series_of_vectors_is_a_table_of_one_column():
    features = open_features(VECTORS.set_index("id")["embedding"])
    assert_array_equal(matrix(features), X)
    assert ids(features) == IDS.tolist()


def test_the_index_of_a_frame_gives_the_ids(tmp_path):
    frame = WIDE.set_axis(pd.Index(IDS, name="barcode"))
    frame.rename_axis(None).to_csv(tmp_path / "x.csv")
    for given in (
        frame,
        as_parquet(frame, tmp_path),
        dd.from_pandas(frame, 3, sort=False),
        tmp_path / "x.csv",
    ):
        assert ids(open_features(given)) == IDS.tolist()


def test_parquet_parts_are_read_in_natural_order_on_a_cluster(tmp_path, cluster):
    for part in range(13):  # the last is empty
        VECTORS[5 * part : 5 * part + 5].to_parquet(tmp_path / f"part.{part}.parquet", index=False)
    for stray in ("_SUCCESS", ".part.0.parquet.crc", "README", "notes.md"):
        (tmp_path / stray).write_text("not Parquet")
    features = open_features(tmp_path, block_bytes=400)
    assert features.index.sizes == (25, 25, 10)
    assert_array_equal(matrix(features), X)
    assert ids(features) == IDS.tolist()
    assert read_columns(open_features(tmp_path), ["title"], [52, 3])["title"].tolist() == [
        "cell-52!",
        "cell-3!",
    ]


@pytest.mark.parametrize("kind", [pa.list_(pa.uint8(), 4), pa.large_list(pa.int16()), pa.list_(pa.float16())])
def test_parquet_vectors_of_any_list_type_stay_narrow(tmp_path, kind):
    values = np.abs(10 * X).astype(kind.value_type.to_pandas_dtype())
    pq.write_table(pa.table({"v": pa.array(list(values), kind)}), tmp_path / "x.parquet")
    rows = matrix(open_features(tmp_path / "x.parquet", block_bytes=100))
    assert_array_equal(rows, values, strict=True)


@pytest.mark.parametrize("frame", [VECTORS, WIDE])
def test_a_huge_row_group_gives_the_same_blocks_in_less_memory(tmp_path, monkeypatch, frame):
    monkeypatch.setattr("hidegl_dask.reading.features.parquet._BATCH_VALUES", 44)
    frame.to_parquet(tmp_path / "x.parquet")
    roomy, tight = (open_features(tmp_path / "x.parquet", block_bytes=128, load_bytes=n) for n in (960, 256))
    assert roomy.index.sizes == tight.index.sizes
    assert tight.task_bytes < roomy.task_bytes / 2
    assert_array_equal(matrix(tight), X)


def test_an_index_that_only_counts_each_part_is_neither_id_nor_feature(tmp_path):
    dd.from_pandas(WIDE, 3).reset_index(drop=True).to_parquet(tmp_path)
    features = open_features(tmp_path)
    assert (features.feature_names, features.index.ids) == (tuple("abcd"), None)


def test_damaged_or_mismatched_parquet_is_an_error(tmp_path):
    WIDE.to_parquet(tmp_path / "1.parquet")
    WIDE.drop(columns="c").to_parquet(tmp_path / "2.parquet")
    with pytest.raises(InputError, match="differ in the column 'c'"):
        open_features(tmp_path)
    (tmp_path / "2.parquet").write_bytes((tmp_path / "1.parquet").read_bytes()[:200])
    with pytest.raises(InputError, match=r"Cannot read .*2\.parquet"):
        open_features(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffa,b,c\r\n1.5,2,3\r\n4,,6\r\n",
        "a;b;c\n1,5;2;3\n4;NA;6",
        "a\tb\tc\n1.5\t2\t3\n\n4\t\t6\n\n",
        "Survey of 2024\n\na , b , c\n 1.5 , 2 , 3 \n4 , NA , 6\n",
        "Survey,,\n,,\na,b,c\n1.5,2,3\n4,,6\n,,\n",
        "a,b,c,\n1.5,2,3,\n4,,6,\n",
        "a,b,c\n1.5,2,3,\n4,,6,\n",
        "1.5,2,3\n4,nan,6\n",
        "1.5 2 3\n4 nan 6\n",
        "# a,b,c\n1.5,2,3\n4,nan,6\n",
        'note,a,b,c\n"two\nlines",1.5,2,3\none,4,,6\n',
        "0,1,2\n1.5,2,3\n4,,6\n",
        ",0,1,2\n0,1.5,2,3\n1,4,,6\n",
        '"a","b","c"\n"r1",1.5,2,3\n"r2",4,NA,6\n',
        "400,450,500\n1.5,2,3\n4,,6\n",
    ],
)
def test_a_csv_as_people_save_it_reads_as_the_clean_file(tmp_path, text):
    (tmp_path / "x.csv").write_bytes(text.encode())
    assert_array_equal(matrix(open_features(tmp_path / "x.csv")), [[1.5, 2, 3], [4, np.nan, 6]])


def test_a_csv_row_of_missing_values_keeps_its_place(tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n1,2\n,\n3,4\n")
    assert_array_equal(matrix(open_features(tmp_path / "x.csv")), [[1, 2], [np.nan, np.nan], [3, 4]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,oops\n5,6\n", "'b' holds 'oops' at line 3"),
        ("a,b\n1,20%\n3,40%\n", "'b' holds '20%' at line 2"),
        ("a,b\n1,2\n3,4\n3,4,5\n", "line 4 has more cells"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4 has fewer cells"),
        ('a,b\n"1,234",2\n"5,678",4\n', "fraction or thousands"),
        ("a,b\nm,kg\n1,2\n3,4\n", "'a' holds 'm' at line 2"),
        ("a,a\n1,2\n", "more than one column named a"),
        ("", "empty"),
    ],
)
def test_a_doubtful_csv_names_the_cause(tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        open_features(tmp_path / "x.csv")


def test_other_columns_of_a_csv_can_be_shown(tmp_path):
    path = as_csv(VECTORS, tmp_path)
    assert read_columns(open_features(path), ["title"], [9])["title"].tolist() == ["cell-9!"]
    with pytest.raises(InputError, match=r"no column 'url'. They have: id, year"):
        read_columns(open_features(path), ["url"], [9])


@pytest.mark.parametrize(("last", "n_rows"), [("Total,4,6", 2), ("total,5,1", 3), ("c,4,6", 3)])
def test_a_closing_total_is_not_a_row(tmp_path, last, n_rows):
    (tmp_path / "x.csv").write_text(f"id,u,v\na,1,2\nb,3,4\n{last}\n")
    assert open_features(tmp_path / "x.csv").index.n_rows == n_rows
