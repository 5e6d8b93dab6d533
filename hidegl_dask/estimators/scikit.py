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


class Conventions(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that takes missing values and sparse rows, and can fit without labels."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.required = False
        return tags


class _Public(Conventions):
    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def plot(self: Any, ax: Any = None) -> Any:
        """Draw the anchors and their tree by class, on matplotlib's `ax` or a new figure. Return the axes."""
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

        Parameters
        ----------
        path : a path or URL that ends in .html.
        show : columns of the features, such as a text, to put beside each row that the page lists.
        overwrite : whether to replace a page that is there.
        storage_options : passed to fsspec, for a URL.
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


class HiDeGL(PlainHiDeGL, _Public):
    """Give every row a class from a few labels. Nothing needs to be set.

    Each row is tied to its nearest *anchors*, which are points in the dense parts of the data. A tree joins
    the anchors, and the labels spread over that graph. It runs on the current `distributed.Client`, or else
    on this machine's cores.

    >>> model = HiDeGL().fit("embeddings.parquet", "labels.csv")
    >>> model.write("result.parquet")
    >>> model.suggest(20)

    Parameters
    ----------
    variant : "auto", or one of the paper's: "L-accurate", "L-approx", "A-accurate", "A-approx".
    metric : "cosine" (for embeddings), "standardized" (for columns in different units), "counts" (for raw
        counts of genes or words) or "euclidean". "auto" chooses among them, and `chosen_` shows which. For
        the paper's variants, and with a given bandwidth, it is "euclidean".
    context : "auto" lets the surroundings of each pixel of a scene inform its class; "none" does not.
    n_anchors : how many anchors, or "auto" to choose that from the number of rows.
    n_neighbors : how many anchors each row is tied to. None ties it to all, as the paper does.
    n_components : how many principal components to keep, "auto" to choose, or None to keep every feature.
    class_prior : the classes' shares of the rows if they are known, in the order of `classes_` or as a
        mapping. For the default variant only.
    bandwidth : the paper's σ, the squared distance over which a tie fades. "auto" adapts it to each row.
    tree_pull : the paper's λ1, how hard the tree pulls neighbouring anchors together.
    fidelity : the paper's λ2, how closely the scores follow the first guess rather than the graph.
    damping : the paper's α, from 0 to below 1, how far the random walk between anchors goes.
    tree_weight : the paper's η, the weight of an edge of the tree in that walk.
    random_state : the seed. The same input, settings and seed give the same result.
    verbose : whether to show the stages, progress and a summary. "auto" does so once a call takes over 5 s.

    Attributes
    ----------
    transduction_, confidence_, novelty_ : a class for each fitted row, the chance that it is right, and how
        little the labels speak for the row.
    label_distributions_ : the probabilities of `classes_`, for each fitted row.
    chosen_ : what was chosen from the data.
    """


class AnchorGraph(PlainAnchorGraph, _Public):
    """Anchor graph regularisation: k-means anchors, and scores ZA fitted to the labelled rows.

    Parameters
    ----------
    weights : "gaussian", or "lae" for the convex combination of anchors that best rebuilds each row.
    n_anchors : how many, at most 10,000. "auto" gives as many as the published variants of `HiDeGL` have.
    n_neighbors : anchors per row.
    bandwidth : σ of the Gaussian weights exp(-d² / σ), in the metric's squared units.
    smoothness : γ, the weight of the graph against the fit to the labels.
    metric, n_components, random_state, verbose : as for `HiDeGL`.
    """


def load(path: Any, *, storage_options: Any = None) -> Any:
    """Open the model that `save`, a checkpoint or the command line left at `path`, which may be a URL.

    What it holds for each row is read only when a method needs it. `storage_options` go to fsspec.
    """
    return restore(open_finished(path, storage_options), HiDeGL, AnchorGraph)
