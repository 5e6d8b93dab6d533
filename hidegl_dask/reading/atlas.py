"""Stored AnnData, at any depth of its store. anndata decodes its tables; workers read its plain arrays."""

from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.reading.zarr_store import Node
from hidegl_dask.storage.source import listed


def atlas_around(node: Node | None) -> Node | None:
    """The nearest AnnData or MuData that is, or holds, this node."""
    if node is None or (kind := node.item.attrs.get("encoding-type")) == "anndata":
        return node
    obs = None if kind in ("dataframe", "categorical") else node.get("obs")
    return node if obs and "_index" in obs.item.attrs else atlas_around(node.parent)


def find_atlas(start: Node, key: str | None) -> tuple[Node | None, str]:
    """The atlas, if any, that `key` leads into from `start`, and the path within it, which may not exist."""
    node = (start.get(key) if key else None) or start
    if (atlas := atlas_around(node)) is None:
        return None, ""
    path = f"{start.item.path}/{key or ''}".strip("/")
    return atlas, path.removeprefix(atlas.item.path).strip("/")


def column_names(table: Node) -> list[str]:
    return list(table.item.attrs.get("column-order", ()))


def read_column(table: Node, name: str | None = None) -> Any:
    """A whole column of `obs` or `var`, or its index, as a series."""
    import pandas as pd
    from anndata.io import read_elem

    name = _checked(table, name)
    if table.item.attrs.get("encoding-version") == "0.1.0":  # its columns make no sense alone
        whole = read_elem(table.item)
        return pd.Series(whole[name].array if name in whole else whole.index)
    return pd.Series(read_elem(table[name].item))


def stored_ids(obs: Node, name: str | None = None) -> Node | np.ndarray:
    """The array that names the cells, so that workers can read it; if it is coded, its values."""
    column = obs[_checked(obs, name)]
    plain = column.get("values") or column
    return np.asarray(read_column(obs, name)) if plain.is_group or "categories" in plain.item.attrs else plain


def _checked(table: Node, name: str | None) -> str:
    index = table.item.attrs["_index"]
    name = name.removeprefix("obs/") if name else index
    if name not in (index, *column_names(table)):
        raise InputError(f"The atlas has no column obs/{name}. It has: {listed(column_names(table))}.")
    return name
