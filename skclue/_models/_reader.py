"""Take a user's model apart once, so that each call of it is cheap."""

import operator
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline

from .._table import check_same_names
from .._task import Task
from .._typing import TableLike
from .._uncertainty import StatedUncertainty
from ._estimators import (
    THRESHOLD_CLASSIFIERS,
    Step,
    copy_rows,
    flatten,
    inside,
    transform,
    unfreeze,
)
from ._libraries import (
    adapt,
    is_one_against_all,
    library_of,
    predicts_likeliest,
    predicts_variance_too,
)
from ._sources import Source, find_source, gives_output, has_intervals

# A forest's members or a process's kernel take memory for each row that is asked about.
# Boosters and linear models take little.
_ROWS_PER_CALL, _ROWS_PER_LIGHT_CALL = 5000, 50_000


class Reader:
    """What is known of a fitted model until it is fitted again."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        #: All that a row passes through, and the one of them that predicts.
        self.steps = list(flatten(estimator))
        self.last = self.steps[-1].estimator
        #: Those that can be run once for all questions, and what takes their output.
        self.transformers, self.model = _past_transformers(estimator)
        self._watched = list(_containers(estimator))
        self._contents = self._read_contents()
        self._sources: dict[tuple[type, bool, bool], Source | None] = {}
        # The last columns that passed the check.
        self._names: list[Any] | None = None
        self._columns: Any = None

    def describes(self, estimator: Any) -> bool:
        """Tell whether it is still this model: any fit binds new attributes."""
        contents = self._read_contents()
        return (
            estimator is self.estimator
            and len(contents) == len(self._contents)
            and all(map(operator.is_, contents, self._contents))
        )

    def inputs(self, X: TableLike, *, copy: bool = True) -> TableLike:
        """Return what `model` takes, made from a copy: a step may work in place."""
        return transform(self.transformers, copy_rows(X) if copy else X)

    def source(self, task: Task, *, split: bool, rough: bool) -> Source | None:
        """Return what reads the model's own uncertainty, if it states any."""
        if (key := (type(task.measure), split, rough)) not in self._sources:
            self._sources[key] = find_source(self.last, task, split=split, rough=rough)
        return self._sources[key]

    def parts(self, source: Source, inputs: TableLike, task: Task) -> StatedUncertainty:
        """Ask a source, and leave the `inputs` as they are."""
        if self.gives_output:  # These sources change nothing.
            return source(self.last, inputs, task)
        return source(self.last, transform(self._inner_steps, copy_rows(inputs)), task)

    def check_columns(self, X: TableLike) -> None:
        """Raise if the columns are not the model's, which LightGBM would not notice."""
        if len(self.steps) > 1:
            return
        columns = getattr(
            X, "column_names" if hasattr(type(X), "column_names") else "columns", []
        )
        # Rows that are taken from a frame keep a view of its columns.
        if isinstance(columns, pd.Index) and columns.is_(self._columns):
            return
        names = columns.tolist() if isinstance(columns, pd.Index) else list(columns)
        if names == self._names:
            self._columns = columns
            return
        # It also writes spaces as underscores, and makes up names for an array.
        own, given = (
            [re.sub(r"\s", "_", str(name)) for name in side]
            for side in (getattr(self.last, "feature_names_in_", []), names)
        )
        if own != given and set(own) & set(given):
            spellings = dict(zip(given, names, strict=True))
            check_same_names([spellings.get(name, name) for name in own], names)
        self._names = names

    @cached_property
    def gives_output(self) -> bool:
        """Whether its source finds the output too, which spares a call."""
        return self.model is self.last and gives_output(self.last)

    @cached_property
    def classes(self) -> Any:
        """Those of its probabilities, if it names any."""
        return getattr(self.model, "classes_", None)

    @cached_property
    def predicts_likeliest(self) -> bool:
        return predicts_likeliest(self.model)

    @cached_property
    def is_one_against_all(self) -> bool:
        return is_one_against_all(self.last)

    @cached_property
    def predicts_variance_too(self) -> bool:
        return predicts_variance_too(self.last)

    @cached_property
    def has_intervals(self) -> bool:
        return has_intervals(self.last)

    @cached_property
    def rows_per_call(self) -> int:
        is_linear = type(self.last).__module__.startswith("sklearn.linear_model.")
        is_light = is_linear or library_of(self.last) is not None
        return _ROWS_PER_LIGHT_CALL if is_light else _ROWS_PER_CALL

    @cached_property
    def _inner_steps(self) -> list[Step]:
        return list(flatten(self.model))[:-1]

    def _read_contents(self) -> list[Any]:
        contents: list[Any] = []
        for container in self._watched:
            is_list = type(container) is list
            contents += container if is_list else vars(container).values()
        return contents


def _past_transformers(estimator: Any) -> tuple[list[Step], Any]:
    """Open plain pipelines and searches. A subclass may predict in its own way."""
    model, steps = unfreeze(estimator), []
    if type(model) in {GridSearchCV, RandomizedSearchCV}:
        if hasattr(model, "best_estimator_"):
            return _past_transformers(model.best_estimator_)
    elif type(model) is Pipeline:
        *first, (_, last) = model.steps
        steps = [Step(name, s, True) for name, s in first if hasattr(s, "transform")]
        inner, model = _past_transformers(last)
        steps += inner
    return steps, adapt(model)


def _containers(estimator: Any) -> Iterator[Any]:
    """Yield the estimators that `flatten` visits, and the pipelines' lists of steps."""
    if hasattr(estimator, "__dict__"):
        yield estimator
    parts = []
    if isinstance(estimator, FrozenEstimator):
        parts = [estimator.estimator]
    elif isinstance(estimator, Pipeline):
        yield estimator.steps if type(estimator.steps) is list else []
        parts = [step for _, step in estimator.steps]
    elif isinstance(estimator, THRESHOLD_CLASSIFIERS):
        parts = [inside(estimator)]
    elif hasattr(estimator, "best_estimator_"):
        parts = [estimator.best_estimator_]
    for part in parts:
        yield from _containers(part)
