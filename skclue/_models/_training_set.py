"""The rows that a model is fitted to, with all else that its ``fit`` takes."""

import copy
import inspect
import re
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)
from sklearn.utils.validation import (
    _check_method_params,
    _check_sample_weight,
    _num_samples,
    has_fit_parameter,
)

from .._typing import Array, TableLike
from ._estimators import flatten, unfreeze

# LightGBM's, XGBoost's and CatBoost's names for a prediction that training starts from.
_OFFSETS = {"init_score", "base_margin", "baseline"}
_VALIDATION_SET = re.compile(r"(.*_)?eval_(set|X|y|sample_weight)|.*_val")


@dataclass(frozen=True)
class TrainingSet:
    """The arguments of ``fit``."""

    X: TableLike
    y: Any
    groups: Any = None
    params: dict[str, Any] = field(default_factory=dict)
    #: Whether it is for a copy, which lacks any search that was around the model.
    is_sample: bool = False

    def __post_init__(self) -> None:
        if offsets := sorted(self.names & _OFFSETS):
            raise ValueError(
                f"fit got {offsets[0]}, which the model's predictions would leave out. "
                "Train it without, with the offset as a column or a weight."
            )

    def __getstate__(self) -> dict[str, Any]:
        if any(map(_holds_pool, self.params.values())):
            raise TypeError(
                "A catboost.Pool cannot be sent to n_jobs workers or kept in memory. "
                "Pass eval_set=(X_val, y_val)."
            )
        return vars(self)

    @property
    def names(self) -> set[str]:
        """The names of the parameters, without those of the steps that they are for."""
        return set(map(_own_name, self.params))

    def weights(self, model: Any) -> Array:
        """Return the ``sample_weight`` that a model's ``fit`` gets, or else ones."""
        *_, last = flatten(model)
        aliases = (
            _aliases(last.estimator) if get_config()["enable_metadata_routing"] else {}
        )
        given = {
            aliases.get(n, _own_name(n)): value for n, value in self.params.items()
        }
        rows = np.empty(_num_samples(self.X))
        return _check_sample_weight(given.get("sample_weight"), rows, dtype=float)

    def take(self, rows: Array) -> Self:
        """Keep some rows, also of the parameters that have an item for each."""
        X, y, groups = (
            None if part is None else _safe_indexing(part, rows)
            for part in indexable(self.X, self.y, self.groups)
        )
        params = self.params | _check_method_params(self.X, self._own_params, rows)
        return replace(self, X=X, y=y, groups=groups, params=params, is_sample=True)

    def fit(self, model: Any) -> Any:
        """Fit a model, on copies of the data, and return it."""
        params = dict(self.params)
        if self.is_sample:  # Callbacks have state.
            params |= copy.deepcopy(self._own_params)
        if params and get_config()["enable_metadata_routing"]:
            aliases = _aliases(model)
            params = {
                aliases.get(name, name): value
                for name, value in params.items()
                if not self.is_sample or _takes(model, name)
            }
        if self.groups is not None:
            params |= dict.fromkeys(_names_for_groups(model), self.groups)
        model.fit(copy.deepcopy(self.X), copy.deepcopy(self.y), **params)
        return model

    @property
    def _own_params(self) -> dict[str, Any]:
        """The parameters but for a validation set, which all copies share whole."""
        return {
            name: value
            for name, value in self.params.items()
            if not _VALIDATION_SET.fullmatch(_own_name(name))
        }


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


def _own_name(parameter: str) -> str:
    return parameter.rpartition("__")[2]


def _holds_pool(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return any(hasattr(item, "is_quantized") for item in items)


def _takes(model: Any, name: str) -> bool:
    """Tell routed metadata that is for a model's ``fit`` from that for a scorer."""
    if isinstance(routing := _routing(model), MetadataRouter):
        try:
            routing.validate_metadata(method="fit", params={name: None})
        except TypeError:
            return False
        return True
    if name in _aliases(model):
        return True
    if name in routing.fit.requests:
        return routing.fit.requests[name] in {True, None}
    own = inspect.signature(model.fit).parameters.values()
    return any(p.name == name or p.kind == p.VAR_KEYWORD for p in own)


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
