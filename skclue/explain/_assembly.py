"""Prepare and fit the estimators that an explainer owns."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_memory

from .._base import TableEstimator, fitted_schema, on_device
from .._models import (
    Model,
    Step,
    TrainingSet,
    check_frozen,
    ends_in_network,
    flatten,
    fresh_copy,
    is_frozen,
    needs_target,
    noting_model,
    task_state_of,
    wrap_model,
)
from .._parameters import check_flag
from .._table import (
    UNSEEN_TARGET,
    Table,
    Target,
    declared_categorical,
    quietly,
)
from .._training import numpy_generator
from .._typing import Array, ColumnSpec, ImageShape, State
from ..bnn import FittedNetwork
from ..generative import Imputer


def raw_steps(estimator: Any) -> Iterator[Step]:
    """Yield the leading steps that are skclue's own, and so see the raw columns."""
    for step in flatten(estimator):
        if not isinstance(step.estimator, TableEstimator):
            return
        yield step
        if not isinstance(step.estimator, Imputer):
            return


def column_settings(
    explainer: TableEstimator, parts: list[Any], table: Table
) -> tuple[Array, ColumnSpec, ImageShape]:
    """Merge the column settings of an explainer and of the estimators that it owns.

    A column is categorical if any of them says so. The whole columns are those of
    the first that does not leave it to ``"auto"``, and likewise for the image's shape.
    """
    categorical = declared_categorical(explainer.categorical_features, table)
    whole, shape = explainer.integer_features, explainer.image_shape
    for step in chain.from_iterable(map(raw_steps, parts)):
        part = step.estimator
        if step.is_frozen:
            fitted_schema(part).check_columns(table, type(part).__name__)
            categorical |= fitted_schema(part).categorical
        else:
            categorical |= declared_categorical(part.categorical_features, table)
        whole = part.integer_features if _is_auto(whole) else whole
        shape = part.image_shape if shape is None else shape
    return categorical, whole, shape


def drops_outliers(explainer: TableEstimator, parts: list[Any]) -> bool:
    """Tell whether neither an explainer nor any of its parts is to keep outliers."""
    steps = chain.from_iterable(map(raw_steps, parts))
    owners = [explainer, *(step.estimator for step in steps)]
    return all(check_flag("drop_outliers", owner.drop_outliers) for owner in owners)


def reads_all_columns(estimator: Any) -> bool:
    """Tell whether one of skclue's networks gets the raw columns, or imputed ones."""
    steps = raw_steps(estimator)
    return estimator is None or any(not isinstance(s.estimator, Imputer) for s in steps)


def frozen_columns(generators: list[Any]) -> set[int]:
    """Return the columns that frozen generators know, and so encode in their way."""
    steps = chain.from_iterable(map(raw_steps, generators))
    return {
        j
        for step in steps
        if step.is_frozen
        for j, column in enumerate(fitted_schema(step.estimator).columns)
        if not getattr(column, "empty", False)
    }


def inherit(
    estimator: Any,
    parent: TableEstimator,
    table: Table,
    categorical: Array,
    image_shape: ImageShape,
    drop_outliers: bool,
) -> Any:
    """Clone an estimator; what it leaves at the default, it takes from ``parent``."""
    if is_frozen(estimator):
        return (
            estimator
            if parent.device == "auto"
            else on_device(estimator, parent.device)
        )
    estimator = fresh_copy(estimator)
    seed = parent.random_state
    rng = numpy_generator(seed)
    if isinstance(seed, np.random.RandomState | np.random.Generator):
        seed = int(rng.integers(2**31))
    for child in _unfrozen_within(estimator):
        if getattr(child, "random_state", 0) is None:
            child.random_state = seed
        if isinstance(child, TableEstimator):
            child.verbose = child.verbose or parent.verbose
            child.device = parent.device if child.device == "auto" else child.device
    for step in raw_steps(estimator):
        if step.is_frozen:
            continue
        child = step.estimator
        if np.any(
            categorical != declared_categorical(child.categorical_features, table)
        ):
            child.categorical_features = np.flatnonzero(categorical).tolist()
        child.drop_outliers = drop_outliers
        if _is_auto(child.integer_features):
            child.integer_features = parent.integer_features
        if child.image_shape is None and image_shape is not None:
            child.image_shape = tuple(image_shape)
    return estimator


def _unfrozen_within(estimator: Any) -> list[Any]:
    """List an estimator and those nested in it, leaving out what is frozen."""
    nested = [estimator, *estimator.get_params().values()]
    frozen = {id(e.estimator) for e in nested if isinstance(e, FrozenEstimator)}
    return [
        e
        for e in nested
        if isinstance(e, BaseEstimator)
        and not (isinstance(e, FrozenEstimator) or id(e) in frozen)
    ]


def _is_auto(value: object) -> bool:
    """Compare with ``"auto"`` a parameter that may be an array."""
    return isinstance(value, str) and value == "auto"


def fit_model(
    estimator: Any, task: str, explainer: Any, table: Table, data: TrainingSet
) -> tuple[Any, Model]:
    """Fit what is to be explained; return it as the user knows it, and as a model."""
    if ends_in_network(estimator):
        estimator = fit_once(estimator, data, explainer.memory)
        model = Model.of_network(estimator)
        return estimator, model.with_costs(estimator, explainer.error_costs)
    wrapper = wrap_model(estimator, task, explainer.error_costs, explainer.random_state)
    # A cache would hand back a copy of a frozen model.
    memory = None if is_frozen(estimator) else explainer.memory
    with noting_model(wrapper):
        wrapper = fit_once(wrapper, data, memory)
    estimator = wrapper.estimator_
    if ends_in_network(estimator):  # As a search does, once it is fitted.
        return estimator, Model.of_network(estimator, task_state_of(wrapper))
    return estimator, Model.of_wrapper(wrapper, table)


def target_facts(target: Target | None, estimator: Any, model: Model) -> State:
    """Return `Target.facts` of the model's training, as far as they are known."""
    facts = UNSEEN_TARGET if target is None else target.facts()
    if model.is_network:
        own = FittedNetwork(model.predictor).target_facts
        return own | {"name": facts["name"] or own["name"]}
    # A frozen model has learnt from other rows.
    return facts | {"n_rows": facts["n_rows"] if needs_target(estimator) else None}


def fit_once(estimator: Any, data: TrainingSet, memory: Any) -> Any:
    """Fit an estimator, unless it is frozen or ``memory`` has the result."""
    if is_frozen(estimator):
        check_frozen(estimator, data.X)
        return estimator
    with quietly():
        return check_memory(memory).cache(TrainingSet.fit)(data, estimator)
