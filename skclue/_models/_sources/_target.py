"""Carry a regressor's uncertainty back through a transformation of the target."""

from typing import Any

import numpy as np

from ..._typing import Array, TableLike
from ._parts import Parts

# Gauss-Hermite quadrature for a standard normal.
_POINTS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


def in_target_units(model: Any, X: TableLike, inner: Parts) -> Parts:
    """Take each part as normal on the transformed scale, and return the target's."""
    if inner.total is None:
        return Parts()
    epistemic = 0 * inner.total if inner.epistemic is None else inner.epistemic
    noise = np.sqrt((inner.total**2 - epistemic**2).clip(min=0))
    # (epistemic points, noise points, rows)
    grid = (
        np.ravel(model.regressor_.predict(X))
        + _POINTS[:, None, None] * epistemic
        + _POINTS[:, None] * noise
    )
    # The far points may lie where the inverse is undefined, and then do not count.
    with np.errstate(all="ignore"):
        flat = model.transformer_.inverse_transform(grid.reshape(-1, 1))
    targets = np.ma.masked_invalid(np.reshape(np.asarray(flat), grid.shape))
    means = _average(targets.swapaxes(0, 1))
    between = _average((means - _average(means)) ** 2)
    within = _average(_average((targets - means[:, None]) ** 2))
    total, spread = (np.sqrt(v.filled(np.nan)) for v in (between + within, between))
    return inner._replace(
        total=total,
        epistemic=None if inner.epistemic is None else spread,
        aleatoric=None,
        members=None,
        output=None,
    )


def _average(values: Array) -> Any:
    return np.ma.average(values, axis=0, weights=_WEIGHTS)
