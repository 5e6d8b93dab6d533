"""The public estimators: each method with scikit-learn's conventions."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import estimator_html_repr

from hidegl_dask.estimators.anchor_graph import PlainAnchorGraph
from hidegl_dask.estimators.base import restore
from hidegl_dask.estimators.hidegl import PlainHiDeGL
from hidegl_dask.estimators.migrations import accept_old_pickles
from hidegl_dask.estimators.persistence import open_finished

accept_old_pickles()


class _Conventions(ClassifierMixin, BaseEstimator):
    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = False
        return tags

    def plot(self: Any, ax: Any = None) -> Any:
        """Draw the anchors and their tree, coloured by class, and return the matplotlib axes."""
        return _report().plot(self, ax)

    def report(
        self: Any,
        path: Any,
        *,
        show: Sequence[str] = (),
        overwrite: bool = False,
        storage_options: Any = None,
    ) -> None:
        """Write one HTML page with the map, classes, groups with no label, scores, suspects and suggestions.

        `show` names columns of the features, such as a text, to put beside each row that the page lists.
        """
        _report().write_report(self, path, show, overwrite=overwrite, storage_options=storage_options)

    def _repr_html_(self: Any) -> str:
        return _report().notebook_display(self) if self._state else estimator_html_repr(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


def _report() -> Any:
    """The layer above this one. Only here is it reached from below, and only on demand."""
    from hidegl_dask import report

    return report


class HiDeGL(PlainHiDeGL, _Conventions):
    """Give every row a class from a few labels, by a graph over high-dense points (anchors).

    Parameters
    ----------
    variant : "auto", or one of the paper's: "L-accurate", "L-approx", "A-accurate", "A-approx".
    metric : "cosine" (for embeddings), "standardized" (for columns in different units), "counts" (for raw
        counts of genes or words) or "euclidean". "auto" chooses among them, and `chosen_` shows which. For
        the paper's variants, and with a given bandwidth, it is "euclidean".
    context : "auto" lets the surroundings of each pixel of a scene inform its class; "none" does not.
    n_anchors : k, or "auto" to choose it from the number of rows.
    n_neighbors : anchors per row; None gives the paper's dense Z.
    n_components : the rank of the PCA, "auto" to choose it from the spectrum, or None for no PCA.
    class_prior : the classes' shares of the rows, in the order of `classes_` or as a mapping.
    bandwidth : the paper's σ, in the metric's squared units. "auto" adapts it to each row where Z is sparse.
    tree_pull : λ1, how hard the tree pulls neighbouring anchors together.
    fidelity : λ2, how closely the scores follow the first guess rather than the graph.
    damping : α, in [0, 1), how far the random walk goes.
    tree_weight : η, the weight of a tree edge in the walk.
    random_state : the seed.
    verbose : whether to print each stage and a summary. "auto" does so once a run takes over 5 s.
    """


class AnchorGraph(PlainAnchorGraph, _Conventions):
    """Anchor graph regularisation: k-means anchors, and scores ZA fitted to the labelled rows.

    Parameters
    ----------
    weights : "gaussian", or "lae" for the convex combination of anchors that best rebuilds each row.
    n_anchors : k, at most 10,000. "auto" gives as many as the published variants of `HiDeGL` have.
    n_neighbors : anchors per row.
    bandwidth : σ of the Gaussian weights exp(-d² / σ), in the metric's squared units.
    smoothness : γ, the weight of the graph against the fit to the labels.
    metric, n_components, random_state, verbose : as for `HiDeGL`.
    """


def load(path: Any, *, storage_options: Any = None) -> Any:
    """Open a saved model. Its row cache is read only when a method needs it."""
    return restore(open_finished(path, storage_options), HiDeGL, AnchorGraph)
