"""Context: a pixel of a scene is described together with the field that it lies in. No label is used."""

from hidegl_dask.maths.context.fitting import MOST_COMPONENTS, fit_context
from hidegl_dask.maths.context.smoothing import Context

__all__ = ["MOST_COMPONENTS", "Context", "fit_context"]
