"""What a result says of its scene as a whole: the area that it covers, and small pictures of it."""

from dataclasses import dataclass

import numpy as np

from hidegl_dask.estimators.results import Results
from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.tasks import fetch, task
from hidegl_dask.reading.scenes import areas_at, positions_in, scenes_of
from hidegl_dask.storage.row_index import take

_PICTURE_SIDE = 720
_MOST_PICTURES = 4
_EVEN_AREAS = 1.05


@dataclass(frozen=True)
class Thumbnail:
    """Evenly spaced pixels of one scene, with north at the top."""

    name: str
    codes: np.ndarray
    """Places in `classes_`, or -1."""
    confidence: np.ndarray


def area_of(results: Results) -> float | None:
    """Of the pixels that have features, in m². None unless they are alike in size, as shares assume."""
    index = results.index
    if areas_at([0], index) is None:
        return None
    surveys = fetch(*(task(_survey, block) for block in results.column("label")))
    rows = [start + some for (_, some), (start, _) in zip(surveys, spans(index.sizes), strict=True)]
    areas = areas_at(index.positions(np.concatenate(rows)), index)
    if areas is None or areas.max() > _EVEN_AREAS * areas.min():
        return None
    return float(areas.reshape(-1, 3).mean(axis=1) @ [count for count, _ in surveys if count])


def thumbnails_of(results: Results) -> list[Thumbnail]:
    """Of the first few scenes; none if the rows are not pixels."""
    index, thumbnails = results.index, []
    for scene in scenes_of(index)[:_MOST_PICTURES]:
        lines, columns = (np.arange(0, size, -(-max(scene.shape) // _PICTURE_SIDE)) for size in scene.shape)
        if scene.crs:
            lines, columns = (
                lines[:: -1 if scene.transform[4] > 0 else 1],
                columns[:: -1 if scene.transform[0] < 0 else 1],
            )
        positions = positions_in(scene, lines[:, None], columns, index)
        rows = index.rows(positions.ravel())
        codes, confidence = (
            take(results.column(name), index.sizes, rows, dtype).reshape(positions.shape)
            for name, dtype in (("label", np.int32), ("confidence", np.float32))
        )
        thumbnails.append(Thumbnail(scene.name, codes, confidence))
    return thumbnails


def _survey(codes: np.ndarray) -> tuple[int, np.ndarray]:
    """How many rows have a class, and the first, middle and last of them."""
    rows = np.flatnonzero(codes >= 0)
    return len(rows), rows[[0, len(rows) // 2, -1]] if len(rows) else rows
