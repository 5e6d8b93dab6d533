import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from read_back import by_position
from sklearn.exceptions import DataConversionWarning

from hidegl_dask.errors import InputError
from hidegl_dask.reading import Source, open_features, read_labels
from hidegl_dask.writing import write_table

FRAME = pd.DataFrame({"a": np.arange(6.0)}, index=["007", "7", "x", "=y", "z", "NA"])
PLAIN = open_features(FRAME.to_numpy(), block_bytes=16).index
NAMED = open_features(FRAME, block_bytes=16).index
PETS = {0: "cat", 4: "dog"}


@pytest.fixture
def csv(tmp_path):
    def write(text, name="labels.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def test_classes_keep_their_values_whichever_chunk_they_are_in():
    labels = read_labels(da.from_array(np.array([7, -1, 300, -1, 90, -1]), 2), PLAIN)
    assert (labels.rows.tolist(), labels.codes.tolist()) == ([0, 2, 4], [0, 2, 1])
    assert labels.classes.tolist() == [7, 90, 300]


OBJECTS = np.array(["cat", -1, None, np.nan, "dog", ""], dtype=object)
LAZY = da.from_array(np.array(["cat", "-1", "skip", "-1", "-1", "dog", "-1"]), 2)


@pytest.mark.parametrize(
    "y",
    [
        OBJECTS,
        OBJECTS.tolist(),
        OBJECTS.astype(str),
        OBJECTS.astype("S"),
        LAZY[LAZY != "skip"],
        np.ma.array(["cat", "a", "a", "a", "dog", "a"], mask=[0, 1, 1, 1, 0, 1]),
        pd.Series(OBJECTS),
        pd.Series(["cat", None, None, None, "dog", None], dtype="string", index=[5, 4, 3, 2, 1, 0]),
        pd.Categorical(["cat", None, None, None, "dog", None]),
        dd.from_pandas(pd.Series(["cat", None, None, None, "dog", None]), 3),
        pd.Series(PETS),
        pd.DataFrame({"row": [4, 0, 1], "class": ["dog", "cat", None]}),
        {np.int64(4): "dog", 0: np.str_("cat"), 2: None},
    ],
)
def test_a_blank_is_never_a_third_class(y):
    assert by_position(y, PLAIN) == PETS


def test_whole_floats_are_integers_and_minus_one_is_a_class_in_a_mapping():
    assert read_labels([2.0, np.nan, -1, 5, 5, 5], PLAIN).classes.dtype == np.int64
    assert by_position({0: -1, 3: 1}, PLAIN) == {0: -1, 3: 1}


def test_a_column_vector_is_taken_with_scikit_learns_warning():
    with pytest.warns(DataConversionWarning):
        assert by_position(OBJECTS[:, None], PLAIN) == PETS


def test_series_and_mappings_are_joined_by_id(cluster):
    whole = pd.Series(OBJECTS, FRAME.index)
    for y in (
        {"z": "dog", "007": "cat"},
        pd.Series({"z": "dog", "007": "cat"}),
        whole[::-1],
        dd.from_pandas(pd.Series({"z": "dog", "7": None, "007": "cat"}), 2),
        pd.Series(OBJECTS),
    ):
        assert by_position(y, NAMED) == PETS


def test_a_series_that_shares_a_repeating_index_with_its_frame_is_read_in_order():
    frame = FRAME.set_axis([0, 1, 2, 0, 1, 2])
    index = open_features(frame).index
    assert by_position(pd.Series(OBJECTS, frame.index), index) == PETS
    with pytest.raises(InputError, match="rows 0 and 3 share the id '0'"):
        read_labels(pd.Series(PETS), index)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1], r"shape \(2,\)"),
        (None, "y should be a 1d array"),
        ([0.5, 1, 1, 1, 1, 1], "Unknown label type: continuous"),
        ([np.inf, 1, 1, 1, 1, 1], "Unknown label type"),
        (["cat", 3, -1, -1, -1, -1], "mix text and numbers"),
        ([-1] * 6, "no labelled row"),
        ({}, "no labelled row"),
        ({0: "cat", 1: "cat"}, "only one class, 'cat'"),
        ({0: "cat", 6: "dog"}, r"y\[6\]: there is no row 6"),
        ({0: "cat", -1: "dog"}, "there is no row -1"),
        ({0: "cat", 1.5: "dog"}, "whole number"),
        ({"x": "cat", "z": "dog"}, "no ids.*--id-column"),
        ("nowhere.csv", "does not exist"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        read_labels(y, PLAIN)


def test_test_labels_may_have_one_class():
    assert by_position({2: "cat"}, PLAIN, min_classes=1) == {2: "cat"}


@pytest.mark.parametrize(
    "text",
    [
        "row,class\n0,cat\n4,dog\n",
        "\ufeffrow,class\r\n0,cat\r\n4,dog",
        "row,class\r0,cat\r4,dog\r",
        "row;class\n0;cat\n4;dog\n",
        "row\tclass\n0\tcat\n4\tdog\n",
        "\n\nrow,class\n\n0,cat\n,\n4,dog\n\n",
        "My labels, round 2\n\nRow,Class\n0,cat\n4,dog\n",
        ' row , class \n 0 , cat\xa0\n 4 , "dog" \n',
        'class,note,row,\ncat,"two\nlines",0,\ndog,,4.0,\n',
        "row,label\n0,cat\n0,cat\n1,\n2\n# done by Ann\nrow,label\n4,dog\n",
        "id,class\n007,cat\nz,dog\n",
        "row,id,class,label\n0,007,cat,a\n,z,dog,b\n2,x,,c\n",
    ],
)
def test_a_csv_as_people_save_it_reads_as_the_clean_file(csv, text):
    assert by_position(csv(text), NAMED) == PETS


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["NA", "None", "nan", ""], ["NA", "None", "nan"]),
        (["-1", "1"], [-1, 1]),
        (["10", "9.0"], [9, 10]),
        (["01", "1"], ["01", "1"]),
        (["a", "A"], ["A", "a"]),
        (["'=1+1", "'tis", "<script>"], ["'tis", "<script>", "=1+1"]),
    ],
)
def test_only_an_empty_cell_is_unlabelled(csv, cells, classes):
    text = "row,class\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells))
    assert read_labels(csv(text), PLAIN).classes.tolist() == classes


def test_ids_are_text(csv):
    assert by_position(csv("id,class\n7,a\n007,b\nNA,c\n'=y,d\n"), NAMED) == {1: "a", 0: "b", 5: "c", 3: "d"}


def test_ids_that_became_floats_are_still_found():
    assert (
        by_position(
            pd.Series(["cat", "dog"], [10.0, 14.0]), open_features(FRAME.assign(id=range(10, 16))).index
        )
        == PETS
    )


def test_integer_ids_are_joined_exactly(csv):
    index = open_features(FRAME.assign(id=2**60 + np.arange(6))).index
    assert by_position(csv(f"id,class\n{2**60},cat\n{2**60 + 4},dog\n"), index) == PETS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("row,class\n0,cat\n4,dog\n\n0,dog\n", r"Row 0 .* 'cat' \(labels.csv, line 2\) and 'dog' .*line 5"),
        ("id,class\nx,cat\nw,dog\n", "line 3: no row has the id 'w'"),
        ("row,class\n0,cat\n6,dog\n", "line 3: there is no row 6. The features have rows 0 to 5"),
        ("row,class\n0,cat\n1.000,dog\n", "line 3: the row must be a whole number"),
        ("row,class\n0,cat\n,dog\n", "line 3: the class 'dog' has no row"),
        ("row,class\n0,cat\n1,cat\n", "only one class"),
        ("row,class\n0,cat\n1,dog\n2,Cat\n", r"'Cat' \(labels.csv, line 4\) and 'cat' .* look like one"),
        ("row,class\n0,3\n1,4\n2,-1\n3,-1\n4,-1\n5,-1\n", "leave the cell empty"),
        ("row,class\n0,cat\n1e+05,dog\n", "there is no row 100000"),
        ("row,id,class\n0,7,cat\n4,z,dog\n", "line 2: the id '7' is not that of row 0"),
        ("row,class\n0,cat\n1,dog, small\n", "line 3 has more cells"),
        ("row,class\n0,cat\n1;dog\n", "line 3 is not separated by ','"),
        ('row,class\n0,cat\n1,"dog\n2,cat\n', "line 3 has a quote"),
        ("row,class,Class\n0,a,b\n", "two columns named"),
        ("0,cat\n4,dog\n", "needs the columns `row`"),
        ("", "needs the columns `row`"),
        ("row,class\n0,caf\xe9\n".encode("cp1252"), "line 2 is not UTF-8"),
    ],
)
def test_a_doubtful_csv_names_the_line(csv, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(csv(text), NAMED)


def test_a_table_of_suggestions_comes_back_and_is_merged_with_older_labels(csv, tmp_path):
    suggested = tmp_path / "next.csv"
    write_table(
        suggested, {"row": [3, 2], "id": ["=y", "x"], "class": ["-ve é", None], "text": ["@a\nb", np.nan]}
    )
    assert "3,'=y,'-ve é,\"'@a" in suggested.read_text()
    old = csv("row,class\n0,cat\n")
    for both in ([old, suggested], [str(old), str(suggested)], [Source(old), Source(suggested)]):
        assert by_position(both, NAMED) == {0: "cat", 3: "-ve é"}


def test_labels_in_parquet_zarr_and_npy(tmp_path, csv):
    table = pd.DataFrame({"id": ["z", "x", "007"], "kind": pd.array([300, None, 7], "Int64")})
    table.to_parquet(tmp_path / "y.parquet", row_group_size=2)
    parquet = Source(tmp_path / "y.parquet", key="kind")
    np.save(tmp_path / "y.npy", [7, -1, -1, -1, 300, -1])
    stored = zarr.create_array(tmp_path / "y.zarr", data=np.load(tmp_path / "y.npy"), chunks=(4,))
    for y in (parquet, tmp_path / "y.npy", tmp_path / "y.zarr", stored, [parquet, csv("row,class\n0,7\n")]):
        assert by_position(y, NAMED) == {0: 7, 4: 300}


def test_text_classes_in_parquet_stay_text(tmp_path):
    pd.DataFrame({"row": [0, 4], "class": ["1", "2"]}).to_parquet(tmp_path / "y.parquet")
    assert by_position(tmp_path / "y.parquet", PLAIN) == {0: "1", 4: "2"}


def test_an_accent_is_the_same_however_it_was_composed(tmp_path):
    (tmp_path / "y.csv").write_text("row,class\n0,caf\u00e9\n1,tea\n2,cafe\u0301\n", "utf-8")
    labels = read_labels(tmp_path / "y.csv", open_features(np.eye(3)).index)
    assert (labels.classes.tolist(), labels.codes.tolist()) == (["caf\u00e9", "tea"], [0, 1, 0])
