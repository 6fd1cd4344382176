"""scikit-learn's pipeline, extended to forward uncertainty and explanations."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import wraps
from itertools import takewhile
from typing import Any, TypeVar

from sklearn import pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._models import copy_rows, unfreeze
from ._typing import Array, TableLike
from ._uncertainty import Uncertainty
from .explain import Explainer, Explanation, guessing, trace_gaps
from .summary import Summary

__all__ = ["Pipeline", "make_pipeline"]

T = TypeVar("T")


def _last_step_has(method: str) -> Callable[["Pipeline"], bool]:
    return lambda self: bool(self.steps) and hasattr(self[-1], method)


def _inherits(method: str) -> Callable[["Pipeline"], bool]:
    return lambda self: hasattr(super(Pipeline, self), method)


def _active(steps: list[tuple[str, Any]]) -> list[Any]:
    return [step for _, step in steps if step is not None and step != "passthrough"]


def _ends_in_explainer_and_summariser(self: "Pipeline") -> bool:
    steps = _active(self.steps)[-2:]
    return len(steps) == 2 and all(map(hasattr, steps, ["explain", "summarise"]))


def _with_guesses(name: str) -> Any:
    """Return one of scikit-learn's methods, made to tell an explainer of guesses."""

    @wraps(getattr(pipeline.Pipeline, name))
    def method(self: "Pipeline", X: TableLike, *args: Any, **params: Any) -> Any:
        with self._guessing(X):
            return getattr(super(Pipeline, self), name)(X, *args, **params)

    return available_if(_inherits(name))(method)


class Pipeline(pipeline.Pipeline):
    """A :class:`sklearn.pipeline.Pipeline` that also forwards skclue's methods.

    It has `predict_uncertainty`, `predict_interval`, `explain` and `explain_diverse`
    whenever its last step does, and `summarise` when it ends in an explainer and a
    summariser. It tells an explainer which cells an earlier step has filled in, so that
    these are marked as guesses and never changed. Its parameters and attributes are
    scikit-learn's.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.decomposition import PCA
    >>> from skclue import BayesianMLPRegressor
    >>> from skclue.pipeline import make_pipeline
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = make_pipeline(PCA(3), BayesianMLPRegressor(n_steps=200)).fit(X, y)
    >>> model.predict_uncertainty(X[:5]).total.shape
    (5,)
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Tags are also read before the steps have been validated.
        with suppress(AttributeError, TypeError, ValueError):
            tags.input_tags.allow_nan = all(
                get_tags(step).input_tags.allow_nan for step in _active(self.steps)
            )
        return tags

    @available_if(_last_step_has("predict_uncertainty"))
    def predict_uncertainty(self, X: TableLike) -> Uncertainty:
        """Transform the rows, and ask the last step how unsure it is.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            Rows for the first step.

        Returns
        -------
        Uncertainty
            The last step's uncertainty.
        """
        return self[-1].predict_uncertainty(self._input_of(self[-1], X))

    @available_if(_last_step_has("predict_interval"))
    def predict_interval(self, X: TableLike, confidence_level: float = 0.9) -> Array:
        """Transform the rows, and ask the last step for an interval for each target.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            Rows for the first step.
        confidence_level : float, default=0.9
            The share of targets that the intervals are to hold.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends.
        """
        rows = self._input_of(self[-1], X)
        return self[-1].predict_interval(rows, confidence_level=confidence_level)

    @available_if(_last_step_has("explain"))
    def explain(self, X: TableLike, **params: Any) -> Explanation:
        """Transform the rows, and explain them in the transformed columns.

        To explain in the raw columns, give the pipeline to the explainer instead.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            Rows for the first step.
        **params : dict
            Passed to the last step's ``explain``.

        Returns
        -------
        Explanation
            The last step's explanation.
        """
        return self._explain(self[-1].explain, self[-1], X, **params)

    @available_if(_last_step_has("explain_diverse"))
    def explain_diverse(
        self, X: TableLike, n_counterfactuals: int = 3, **params: Any
    ) -> list[Explanation]:
        """Transform the rows, and find several explanations of each.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            Rows for the first step.
        n_counterfactuals : int, default=3
            The number of explanations.
        **params : dict
            Passed to the last step's ``explain_diverse``.

        Returns
        -------
        list of Explanation
            The last step's explanations.
        """
        params["n_counterfactuals"] = n_counterfactuals
        return self._explain(self[-1].explain_diverse, self[-1], X, **params)

    @available_if(_ends_in_explainer_and_summariser)
    def summarise(self, X: TableLike) -> Summary:
        """Transform the rows, explain them, and summarise the explanation.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            Rows for the first step.

        Returns
        -------
        Summary
            The groups among these rows.
        """
        explainer, summariser = _active(self.steps)[-2:]
        return summariser.summarise(self._explain(explainer.explain, explainer, X))

    fit = _with_guesses("fit")
    fit_predict = _with_guesses("fit_predict")
    fit_transform = _with_guesses("fit_transform")
    predict = _with_guesses("predict")
    score = _with_guesses("score")
    transform = _with_guesses("transform")

    def _explain(
        self, method: Callable[..., T], explainer: Any, X: TableLike, **params: Any
    ) -> T:
        check_is_fitted(self)
        rows, gaps = trace_gaps(self._steps_before(explainer), X)
        with guessing(lambda: gaps):
            return method(rows, **params)

    def _guessing(self, X: TableLike) -> AbstractContextManager[None]:
        """Let the first explainer, if it comes to explain rows, trace their gaps."""
        n_before = 0
        # It may have no explainer, or bad steps, of which scikit-learn will speak.
        with suppress(TypeError, ValueError):
            steps = map(unfreeze, _active(self.steps))
            n_before = [isinstance(step, Explainer) for step in steps].index(True)
        if not n_before:
            return nullcontext()
        rows = copy_rows(X)  # A step may fill them in place.
        # A fit replaces the steps, so they are looked up only then.
        return guessing(lambda: trace_gaps(_active(self.steps)[:n_before], rows)[1])

    def _steps_before(self, wanted: Any) -> list[Any]:
        return [*takewhile(lambda step: step is not wanted, _active(self.steps))]

    def _input_of(self, wanted: Any, X: TableLike) -> TableLike:
        check_is_fitted(self)
        for step in self._steps_before(wanted):
            X = step.transform(X)
        return X


def make_pipeline(
    *steps: Any, memory: Any = None, transform_input: Any = None, verbose: bool = False
) -> Pipeline:
    """Make a `Pipeline`, naming each step after its class.

    Parameters
    ----------
    *steps : estimators
        The steps, in order.
    memory : str or joblib.Memory, default=None
        Where to cache fitted transformers.
    transform_input : list of str, default=None
        As in :func:`sklearn.pipeline.make_pipeline`.
    verbose : bool, default=False
        Whether to print the time that each step takes to fit.

    Returns
    -------
    Pipeline
        The unfitted pipeline.
    """
    named = pipeline.make_pipeline(*steps).steps
    return Pipeline(
        named, memory=memory, transform_input=transform_input, verbose=verbose
    )
