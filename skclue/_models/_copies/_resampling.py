"""Cross-validation and the bootstrap, with groups kept whole."""

import copy
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing, column_or_1d, indexable, resample
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import _num_samples

from ..._typing import Array, TableLike
from .._steps import fresh_copy, prefit_parameters
from ._template import reset_networks
from ._training_set import TrainingSet


@dataclass(frozen=True)
class Resampling:
    """Divides a training set as the user's ``cv`` and ``groups`` say."""

    data: TrainingSet
    cv: Any
    is_classification: bool
    n_jobs: int | None
    rng: np.random.Generator

    def __post_init__(self) -> None:
        if isinstance(self.cv, Integral | str):
            model_selection.check_cv(self.cv)
        if len(self.groups) != (n_rows := _num_samples(self.data.X)):
            raise ValueError(f"X has {n_rows} rows, but groups has {len(self.groups)}.")
        if (n_missing := np.sum(self.groups < 0)) > 0:
            raise ValueError(f"groups is missing in {n_missing} rows. Give each one.")
        if self.data.groups is not None and not self.groups.any():
            raise ValueError("groups has one value, so no group can be held out.")

    @property
    def has_independent_rows(self) -> bool:
        """Whether any row may be held out from any other."""
        return self.data.groups is None and isinstance(self.cv, Integral | None)

    @cached_property
    def groups(self) -> Array:
        """A number for each row's group. Without groups, each row is its own."""
        if self.data.groups is None:
            return np.arange(_num_samples(self.data.X))
        return pd.factorize(column_or_1d(self.data.groups))[0]

    @cached_property
    def splits(self) -> list[tuple[Array, Array]]:
        """The training and the test rows of each fold."""
        data, cv = self.data, self.cv
        if isinstance(cv, Integral | None):
            splitter = {
                (False, False): model_selection.KFold,
                (False, True): model_selection.GroupKFold,
                (True, False): model_selection.StratifiedKFold,
                (True, True): model_selection.StratifiedGroupKFold,
            }[self.is_classification, data.groups is not None]
            n_folds = min(cv or 5, max(self.groups.max() + 1, 2))
            cv = splitter(n_folds, shuffle=True, random_state=self._seed())
        splits = model_selection.check_cv(cv).split(data.X, data.y, data.groups)
        return [(np.asarray(train), np.asarray(test)) for train, test in splits]

    @cached_property
    def folds(self) -> Array:
        """The first fold that tests each row, or -1."""
        folds = np.full(len(self.groups), -1)
        for k, (_, test) in reversed(list(enumerate(self.splits))):
            folds[test] = k
        return folds

    def blocks(self, rows: Array) -> Array:
        """Label some rows so that those with different labels are independent."""
        # Without groups, only a splitter knows what belongs together, as in time.
        by_fold = self.data.groups is None and not self.has_independent_rows
        labels = (self.folds if by_fold else self.groups)[rows]
        return labels if np.ptp(labels) else rows

    def predict_held_out(
        self, template: Any, predict: Callable[[Any, TableLike], Array]
    ) -> Array:
        """Predict each row by a copy that lacked it; NaN if no fold tests the row."""
        (X,), predicted = indexable(self.data.X), np.full(len(self.groups), np.nan)
        used = np.unique(self.folds[self.folds >= 0])
        models = self._fit(template, (self.splits[k][0] for k in used))
        for k, model in zip(used, models, strict=True):
            rows = np.flatnonzero(self.folds == k)
            predicted[rows] = predict(model, _safe_indexing(X, rows))
        return predicted

    def bootstrap(self, template: Any, n_copies: int) -> list[Any]:
        """Fit copies to resamples of the groups. Each keeps the mix of classes."""
        members = pd.Series(self.groups).groupby(self.groups).indices
        strata = self._rarest_classes() if self.is_classification else None
        draws = [
            resample(list(members), stratify=strata, random_state=seed)
            for seed in self.rng.integers(2**31, size=n_copies)
        ]
        samples = (np.concatenate([members[group] for group in d]) for d in draws)
        return list(self._fit(template, samples))

    def _rarest_classes(self) -> Array:
        _, classes, counts = np.unique(
            np.asarray(self.data.y).ravel(), return_inverse=True, return_counts=True
        )
        return classes[pd.Series(counts[classes]).groupby(self.groups).idxmin()]

    def _fit(self, template: Any, samples: Iterable[Array]) -> Iterable[Any]:
        jobs = (
            delayed(_fit_copy)(self._copy(template, rows), self.data.take(rows))
            for rows in samples
        )
        return Parallel(self.n_jobs)(jobs)

    def _copy(self, template: Any, rows: Array) -> Any:
        model = fresh_copy(template)
        reset_networks(model, self._seed())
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
            # Callbacks have state.
            return replace(data, params=copy.deepcopy(data.params)).fit(model)
    except Exception as error:
        error.add_note(
            f"Raised by a copy of the {type(model).__name__}, fitted to part of the "
            "rows. Pass fit all that the model's own fit needs, such as eval_set."
        )
        raise
