"""How much the pixels of a polygon count as labels."""

import numpy as np

_FEWEST_PIXELS = 5


def weigh_polygons(evidence: np.ndarray, codes: np.ndarray, drawn: np.ndarray | None) -> np.ndarray:
    """The labels' `evidence`, with one weight for all pixels of polygons: a polygon counts 1 on average.

    `drawn` numbers each label's polygon or patch. A weight by polygon would favour the classes that come in
    many small patches, and areas say more of a class's share than the number of its patches does.
    """
    if drawn is None or not (in_polygon := np.bincount(drawn)[drawn] >= _FEWEST_PIXELS).any():
        return evidence
    even = np.where(in_polygon, len(np.unique(drawn[in_polygon])) / in_polygon.sum(), evidence)
    # A class whose only polygon is tiny still counts for one label.
    return (even / np.minimum(np.bincount(codes, even)[codes], 1)).astype(np.float32)
