"""Tell a classifier from a regressor, and refuse what is neither."""

from typing import Any

from sklearn.utils import get_tags

from ._steps import flatten


def task_of(estimator: Any) -> str:
    """Return ``"classification"`` or ``"regression"``."""
    steps = list(flatten(estimator))
    model = steps[-1].estimator if steps else None
    declared = None
    if hasattr(model, "__sklearn_tags__") and not isinstance(model, type):
        declared = get_tags(model).estimator_type
    # A stack shows the methods of its default last step only once it is fitted.
    offers = type(model) if getattr(model, "final_estimator", 0) is None else model
    is_predictor = hasattr(offers, "predict") and not isinstance(model, type)
    if not is_predictor or declared not in {None, "classifier", "regressor"}:
        raise TypeError(
            "estimator must be a classifier with predict_proba, a regressor, or a "
            f"Pipeline that ends in one; got {estimator!r}."
        )
    # skorch's regressors have a predict_proba too.
    if declared != "regressor" and hasattr(offers, "predict_proba"):
        return "classification"
    if declared == "classifier":
        raise TypeError(
            f"This {type(model).__name__} has no predict_proba, and so no uncertainty. "
            "Wrap it in sklearn.calibration.CalibratedClassifierCV."
        )
    return "regression"
