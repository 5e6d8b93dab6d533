"""A fitted model's parts, into a store and out of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.fitted import Answer, RowCache, Structure
from hidegl_dask.estimators.migrations import current_batch, current_state
from hidegl_dask.estimators.records import from_record, to_record
from hidegl_dask.maths.anchoring.anchor_tree import Placement
from hidegl_dask.passes.batches import Batches
from hidegl_dask.passes.tasks import constant, task
from hidegl_dask.writing import Stored, open_model, save_model


@dataclass(frozen=True)
class Saved:
    estimator: str
    settings: dict[str, Any]
    structure: Structure
    answer: Answer | None


def save(path: Any, saved: Saved, cache: RowCache, inputs: Iterable[Any], **options: Any) -> None:
    state = {
        "model": to_record(saved),
        "batch_sizes": list(cache.placements.sizes),
        "suggested": cache.suggested,
    }
    save_model(path, state, cache.index, cache.placements.map(to_record).parts, inputs=inputs, **options)


def open_current(path: Any, storage_options: Any = None) -> Stored:
    stored = open_model(path, storage_options)
    return replace(stored, state=current_state(stored.state, stored.version))


def reopen(path: Any, storage_options: Any = None) -> tuple[Saved, RowCache]:
    stored = open_current(path, storage_options)
    if "model" not in stored.state:
        raise InputError(
            f"{path} holds only the checkpoint of an unfinished run. Run that again to finish it."
        )
    return restore(stored)


def restore(stored: Stored) -> tuple[Saved, RowCache]:
    saved = from_record(Saved, stored.state["model"])
    rank = saved.structure.projection.rank
    parts = [task(_placement, batch, stored.version, rank) for batch in stored.batches]
    assert stored.index is not None
    return saved, RowCache(
        Batches(parts, stored.state["batch_sizes"]),
        stored.index,
        constant(saved.structure),
        stored.state["suggested"],
    )


def _placement(batch: dict[str, Any], version: int, rank: int) -> Placement:
    return from_record(Placement, current_batch(batch, version, rank))
