"""An input together with the options that say how to read it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from hidegl_dask.errors import InputError
from hidegl_dask.storage.location import Location, without_credentials


@dataclass(frozen=True, repr=False, eq=False)
class Source:
    """Features or labels, with reading options. It is accepted wherever the bare input is.

    Parameters
    ----------
    data : array, data frame, xarray object, path or URL
    key : the array to read from a Zarr group, a Dataset or an AnnData store, such as "obsm/X_pca".
    id_column : the column that names the rows. By default, the one called "id". The features' choice
        also holds for a table of labels that has such a column.
    columns : the feature columns of a table, or the bands of a Dataset.
    feature_dim : the dimension, or dimensions, of a cube that hold the features.
    nodata : a value, or several, that stand for a missing feature. It is compared as stored,
        before any scale or offset.
    class_column : the column, or variable, that holds the classes. By default, "class" or else "label".
    no_label : a value, or several, that mark an unlabelled row, such as "Unknown" or 0. With "" among
        them the list is complete: every other value is a class, -1 and "NA" included.
    overrule : in a list of labels, whether these replace what earlier ones say of the same rows.
    storage_options : passed to fsspec to open a URL. They are never printed or saved.
    """

    data: Any
    _: KW_ONLY
    key: str | None = None
    id_column: str | None = None
    columns: str | Sequence[str] | None = None
    feature_dim: str | Sequence[str] | None = None
    nodata: Any = None
    class_column: str | None = None
    no_label: Any = None
    overrule: bool = False
    storage_options: Mapping[str, Any] | None = None

    def __repr__(self) -> str:
        shown = repr(without_credentials(os.fspath(self.data))) if self.is_path else type(self.data).__name__
        given = {field.name: getattr(self, field.name) for field in fields(self)[1:-1]}
        options = [
            f"{name}={value!r}" for name, value in given.items() if value is not None and value is not False
        ]
        return f"Source({', '.join([shown, *options])})"

    @property
    def is_path(self) -> bool:
        """Whether `data` is a path or URL."""
        return isinstance(self.data, str | os.PathLike)

    def refuse(self, what: str, *names: str) -> None:
        """The options `names` would be ignored by `what`, so it is an error to give them."""
        for name in names:
            if as_tuple(getattr(self, name)):
                raise InputError(f"{option(name)} does not apply to {what}. Leave it out.")

    def locate(self) -> Location:
        """Where the path or URL leads."""
        return Location(self.data, self.storage_options).unzipped()


def as_source(data: Any) -> Source:
    return data if isinstance(data, Source) else Source(data)


def as_tuple(value: Any) -> tuple[Any, ...]:
    """An option that takes none, one or several values."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def option(name: str, value: Any = ...) -> str:
    """Both spellings of a reading option, for an error message."""
    if value is not ...:
        return f"--{name.replace('_', '-')}={value!r} or Source(..., {name}={value!r})"
    return f"--{name.replace('_', '-')} or Source(..., {name}=...)"


def listed(names: Iterable[Any], most: int = 12) -> str:
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")
