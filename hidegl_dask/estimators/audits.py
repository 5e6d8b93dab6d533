"""Drawing an audit from the rows on the workers. The driver sees only counts and the rows that are drawn."""

from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.estimators.settings import require_count, seed_of
from hidegl_dask.estimators.state import State
from hidegl_dask.maths.trust.audit import BANDS, Audit, cells_of, draw_ranks
from hidegl_dask.maths.trust.classifier import Columns
from hidegl_dask.passes.partition import spans
from hidegl_dask.passes.tasks import fetch, task, total

MAX_AUDIT = 100_000


def draw_audit(state: State, count: int, random_state: Any) -> tuple[Audit, np.ndarray]:
    """The design, and its rows in a random order, so that any first part of them is a fair sample too."""
    require_count(2, MAX_AUDIT, n=count)
    if random_state is None:
        seed = [state.structure.graph.anchor_tree.settings.seed, len(state.history.audits), 1]
    else:
        require_count(0, random_state=(seed := seed_of(random_state)))
    rng, results = np.random.default_rng(seed), state.results
    bounds, n_cells = spans(results.index.sizes), BANDS * len(results.classes)
    blocks = [
        task(_cells, block, results.known.within(*span).rows, n_cells)
        for block, span in zip(results.verdicts(), bounds, strict=True)
    ]
    (counts,) = fetch(total([task(_count, block, np.s_[:n_cells], n_cells) for block in blocks]))
    if not counts.any():
        raise InputError("Every row has a label, so there is nothing to audit.")
    ranks, strata, sizes = draw_ranks(counts, count, rng)

    # From a rank in the whole line, to a cell and a rank in it, to a block and a rank there.
    cells = np.searchsorted(counts.cumsum(), ranks, side="right")
    ranks -= (counts.cumsum() - counts)[cells]
    wanted, which = np.unique(cells, return_inverse=True)
    picks, places = [], []
    for block, held in zip(
        blocks, fetch(*(task(_count, each, wanted, n_cells) for each in blocks)), strict=True
    ):
        places.append(here := np.flatnonzero((ranks >= 0) & (ranks < held[which])))
        picks.append(task(_pick, block, cells[here], ranks[here]))
        ranks -= held[which]
    rows = np.empty(len(ranks), np.int64)
    for here, picked, (start, _) in zip(places, fetch(*picks), bounds, strict=True):
        rows[here] = start + picked
    return Audit(rows, strata, sizes, results.index.n_rows), rng.permutation(rows)


def _cells(block: Columns, labelled: np.ndarray, n_cells: int) -> np.ndarray:
    """Rows that are labelled or have no features go in a cell past the last."""
    cells = cells_of(block["label"], np.nan_to_num(block["confidence"]))
    cells[labelled] = cells[block["label"] < 0] = n_cells
    return cells


def _count(cells: np.ndarray, wanted: np.ndarray | slice, n_cells: int) -> np.ndarray:
    return np.bincount(cells, minlength=n_cells)[wanted]


def _pick(cells: np.ndarray, wanted: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(np.isin(cells, wanted))
    rows = rows[np.argsort(cells[rows], kind="stable")]
    return rows[np.searchsorted(cells[rows], wanted) + ranks]
