"""The rows that a model is fitted to, with all else that its ``fit`` takes."""

import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)
from sklearn.utils.validation import _check_method_params, has_fit_parameter

from ..._typing import Array, TableLike
from .._steps import unfreeze


@dataclass(frozen=True)
class TrainingSet:
    """The arguments of ``fit``."""

    X: TableLike
    y: Any
    groups: Any = None
    params: dict[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        """The names of the parameters, without those of the steps that they are for."""
        return {name.rpartition("__")[2] for name in self.params}

    def take(self, rows: Array) -> Self:
        """Keep some rows, also of the parameters that have an item for each."""
        X, y, groups = (
            None if part is None else _safe_indexing(part, rows)
            for part in indexable(self.X, self.y, self.groups)
        )
        return type(self)(X, y, groups, _check_method_params(self.X, self.params, rows))

    def fit(self, model: Any) -> Any:
        """Fit a model, on copies of the data, and return it."""
        is_routed = self.params and get_config()["enable_metadata_routing"]
        names = _aliases(model) if is_routed else {}
        params = {names.get(name, name): self.params[name] for name in self.params}
        if self.groups is not None:
            params |= dict.fromkeys(_names_for_groups(model), self.groups)
        model.fit(copy.deepcopy(self.X), copy.deepcopy(self.y), **params)
        return model


class RoutesFitParams:
    """Asks scikit-learn's metadata routing for ``groups`` and the model's own wants."""

    estimator: Any
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def get_metadata_routing(self) -> MetadataRouter:
        """Say which metadata ``fit`` takes, for scikit-learn's routing.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter
            ``groups``, and whatever the estimator's ``fit`` requests.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=_routing(self.estimator), method_mapping=mapping)


def _routing(model: Any) -> Any:
    try:
        return get_routing_for_object(unfreeze(model))
    except NotImplementedError:  # As for AdaBoost.
        return get_routing_for_object(None)


def _aliases(model: Any) -> dict[str, str]:
    """Return the names that ``set_fit_request`` gave. A router resolves its own."""
    if not isinstance(routing := _routing(model), MetadataRequest):
        return {}
    requests = routing.fit.requests.items()
    return {alias: name for name, alias in requests if isinstance(alias, str)}


def _names_for_groups(model: Any) -> list[str]:
    """Return the parameters by which any splitter within the model gets the groups."""
    if get_config()["enable_metadata_routing"]:
        return list(_routing(model).consumes("fit", ["groups"]))
    if isinstance(model, Pipeline):
        return [
            f"{name}__{inner}"
            for name, step in model.steps
            for inner in _names_for_groups(step)
        ]
    if hasattr(model, "fit") and has_fit_parameter(model, "groups"):
        return ["groups"]
    # A search or a recursive elimination takes them among its other parameters.
    is_tuner = hasattr(model, "cv") and hasattr(model, "scoring")
    return list(_routing(model.cv).consumes("split", ["groups"])) if is_tuner else []
