"""Users' features and labels, in whatever form they have them, as blocks of rows and an index."""

import sys

from hidegl_dask.reading.features import open_features, read_columns
from hidegl_dask.reading.features.blocks import Features
from hidegl_dask.reading.features.schema import FeatureSchema
from hidegl_dask.reading.labels import Labels, read_labels
from hidegl_dask.reading.labels.classes import match_classes
from hidegl_dask.storage.row_index import RowIndex
from hidegl_dask.storage.source import Source

__all__ = [
    "FeatureSchema",
    "Features",
    "Labels",
    "RowIndex",
    "Source",
    "match_classes",
    "open_features",
    "read_columns",
    "read_labels",
]

# Where a pickle made by release 0.2.0 looks for it.
sys.modules[f"{__name__}.source"] = sys.modules[Source.__module__]
