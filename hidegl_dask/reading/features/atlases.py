"""AnnData, in memory or in a Zarr store: an embedding in `obsm`, or else the genes."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.reading.atlas import column_names, read_column, stored_ids
from hidegl_dask.reading.features.arrays import open_matrix
from hidegl_dask.reading.features.blocks import SPARSE_ADVICE, Features, Request, held_column, held_ids
from hidegl_dask.reading.features.dask_arrays import open_lazy_matrix
from hidegl_dask.reading.features.schema import Axis
from hidegl_dask.reading.features.zarr import open_stored_matrix
from hidegl_dask.reading.formats import library_of
from hidegl_dask.reading.zarr_store import Node
from hidegl_dask.storage.source import Source, as_tuple, listed, option

# Layouts for the eye, which are used as features only on request.
_PICTURES = re.compile("umap|tsne|draw_graph|spatial", re.IGNORECASE)


def open_anndata(source: Source, request: Request) -> Features:
    atlas = source.data
    matrices = {f"obsm/{name}": matrix for name, matrix in atlas.obsm.items()}
    matrices |= {f"layers/{name}": matrix for name, matrix in atlas.layers.items() if name}
    matrices |= {} if atlas.X is None else {"X": atlas.X}
    forms = {
        name: "table" if hasattr(matrix, "columns") else "dense" if hasattr(matrix, "__array__") else "sparse"
        for name, matrix in matrices.items()
    }
    key, id_column = _choose(forms, source, request), _id_column(list(atlas.obs), source, request)
    matrix, ids = matrices[key], atlas.obs[id_column] if id_column else atlas.obs_names
    if library_of(matrix) == "dask":
        features = open_lazy_matrix(matrix, request)
        features = replace(features, index=replace(features.index, **held_ids(ids, features.index.sizes)))
    else:
        features = open_matrix(matrix, request, ids)
    names = getattr(matrix, "columns", None) if key.startswith("obsm/") else atlas.var_names
    obs = {name: partial(atlas.obs.get, name) for name in atlas.obs}
    return _described(features, key, names, id_column or atlas.obs_names.name, obs)


def open_stored_atlas(atlas: Node, source: Source, request: Request) -> Features:
    obs, matrices = atlas["obs"], {"X": x} if (x := atlas.get("X")) else {}
    for name in ("obsm", "layers"):
        if folder := atlas.get(name):
            matrices |= {f"{name}/{key}": matrix for key, matrix in folder.members.items()}
    if source.key and (named := atlas.get(source.key)) and not named.is_group:  # where no listing shows it
        matrices[source.key] = named
    forms = {
        name: "table" if "column-order" in node.item.attrs else "sparse" if node.is_group else "dense"
        for name, node in matrices.items()
    }
    key, id_column = _choose(forms, source, request), _id_column(column_names(obs), source, request)
    matrix, ids = matrices[key], stored_ids(obs, id_column)
    if forms[key] == "table":
        names = column_names(matrix)
        features = _open_table(matrix, request, read_column(obs, id_column))
    else:
        names = None if key.startswith("obsm/") else read_column(atlas["raw/var" if "raw/" in key else "var"])
        features = open_stored_matrix(matrix, request, ids)
    columns = {name: partial(read_column, obs, name) for name in column_names(obs)}
    return _described(features, key, names, id_column or obs.item.attrs["_index"], columns)


def _open_table(table: Node, request: Request, ids: Any) -> Features:
    """A data frame in `obsm`, which is stored as one array for each column."""
    import dask.array as da

    columns = [table[name] for name in column_names(table)]
    if not columns or any(column.is_group or "categories" in column.item.attrs for column in columns):
        raise InputError(f"The table {table} must hold plain numbers alone.")
    features = open_lazy_matrix(da.stack([column.lazy() for column in columns], axis=1), request)
    index = replace(features.index, **held_ids(ids, features.index.sizes))
    files = tuple(filter(None, (column.stored.snapshot for column in columns)))
    return replace(features, index=index, store=table.root, files=files)


def _described(
    features: Features, key: str, names: Any, id_name: str | None, obs: dict[str, Callable]
) -> Features:
    columns = {name: partial(held_column, read) for name, read in obs.items()}
    return replace(
        features,
        index=replace(features.index, id_name=id_name, columns=columns),
        axes=features.axes if names is None else (Axis.of("feature", np.asarray(names, object)),),
        chosen={"matrix": key},
        remarks=(f"The features are {key}.", *features.remarks),
    )


def _id_column(obs: list[str], source: Source, request: Request) -> str | None:
    name = (source.id_column or request.fitted.chosen.get("id", "")).removeprefix("obs/")
    if source.id_column and name not in obs:
        raise InputError(f"The atlas has no column obs/{name}. It has: {listed(obs)}.")
    return name if name in obs else None


def _choose(forms: dict[str, str], source: Source, request: Request) -> str:
    """The matrix that was asked for, or fitted; else the only embedding; else, if there is none, X."""
    source.refuse("an atlas", "columns", "feature_dim")
    usable = sorted(name for name, form in forms.items() if form != "sparse")
    choice = f"Choose one of {listed(usable)} with {option('key')}." if usable else SPARSE_ADVICE
    key = source.key or request.fitted.chosen.get("matrix")
    if not key:
        others = [name for name in forms if name.startswith("obsm/") and not _PICTURES.search(name)]
        # A table or sparse matrix in obsm may be an embedding, or scores, proteins and the like.
        embeddings = [name for name in others if forms[name] == "dense" or name.startswith("obsm/X_")]
        if len(embeddings) > 1 or (others and not embeddings):
            raise InputError(f"The atlas holds several matrices that could be the features. {choice}")
        key = embeddings[0] if embeddings else "X"
    key = key if key in forms or f"obsm/{key}" not in forms else f"obsm/{key}"
    if key not in forms:
        fitted = "" if as_tuple(source.key) or key == "X" else ", which the model was fitted to"
        raise InputError(f"The atlas has no matrix {key!r}{fitted}. {choice}")
    if forms[key] == "sparse":
        advice = f"{SPARSE_ADVICE} Or: {choice}" if usable else SPARSE_ADVICE
        raise InputError(f"The atlas's {key} is sparse, which is not supported. {advice}")
    return key
