"""The default variant's Y_u: a first guess at each anchor's class, which the L system then finishes."""

from hidegl_dask.maths.prior.diffusion_map import DiffusionMap, build_diffusion_map
from hidegl_dask.maths.prior.estimate import ODDS_PER_SHARE, Prior, estimate_prior

__all__ = ["ODDS_PER_SHARE", "DiffusionMap", "Prior", "build_diffusion_map", "estimate_prior"]
