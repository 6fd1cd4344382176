"""Any regressor, with its uncertainty."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from .._parameters import check_real
from .._table import Target, quietly, read_target
from .._task import Regression, Task
from .._typing import Array, TableLike
from ._conformal import (
    UNLIMITED,
    ErrorModel,
    error_model_from_state,
    held_out_predictions,
    natural_limits,
)
from ._copies import Resampling
from ._estimator_type import task_of
from ._sources import (
    Parts,
    interval_levels,
    nearest_level,
    normal_interval,
    out_of_bag,
    predicts_variance_too,
    read_interval,
    read_parts,
)
from ._steps import ask, flatten
from ._wrapper import Wrapper


class UncertaintyRegressor(RegressorMixin, Wrapper):
    """Give any regressor an uncertainty and intervals. Its predictions stay its own.

    A model that predicts a distribution or an interval is taken at its word: a Gaussian
    process, ``BayesianRidge``, NGBoost, MAPIE's regressors, or one with its own
    ``predict_interval``, ``predict_quantiles`` or ``predict_uncertainty``. For any
    other, both are learnt from its errors on rows that it was not trained on. The parts
    are NaN unless it has members or `n_refits` is set.

    Parameters
    ----------
    estimator : regressor
        The model, or a pipeline, search or ``TransformedTargetRegressor`` around it.
        It is cloned and fitted, unless it is wrapped in ``FrozenEstimator`` or cannot
        be trained again. A frozen model's errors are those on the rows given to `fit`,
        which should be new to it. If they seem to be its training rows, copies of it
        are cross-validated instead.
    cv : int, cross-validation splitter or iterable, default=5
        The folds in which errors are measured. A number gives shuffled folds, which
        keep any ``groups`` whole. For rows in order of time, pass ``TimeSeriesSplit``.
    n_refits : int, default=0
        The number of copies to fit to bootstrap resamples of the rows or groups. Their
        disagreement is then the epistemic part. About 10 will do.
    n_jobs : int, default=None
        The number of joblib workers among which `fit` shares its copies of the model.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the resamples and the folds. The model keeps its own.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model.
    refits_ : list of estimators
        Its copies.
    n_features_in_ : int
        The model's own, if it has one.
    feature_names_in_ : ndarray of shape (n_features,)
        Likewise.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from skclue import UncertaintyRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 1, size=(1000, 1))
    >>> y = rng.normal(loc=3 * X[:, 0], scale=0.05 + X[:, 0])
    >>> model = UncertaintyRegressor(Ridge(), random_state=0).fit(X, y)
    >>> quiet, noisy = model.predict_uncertainty([[0.1], [0.9]]).total
    >>> bool(noisy > 3 * quiet)
    True
    >>> model.predict_interval([[0.1], [0.9]]).round().tolist()
    [[0.0, 1.0], [1.0, 4.0]]
    """

    _task = Regression()

    def predict(self, X: TableLike) -> Array:
        """Return the model's own predictions.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions. Of CatBoost's mean and variance, the mean.
        """
        self._check_columns(X)
        return self._output(self.estimator_, X)

    def predict_interval(self, X: TableLike, confidence_level: float = 0.9) -> Array:
        """Predict an interval for each row's target.

        It is the model's own, if it has one. Otherwise it is conformal: as wide and as
        lopsided as the errors of similar rows, within the target's natural limits, and
        calibrated to hold ``confidence_level`` of new rows like those given to `fit`.
        If `fit` had no errors to learn from, it is that of a normal distribution.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.
        confidence_level : float, default=0.9
            The share of targets that the intervals are to hold. MAPIE's regressors
            know only the levels that they were made with.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends.
        """
        self._check_columns(X)
        level = check_real("confidence_level", confidence_level, below=1)
        if (own := read_interval(self.estimator_, copy.deepcopy(X), level)) is not None:
            return own
        errors = self._errors_state and error_model_from_state(self._errors_state)
        if not isinstance(errors, ErrorModel):
            found = self._predictions(X)
            normal = normal_interval(found.output, found.uncertainty.total, level)
            return normal.clip(*self._limits)
        predicted = self.predict(X).astype(float)
        self._check_finite("prediction", predicted)
        return errors.intervals(X, predicted, level, self._limits)

    @property
    def _interval_levels(self) -> Sequence[float] | None:
        return interval_levels(self.estimator_)

    def _check_settings(self) -> None:
        if task_of(self.estimator) != "regression":
            raise TypeError(f"{self._name} is a classifier. Use UncertaintyClassifier.")

    def _check_target(self, target: Target) -> None:
        target.numbers()

    def _learn(self, resampling: Resampling) -> None:
        model, data = self.estimator_, resampling.data
        self.predict(some := data.take(np.zeros(2, int)).X)
        with quietly():
            y = None if data.y is None else read_target(data.y, data.X, "").numbers()
        self._limits, self._errors_state = UNLIMITED, None
        level = nearest_level(self._interval_levels)
        if read_interval(model, copy.deepcopy(some), level) is not None:
            return
        known = None
        if resampling.has_independent_rows or y is None:
            known = out_of_bag(model, copy.deepcopy(data.X), y)
        if known is None and y is None:
            self._check_without_errors(read_parts(model, some, self._task))
            return
        if known is None:
            assert y is not None
            known = held_out_predictions(self, resampling, y), y
        predicted, y = known
        rows = np.flatnonzero(~np.isnan(predicted + y))
        self._limits = natural_limits(y[~np.isnan(y)])
        self._errors_state = ErrorModel.fit(
            data.take(rows).X,
            predicted[rows],
            y[rows],
            resampling.blocks(rows),
            self._limits,
            resampling.rng,
        ).to_state()

    def _check_without_errors(self, parts: Parts) -> None:
        """Raise or warn unless the model's own word will do."""
        advice = (
            "so that must be learnt from its errors. Call fit(X, y) with held-out "
            "rows, which it was not trained on"
        )
        if parts.total is None:
            raise ValueError(
                f"{self._name} does not say how unsure it is, {advice}. To inspect it, "
                "pass UncertaintyRegressor(FrozenEstimator(model)).fit(X, y)."
            )
        if parts.is_understated:
            warnings.warn(
                f"This {self._name} understates how unsure it is, {advice}.",
                UserWarning,
                stacklevel=4,
            )

    def _output(self, model: Any, X: TableLike) -> Array:
        predicted = ask(model, "predict", X)
        if predicted.ndim == 1:
            return predicted
        *_, last = flatten(model)
        if predicted.shape[1:] == (1,) or predicts_variance_too(last.estimator):
            return predicted[:, 0]
        raise ValueError(
            f"{self._name} predicts {predicted[0].size} numbers for each row, but only "
            "models of one target can be used."
        )

    def _total(self, X: TableLike, output: Array, parts: Parts, task: Task) -> Array:
        is_stated = parts.total is not None and not parts.is_rough
        if is_stated or self._errors_state is None:
            assert parts.total is not None
            return parts.total
        usual = error_model_from_state(self._errors_state).std(X, output)
        # Far from the data, members can differ by more than any error seen so far.
        return usual if parts.epistemic is None else np.maximum(usual, parts.epistemic)
