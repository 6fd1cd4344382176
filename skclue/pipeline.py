"""scikit-learn's pipeline, extended to forward uncertainty and explanations."""

from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any

from sklearn import pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._typing import TableLike
from ._uncertainty import Uncertainty
from .explain import Explanation
from .summary import Summary

__all__ = ["Pipeline", "make_pipeline"]


def _last_step_has(method: str) -> Callable[["Pipeline"], bool]:
    return lambda self: bool(self.steps) and hasattr(self[-1], method)


def _active(steps: list[tuple[str, Any]]) -> list[Any]:
    return [step for _, step in steps if step is not None and step != "passthrough"]


def _ends_in_explainer_and_summariser(self: "Pipeline") -> bool:
    steps = _active(self.steps)[-2:]
    return len(steps) == 2 and all(map(hasattr, steps, ["explain", "summarise"]))


class Pipeline(pipeline.Pipeline):
    """A :class:`sklearn.pipeline.Pipeline` that also forwards skclue's methods.

    It has `predict_uncertainty` and `explain` whenever its last step does, and
    `summarise` when it ends in an explainer and a summariser. Its parameters
    and attributes are scikit-learn's.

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
        return self[-1].explain(self._input_of(self[-1], X), **params)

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
        return summariser.summarise(explainer.explain(self._input_of(explainer, X)))

    def _input_of(self, wanted: Any, X: TableLike) -> TableLike:
        check_is_fitted(self)
        for step in takewhile(lambda step: step is not wanted, _active(self.steps)):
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
