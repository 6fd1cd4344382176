"""Any regressor, with its uncertainty."""

import copy
import warnings
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.model_selection import KFold
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed

from .._table import Target, quietly, read_target
from .._task import Regression, Task
from .._typing import Array, TableLike
from ._estimator_type import task_of
from ._fitting import fit_copy, needs_target
from ._sources import (
    Parts,
    ResidualModel,
    out_of_bag,
    predicts_variance_too,
    read_parts,
)
from ._steps import flatten
from ._wrapper import Wrapper, ask

_N_FOLDS = 5


class UncertaintyRegressor(RegressorMixin, Wrapper):
    """Give any regressor a `predict_uncertainty`. Its predictions stay its own.

    A model that predicts a distribution is taken at its word: a Gaussian process,
    ``BayesianRidge``, NGBoost, CatBoost with ``RMSEWithUncertainty``, or one with a
    ``predict_uncertainty`` of its own. For any other, the total is learnt from its
    errors on rows that it was not trained on, and the parts are NaN unless it has
    members or `n_refits` is set. A forest has such errors, out of bag, if `fit` gets
    its training rows; otherwise the spread of the targets in its leaves stands in.

    Parameters
    ----------
    estimator : regressor
        The model, or a pipeline, search or ``TransformedTargetRegressor`` around it.
        It is cloned and fitted, unless wrapped in ``FrozenEstimator``. If its errors
        are needed, a clone is also cross-validated, in five folds. A frozen model's
        are those on the rows given to `fit`, which it must not have been trained on.
    n_refits : int, default=0
        The number of copies to fit to bootstrap resamples of the rows. Their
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

    def _check_settings(self) -> None:
        if task_of(self.estimator) != "regression":
            raise TypeError(f"{self._name} is a classifier. Use UncertaintyClassifier.")

    def _check_target(self, target: Target) -> None:
        target.numbers()

    def _learn(self, X: TableLike, y: Any, rng: np.random.Generator) -> None:
        X, y = indexable(X, y)
        seed, some = int(rng.integers(2**31)), _safe_indexing(X, [0, 0])
        self.predict(some)
        with quietly():
            targets = None if y is None else read_target(y, X, self._name).numbers()
        errors = out_of_bag(self.estimator_, copy.deepcopy(X), targets)
        if (
            errors is None
            and read_parts(self.estimator_, some, self._task).total is None
        ):
            errors = self._held_out_errors(X, y, targets, seed)
        self._residuals_state = (
            errors and ResidualModel.fit(X, *errors, seed).to_state()
        )

    def _held_out_errors(
        self, X: TableLike, y: Any, targets: Array | None, seed: int
    ) -> tuple[Array, Array]:
        """Return predictions by models that never saw the rows, and the targets."""
        if targets is None:
            raise ValueError(
                f"{self._name} does not say how unsure it is, so that must be learnt "
                "from its errors. Call fit(X, y) with held-out rows, which it was not "
                "trained on: its training rows would understate them. To inspect "
                "it, pass UncertaintyRegressor(FrozenEstimator(model)).fit(X, y)."
            )
        predicted = self._held_out_predictions(X, y, seed)
        self._check_finite("prediction", predicted)
        if np.ptp(targets) and np.allclose(predicted, targets, rtol=1e-9, atol=0):
            warnings.warn(
                f"{self._name} predicts these rows exactly, so it will seem sure of "
                "every row. If it was trained on them, pass held-out rows instead.",
                UserWarning,
                stacklevel=4,
            )
        return predicted, targets

    def _held_out_predictions(self, X: TableLike, y: Any, seed: int) -> Array:
        if not needs_target(self.estimator):
            return self.predict(X)
        folds = list(KFold(_N_FOLDS, shuffle=True, random_state=seed).split(X))
        models = Parallel(self.n_jobs)(
            delayed(fit_copy)(self._template, *(_safe_indexing(a, at) for a in (X, y)))
            for at, _ in folds
        )
        predicted = np.empty(len(y))
        for model, (_, at) in zip(models, folds, strict=True):
            predicted[at] = self._output(model, _safe_indexing(X, at))
        return predicted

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
        if self._residuals_state is None:
            assert parts.total is not None
            return parts.total
        usual = ResidualModel.from_state(self._residuals_state).predict(X, output)
        # Far from the data, members can differ by more than any error seen so far.
        return usual if parts.epistemic is None else np.maximum(usual, parts.epistemic)
