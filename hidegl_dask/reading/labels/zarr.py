"""Labels in a Zarr store: an array, a raster, or a column of `obs` in an atlas, which may be .h5ad too."""

from functools import partial
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.passes.partition import regular, spans
from hidegl_dask.passes.tasks import sealed
from hidegl_dask.reading import cf
from hidegl_dask.reading.atlas import column_names, find_atlas, read_column, stored_ids
from hidegl_dask.reading.h5ad import with_h5ad
from hidegl_dask.reading.labels.arrays import labelled_cells
from hidegl_dask.reading.labels.blanks import Blanks
from hidegl_dask.reading.zarr_store import Node, with_node
from hidegl_dask.storage.row_index import take
from hidegl_dask.storage.source import Source, listed


def load_zarr(source: Source, blanks: Blanks | None) -> Any:
    """A lazy array or an xarray object; for an atlas, given `blanks`, its labelled cells by id."""
    return with_node(source, partial(_load, source, blanks))


def load_h5ad(source: Source, blanks: Blanks | None) -> Any:
    def read(atlas: Node, within: str) -> Any:
        name = f"{within}/{source.class_column or source.key or ''}".strip("/")
        return blanks and _annotations(atlas, name, source.id_column, blanks)

    return with_h5ad(source, read)


def _load(source: Source, blanks: Blanks | None, start: Node) -> Any:
    key = source.class_column or source.key
    atlas, within = find_atlas(start, key)
    if atlas:
        return blanks and _annotations(atlas, within, source.id_column, blanks)
    node = start[key or ""]
    if node.is_xarray:
        name = node.item.basename or "labels"
        dataset, _ = cf.stored_dataset(node, name)
        return dataset if node.is_group else dataset[[name, *(n for n in dataset if not dataset[n].ndim)]]
    arrays = node.arrays() if node.is_group else {"": node}
    if len(arrays) != 1:
        raise InputError(f"Which of {listed(arrays)} holds the labels? Add it to the path: {node}/NAME.")
    (array,) = arrays.values()
    if marks := cf.declared_no_data(cf.stored_attrs(array)):
        return array.lazy().map_blocks(_masked, marks, meta=np.empty(0, array.item.dtype))
    return array.lazy()


def _masked(chunk: np.ndarray, marks: tuple[float, ...]) -> np.ndarray:
    return np.ma.masked_array(chunk, cf.is_among(chunk, marks))


def _annotations(atlas: Node, name: str, id_column: str | None, blanks: Blanks) -> Any:
    obs = atlas["obs"]
    if name in ("", "obs"):
        raise InputError(
            f"Name the column that holds the labels, as in {atlas}/obs/COLUMN. "
            f"The columns are: {listed(column_names(obs))}."
        )
    column = read_column(obs, name).dropna()
    column = column.iloc[labelled_cells(np.asarray(column), blanks)[0][0]]
    ids = stored_ids(obs, id_column)
    if isinstance(ids, Node):
        sizes = regular(ids.item.shape[0], max((ids.item.chunks or (0,))[0], 2**16))
        names = take([sealed("ids", ids.stored.rows(*span)) for span in spans(sizes)], sizes, column.index)
    else:
        names = ids[column.index]
    return column.set_axis(names).rename_axis("id")
