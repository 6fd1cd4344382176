"""Decide whether labelled rows can judge a model, and what each of them counts for."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from .._evidence import (
    Clusters,
    check_classes,
    check_numbers,
    match_rows,
    sign_of_training_rows,
)
from .._table import Table, Target, quietly, read_target
from .._task import Predictions, Task
from .._typing import Array, State, TableLike
from ._ensembles import leaf_means
from ._estimators import (
    Step,
    flatten,
    is_wrapper,
    parts_within,
    prefit_parameters,
    transform,
)
from ._libraries import objective_of, unadapted
from ._unread import unread_columns

_N_NEIGHBOURS = 20
_ADVICE = (
    "so they would flatter it. Pass rows that were set aside before any fit, such as "
    "the test rows of train_test_split"
)


class Judged(Protocol):
    """What is needed of a `Model`. The wrappers, on which it stands, use this file."""

    @property
    def estimator(self) -> Any: ...

    @property
    def task(self) -> Task: ...

    def predict(self, X: TableLike) -> Predictions: ...


@dataclass(frozen=True)
class HeldOutRows:
    """Rows that are new to a model, with its predictions and perhaps the targets."""

    table: Table
    predictions: Predictions
    clusters: Clusters
    #: The mask of the rows that are evidence: no copy of another, or of a training row.
    counts: Array
    target: Target | None = None
    #: The targets as numbers, or as positions among the classes.
    truth: Array | None = None

    @classmethod
    def read(
        cls,
        model: Judged,
        table: Table,
        y: Any,
        *,
        groups: Any = None,
        held_out: bool | str = "auto",
        predictions: Predictions | None = None,
    ) -> Self:
        """Refuse training rows, and targets that the model does not predict."""
        is_vouched, estimator = is_vouched_for(held_out), model.estimator
        target = None if y is None else read_target(y, table, "")
        truth = None if target is None else model.task.read_truth(target)
        found = predictions or model.predict(table)
        clusters = Clusters.of(table, truth, groups, unread_columns(estimator, table))
        counts = clusters.duplicates.is_original
        if target is None or truth is None:
            return cls(table, found, clusters, counts)
        check_scale(
            estimator, model.task, found.output[counts], truth[counts], is_vouched
        )
        is_seen, knows_all = _match(estimator, table, target, is_vouched)
        if not (is_vouched or knows_all) and (
            sign := sign_of_training(
                estimator, table.native, truth, found.output, clusters
            )
        ):
            raise ValueError(
                f"This {_name(estimator)} {sign}. It seems to have been trained on "
                f"them, {_ADVICE}. If these are new to it, pass held_out=True."
            )
        return cls(table, found, clusters, counts & ~is_seen, target, truth)

    @property
    def known_truth(self) -> Array:
        """The `truth`, for those who cannot do without it."""
        if self.truth is None:
            raise ValueError("This requires y to be passed, but the target y is None.")
        return self.truth


def is_vouched_for(held_out: Any) -> bool:
    """Read the parameter ``held_out``."""
    is_true = isinstance(held_out, bool | np.bool_) and bool(held_out)
    if not (is_true or (isinstance(held_out, str) and held_out == "auto")):
        raise ValueError(
            f"held_out must be 'auto' or True; got {held_out!r}. Only rows that the "
            "model was not trained on can judge it."
        )
    return is_true


def check_scale(
    estimator: Any, task: Task, output: Array, truth: Array, is_vouched: bool
) -> None:
    """Raise if a model's output cannot be meant for these true decisions."""
    if task.classes is not None:
        check_classes(_name(estimator), output, truth, task.classes)
        return
    _, model = _steps_and_model(estimator)
    settings = [getattr(model, name, "") for name in ("loss", "strategy")]
    description = f"{type(model)} {objective_of(model)} {settings}"
    # These are meant to lie above or below most targets.
    if not (is_vouched or re.search("quantile|mape", description, re.IGNORECASE)):
        check_numbers(_name(estimator), output, truth)


def sign_of_training(
    estimator: Any, X: TableLike, truth: Array, output: Array, clusters: Clusters
) -> str | None:
    """Say what suggests that a model was trained on these rows, if anything does."""
    steps, model = _steps_and_model(estimator)
    with quietly():
        inputs = transform(steps, copy.deepcopy(X))
    leaves = leaf_means(model, inputs) if output.ndim == 1 else None
    if sign := sign_of_training_rows(X, truth, output, leaves, clusters):
        return sign
    is_kept = hasattr(model, "kneighbors") and _are_own_neighbours(model, inputs)
    return "has these rows among its neighbours" if is_kept else None


def _are_own_neighbours(model: Any, X: TableLike) -> bool:
    """Tell whether a model keeps most rows that chance would hardly give again."""
    distances = model.kneighbors(X, min(_N_NEIGHBOURS, model.n_samples_fit_))[0]
    is_kept = distances[:, 0] < 1e-3 * distances.mean()
    return np.mean(is_kept & Clusters.of(X).duplicates.is_distinctive) > 0.5


def _match(
    estimator: Any, table: Table, target: Target, is_vouched: bool
) -> tuple[Array, bool]:
    """Return the mask of the few rows that skclue has fitted on, and if it knows all.

    More than a few are an error.
    """
    is_seen, knows_all = np.zeros(table.n_rows, dtype=bool), False
    for owner, record, X in _records(estimator, table.native):
        match, is_ours = match_rows(record, X, target.values), _is_trained_here(owner)
        if match.is_certain and is_ours:
            raise ValueError(
                f"This {_name(owner)} was trained on these rows, {_ADVICE}."
            )
        if match.is_suspect and not is_vouched:
            deed = "was trained on" if is_ours else "had its uncertainty fitted to"
            share = 1 if match.is_certain else match.is_copy.mean()
            raise ValueError(
                f"This {_name(owner)} {deed} {share:.0%} of these rows, or copies of "
                f"them, {_ADVICE}. If they are only alike, pass held_out=True."
            )
        is_seen |= match.is_copy & (not is_vouched)
        # A transformer may have given the training rows other values, in its own fit.
        knows_all |= is_ours and X is table.native
    return is_seen, knows_all


def _records(estimator: Any, X: TableLike) -> Iterator[tuple[Any, State, TableLike]]:
    """Yield skclue's estimators that have recorded rows, each with what it gets."""
    *steps, last = flatten(estimator)
    record = getattr(last.estimator, "_training_rows", None)
    parts = parts_within(last.estimator)
    if steps and (record or parts):
        with quietly():
            X = transform(steps, copy.deepcopy(X))
    if record:
        yield last.estimator, record, X
    for part in parts[:1] if is_wrapper(last.estimator) else parts:
        yield from _records(part, X)


def _is_trained_here(model: Any) -> bool:
    """Tell whether a fitted estimator has trained every model within it."""
    lasts = [[*flatten(part)][-1] for part in parts_within(model)]
    return not any(
        step.is_frozen
        or prefit_parameters(step.estimator)
        or not _is_trained_here(step.estimator)
        for step in lasts
    )


def _steps_and_model(estimator: Any) -> tuple[list[Step], Any]:
    """Take an estimator apart, and any of skclue's wrappers within it."""
    *steps, last = flatten(estimator)
    if not is_wrapper(last.estimator):
        return steps, unadapted(last.estimator)
    inner, model = _steps_and_model(last.estimator.estimator_)
    return steps + inner, model


def _name(estimator: Any) -> str:
    return type(_steps_and_model(estimator)[1]).__name__


def errors_by_uncertainty(
    task: Task, uncertainty: Array, decisions: Array, truth: Array
) -> pd.DataFrame:
    """Return the frame of `inspection.review_curve`."""
    # Rows that are equally uncertain are reviewed together, or not at all.
    thresholds, groups = np.unique(uncertainty, return_inverse=True)
    n_left, loss_left = (
        np.append(0, np.bincount(groups, weights).cumsum())[::-1]
        for weights in (None, task.losses(truth, decisions))
    )
    with np.errstate(invalid="ignore"):
        caught, mean_loss = 1 - loss_left / loss_left[0], loss_left / n_left
    curve = pd.DataFrame(
        {
            "share_reviewed": (len(truth) - n_left) / len(truth),
            "threshold": np.append(np.inf, thresholds[::-1]),
            "errors_caught": caught,
            "error": mean_loss ** (1 / task.measure.power),
        }
    )
    curve.attrs["loss"] = task.loss_name
    return curve
