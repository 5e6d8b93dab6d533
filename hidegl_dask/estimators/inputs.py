"""Features as an estimator takes them: to fit, to predict, and to show again beside a suggestion."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.migrations import has_old_fingerprint
from hidegl_dask.estimators.settings import MAX_FEATURES
from hidegl_dask.estimators.state import Origin
from hidegl_dask.passes.memory import WorkerLimits, block_growth, this_machine, worker_limits
from hidegl_dask.passes.partition import spans
from hidegl_dask.reading import Features, FeatureSchema, Source, open_features, read_columns
from hidegl_dask.storage.source import as_source, as_tuple

MAX_SPARSE_FEATURES = 2**20


def open_for(limits: WorkerLimits, X: Any, y: Any = None, fitted: FeatureSchema | None = None) -> Features:
    """In blocks that suit the input's size and the workers' memory."""

    def in_blocks(growth: int) -> Features:
        return open_features(X, y, limits.block_bytes(growth), fitted=fitted, load_bytes=limits.load_bytes)

    features = in_blocks(1)
    growth = block_growth(len(features.index.sizes))
    return features if growth <= 1 else in_blocks(growth)


def open_like(origin: Origin, X: Any, estimator: str) -> Features:
    """New rows, which must have the features of the fitted ones."""
    limits = this_machine() if isinstance(X, np.ndarray) else worker_limits()
    features = open_for(limits, X, fitted=origin.schema)
    require_width(features, origin.n_features, estimator)
    return features


def require_width(features: Features, fitted: int, estimator: str) -> None:
    """In the words that scikit-learn uses."""
    if features.n_features != fitted:
        raise InputError(
            f"X has {features.n_features} features, but {estimator} is expecting {fitted} features as input."
        )


def origin_of(X: Any, features: Features, fewest_rows: int = 2) -> Origin:
    index = features.index
    if index.n_rows < fewest_rows:
        raise InputError(f"X has {index.n_rows} sample(s), and a graph needs at least 2 rows.")
    if features.n_features > (limit := MAX_SPARSE_FEATURES if features.is_sparse else MAX_FEATURES):
        raise InputError(
            f"X has {features.n_features:,} features; the limit is {limit:,}. Are its axes swapped?"
        )
    return Origin(
        index.n_rows,
        features.n_features,
        features.feature_names,
        index.dims,
        features.location,
        features.fingerprint(),
        tuple(features.notes()),
        _reading_options(X),
        features.schema,
    )


def columns_of(origin: Origin, names: Sequence[str], positions: np.ndarray) -> dict[str, np.ndarray]:
    """Other columns of the features, such as the text that a person must see to label a row."""
    if not origin.appended:
        return _columns_of_piece(origin, names, positions)
    columns = {name: np.empty(len(positions), object) for name in names}
    for piece, (start, stop) in zip(origin.pieces, spans(each.n_rows for each in origin.pieces), strict=True):
        if (inside := (start <= positions) & (positions < stop)).any():
            for name, values in _columns_of_piece(piece, names, positions[inside] - start).items():
                columns[name][inside] = values
    return columns


def _columns_of_piece(origin: Origin, names: Sequence[str], positions: np.ndarray) -> dict[str, np.ndarray]:
    if not origin.reading:
        raise InputError("This model was not fitted to a path or URL, so it has no other columns to show.")
    features = open_for(worker_limits(), Source(**origin.reading), fitted=origin.schema)
    if features.fingerprint() != origin.fingerprint and not has_old_fingerprint(origin, features):
        raise InputError(f"{origin.location} has changed since the model was built from it. Build it again.")
    return read_columns(features, names, positions)


def _reading_options(X: Any) -> dict[str, Any]:
    """The arguments of a `Source` that reads `X` again, without credentials; none unless it is a path."""
    source = as_source(X)
    if not source.is_path:
        return {}
    lists = {name: list(as_tuple(getattr(source, name))) for name in ("columns", "feature_dim", "nodata")}
    options = {"data": str(source.locate()), "key": source.key, "id_column": source.id_column, **lists}
    return {name: value for name, value in options.items() if value}
