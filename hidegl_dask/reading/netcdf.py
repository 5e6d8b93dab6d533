"""NetCDF, which xarray opens lazily and decodes by the CF conventions."""

import xarray as xr

from hidegl_dask.storage.source import Source


def load_netcdf(source: Source) -> xr.Dataset:
    """NetCDF 4 is HDF5 inside, and SciPy reads the classic format."""
    file = source.locate()
    engine = "scipy" if file.read_bytes(0, 3) == b"CDF" else "h5netcdf"
    return file.attempt(
        lambda: xr.open_dataset(
            file.url if file.is_local else file.open(), engine=engine, decode_coords="all"
        )
    )
