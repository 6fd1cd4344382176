"""What the two wrappers of other people's models share."""

import copy
import re
import warnings
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._base import all_or_nothing
from .._parameters import check_count, check_n_jobs
from .._saving import Versioned
from .._table import Target, check_same_names, read_target
from .._task import Predictions, Task
from .._training import numpy_generator
from .._typing import Array, Seed, TableLike
from .._uncertainty import Uncertainty
from ._copies import (
    CannotRefitError,
    Resampling,
    RoutesFitParams,
    TrainingSet,
    template_of,
)
from ._fitting import check_frozen, needs_target, warn_of_retraining
from ._native import adapt
from ._sources import Parts, member_weights, read_parts
from ._steps import flatten, fresh_copy, is_frozen, past_transformers, unfreeze

# A model is unlike its copies if it is so many times as far from their mean as they
# are, and if that is such a share of how much its output varies among the rows.
_FAR_FROM_COPIES, _NOTICEABLE = 2, 0.25
_MAX_ROWS_COMPARED = 1000


class Wrapper(RoutesFitParams, MetaEstimatorMixin, Versioned, BaseEstimator, ABC):
    """Gives a model a `predict_uncertainty`, and leaves its predictions alone."""

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 5,
        n_refits: int = 0,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.n_refits = n_refits
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = needs_target(self)
        if hasattr(unfreeze(self.estimator), "__sklearn_tags__"):
            tags.input_tags = copy.copy(get_tags(self.estimator).input_tags)
        return tags

    @property
    @abstractmethod
    def _task(self) -> Task:
        """What the fitted model predicts, and how its uncertainty is measured."""

    @abstractmethod
    def _check_settings(self) -> None:
        """Raise unless the estimator and the parameters suit this wrapper's task."""

    @abstractmethod
    def _check_target(self, target: Target) -> None:
        """Raise if the model would misread its target."""

    @abstractmethod
    def _learn(self, resampling: Resampling) -> None:
        """Learn what else is needed, once `estimator_` is fitted."""

    @abstractmethod
    def _output(self, model: Any, X: TableLike) -> Array:
        """Return a model's means, or its probabilities of `classes_`."""

    @abstractmethod
    def _total(self, X: TableLike, output: Array, parts: Parts, task: Task) -> Array:
        """Return the total uncertainty, given what the model states."""

    def _labels(self, model: Any, X: TableLike, output: Array) -> Array:
        """Return what `predict` does, given the model's output."""
        return output

    def fit(
        self, X: TableLike, y: Any = None, *, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Fit a copy of the model, unless it is frozen, and what its uncertainty needs.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows, as the model takes them.
        y : array-like of shape (n_samples,), default=None
            The target. A frozen model needs none, unless it is to be refitted or is a
            regressor whose uncertainty must be learnt from its errors.
        groups : array-like of shape (n_samples,), default=None
            The patient, shop or other group of each row. Folds and resamples keep
            groups whole, so that the uncertainty is that of new groups.
        **fit_params : dict
            What the model's own ``fit`` takes, such as ``sample_weight`` or
            ``eval_set``. Every copy gets them too, with its own rows of those that
            have an item for each.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_settings()
        check_n_jobs(self.n_jobs)
        if self.n_refits != 0 and check_count("n_refits", self.n_refits) < 2:
            raise ValueError("n_refits must be 0, or else 2 or more, which can differ.")
        if y is not None or needs_target(self):
            self._check_target(read_target(y, X, type(self).__name__))
        data, rng = (
            TrainingSet(X, y, groups, fit_params),
            numpy_generator(self.random_state),
        )
        resampling = Resampling(data, self.cv, is_classifier(self), self.n_jobs, rng)
        warn_of_retraining(self.estimator)
        with all_or_nothing(self):
            if is_frozen(self.estimator):
                check_frozen(self.estimator, X)
                self.estimator_ = self.estimator
            else:
                self.estimator_ = data.fit(fresh_copy(self.estimator))
            self._check_columns(X)
            self._learn(resampling)
            self.refits_ = self._refit(resampling) if self.n_refits else []
        return self

    def predict_uncertainty(self, X: TableLike) -> Uncertainty:
        """Say how unsure the model is about each row and, if known, of which kind.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        Uncertainty
            Entropies in nats or expected costs for a classifier; standard deviations
            in the target's units for a regressor. A part that is not known is NaN.
        """
        return self._predictions(X).uncertainty

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model takes."""
        return adapt(unfreeze(self.estimator_)).n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """Their names, if the model knows them."""
        return adapt(unfreeze(self.estimator_)).feature_names_in_

    def _predictions(
        self, X: TableLike, per_member: str | None = None, *, labels: bool = False
    ) -> Predictions:
        """As `ExternalModel.predict`."""
        self._check_columns(X)
        task, last = self._task, past_transformers(self.estimator_, X)
        output = self._output(*last).astype(float)
        self._check_finite("prediction", output)
        uncertainty, members = self._uncertainty(
            X, output, task, read_parts(last[0], copy.deepcopy(last[1]), task)
        )
        contributions = np.empty((len(output), 0))
        if per_member is not None and members is not None:
            contributions = task.per_member(
                members, uncertainty.aleatoric, per_member, member_weights(self)
            )
        return Predictions(
            output,
            self._labels(*last, output) if labels else task.predict(output),
            uncertainty,
            contributions,
        )

    def _uncertainty(
        self, X: TableLike, output: Array, task: Task, parts: Parts
    ) -> tuple[Uncertainty, Array | None]:
        """Return the uncertainty of an output, and the outputs of any members."""
        total = self._total(X, output, parts, task)
        if total.shape != output.shape[:1]:
            raise ValueError(
                f"{self._name}'s uncertainty has the shape {total.shape}, but must "
                f"have one number for each of the {len(output):,} rows."
            )
        self._check_finite("uncertainty", total)
        if self.refits_:
            members = np.array([self._output(m, X) for m in self.refits_], float)
            parts = Parts(epistemic=task.disagreement(members), members=members)

        def rest(part: Array | None) -> Array:
            return task.measure.subtract(
                total, total * np.nan if part is None else part
            )

        epistemic, aleatoric = parts.epistemic, parts.aleatoric
        epistemic = (
            rest(aleatoric) if epistemic is None else np.minimum(epistemic, total)
        )
        aleatoric = rest(epistemic) if aleatoric is None else aleatoric
        return Uncertainty(total, aleatoric, epistemic), parts.members

    def _refit(self, resampling: Resampling) -> list[Any]:
        data = resampling.data
        try:
            template = template_of(self.estimator_, data.names)
            copies = resampling.bootstrap(template, self.n_refits)
        except CannotRefitError as error:
            raise ValueError(f"n_refits={self.n_refits}, but {error}") from None
        if not needs_target(self.estimator):
            rows = np.arange(len(resampling.groups))
            self._compare(
                copies, data.take(rows[:: 1 + len(rows) // _MAX_ROWS_COMPARED]).X
            )
        return copies

    def _compare(self, copies: list[Any], X: TableLike) -> None:
        """Warn if a frozen model's copies agree with each other, but not with it."""
        own = self._output(self.estimator_, X)
        theirs = np.array([self._output(model, X) for model in copies])
        distance = np.sqrt(np.mean((own - theirs.mean(axis=0)) ** 2))
        spread = np.sqrt(theirs.var(axis=0, ddof=1).mean())
        variation = np.sqrt(own.var(axis=0).mean())
        if distance > max(_FAR_FROM_COPIES * spread, _NOTICEABLE * variation):
            warnings.warn(
                f"Copies of this {self._name} predict otherwise than it does, so their "
                "disagreement may not be its epistemic uncertainty. Pass fit its "
                "training rows, and all else that it was given, such as sample_weight.",
                UserWarning,
                stacklevel=4,
            )

    @property
    def _name(self) -> str:
        return type(unfreeze(self.estimator)).__name__

    def _check_columns(self, X: TableLike) -> None:
        """Raise if the columns are not the model's, which LightGBM would not notice."""
        if "estimator_" not in vars(self):
            check_is_fitted(self)
        first, *others = flatten(self.estimator_)
        names = (
            getattr(first.estimator, "feature_names_in_", []),
            getattr(X, "column_names", getattr(X, "columns", [])),
        )
        if others or list(names[0]) == list(names[1]):
            return
        # It also writes spaces as underscores, and makes up names for an array.
        own, given = ([re.sub(r"\s", "_", str(n)) for n in side] for side in names)
        if own != given and set(own) & set(given):
            spellings = dict(zip(given, names[1], strict=True))
            check_same_names([spellings.get(name, name) for name in own], [*names[1]])

    def _check_finite(self, what: str, values: Array) -> None:
        is_finite = np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
        if not is_finite.all():
            raise ValueError(
                f"{self._name}'s {what} is NaN or infinite for {np.sum(~is_finite):,} "
                f"of {len(values):,} rows, first at position {is_finite.argmin()}."
            )
