"""AnnData, in memory, in an .h5ad file or in a Zarr store: an embedding in `obsm`, or else the genes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hidegl_dask.errors import InputError
from hidegl_dask.reading.atlas import column_names, read_column, stored_ids
from hidegl_dask.reading.features.arrays import open_matrix
from hidegl_dask.reading.features.blocks import Features, Request, held_column
from hidegl_dask.reading.features.dask_arrays import open_lazy_matrix
from hidegl_dask.reading.features.schema import Axis
from hidegl_dask.reading.features.sparse import open_sparse, open_stored_sparse
from hidegl_dask.reading.features.zarr import open_stored_matrix, with_ids
from hidegl_dask.reading.formats import library_of
from hidegl_dask.reading.h5ad import H5Node, later, with_h5ad
from hidegl_dask.reading.zarr_store import Node
from hidegl_dask.storage.source import Source, listed, option

MAY_LACK = 0.4
"""The share of a model's genes that can be filled in. Atlases often drop a third as barely expressed."""

# Layouts for the eye, which are used as features only on request.
_PICTURES = re.compile("umap|tsne|draw_graph|spatial", re.IGNORECASE)


def open_anndata(source: Source, request: Request) -> Features:
    atlas = source.data
    matrices = {f"obsm/{name}": matrix for name, matrix in atlas.obsm.items()}
    matrices |= {f"layers/{name}": matrix for name, matrix in atlas.layers.items() if name}
    matrices |= {} if atlas.raw is None else {"raw/X": None}
    matrices |= {"X": None} if atlas.isbacked or atlas.X is not None else {}
    forms = {
        name: "table" if hasattr(matrix, "columns") else "dense" if hasattr(matrix, "__array__") else "sparse"
        for name, matrix in matrices.items()
    }
    key, id_column = _choose(forms, source, request), _id_column(list(atlas.obs), source, request)
    matrix, owner = matrices[key], atlas.raw if key == "raw/X" else atlas
    names = getattr(matrix, "columns", None) if key.startswith("obsm/") else owner.var_names
    if matrix is None and atlas.isbacked and not atlas.is_view:
        features = with_h5ad(Source(atlas.filename), lambda file, _: _open_stored(file[key], request, names))
    elif library_of(matrix := owner.X if matrix is None else matrix) == "dask":
        features = open_lazy_matrix(matrix, request)
    elif issparse(matrix):
        features = open_sparse(matrix, request, _lacking(request, names))
    else:
        features = open_matrix(matrix, request)
    features = with_ids(features, atlas.obs[id_column] if id_column else atlas.obs_names, request)
    obs = {name: partial(atlas.obs.get, name) for name in atlas.obs}
    return _described(features, key, names, id_column or atlas.obs_names.name, obs)


def open_h5ad(source: Source, request: Request) -> Features:
    def read(atlas: Node, within: str) -> Features:
        return open_stored_atlas(
            atlas, replace(source, key=f"{within}/{source.key or ''}".strip("/")), request
        )

    return with_h5ad(source, read)


def open_stored_atlas(atlas: Node, source: Source, request: Request) -> Features:
    obs, matrices = atlas["obs"], {name: x for name in ("X", "raw/X") if (x := atlas.get(name))}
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
        names: Any = column_names(matrix)
        features = with_ids(_open_table(matrix, request), ids, request)
    else:
        names = None if key.startswith("obsm/") else read_column(atlas["raw/var" if "raw/" in key else "var"])
        if matrix.is_group or isinstance(matrix, H5Node):
            features = with_ids(_open_stored(matrix, request, names), ids, request)
        else:
            features = open_stored_matrix(matrix, request, ids)
    columns = {name: later(obs, partial(read_column, name=name)) for name in column_names(obs)}
    return _described(features, key, names, id_column or obs.item.attrs["_index"], columns)


def _open_stored(matrix: Node, request: Request, genes: Sequence[str] | None) -> Features:
    if matrix.is_group:
        return open_stored_sparse(matrix, request, _lacking(request, genes))
    return replace(open_lazy_matrix(matrix.lazy(), request), store=matrix.root, files=(matrix.top,))


def _open_table(table: Node, request: Request) -> Features:
    """A data frame in `obsm`, which is stored as one array for each column."""
    import dask.array as da

    columns = [table[name] for name in column_names(table)]
    if not columns or any(column.is_group or "categories" in column.item.attrs for column in columns):
        raise InputError(f"The table {table} must hold plain numbers alone.")
    features = open_lazy_matrix(da.stack([column.lazy() for column in columns], axis=1), request)
    files = tuple(filter(None, (column.stored.snapshot for column in columns)))
    return replace(features, store=table.root, files=files)


def _lacking(request: Request, genes: Sequence[str] | None) -> int:
    return 0 if genes is None else len(set(request.fitted.names or ()).difference(genes))


def _described(
    features: Features, key: str, names: Any, id_name: str | None, obs: Mapping[str, Callable]
) -> Features:
    columns = {name: partial(held_column, read) for name, read in obs.items()}
    return replace(
        features,
        index=replace(features.index, id_name=id_name, columns=columns),
        axes=features.axes if names is None else (Axis.of("feature", np.asarray(names, object)),),
        chosen={"matrix": key},
        may_lack=0 if key.startswith("obsm/") else MAY_LACK,
        remarks=(f"The features are {key}.", *features.remarks),
    )


def _id_column(obs: list[str], source: Source, request: Request) -> str | None:
    name = (source.id_column or request.fitted.chosen.get("id", "")).removeprefix("obs/")
    if source.id_column and name not in obs:
        raise InputError(f"The atlas has no column obs/{name}. It has: {listed(obs)}.")
    return name if name in obs else None


def _choose(forms: dict[str, str], source: Source, request: Request) -> str:
    """The matrix that was asked for, or fitted; else the only embedding; else, if there is none, X.

    Between a reference and a query the genes come first, since each atlas has principal axes of its own.
    """
    source.refuse("an atlas", "columns", "feature_dim")
    choice = f"Choose one of {listed(sorted(forms))} with {option('key')}." if forms else ""
    key, is_transfer = source.key or request.fitted.chosen.get("matrix"), "transfer" in request.fitted.chosen
    if not key and is_transfer and "X" in forms:
        key = "X"
    if not key:
        others = [name for name in forms if name.startswith("obsm/") and not _PICTURES.search(name)]
        # A table or sparse matrix in obsm may be an embedding, or scores, proteins and the like.
        embeddings = [name for name in others if forms[name] == "dense" or name.startswith("obsm/X_")]
        if len(embeddings) > 1 or (others and not embeddings):
            raise InputError(f"The atlas holds several matrices that could be the features. {choice}")
        key = embeddings[0] if embeddings else "X"
    key = key if key in forms or f"obsm/{key}" not in forms else f"obsm/{key}"
    if key not in forms:
        fitted = "" if source.key or key == "X" else ", which the model was fitted to"
        raise InputError(f"The atlas has no matrix {key!r}{fitted}. {choice}")
    if is_transfer and not source.key and key == "obsm/X_pca" == request.fitted.chosen.get("matrix"):
        raise InputError(
            f"The model was fitted to {key}, and each atlas has principal axes of its own. Fit it to the "
            f"genes, with {option('key', 'X')}. If the two share their axes, name {key} for both."
        )
    return key
