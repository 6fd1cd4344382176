"""Fit copies of a model as it was fitted, on folds or on bootstrap resamples."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn import model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, indexable, resample
from sklearn.utils.parallel import Parallel, delayed

from .._evidence import Clusters
from .._typing import Array, TableLike
from ._estimators import (
    THRESHOLD_CLASSIFIERS,
    can_be_refitted,
    fresh_copy,
    inside,
    prefit_parameters,
    unfreeze,
)
from ._libraries import learnt_settings
from ._training_set import TrainingSet

# A copy that lacks a fifth of a small table errs more than the model does, which would
# widen its intervals. Small tables are quick to fit, so by default they get more folds.
_USUAL_FOLDS, _MAX_FOLDS, _ROWS_TIMES_FOLDS = 5, 20, 8000


@dataclass(frozen=True)
class Resampling:
    """Divides a training set as its clusters and the user's ``cv`` say."""

    data: TrainingSet
    clusters: Clusters
    cv: Any
    is_classification: bool
    n_jobs: int | None
    rng: np.random.Generator
    #: Raises if a copy will not do, given the rows that it was fitted to.
    check_copy: Callable[[Any, TrainingSet], None]
    #: Whether the user has said that the rows are new to a frozen model.
    is_held_out: bool

    @property
    def is_random(self) -> bool:
        """Whether any cluster may be held out from any other."""
        return self.clusters.times is None and isinstance(self.cv, Integral | None)

    @property
    def is_forward(self) -> bool:
        """Whether each fold is tested on rows that follow its training rows in time."""
        if isinstance(self.cv, Integral | None):
            return self.clusters.times is not None
        return isinstance(self.cv, model_selection.TimeSeriesSplit)

    @cached_property
    def splits(self) -> list[tuple[Array, Array]]:
        """The training and the test rows of each fold."""
        if not isinstance(self.cv, Integral | None):
            return self._users_splits()
        n_folds = int(self.cv or _USUAL_FOLDS)
        if self.is_forward:
            # One period is skipped, as a model is used for longer than a fold lasts.
            periods = self.clusters.periods(n_folds + 3)
            return [
                (np.flatnonzero(periods < max(k - 1, 1)), np.flatnonzero(periods == k))
                for k in range(1, periods.max() + 1)[-n_folds:]
            ]
        if len(labels := self.clusters.labels) == 1:
            raise ValueError("X has 1 sample, so none can be held out. Pass more rows.")
        if self.cv is None:
            n_folds = min(max(_ROWS_TIMES_FOLDS // len(labels), n_folds), _MAX_FOLDS)
        strata = (
            self._strata() if self.is_classification else np.zeros(labels.max() + 1)
        )
        # Dealt out in turn, each class is shared evenly among the folds.
        order = np.lexsort((self.rng.permutation(len(strata)), strata))
        folds = order.argsort()[labels] % n_folds
        return [
            (np.flatnonzero(folds != k), np.flatnonzero(folds == k))
            for k in np.unique(folds)
        ]

    @cached_property
    def folds(self) -> Array:
        """The first fold that tests each row, or -1."""
        folds = np.full(len(self.clusters.labels), -1)
        for k, (_, test) in reversed(list(enumerate(self.splits))):
            folds[test] = k
        return folds

    def blocks(self, rows: Array) -> Array:
        """Label some rows so that those with different labels are independent."""
        # Without groups, only the folds show what else belongs together, as in time.
        by_fold = self.clusters.groups is None and not self.is_random
        labels = (self.folds if by_fold else self.clusters.labels)[rows]
        return labels if np.ptp(labels) else rows

    def predict_held_out(
        self, template: Any, predict: Callable[[Any, TableLike], Array]
    ) -> tuple[Array, Any]:
        """Predict each row by a copy that lacked it, or NaN. Return the last copy."""
        (X,), predicted = indexable(self.data.X), np.full(len(self.folds), np.nan)
        used = np.unique(self.folds[self.folds >= 0])
        models = self._fit(template, [self.splits[k][0] for k in used])
        for k, model in zip(used, models, strict=True):
            rows = np.flatnonzero(self.folds == k)
            try:
                predicted[rows] = predict(model, _safe_indexing(X, rows))
            except Exception as error:
                before = "earlier" if self.is_forward else "other"
                error.add_note(
                    f"Raised by a copy that was fitted to {before} rows. Let encoders "
                    "take unseen categories (handle_unknown), or pass another cv."
                )
                raise
        return predicted, models[-1]

    def bootstrap(self, template: Any, n_copies: int) -> list[Any]:
        """Fit copies to resamples of the clusters. Each keeps the mix of classes."""
        members = pd.Series(labels := self.clusters.labels).groupby(labels).indices
        strata = self._strata() if self.is_classification else None
        draws = [
            resample(list(members), stratify=strata, random_state=seed)
            for seed in self.rng.integers(2**31, size=n_copies)
        ]
        return self._fit(
            template, [np.concatenate([*map(members.get, d)]) for d in draws]
        )

    def _users_splits(self) -> list[tuple[Array, Array]]:
        data, rows = self.data, np.arange(len(self.clusters.labels))
        leaders = rows
        if data.groups is None:  # Then the copies of a row go where one of them does.
            labels, order = self.clusters.labels, self.rng.permutation(rows)
            leaders = order[np.unique(labels[order], return_index=True)[1]][labels]
        splits = model_selection.check_cv(self.cv).split(data.X, data.y, data.groups)
        return [
            (rows[np.isin(leaders, rows[train])], rows[np.isin(leaders, rows[test])])
            for train, test in splits
        ]

    def _strata(self) -> Array:
        """Return the rarest class in each cluster."""
        _, classes, counts = np.unique(
            np.asarray(self.data.y).ravel(), return_inverse=True, return_counts=True
        )
        return classes[
            pd.Series(counts[classes]).groupby(self.clusters.labels).idxmin()
        ]

    def _fit(self, template: Any, samples: list[Array]) -> list[Any]:
        jobs = (
            delayed(_fit_copy)(self._copy(template, rows), self.data.take(rows))
            for rows in samples
        )
        copies = Parallel(self.n_jobs)(jobs)
        self.check_copy(copies[-1], self.data.take(samples[-1]))
        return copies

    def _copy(self, template: Any, rows: Array) -> Any:
        model = fresh_copy(template)
        _reset_networks(model, self._seed())
        # Parts that came fitted are now trained with the rest. A row that was drawn
        # twice must stay on one side of their folds.
        for name in prefit_parameters(model):
            inner = model_selection.PredefinedSplit(self.folds[rows] + 1)
            model.set_params(**{name: inner if inner.get_n_splits() > 1 else None})
        return model

    def _seed(self) -> int:
        return int(self.rng.integers(2**31))


def _fit_copy(model: Any, data: TrainingSet) -> Any:
    try:
        with warnings.catch_warnings():
            # A copy may be stopped on purpose, at the model's own last round.
            warnings.simplefilter("ignore", ConvergenceWarning)
            return data.fit(model)
    except Exception as error:
        error.add_note(
            f"Raised by a copy of the {type(model).__name__}, fitted to part of the "
            "rows. Pass fit all that the model's own fit needs, such as eval_set."
        )
        raise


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


def _reset_networks(model: Any, seed: int) -> None:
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
