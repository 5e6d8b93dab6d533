"""The report's pictures of a scene: its classes and their confidence, one pixel for each that is shown."""

import base64
import io

import numpy as np

from hidegl_dask.estimators.scenes import Thumbnail
from hidegl_dask.writing.colours import colour


def scene_pictures(thumbnail: Thumbnail) -> dict[str, str]:
    """PNGs in base 64, which are clear where the scene has no features."""
    from matplotlib import colormaps
    from matplotlib.colors import to_rgba_array

    palette = to_rgba_array([*map(colour, range(thumbnail.codes.max() + 1)), "none"])
    return {
        "name": thumbnail.name,
        "classes": _as_png(palette[thumbnail.codes]),
        "confidence": _as_png(colormaps["viridis"](thumbnail.confidence)),
    }


def _as_png(colours: np.ndarray) -> str:
    from matplotlib.image import imsave

    imsave(png := io.BytesIO(), colours, format="png")
    return base64.b64encode(png.getvalue()).decode()
