"""Rows that are flattened images: all pixels share one scale."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._parameters import check_count
from .._typing import Array
from ._columns import Column, NumericColumn, centre_and_scale


def check_image_shape(shape: object, n_columns: int) -> list[int] | None:
    """Return the height, the width and perhaps the channels, if there is a shape."""
    if shape is None:
        return None
    if not isinstance(shape, Sequence | np.ndarray) or len(shape) not in (2, 3):
        raise ValueError(
            "image_shape must be None, (height, width) or (height, width, channels); "
            f"got {shape!r}."
        )
    sizes = [check_count("Each of image_shape", size) for size in shape]
    if math.prod(sizes) != n_columns:
        raise ValueError(
            f"image_shape={tuple(sizes)} makes {math.prod(sizes)} pixels, but X has "
            f"{n_columns} columns. Each row must be one flattened image."
        )
    return sizes


def as_pixels(
    columns: list[Column], values: Array, *, whole_together: bool
) -> list[Column]:
    """Pool the columns' centres and scales. Each keeps its own training range."""
    pixels = [column for column in columns if isinstance(column, NumericColumn)]
    if len(pixels) < len(columns):
        name = next(c.name for c in columns if not isinstance(c, NumericColumn))
        raise ValueError(
            f"With image_shape, every column must hold numbers, but {name!r} is "
            "categorical. Convert it, or leave image_shape=None."
        )
    centre, scale = centre_and_scale(values[~np.isnan(values)])
    are_whole = not whole_together or all(p.whole or p.empty for p in pixels)
    return [
        p
        if p.empty
        else replace(p, centre=centre, scale=scale, whole=p.whole and are_whole)
        for p in pixels
    ]
