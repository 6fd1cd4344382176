"""Get a regressor's predictions for rows that it was not trained on."""

import copy
import warnings

import numpy as np

from ..._typing import Array
from .._copies import CannotRefitError, Resampling, template_of
from .._fitting import needs_target
from .._wrapper import Wrapper
from ._overfitting import signs_of_training_rows

# Errors that grow by less than this in cross-validation were as good as right.
_OPTIMISM = 1.1


def held_out_predictions(wrapper: Wrapper, resampling: Resampling, y: Array) -> Array:
    """Return a frozen model's own predictions, or else those of cross-validation."""
    if needs_target(wrapper.estimator):
        try:
            return _cross_validate(wrapper, resampling)
        except CannotRefitError as error:
            raise ValueError(
                f"The errors of this {wrapper._name} must be cross-validated, but "
                f"{error} Or fit it yourself, wrap it in FrozenEstimator, and pass "
                "held-out rows."
            ) from None
    model, X = wrapper.estimator_, resampling.data.X
    own = wrapper._output(model, X).astype(float)
    wrapper._check_finite("prediction", own)
    sign = signs_of_training_rows(model, copy.deepcopy(X), y, own, resampling.rng)
    if sign is None:
        return own
    finding = f"This {wrapper._name} {sign}, so it seems to have been trained on them."
    try:
        crossed = _cross_validate(wrapper, resampling)
    except Exception as error:  # The user did not ask for copies.
        _warn(
            f"{finding} Its uncertainty will then be too low. Pass fit new rows. "
            f"Copies could not be cross-validated instead: {error}"
        )
        return own
    rows = ~np.isnan(crossed)
    seen, unseen = (np.abs(y - predicted)[rows].mean() for predicted in (own, crossed))
    if unseen > _OPTIMISM * seen + 1e-9 * np.ptp(y):
        _warn(
            f"{finding} Its mean error there is {seen:.3g}, and {unseen:.3g} in "
            "cross-validated copies, from which its uncertainty is therefore learnt. "
            "Pass fit new rows to do without them."
        )
    return crossed


def _cross_validate(wrapper: Wrapper, resampling: Resampling) -> Array:
    template = template_of(wrapper.estimator_, resampling.data.names)
    predicted = resampling.predict_held_out(template, wrapper._output)
    wrapper._check_finite(
        "cross-validated prediction", predicted[resampling.folds >= 0]
    )
    return predicted


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=5)
