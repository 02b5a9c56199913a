"""Defines a field in a mask: a 4-connected region of interior pixels with a minimum area."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


def regions(interior: NDArray[np.bool_], min_pixels: float) -> NDArray[np.intp]:
    """Number the regions of at least `min_pixels` from 1; the rest is 0."""
    labels, _ = ndimage.label(interior)
    kept = np.bincount(labels.ravel()) >= min_pixels
    kept[0] = False
    return np.asarray((np.cumsum(kept) * kept)[labels])
