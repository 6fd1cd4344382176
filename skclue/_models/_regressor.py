"""Any regressor, with its uncertainty."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from .._parameters import check_real
from .._table import Target, quietly, read_target
from .._task import Regression, Task
from .._typing import Array, State, TableLike
from .._uncertainty import StatedUncertainty
from ._conformal import (
    UNLIMITED,
    ErrorModel,
    error_model_from_state,
    held_out_predictions,
    natural_limits,
)
from ._ensembles import out_of_bag
from ._estimators import copy_rows, flatten, task_of
from ._quantile_forest import tree_from_state, tree_to_state
from ._reader import Reader
from ._refits import Resampling
from ._sources import (
    interval_levels,
    nearest_level,
    normal_interval,
    read_interval,
    read_parts,
    takes_return_std,
)
from ._wrapper import Wrapper

# Cards, plots and the report make do with those of these that there are rows for.
_USUAL_LEVELS = 0.5, 0.8, 0.9, 0.95
_N_ROWS_PROBED = 50


class UncertaintyRegressor(RegressorMixin, Wrapper):
    """Give any regressor an uncertainty and intervals. Its predictions stay its own.

    A model that predicts a distribution or an interval is taken at its word: a Gaussian
    process, ``BayesianRidge``, NGBoost, MAPIE's regressors, or one with its own
    ``predict_interval``, ``predict_quantiles`` or ``predict_uncertainty``. For any
    other, and for a distribution whose spread is a constant, both are learnt from its
    errors on rows that it was not trained on. The parts are NaN unless it has members
    or `n_refits` is set.

    Parameters
    ----------
    estimator : regressor or callable
        The model, or a pipeline, search or ``TransformedTargetRegressor`` around it.
        It is cloned and fitted, unless it is wrapped in ``FrozenEstimator`` or cannot
        be trained again. A frozen model's errors are those on the rows given to `fit`,
        which should be new to it. If they seem to be its training rows, copies of it
        are cross-validated instead. A function from a table to its rows' predictions
        is a frozen model that has no copies.
    cv : int, cross-validation splitter or iterable, default=None
        The folds in which errors are measured. A number gives shuffled folds, which
        keep any ``groups`` whole. If the rows are sorted by a date, in the index or a
        column, each fold follows its training rows, as with ``TimeSeriesSplit``. None
        is 5, or up to 20 shuffled folds for a small table.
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
    >>> low, high = model.predict_interval([[0.9]])[0]
    >>> bool(1 < low < 2 and 4 < high < 5)
    True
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
        self._reader.check_columns(X)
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
            know only the levels that they were made with. A conformal interval takes
            the errors of ``confidence_level / (1 - confidence_level)`` rows or more.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends.
        """
        self._reader.check_columns(X)
        return self._intervals(
            X, check_real("confidence_level", confidence_level, below=1)
        )

    def _intervals(
        self, X: TableLike, level: float, predicted: Array | None = None
    ) -> Array:
        if self._reader.has_intervals and not self._ignores_spread:
            own = read_interval(self.estimator_, copy_rows(X), level)
            if own is not None:
                return own
        errors = self._errors
        if not isinstance(errors, ErrorModel):
            found = self._predictions(X)
            normal = normal_interval(found.output, found.uncertainty.total, level)
            return normal.clip(*self._limits)
        predicted = self.predict(X).astype(float) if predicted is None else predicted
        self._check_finite("prediction", predicted)
        ends = errors.intervals(X, predicted, level, self._limits)
        if self._earlier_copy is None:
            return ends
        # What the model made of the latest rows was never tested on later ones. So the
        # interval also reaches as far around the prediction of a copy that lacked them.
        shift = self._output(self._earlier_copy, X) - predicted
        ends += np.column_stack([np.fmin(shift, 0), np.fmax(shift, 0)])
        return ends.clip(*self._limits)

    @property
    def _errors(self) -> Any:
        """The model of its errors, if it has one."""
        state = self._errors_state
        return state and self._kept(
            "errors", partial(error_model_from_state, state), state
        )

    @property
    def _reads_errors(self) -> bool:
        return self._errors_state is not None

    @property
    def _interval_levels(self) -> Sequence[float] | None:
        errors = self._errors
        if isinstance(errors, ErrorModel) and not errors.reaches(_USUAL_LEVELS[-1]):
            return list(filter(errors.reaches, _USUAL_LEVELS))
        return interval_levels(self.estimator_)

    @property
    def _learns_from_rows(self) -> bool:
        return super()._learns_from_rows or self._reads_errors

    def _to_state(self) -> State:
        return _with_trees(super()._to_state(), tree_to_state)

    def _from_state(self, state: State) -> State:
        return _with_trees(state, tree_from_state)

    def _check_settings(self) -> None:
        if not self._is_function and task_of(self.estimator) != "regression":
            raise TypeError(f"{self._name} is a classifier. Use UncertaintyClassifier.")

    def _check_target(self, target: Target) -> None:
        target.numbers()

    def _learn(self, resampling: Resampling) -> None:
        model, data = self.estimator_, resampling.data
        self.predict(data.take(np.zeros(2, int)).X)
        with quietly():
            y = None if data.y is None else read_target(data.y, data.X, "").numbers()
        self._limits, self._errors_state, self._ignores_spread = UNLIMITED, None, False
        self._earlier_copy, labels = None, resampling.clusters.labels
        some = data.take(np.linspace(0, len(labels) - 1, _N_ROWS_PROBED).astype(int)).X
        level = nearest_level(self._interval_levels)
        if (own := read_interval(model, copy_rows(some), level)) is not None:
            self._ignores_spread = _has_fixed_spread(model, self.predict(some), own)
            if not self._ignores_spread:
                return
        known = None
        if resampling.is_random:
            known = out_of_bag(model, copy_rows(data.X), y, labels)
        if known is None and y is None:
            self._check_without_errors(read_parts(model, some, self._task), data.X)
            return
        if known is None:
            assert y is not None
            predicted, last = held_out_predictions(self, resampling, y)
            known, self._earlier_copy = (
                (predicted, y),
                last if resampling.is_forward else None,
            )
        predicted, y = known
        self._limits = natural_limits(y[~np.isnan(y)])
        errors = ErrorModel.fit(
            resampling, predicted, y, data.weights(model), self._limits
        )
        self._errors_state = errors.to_state()

    def _check_without_errors(self, parts: StatedUncertainty, X: TableLike) -> None:
        """Raise unless the model's own word will do."""
        if parts.total is None or self._ignores_spread:
            problem = "does not say how unsure it is of each row"
        elif parts.is_understated:
            problem = "understates how unsure it is"
        elif out_of_bag(self.estimator_, copy_rows(X), None) is not None:
            problem = (
                "was trained on rows that are repeated, grouped or in order of time"
            )
        else:
            return
        raise ValueError(
            f"This {self._name} {problem}, so its uncertainty must be learnt from its "
            "errors. Call fit(X, y), best with held-out rows, which it was not trained "
            "on. To inspect it, pass "
            "UncertaintyRegressor(FrozenEstimator(model)).fit(X, y)."
        )

    def _read_output(self, reader: Reader, inputs: TableLike) -> Array:
        predicted = np.asarray(reader.model.predict(inputs))
        if predicted.ndim == 1:
            return predicted
        if predicted.shape[1:] == (1,) or reader.predicts_variance_too:
            return predicted[:, 0]
        raise ValueError(
            f"{self._name} predicts {predicted[0].size} numbers for each row, but only "
            "models of one target can be used."
        )

    def _total(
        self, X: TableLike, output: Array, parts: StatedUncertainty, task: Task
    ) -> Array:
        is_stated = not (parts.total is None or parts.is_rough or self._ignores_spread)
        if is_stated or self._errors_state is None:
            assert parts.total is not None
            return parts.total
        usual = self._errors.std(X, output)
        # Far from the data, members can differ by more than any error seen so far.
        return usual if parts.epistemic is None else np.maximum(usual, parts.epistemic)


def _has_fixed_spread(model: Any, predicted: Array, intervals: Array) -> bool:
    """Tell whether a predicted distribution has the same width for differing rows."""
    *_, last = flatten(model)
    # A conformal interval is rightly the same for all: it comes from errors.
    if not hasattr(last.estimator, "pred_dist") and not takes_return_std(
        last.estimator
    ):
        return False
    widths = np.ptp(intervals, axis=1)
    return bool(np.ptp(predicted) > 0 and np.ptp(widths) <= 1e-6 * widths.mean())


def _with_trees(state: State, convert: Callable[[Any], Any]) -> State:
    if "forest" not in (errors := state.get("_errors_state") or {}):
        return state
    trees = [*map(convert, errors["forest"]["trees"])]
    return state | {
        "_errors_state": errors | {"forest": errors["forest"] | {"trees": trees}}
    }
