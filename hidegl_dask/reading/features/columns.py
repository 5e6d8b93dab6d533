"""Which columns of a table are the features, and which names the rows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.reading.features.blocks import Request, unnamed
from hidegl_dask.reading.features.schema import Axis
from hidegl_dask.storage.source import Source, as_tuple, listed, option

# "spare" is numbers that are features only on request; "coded" is vectors in a form that cannot be read.
Kind = Literal["number", "spare", "vector", "coded", "other"]

# Numbers that give a row's place or class would leak into its features.
_NOT_FEATURES = re.compile(
    r"class|labels?|row|id|[fo]id|objectid|index|idx|level_\d+|unnamed: [\d.]+|__\w+__"
    r"|row_?(id|nr|num|number|idx|index)|.+[ _.]id"
)
_VECTOR_NAME = re.compile(
    r"(^|[\W_])(emb|embeddings?|vec|vectors?|features|encodings?)($|[\W_](b64|base64|bytes|json|str))"
)
_ONE = r"""["']?-?\d*\.?\d+(e[-+]?\d+)?["']?[\s,;:|]+"""
_LISTED_NUMBERS = re.compile(
    rf"""[\w.]*[\[({{]+\s*(np\.(float|u?int)\d+\(|{_ONE}[-\d.\["'])"""  # [0.1, 0.2] or tensor([1, 2])
    rf"|(-?\d*\.\d+(e[-+]?\d+)?[\s,;|]+){{3}}|({_ONE}){{7}}"
)
_LEAST_PACKED_LENGTH = 129  # a digest is shorter
_FEWEST_TO_COUNT = 20


@dataclass(frozen=True)
class Choice:
    features: tuple[Any, ...]
    id: Any
    is_vector: bool  # the one feature column holds a list in each row
    remarks: tuple[str, ...]

    def described(self, width: int) -> dict[str, Any]:
        """The fields of Features that say what was read."""
        axes = unnamed(width) if self.is_vector else (Axis.of("feature", self.features),)
        chosen = {"vectors": str(self.features[0])} if self.is_vector else {}
        return {"axes": axes, "chosen": chosen, "remarks": self.remarks}


def check_distinct(names: list[Any]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The table has more than one column named {listed(repeated)}. Rename them.")


def codes_vectors(name: Any, sample: Sequence[Any]) -> bool:
    """Whether text or bytes stand for vectors: as a list of numbers, or packed as bytes, base64 or hex."""
    cells = [cell for cell in sample if isinstance(cell, str | bytes) and cell]
    texts = [cell[:400].strip().casefold() for cell in cells if isinstance(cell, str)]
    if 2 * sum(bool(_LISTED_NUMBERS.match(text)) for text in texts) > len(texts):
        return True
    lengths = set(map(len, cells))
    are_alike = len(cells) > 1 and len(lengths) == 1 and min(lengths) >= _LEAST_PACKED_LENGTH
    is_packed = bool(cells) and all(re.fullmatch(r"[\w+/=-]{16,}", text) for text in texts)
    return is_packed and (are_alike or is_vector_name(name))


def is_vector_name(name: Any) -> bool:
    return bool(_VECTOR_NAME.search(str(name).casefold()))


def counts_rows(sample: np.ndarray) -> bool:
    """Whether a table's first column is an index under another name: it goes 0, 1, 2 or 1, 2, 3 and so on."""
    is_long = sample.dtype.kind in "iu" and len(sample) >= _FEWEST_TO_COUNT
    return is_long and sample[0] in (0, 1) and bool((np.diff(sample) == 1).all())


def index_names_rows(parts: Sequence[tuple[int, int, int]], is_sorted: bool) -> bool:
    """Whether an unnamed index of integers does, given each part's (length, least, greatest).

    It names nothing if it counts the rows, or starts again in each part.
    """
    n_rows, least, greatest = sum(p[0] for p in parts), min(p[1] for p in parts), max(p[2] for p in parts)
    follows_on = all(before[2] < after[1] for before, after in pairwise(parts))
    if is_sorted and follows_on:
        return (least, greatest) != (0, n_rows - 1)
    return n_rows <= greatest - least + 1 and not (is_sorted and len({p[1] for p in parts}) < len(parts))


def choose_columns(kinds: Mapping[Any, Kind], source: Source, request: Request) -> Choice:
    """The columns that were asked for, or fitted; else the one column of vectors; else those of numbers."""
    source.refuse("a table", "feature_dim")
    asked = as_tuple(source.columns) or as_tuple(source.key)
    for name in (*asked, *as_tuple(source.id_column)):
        if name not in kinds:
            raise InputError(f"The table has no column {name!r}. It has: {listed(kinds)}.")
    ids = [name for name in kinds if name == request.fitted.chosen.get("id")]
    ids += [name for name in kinds if str(name).casefold() == "id" and name not in asked]
    id_column = source.id_column or next(iter(ids), None)
    rest = {name: kind for name, kind in kinds.items() if name != id_column}
    features = asked or _fitted_features(rest, request) or _default_features(rest, request)
    is_vector = len(features) == 1 and kinds[features[0]] == "vector"
    for name in features:
        if kinds[name] == "coded":
            raise InputError(
                f"The column {name!r} holds vectors as text, bytes or records, which cannot be read. Store "
                "them as lists of numbers (in Spark, with vector_to_array), or name other features with "
                f"{option('columns')}."
            )
        if kinds[name] not in ("number", "spare") and not is_vector:
            raise InputError(f"The column {name!r} is not numeric. Choose numbers, or one column of vectors.")
    used = set(features)
    unused = [] if asked else [name for name in rest if name not in used]
    remarks = (f"Columns not used as features: {listed(unused)}.",) if unused else ()
    return Choice(features, id_column, is_vector, remarks)


def _fitted_features(kinds: Mapping[Any, Kind], request: Request) -> tuple[Any, ...]:
    by_text, vectors = {str(name): name for name in kinds}, request.fitted.chosen.get("vectors")
    if vectors and vectors not in by_text and "vector" in kinds.values():
        raise InputError(
            f"The model was fitted to the column {vectors!r}, which the table lacks. If another holds the "
            f"same kind of vectors, name it with {option('columns')}."
        )
    names = as_tuple(vectors) or request.fitted.names or ()
    return tuple(by_text[name] for name in names) if by_text.keys() >= set(names) else ()


def _default_features(kinds: Mapping[Any, Kind], request: Request) -> tuple[Any, ...]:
    classes = {name.casefold() for name in request.class_columns}
    folded = {name: str(name).casefold() for name in kinds}
    usable = [name for name, text in folded.items() if not (text in classes or _NOT_FEATURES.fullmatch(text))]
    vectors = [name for name in usable if kinds[name] == "vector"]
    is_named = any(map(is_vector_name, vectors))
    vectors += [name for name in usable if kinds[name] == "coded" and (is_vector_name(name) or not is_named)]
    if len(vectors) > 1:
        raise InputError(
            f"Several columns hold vectors: {listed(vectors)}. Choose one with {option('columns')}."
        )
    if not (features := vectors or [name for name in usable if kinds[name] == "number"]):
        raise InputError(f"No column holds numbers or vectors of numbers. The columns are: {listed(kinds)}.")
    return tuple(features)
