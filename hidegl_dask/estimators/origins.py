"""The way back from a model to the features that it was built from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.fitted import Origin
from hidegl_dask.estimators.opening import open_for
from hidegl_dask.passes.memory import worker_limits
from hidegl_dask.reading import Source, read_columns
from hidegl_dask.reading.location import Location
from hidegl_dask.reading.source import as_source, as_tuple
from hidegl_dask.writing import open_model
from hidegl_dask.writing.target import root_attributes


def reading_options(X: Any) -> dict[str, Any]:
    """The arguments of a `Source` that reads `X` again, without credentials; none unless it is a path."""
    source = as_source(X)
    if not source.is_path:
        return {}
    lists = {name: list(as_tuple(getattr(source, name))) for name in ("columns", "feature_dim", "nodata")}
    options = {"data": str(source.locate()), "key": source.key, "id_column": source.id_column, **lists}
    return {name: value for name, value in options.items() if value}


def saved_options(model_path: str, features: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings and reading options of a saved HiDeGL; none unless it was built from this location."""
    root = root_attributes(Location(model_path))
    saved = open_model(model_path).state.get("model") if root and not root.get("unfinished") else None
    if not saved or saved["estimator"] != "HiDeGL":
        return {}, {}
    settings, reading = saved["settings"], saved["structure"]["origin"]["reading"]
    if reading.pop("data", None) != str(Location(features)):
        return {}, {}
    # Class shares belong with the labels, which are given anew.
    del settings["class_prior"]
    return settings, reading


def columns_of(origin: Origin, names: Sequence[str], positions: np.ndarray) -> dict[str, np.ndarray]:
    """Other columns of the features, such as the text that a person must see to label a row."""
    if not origin.reading:
        raise InputError("This model was not fitted to a path or URL, so it has no other columns to show.")
    source = Source(**origin.reading)
    columns = read_columns(source, names, positions)
    if open_for(worker_limits(), source).fingerprint() != origin.fingerprint:
        raise InputError(f"{origin.location} has changed since the model was built from it. Build it again.")
    return columns
