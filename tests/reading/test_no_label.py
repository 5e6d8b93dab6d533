"""A mark of no label is never a class by accident, and labels land on the rows that they name."""

import anndata
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from read_back import IDS, X, by_position

from hidegl_dask import InputError, Source
from hidegl_dask.reading import open_features, read_labels

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata", "ignore:Writing zarr", "ignore:The data type"
)

FRAME = pd.DataFrame(X, columns=list("abcd"))
NAMED = open_features(FRAME.set_axis(IDS)).index
CUBE = xr.DataArray(X.reshape(6, 10, 4), {"x": 30.0 * np.arange(10)}, ("y", "x", "band"))
GRID = open_features(CUBE).index


def column(blank, count=50):
    return [*(["B", "T"] if isinstance(blank, str) else [1, 2]) * ((60 - count) // 2), *[blank] * count]


def saved(write, name):
    def form(values, folder):
        write(values, folder / name)
        return folder / name

    return form


def table(values):
    return pd.DataFrame({"id": IDS, "class": values})


FORMS = {
    "list": lambda values, _: values,
    "series": lambda values, _: pd.Series(values, IDS, "category"),
    "mapping": lambda values, _: dict(zip(IDS, values, strict=True)),
    "frame": lambda values, _: table(values),
    "csv": saved(lambda values, path: table(values).to_csv(path, index=False), "y.csv"),
    "parquet": saved(lambda values, path: table(values).to_parquet(path), "y.parquet"),
    "atlas": lambda values, folder: (
        anndata.AnnData(obs=pd.DataFrame({"kind": values}, IDS)).write_zarr(folder / "a")
        or folder / "a/obs/kind"
    ),
}


@pytest.mark.parametrize(
    ("blank", "count"), [("Unknown", 50), ("NA", 2), ("nan", 20), (0, 50), (255, 6), ("0", 10), (-100, 4)]
)
@pytest.mark.parametrize("form", FORMS)
def test_a_doubtful_mark_stops_the_run_until_it_is_settled(tmp_path, form, blank, count):
    y = FORMS[form](column(blank, count), tmp_path)
    with pytest.raises(
        InputError, match=rf"(?s){count} of the 60 rows .*--no-label='?{blank}.*--no-label=''"
    ):
        read_labels(y, NAMED)
    assert len(read_labels(Source(y, no_label=str(blank)), NAMED).rows) == 60 - count
    assert blank in read_labels(Source(y, no_label=""), NAMED).classes
    assert blank in read_labels(y, NAMED, known=[blank]).classes


def test_each_mark_is_settled_on_its_own():
    y = ["None", "Mild", "Severe", "?"] * 15
    with pytest.raises(InputError, match="labelled 'None'"):
        read_labels(Source(y, no_label="?"), NAMED)
    assert read_labels(Source(y, no_label=["?", ""]), NAMED).classes.tolist() == ["Mild", "None", "Severe"]


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([0, 1, 2] * 20, [0, 1, 2]),
        ([0] * 57 + [1] * 3, [0, 1]),
        ([17, 255, 1402] * 20, [17, 255, 1402]),
        ([0] * 50 + [1, 2, -1, -1, -1] * 2, [0, 1, 2]),
        (table([-1, 1] * 30), [-1, 1]),
        (table([-2, -1, 0, 1, 2] * 12), [-2, -1, 0, 1, 2]),
        ({0: "Unknown", 1: "B", 2: "T"}, ["B", "T", "Unknown"]),
    ],
)
def test_ordinary_classes_are_not_doubted(y, classes):
    assert read_labels(y, NAMED).classes.tolist() == classes


def test_minus_one_in_an_array_is_explained_and_can_be_a_class():
    with pytest.raises(InputError, match="-1 marks an unlabelled row"):
        read_labels([-1, 1] * 30, NAMED)
    assert read_labels(Source([-1, 1] * 30, no_label=""), NAMED).classes.tolist() == [-1, 1]
    with pytest.raises(InputError, match="--no-label=-1"):
        read_labels(table(column(-1, 24)), NAMED)


def raster(blank, dtype, count=50):
    return xr.DataArray(np.array(column(blank, count), dtype).reshape(6, 10), dims=("y", "x"), name="cover")


def test_a_rasters_no_data_is_compared_in_its_own_type(tmp_path):
    zarr.create_array(tmp_path / "y", data=raster(9, "u1").data, attributes={"nodata": 9})
    for y in (Source(raster(-3.4e38, "f4"), nodata=-3.4e38), tmp_path / "y"):
        assert read_labels(y, GRID).classes.tolist() == [1, 2]
    with pytest.raises(InputError, match="--no-label=0"):
        read_labels(raster(0, "u1").chunk(2), GRID)


def test_a_fill_of_zero_in_zarr_2_is_a_blank_where_it_is_the_background(tmp_path):
    for count in (50, 10):
        raster(0, "u1", count).to_zarr(
            tmp_path / f"{count}", zarr_format=2, encoding={"cover": {"_FillValue": 0}}
        )
    assert read_labels(tmp_path / "50/cover", GRID).classes.tolist() == [1, 2]
    with pytest.raises(InputError, match="--no-label=0"):
        read_labels(tmp_path / "10/cover", GRID)


@pytest.mark.parametrize(
    "place",
    [
        lambda array, crs: array.assign_coords(
            spatial_ref=((), 0, {"crs_wkt": f'PROJCS["UTM",AUTHORITY["EPSG","{crs}"]]'})
        ),
        lambda array, crs: array.assign_attrs(crs=f"epsg:{crs}"),
        lambda array, crs: array.to_dataset().assign_attrs(epsg=crs),
    ],
)
def test_labels_in_another_crs_are_refused(place):
    index = open_features(CUBE.assign_attrs(crs="EPSG:32633")).index
    assert len(read_labels(place(raster(-1, "i1"), 32633), index).rows) == 10
    with pytest.raises(InputError, match="CRS EPSG:32634, and the features EPSG:32633"):
        read_labels(place(raster(-1, "i1"), 32634), index)


@pytest.mark.parametrize("cell", ['[{"labels": ["a"]}]', "['a', 'b']", '{"choices": ["a"]}', ["a"]])
def test_a_list_or_record_is_not_a_class(cell):
    with pytest.raises(InputError, match=r"list or record|one integer or text"):
        read_labels(pd.DataFrame({"row": [0, 1], "label": [cell, "b"]}), NAMED)


@pytest.mark.parametrize("stored", [False, True])
def test_task_numbers_are_not_taken_for_ids(tmp_path, stored):
    items = FRAME.assign(id=range(60), image=IDS, note="x")
    items.to_parquet(tmp_path / "x.parquet", row_group_size=25)
    items = tmp_path / "x.parquet" if stored else items
    export = pd.DataFrame({"id": [1, 2], "image": IDS[[0, 40]], "note": ["x", "y"], "label": ["a", "b"]})
    with pytest.raises(
        InputError, match=r"names row 1, but its image 'cell-0' is that of row 0.*--id-column='image'"
    ):
        read_labels(export, open_features(items).index)
    assert by_position(export, open_features(Source(items, id_column="image")).index) == {0: "a", 40: "b"}
    assert by_position(export.assign(id=[0, 40]), open_features(items).index) == {0: "a", 40: "b"}


def test_a_row_and_coordinates_must_agree():
    points = pd.DataFrame({"row": [0, 12], "y": [0, 1], "x": [0, 60], "class": [1, 2]})
    assert by_position(points, GRID) == {0: 1, 12: 2}
    with pytest.raises(InputError, match="names row 13, but its y, x lie at row 12"):
        read_labels(points.assign(row=[0, 13]), GRID)


def test_our_own_tables_follow_their_ids_and_can_be_overruled():
    moved = pd.DataFrame({"row": [5, 6, 7], "id": IDS[:3], "class": list("abc")})
    assert by_position([Source(moved), Source({2: "a"}, overrule=True)], NAMED) == {0: "a", 1: "b", 2: "a"}
    with pytest.raises(InputError, match="is not that of row 5"):
        read_labels(moved.assign(row=[5, 1, 2]), NAMED)


def test_a_series_whose_index_could_mean_order_or_id_is_refused():
    shuffled, fresh = FRAME.sample(frac=1, random_state=0), pd.Series(column(-1))
    index = open_features(shuffled).index
    for y, against in (
        (fresh, index),
        (fresh[:10], index),
        (fresh[shuffled.index], open_features(FRAME).index),
    ):
        with pytest.raises(InputError, match=r"y\.to_numpy\(\).*rename_axis"):
            read_labels(y, against)
    with pytest.raises(InputError, match="rename_axis"):
        read_labels(dd.from_pandas(fresh, 2), index)
    assert sorted(by_position(fresh.to_numpy(), index)) == list(range(10))
    for y in (fresh.rename_axis("id"), fresh[shuffled.index]):
        assert sorted(shuffled.index[list(by_position(y, index))]) == list(range(10))
    # An index that the ids do not cover can only mean order.
    assert sorted(by_position(fresh, open_features(FRAME.assign(id=range(1, 61))).index)) == list(range(10))
