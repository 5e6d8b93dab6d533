"""Checks of the estimators' settings, given as keywords so that an error can name them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np

from hidegl_dask.errors import InputError
from hidegl_dask.maths.anchoring.settings import GraphSettings
from hidegl_dask.maths.features.scaling import METRICS
from hidegl_dask.reading import match_classes

MAX_ANCHORS = 262_144
MAX_DENSE_ANCHORS = 4096
MAX_NEIGHBORS = 128
MAX_FEATURES = 65_536
MAX_CLASSES = 10_000


@dataclass(frozen=True)
class PropagationSettings:
    """How HiDeGL spreads the labels over a finished graph. None is chosen from the data."""

    informed: bool
    """Whether Y_u is a first guess, as in the default variant, and not the paper's 1/c."""
    restricted: bool
    """The A variants, where F = ZA."""
    approximate: bool
    fidelity: float | None
    damping: float
    tree_weight: float | None
    class_prior: Any


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def unless_auto(value: Any, chosen: Any = None) -> Any:
    return chosen if is_auto(value) else value


def require_count(least: int = 1, most: float = inf, **settings: object) -> None:
    for name, value in settings.items():
        if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
            limit = f"of at least {least}" if most == inf else f"from {least} to {most:,}"
            raise InputError(f"{name} must be a whole number {limit}, not {value!r}.")


def require_positive(**settings: object) -> None:
    for name, value in settings.items():
        if not isinstance(value, Real) or not 0 < float(value) < inf:
            raise InputError(f"{name} must be a number above 0, not {value!r}.")


def require_below(limit: float, **settings: object) -> None:
    for name, value in settings.items():
        if not isinstance(value, Real) or not 0 <= float(value) < limit:
            bound = "" if limit == inf else f" and below {limit:g}"
            raise InputError(f"{name} must be a number of at least 0{bound}, not {value!r}.")


def require_choice(choices: Collection[str], **settings: object) -> None:
    for name, value in settings.items():
        if not isinstance(value, str) or value not in choices:
            raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def checked(settings: GraphSettings) -> GraphSettings:
    """The settings, once each part of it is known to be usable. Errors use the names that users know."""
    require_choice(METRICS, metric=settings.metric)
    require_count(0, random_state=settings.seed)
    if settings.rank is not None and not is_auto(settings.rank):
        require_count(n_components=settings.rank)
    if settings.n_neighbors is not None:
        require_count(most=MAX_NEIGHBORS, n_neighbors=settings.n_neighbors)
    if settings.n_anchors is not None:
        most = MAX_DENSE_ANCHORS if settings.n_neighbors is None else MAX_ANCHORS
        require_count(most=most, n_anchors=settings.n_anchors)
    if settings.bandwidth is not None:
        require_positive(bandwidth=settings.bandwidth)
    if settings.tree_pull is not None:
        require_below(inf, tree_pull=settings.tree_pull)
    return settings


def seed_of(random_state: Any) -> Any:
    """The seed that scikit-learn's conventions stand for. None is the fixed default."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return 0 if random_state is None else random_state


def class_shares(prior: Any, classes: np.ndarray) -> np.ndarray | None:
    """`class_prior` as shares that sum to 1, in the order of `classes`."""
    if prior is None:
        return None
    if isinstance(prior, Mapping) or hasattr(prior, "to_dict"):
        given = dict(prior.items())
        places = dict(zip(match_classes(given, classes).tolist(), given, strict=True))
        faults = [f"{str(places[-1])!r} has no labelled row"] if -1 in places else []
        faults += [f"{str(name)!r} has no share" for place, name in enumerate(classes) if place not in places]
        for fault in faults:
            raise InputError(f"class_prior must give a share for each labelled class, but {fault}.")
        prior = [given[places[place]] for place in range(len(classes))]
    try:
        shares = np.asarray(prior, np.float64)
    except (TypeError, ValueError):
        shares = np.array(np.nan)
    if shares.shape != classes.shape or not (np.isfinite(shares) & (shares > 0)).all():
        raise InputError(f"class_prior must be {len(classes)} numbers above 0, one per class, not {prior!r}.")
    return shares / shares.sum()
