"""Turn a fitted model into an unfitted one that will be trained as it was."""

from typing import Any

import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from .._steps import (
    THRESHOLD_CLASSIFIERS,
    can_be_refitted,
    fresh_copy,
    inside,
    unfreeze,
)
from ._rounds import learnt_settings


class CannotRefitError(ValueError):
    """A model, or a part of it that predicts, cannot be trained again."""


def template_of(model: Any, given: set[str]) -> Any:
    """Return a clone that shares no trained part with a fitted model.

    What is frozen within it is thawed. Searches and thresholds are left out, as their
    choices need not be made again. ``given`` names the parameters that ``fit`` gets.
    """

    def rebuild(item: Any, fitted: Any = None) -> Any:
        """Rebuild a parameter, from its ``fitted`` clone if the model keeps one."""
        if type(item) is tuple and len(item) == 2 and isinstance(item[0], str):
            members = getattr(model, "named_estimators_", {})
            return item[0], rebuild(item[1], members.get(item[0]))
        if type(item) in {list, tuple}:
            return type(item)(map(rebuild, item))
        part = unfreeze(item)
        if can_be_refitted(part) or _is_predictor(part):
            source = fitted if can_be_refitted(fitted) else part
            return template_of(source, given)
        return item

    model = unfreeze(model)
    if hasattr(model, "best_estimator_"):
        return template_of(model.best_estimator_, given)
    if isinstance(model, THRESHOLD_CLASSIFIERS):
        return template_of(inside(model), given)
    if not can_be_refitted(model):
        raise CannotRefitError(
            f"this {type(model).__name__} cannot be trained again, as it lacks fit or "
            "get_params. Use a model with scikit-learn's interface."
        )
    params = model.get_params(deep=False)
    changes = {
        name: rebuild(value, vars(model).get(f"{name}_"))
        for name, value in params.items()
        if _holds_estimator(value)
    }
    if isinstance(model, CalibratedClassifierCV) and (
        isinstance(model.estimator, FrozenEstimator) or model.cv == "prefit"
    ):
        changes |= {"cv": "prefit", "ensemble": False}  # One model, one calibrator.
    template = fresh_copy(model)
    if changes := changes | learnt_settings(model, given):
        template.set_params(**changes)
    return template


def reset_networks(model: Any, seed: int) -> None:
    """Draw new weights for the torch modules among a clone's parameters."""
    for network in model.get_params().values():
        if isinstance(network, torch.nn.Module):
            # torch.manual_seed would also reseed GPUs that the module does not use.
            gpus = {p.device.index for p in network.parameters() if p.is_cuda}
            with torch.random.fork_rng(devices=gpus):
                torch.default_generator.manual_seed(seed)
                for index in gpus:
                    torch.cuda.default_generators[index].manual_seed(seed)
                _reset(network)


def _reset(layer: torch.nn.Module) -> None:
    for child in layer.children():
        _reset(child)
    own = [tensor.requires_grad for tensor in layer.parameters(recurse=False)]
    if own and not any(own):  # Training leaves it alone.
        return
    # Attention layers keep the method private.
    for name in ("reset_parameters", "_reset_parameters"):
        if hasattr(layer, name):
            getattr(layer, name)()
            return
    if own:
        raise CannotRefitError(
            f"the weights of this {type(layer).__name__} cannot be drawn again, as it "
            "has no reset_parameters. Give skorch the module's class, not an instance."
        )


def _is_predictor(item: Any) -> bool:
    return hasattr(item, "predict") and not isinstance(item, type)


def _holds_estimator(value: Any) -> bool:
    if type(value) in {list, tuple}:
        return any(map(_holds_estimator, value))
    return can_be_refitted(value) or _is_predictor(value)
