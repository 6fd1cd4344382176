"""What the two wrappers of other people's models share."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import _num_samples, check_is_fitted

from .._base import all_or_nothing
from .._evidence import Clusters, record_rows
from .._parameters import check_count, check_n_jobs
from .._saving import Versioned
from .._table import Target, read_target
from .._task import Predictions, Task
from .._training import numpy_generator
from .._typing import Array, Seed, TableLike
from .._uncertainty import StatedUncertainty, Uncertainty
from ._ensembles import member_weights
from ._estimators import (
    check_frozen,
    copy_rows,
    flatten,
    fresh_copy,
    is_frozen,
    is_wrapper,
    needs_target,
    unfreeze,
    warn_of_retraining,
)
from ._held_out import check_scale, is_vouched_for
from ._libraries import adapt, is_function
from ._reader import Reader
from ._refits import CannotRefitError, Resampling, template_of
from ._training_set import RoutesFitParams, TrainingSet
from ._unread import unread_columns

# A model is unlike its copies if it is so many times as far from their mean as they
# are, and if that is such a share of how much its output varies among the rows.
_FAR_FROM_COPIES, _NOTICEABLE = 2, 0.25
# A copy is far worse if its squared error is so many times the model's, and if it
# loses such a share of what the model gains over a constant.
_FAR_WORSE, _LOST_SKILL = 1.25, 0.25
_MAX_ROWS_COMPARED = 1000
_T = TypeVar("_T")
#: What each wrapper has built from its attributes. Kept here, it is never saved.
_KEPT: WeakKeyDictionary[object, dict[str, tuple[Any, Any]]] = WeakKeyDictionary()


class Wrapper(RoutesFitParams, MetaEstimatorMixin, Versioned, BaseEstimator, ABC):
    """Gives a model a `predict_uncertainty`, and leaves its predictions alone."""

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = None,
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
    def _read_output(self, reader: Reader, inputs: TableLike) -> Array:
        """Return a model's means, or its probabilities of `classes_`."""

    @abstractmethod
    def _total(
        self, X: TableLike, output: Array, parts: StatedUncertainty, task: Task
    ) -> Array:
        """Return the total uncertainty, given what the model states."""

    @property
    def _learns_from_rows(self) -> bool:
        """Whether the rows given to `fit` are not new to it. An inner wrapper knows."""
        *_, last = flatten(self.estimator_)
        return not (last.is_frozen or is_wrapper(last.estimator))

    @property
    def _reads_errors(self) -> bool:
        """Whether the total comes from a model of the errors, which needs the rows."""
        return False

    @property
    def _reader(self) -> Reader:
        """The fitted model, taken apart again whenever its owner has refitted it."""
        if "estimator_" not in vars(self):
            check_is_fitted(self)
        built = _KEPT.setdefault(self, {})
        _, reader = built.get("reader", (None, None))
        if reader is None or not reader.describes(self.estimator_):
            built["reader"] = None, (reader := Reader(self.estimator_))
        return reader

    def _kept(self, key: str, build: Callable[[], _T], source: Any) -> _T:
        """Build something once, and again after a fit has replaced its ``source``."""
        built = _KEPT.setdefault(self, {})
        if key not in built or built[key][0] is not source:
            built[key] = source, build()
        return built[key][1]

    def _output(self, model: Any, X: TableLike) -> Array:
        """Return the output of the model or of a copy, for raw rows."""
        reader = self._reader if model is self.estimator_ else Reader(model)
        return self._read_output(reader, reader.inputs(X))

    def _asks_for_labels(self, reader: Reader) -> bool:
        """Tell whether the model's own ``predict`` says more than its output does."""
        return False

    def fit(
        self,
        X: TableLike,
        y: Any = None,
        *,
        groups: Any = None,
        held_out: bool | str = "auto",
        **fit_params: Any,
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
            groups whole, so that the uncertainty is that of new groups. Without them,
            the copies of a row are a group, and rows that are sorted by a date are
            tested on those that follow.
        held_out : "auto" or True, default="auto"
            True is your word that the rows are new to a frozen regressor, and that a
            regressor predicts this target, whatever its errors suggest.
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
        if isinstance(self.cv, Integral | str):
            check_cv(self.cv)
        if y is not None or needs_target(self):
            self._check_target(read_target(y, X, type(self).__name__))
        if (is_vouched := is_vouched_for(held_out)) and is_wrapper(self.estimator):
            fit_params["held_out"] = True
        data = TrainingSet(X, y, groups, fit_params)
        clusters = Clusters.of(X, y, groups)
        warn_of_retraining(self.estimator)
        with all_or_nothing(self):
            if is_frozen(self.estimator):
                check_frozen(self.estimator, X)
                self.estimator_ = self.estimator
            else:
                self.estimator_ = data.fit(fresh_copy(self.estimator))
            self._reader.check_columns(X)
            if unread := [] if y is None else unread_columns(self.estimator_, X):
                clusters = Clusters.of(X, y, groups, unread)
            resampling = Resampling(
                data,
                clusters,
                self.cv,
                is_classifier(self),
                self.n_jobs,
                numpy_generator(self.random_state),
                self._check_copy,
                is_vouched,
            )
            self._learn(resampling)
            self._training_rows = None
            if y is not None:
                some = _thin(data)
                output = self._output(self.estimator_, some.X).astype(float)
                truth = self._truth(some.y)
                check_scale(self.estimator_, self._task, output, truth, is_vouched)
                if self._learns_from_rows:
                    self._training_rows = record_rows(clusters)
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
        self,
        X: TableLike,
        per_member: str | None = None,
        *,
        labels: bool = False,
        split: bool = True,
        copy: bool = True,
    ) -> Predictions:
        """As `Model.predict`."""
        task, split = self._task, split or per_member is not None
        parts, own = self._ask(X, task, labels=labels, split=split, copy=copy)
        assert parts.output is not None
        uncertainty, members = self._uncertainty(X, task, parts, split=split)
        contributions = np.empty((len(parts.output), 0))
        if per_member is not None and members is not None:
            contributions = task.per_member(
                members, uncertainty.aleatoric, per_member, member_weights(self)
            )
        prediction = task.predict(parts.output) if own is None else own
        return Predictions(parts.output, prediction, uncertainty, contributions)

    def _uncertainty_parts(
        self, X: TableLike, task: Task, *, split: bool
    ) -> StatedUncertainty:
        """Answer a wrapper around this one, whose measure may be another."""
        parts, _ = self._ask(X, task, labels=False, split=split, copy=True)
        uncertainty, members = self._uncertainty(X, task, parts, split=split)
        if np.isnan(uncertainty.epistemic).all():
            return StatedUncertainty(uncertainty.total, output=parts.output)
        members = None if task.classes is None else members
        return StatedUncertainty(
            **vars(uncertainty), members=members, output=parts.output
        )

    def _ask(
        self, X: TableLike, task: Task, *, labels: bool, split: bool, copy: bool
    ) -> tuple[StatedUncertainty, Array | None]:
        """Return what the model states, with its output, and any labels of its own."""
        reader, reads_errors = self._reader, self._reads_errors
        reader.check_columns(X)
        is_needed = copy or reads_errors or (split and bool(self.refits_))
        inputs = reader.inputs(X, copy=is_needed)
        source = reader.source(task, split=split, rough=not reads_errors)
        labels = labels and self._asks_for_labels(reader)
        if source is not None and reader.gives_output:
            parts = reader.parts(source, inputs, task)
        else:
            is_last_use = source is None and not labels
            rows = inputs if is_last_use else copy_rows(inputs)
            output = self._read_output(reader, rows).astype(float)
            self._check_finite("prediction", output)
            parts = (
                StatedUncertainty()
                if source is None
                else reader.parts(source, inputs, task)
            )
            parts = parts._replace(output=output)
        return parts, np.ravel(reader.model.predict(inputs)) if labels else None

    def _uncertainty(
        self, X: TableLike, task: Task, parts: StatedUncertainty, *, split: bool
    ) -> tuple[Uncertainty, Array | None]:
        """Return the uncertainty of an output, and the outputs of any members."""
        output = parts.output
        assert output is not None
        total = self._total(X, output, parts, task)
        if total.shape != output.shape[:1]:
            raise ValueError(
                f"{self._name}'s uncertainty has the shape {total.shape}, but must "
                f"have one number for each of the {len(output):,} rows."
            )
        self._check_finite("uncertainty", total)
        if self.refits_ and not split:
            parts = StatedUncertainty()
        elif self.refits_:
            members = np.array([self._output(m, X) for m in self.refits_], float)
            parts = StatedUncertainty(
                epistemic=task.disagreement(members), members=members
            )

        epistemic, aleatoric = parts.epistemic, parts.aleatoric
        if epistemic is not None:
            epistemic = np.minimum(epistemic, total)
        elif aleatoric is not None:
            epistemic = task.measure.subtract(total, aleatoric)
        else:
            epistemic, aleatoric = np.full((2, len(total)), np.nan)
        if aleatoric is None:
            aleatoric = task.measure.subtract(total, epistemic)
        return Uncertainty(total, aleatoric, epistemic), parts.members

    def _refit(self, resampling: Resampling) -> list[Any]:
        data = resampling.data
        try:
            template = template_of(self.estimator_, data.names)
            copies = resampling.bootstrap(template, self.n_refits)
        except CannotRefitError as error:
            raise ValueError(f"n_refits={self.n_refits}, but {error}") from None
        if not needs_target(self.estimator):
            self._compare(copies, _thin(data).X)
        return copies

    def _truth(self, y: Any) -> Array:
        """Return targets as numbers, or as positions among the classes."""
        return self._task.to_decisions(np.ravel(y)).astype(float)

    def _check_copy(self, model: Any, data: TrainingSet) -> None:
        """Raise if a frozen model far outdoes a copy on the copy's training rows."""
        if needs_target(self.estimator):
            return
        some = _thin(data)
        theirs, own = (
            self._output(m, some.X).astype(float) for m in (model, self.estimator_)
        )
        truth = self._truth(some.y)
        ideal = truth if own.ndim == 1 else truth[:, None] == np.arange(own.shape[1])
        best, worse, blind = (
            np.mean((ideal - output) ** 2)
            for output in (own, theirs, ideal.mean(axis=0))
        )
        if worse > max(_FAR_WORSE * best, best + _LOST_SKILL * abs(blind - best)):
            raise CannotRefitError(
                f"a copy of this {self._name} is far worse than it, with a squared "
                f"error of {worse:.3g} against {best:.3g}. Set its parameters so that "
                "one call of fit trains it fully, as after partial_fit they may not, "
                "and pass enough rows."
            )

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
        return (
            "function" if self._is_function else type(unfreeze(self.estimator)).__name__
        )

    @property
    def _is_function(self) -> bool:
        return is_function(unfreeze(self.estimator))

    def _check_finite(self, what: str, values: Array) -> None:
        if not np.isfinite(values).all():
            is_finite = np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
            raise ValueError(
                f"{self._name}'s {what} is NaN or infinite for {np.sum(~is_finite):,} "
                f"of {len(values):,} rows, first at position {is_finite.argmin()}."
            )


def _thin(data: TrainingSet) -> TrainingSet:
    rows = np.random.default_rng(0).permutation(_num_samples(data.X))
    return TrainingSet(data.X, data.y).take(np.sort(rows[:_MAX_ROWS_COMPARED]))
