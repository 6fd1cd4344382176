"""The values that a target cannot pass."""

import numpy as np

from ..._typing import Array

UNLIMITED = -np.inf, np.inf
# An extreme that so many of the rows share is a floor or a cap.
_MIN_SHARE, _MIN_ROWS = 0.01, 5


def natural_limits(y: Array) -> tuple[float, float]:
    """Return the least and the greatest target that is possible, perhaps infinite."""
    values, counts = np.unique(y, return_counts=True)
    low, high = UNLIMITED
    if values[0] >= 0:  # An amount, or a share.
        low, high = 0.0, 1.0 if values[-1] <= 1 else high
    is_piled = counts >= max(_MIN_SHARE * len(y), _MIN_ROWS)
    return (
        float(values[0]) if is_piled[0] else low,
        float(values[-1]) if is_piled[-1] else high,
    )
