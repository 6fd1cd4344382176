"""Tell what a model still needs in order to predict."""

import warnings
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from ._steps import inside, is_wrapper, outer_steps, unfreeze


def needs_target(estimator: Any) -> bool:
    """Tell whether the model at the estimator's end has yet to be trained."""
    steps = list(outer_steps(estimator))
    if not steps or steps[-1].is_frozen:
        return not steps
    last = steps[-1].estimator
    return not is_wrapper(last) or last.n_refits != 0 or needs_target(last.estimator)


def warn_of_retraining(estimator: Any) -> None:
    """Warn if a model that is about to be cloned has been fitted already."""
    *_, last = outer_steps(estimator)
    model = last.estimator
    if last.is_frozen or not needs_target(model):
        return
    if _is_fitted(_learner(model)):
        warnings.warn(
            f"This {type(model).__name__} is already fitted, but fit trains a new copy "
            "of it. To use it as it is, wrap it in sklearn.frozen.FrozenEstimator.",
            UserWarning,
            stacklevel=3,
        )
    elif is_wrapper(model):
        warn_of_retraining(model.estimator)


def check_frozen(estimator: Any, X: Any) -> None:
    """Raise if a frozen model was never fitted, where scikit-learn can tell."""
    if _can_be_checked(model := _learner(estimator)) and not _is_fitted(model):
        try:
            # Some, such as NGBoost before 0.6, fail the check though they are fitted.
            model.predict(X)
        except Exception:
            check_is_fitted(model)


def _learner(estimator: Any) -> Any:
    """Look inside a fixed threshold, which needs no fit of its own."""
    model = unfreeze(estimator)
    return inside(model) if isinstance(model, FixedThresholdClassifier) else model


def _can_be_checked(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "__sklearn_tags__")


def _is_fitted(model: Any) -> bool:
    # With skorch 1.1, any net passes scikit-learn's check.
    if hasattr(model, "initialized_"):
        return model.initialized_
    # A Gaussian process passes it even before its fit.
    if not _can_be_checked(model) or not get_tags(model).requires_fit:
        return any(name.endswith("_") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True
