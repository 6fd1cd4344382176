"""Get a regressor's predictions for rows that it was not trained on."""

import warnings
from typing import Any

import numpy as np

from ..._typing import Array
from .._copies import CannotRefitError, Resampling, template_of
from .._fitting import needs_target
from .._held_out import sign_of_training
from .._wrapper import Wrapper

# Errors that grow by less than this in cross-validation were as good as right.
_OPTIMISM = 1.1


def held_out_predictions(
    wrapper: Wrapper, resampling: Resampling, y: Array
) -> tuple[Array, Any]:
    """Return a frozen model's own predictions, or those of copies and the last copy."""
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
    if resampling.is_held_out:
        return own, None
    if (sign := sign_of_training(model, X, y, own, resampling.clusters)) is None:
        return own, None
    finding = f"This {wrapper._name} {sign}, so it seems to have been trained on them."
    try:
        crossed, last = _cross_validate(wrapper, resampling)
    except Exception as error:  # The user did not ask for copies.
        raise ValueError(
            f"{finding} Pass fit new rows, or held_out=True if these are. Copies could "
            f"not be cross-validated instead: {error}"
        ) from error
    rows = ~np.isnan(crossed)
    seen, unseen = (np.abs(y - predicted)[rows].mean() for predicted in (own, crossed))
    if unseen > _OPTIMISM * seen + 1e-9 * np.ptp(y):
        warnings.warn(
            f"{finding} Its mean error there is {seen:.3g}, and {unseen:.3g} in "
            "cross-validated copies, from which its uncertainty is therefore learnt. "
            "Pass fit new rows to do without them.",
            UserWarning,
            stacklevel=4,
        )
    return crossed, last


def _cross_validate(wrapper: Wrapper, resampling: Resampling) -> tuple[Array, Any]:
    template = template_of(wrapper.estimator_, resampling.data.names)
    predicted, last = resampling.predict_held_out(template, wrapper._output)
    wrapper._check_finite(
        "cross-validated prediction", predicted[resampling.folds >= 0]
    )
    return predicted, last
