"""Show an image's change, as in Fig. 5.6 of Antorán (2019)."""

import numpy as np

from .._table import Schema
from .._typing import Array

PANELS = ("original", "counterfactual", "red added, blue removed")
_ADDED, _REMOVED = np.array([0.85, 0.1, 0.1]), np.array([0.1, 0.35, 0.9])
_MISSING = np.array([1.0, 0.9, 0.6])


def triptych(schema: Schema, before: Array, after: Array) -> Array:
    """Return the `PANELS` of one row as RGB bytes, (3, height, width, 3)."""
    height, width, *_ = schema.image_shape or []
    black, white = schema.pixel_range
    old, new = (
        ((values.reshape(height, width, -1) - black) / (white - black or 1)).clip(0, 1)
        for values in (before, after)
    )
    change = np.nan_to_num(new - old)
    change = np.take_along_axis(change, np.abs(change).argmax(axis=2)[..., None], 2)
    faint = 1 - 0.3 * np.nan_to_num(old).mean(axis=2, keepdims=True)
    # The root keeps small changes visible, on a scale that all rows share.
    saliency = faint + np.abs(change) ** 0.5 * (
        np.where(change > 0, _ADDED, _REMOVED) - faint
    )
    panels = np.array([_colour(old), _colour(new), saliency])
    return (255 * panels).round().astype(np.uint8)


def _colour(shades: Array) -> Array:
    """Keep three channels as they are, and draw any other number as ink on paper."""
    if shades.shape[2] != 3:
        shades = 1 - shades.mean(axis=2, keepdims=True)
    return np.where(np.isnan(shades), _MISSING, shades)
