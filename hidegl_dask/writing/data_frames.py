"""Small tables for a Python user."""

from collections.abc import Mapping
from typing import Any


def data_frame(columns: Mapping[str, Any], index: Any, index_name: str) -> Any:
    import pandas as pd

    return pd.DataFrame(dict(columns), index=pd.Index(index, name=index_name))
