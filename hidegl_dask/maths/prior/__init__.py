"""The default variant's Y_u: a first guess at each row's class, which the L system then smooths."""

from hidegl_dask.maths.prior.diffusion_map import DiffusionMap, build_diffusion_map
from hidegl_dask.maths.prior.estimate import FIDELITY, ODDS_PER_SHARE, Prior, estimate_prior

__all__ = ["FIDELITY", "ODDS_PER_SHARE", "DiffusionMap", "Prior", "build_diffusion_map", "estimate_prior"]
