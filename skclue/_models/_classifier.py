"""Any classifier, with its uncertainty."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from .._table import Target, listing, quietly, read_target
from .._task import Classification, SavesErrorCosts, Task, class_sum, has_explicit_costs
from .._typing import Array, Seed, TableLike
from .._uncertainty import StatedUncertainty
from ._decisions import classification_task
from ._estimators import ask, task_of
from ._libraries import Function
from ._reader import Reader
from ._refits import Resampling
from ._wrapper import Wrapper

# How far from 1 probabilities may add up, as they do in half precision.
_SLACK = 0.01


class UncertaintyClassifier(ClassifierMixin, SavesErrorCosts, Wrapper):
    """Give any classifier a `predict_uncertainty`.

    The total is the entropy of its probabilities, or the expected cost of its decision.
    Forests, bagging, soft voting and CatBoost with ``posterior_sampling`` have members,
    whose disagreement is the epistemic part. A model with a ``predict_uncertainty`` of
    its own keeps that, unless there are costs. For any other, the parts are NaN unless
    `n_refits` is set.

    Parameters
    ----------
    estimator : classifier or callable
        A model with ``predict_proba``, or a pipeline or search that ends in one. It is
        cloned and fitted, unless wrapped in ``FrozenEstimator``. Or a function from a
        table to its rows' probabilities: of each class, or of the second of two.
    error_costs : "auto", None, dict or DataFrame, default="auto"
        What a classifier's mistakes cost: a dict with the cost of missing each class,
        or a DataFrame of true classes by decisions. The prediction is then the cheapest
        class, and the uncertainty is its expected cost. ``"auto"`` takes the costs that
        a ``FixedThresholdClassifier``, a ``TunedThresholdClassifierCV`` or CatBoost's
        own threshold implies. For any other model, and with None, the uncertainty is
        the entropy.
    cv : int, cross-validation splitter or iterable, default=5
        The folds on which the copies train a calibrator or a stack whose parts came
        fitted. A number gives shuffled folds, which keep any ``groups`` whole.
    n_refits : int, default=0
        The number of copies to fit to bootstrap resamples of the rows or groups. Their
        disagreement is then the epistemic part. About 10 will do.
    n_jobs : int, default=None
        The number of joblib workers among which `fit` shares its copies of the model.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the resamples. The model keeps its own.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model.
    refits_ : list of estimators
        Its copies.
    classes_ : ndarray of shape (n_classes,)
        The model's labels, or else the positions of its probabilities. For a function,
        the sorted labels of any ``y``.
    n_features_in_ : int
        The model's own, if it has one.
    feature_names_in_ : ndarray of shape (n_features,)
        Likewise.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skclue import UncertaintyClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> logistic = LogisticRegression(max_iter=500)
    >>> model = UncertaintyClassifier(logistic, n_refits=10, random_state=0).fit(X, y)
    >>> typical, borderline = model.predict_uncertainty(X[[0, 70]]).aleatoric
    >>> bool(borderline > 3 * typical)
    True
    """

    def __init__(
        self,
        estimator: Any,
        *,
        error_costs: Any = "auto",
        cv: Any = 5,
        n_refits: int = 0,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        super().__init__(
            estimator,
            cv=cv,
            n_refits=n_refits,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.error_costs = error_costs

    def predict(self, X: TableLike) -> Array:
        """Return the model's own predictions, or the cheapest by explicit costs.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        self._reader.check_columns(X)
        if (task := self._task).rule.overrides or self._is_function:
            output = self._output(self.estimator_, X)
            self._check_finite("prediction", output)
            return task.predict(output)
        return np.ravel(ask(self.estimator_, "predict", X))

    def predict_proba(self, X: TableLike) -> Array:
        """Return the model's own class probabilities.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        (reader := self._reader).check_columns(X)
        return _probabilities(reader, reader.inputs(X), self.classes_)

    @property
    def _task(self) -> Classification:
        state = self._task_state
        return self._kept(
            "task", partial(Classification.from_state, self.classes_, state), state
        )

    def _asks_for_labels(self, reader: Reader) -> bool:
        return not (reader.predicts_likeliest or self._task.rule.overrides)

    def _check_settings(self) -> None:
        has_explicit_costs(self.error_costs)
        if not self._is_function and task_of(self.estimator) != "classification":
            raise TypeError(f"{self._name} is a regressor. Use UncertaintyRegressor.")

    def _check_target(self, target: Target) -> None:
        target.check_text(is_classification=True)

    def _learn(self, resampling: Resampling) -> None:
        reader, data = self._reader, resampling.data
        if (classes := getattr(reader.last, "classes_", None)) is None:
            proba = _probabilities(reader, reader.inputs(data.X), None)
            classes = np.arange(proba.shape[-1])
        if self._is_function and data.y is not None:
            with quietly():
                labels = np.unique(read_target(data.y, data.X, "").values)
            if len(labels) != len(classes):
                raise ValueError(
                    f"The function gives probabilities of {len(classes)} classes, but "
                    f"y has {len(labels):,}: {listing(labels)}. Pass rows of every "
                    "class, or leave y out to have the classes numbered."
                )
            classes = labels
        self.classes_ = np.asarray(classes)
        task = classification_task(
            self.estimator_, self.classes_, self.error_costs, resampling.data.X
        )
        self._task_state = task.to_state()

    def _read_output(self, reader: Reader, inputs: TableLike) -> Array:
        proba = _probabilities(reader, inputs, self.classes_)
        classes = self.classes_ if reader.classes is None else reader.classes
        # NaN passes, and gets a message of its own.
        if (
            proba.shape[1:] != (len(classes),)
            or (proba < 0).any()
            or (abs(class_sum(proba) - 1) > _SLACK).any()
        ):
            what = (
                "The function" if self._is_function else f"{self._name}'s predict_proba"
            )
            raise ValueError(
                f"{what} must give each row a probability for "
                f"each of its {len(classes)} classes, and these must add up to 1; got "
                f"{proba[0]} for the first. A network may lack its softmax."
            )
        if len(classes) == len(self.classes_):
            return proba
        # A copy of a frozen model has seen only the classes among the given rows.
        frame = pd.DataFrame(proba, columns=classes)
        return frame.reindex(columns=self.classes_, fill_value=0).to_numpy()

    def _total(
        self, X: TableLike, output: Array, parts: StatedUncertainty, task: Task
    ) -> Array:
        assert isinstance(task, Classification)
        return task.total(output) if parts.total is None else parts.total


def _probabilities(reader: Reader, inputs: TableLike, classes: Array | None) -> Array:
    if isinstance(reader.model, Function):
        return reader.model.predict_proba(inputs, classes)
    proba = np.asarray(reader.model.predict_proba(inputs))
    is_apart = reader.is_one_against_all
    return proba / proba.sum(axis=1, keepdims=True) if is_apart else proba
