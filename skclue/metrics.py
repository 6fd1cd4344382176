"""Judge explanations by a ground truth, rather than by the model that they explain.

A ``truth`` is a fitted `GroundTruth`, the third result of a generator in
`skclue.datasets`, or any object with ``predict`` and ``predict_uncertainty``. For
classification it also needs ``predict_proba``. ``score_samples`` is optional.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ._models import flatten
from ._table import wrap
from ._task import Classification, Entropy, Predictions
from ._typing import Array, TableLike
from .explain import Explainer, Explanation, column_weight, details_of, trade_off_score
from .generative import Imputer

__all__ = ["ground_truth_report", "ground_truth_score", "make_ground_truth_scorer"]

_IMPLAUSIBLE_PERCENTILE = 5


def ground_truth_score(truth: Any, explanation: Explanation) -> float:
    """Rate explanations as ``1 - hypot(remaining, distance)``.

    ``remaining`` is the mean true uncertainty after over that before. A truth has no
    epistemic uncertainty, so there the gap between its predictions and the model's
    stands in: the root mean square, or the mean total variation for classes. A
    counterfactual that is less likely than both its original and the originals' 5th
    percentile earns no drop.

    ``distance`` is the mean of ``sum(|delta|)``, weighted by each row's true
    uncertainty or gap before, per non-constant column (counting at most 25), or per
    pixel.

    Parameters
    ----------
    truth : object
        The ground truth, in the explanation's columns.
    explanation : Explanation
        The explanations. Scores compare only on the same rows.

    Returns
    -------
    float
        0 for changing nothing, and 1 for removing all uncertainty without moving.

    Examples
    --------
    >>> from skclue import BayesianMLPRegressor, SensitivityExplainer
    >>> from skclue.datasets import make_uncertain_regression
    >>> X, y, truth = make_uncertain_regression(n_features=4, random_state=0)
    >>> model = BayesianMLPRegressor(n_steps=1000)
    >>> explainer = SensitivityExplainer(model, delta_0=0.2, random_state=0).fit(X, y)
    >>> ground_truth_score(truth, explainer.explain(X[:100])) > 0.2
    True
    """
    return _score(explanation, *_judge(truth, explanation))


def ground_truth_report(truth: Any, explanation: Explanation) -> pd.Series:
    """Measure explanations as in Tables 5.5 to 5.12 of Antorán (2019).

    Parameters
    ----------
    truth : object
        The ground truth, in the explanation's columns.
    explanation : Explanation
        The explanations.

    Returns
    -------
    pandas.Series
        Means over the rows. The first four come with ``_before`` and ``_after``.

        ``model_uncertainty``
            The explained kind, as the model reports it.
        ``true_uncertainty``
            The truth's entropy, expected cost or standard deviation.
        ``error``
            The model's predictions against the truth's: their root mean square
            difference, or the share of rows whose predicted classes differ.
        ``log_likelihood``
            The truth's log p(x), or NaN if it has no ``score_samples``.
        ``drop``
            The fall in true uncertainty or, for an epistemic explanation, in error.
        ``distance``
            The change per column, in standard deviations.
        ``figure_of_merit``
            The drop over the distance, or 0 if nothing changed.
        ``score``
            `ground_truth_score`.
    """
    before, after = _judge(truth, explanation)
    kind = explanation.kind
    pairs = {
        "model_uncertainty": (
            getattr(explanation.uncertainty_before, kind),
            getattr(explanation.uncertainty_after, kind),
        ),
        "true_uncertainty": (before.uncertainty, after.uncertainty),
        "error": (before.error, after.error),
        "log_likelihood": (before.log_likelihood, after.log_likelihood),
    }
    report = {
        f"{name}_{moment}": np.mean(values)
        for name, pair in pairs.items()
        for moment, values in zip(("before", "after"), pair, strict=True)
    }
    measure = "error" if kind == "epistemic" else "true_uncertainty"
    drop = report[f"{measure}_before"] - report[f"{measure}_after"]
    distance = explanation.distance.mean()
    report |= {
        "drop": drop,
        "distance": distance,
        "figure_of_merit": drop / distance if distance else 0.0,
        "score": _score(explanation, before, after),
    }
    return pd.Series(report, name=kind)


def make_ground_truth_scorer(truth: Any) -> Callable[..., float]:
    """Make a scorer that explains the rows and returns `ground_truth_score`.

    Parameters
    ----------
    truth : object
        The ground truth, already fitted.

    Returns
    -------
    callable
        ``scorer(explainer, X, y=None)``, for ``scoring=`` in ``GridSearchCV``. In a
        pipeline, the steps before the explainer may fill gaps, but change nothing else.
    """
    return _Scorer(truth)


@dataclass(frozen=True, eq=False)
class _Scorer:
    truth: Any

    def __call__(self, estimator: Any, X: TableLike, y: Any = None) -> float:
        steps = list(flatten(estimator))
        is_explainer = [isinstance(step.estimator, Explainer) for step in steps]
        if not any(is_explainer):
            raise TypeError(f"This scorer needs an explainer; got {estimator!r}.")
        *before, last = steps[: is_explainer.index(True) + 1]
        for step in before:
            # A step may work in place.
            given, X = X, step.estimator.transform(copy.deepcopy(X))
            # skclue's imputers also replace codes such as -999.
            if not (isinstance(step.estimator, Imputer) or _only_filled(given, X)):
                raise ValueError(
                    f"The explainer comes after the step {step}, so its explanations "
                    "are not in the ground truth's columns. Put the pipeline inside "
                    "the explainer instead: CLUEExplainer(make_pipeline(..., network))."
                )
        return ground_truth_score(self.truth, last.estimator.explain(X))


def _only_filled(given: TableLike, returned: TableLike) -> bool:
    """Tell whether a transformer has left every known cell as it was."""
    old, new = wrap(given), wrap(returned)
    if old.native.shape != new.native.shape:
        return False
    return all(
        old.cells(j)[is_known].tolist() == new.cells(j)[is_known].tolist()
        for j, is_known in enumerate(~old.missing().T)
    )


class _Truth(NamedTuple):
    """The ground truth's measurements of the originals, or of the counterfactuals."""

    uncertainty: Array
    #: Between the model's prediction and the truth's, for each row.
    gap: Array
    error: float
    log_likelihood: Array


def _judge(truth: Any, explanation: Explanation) -> tuple[_Truth, _Truth]:
    e = explanation
    if not isinstance(e, Explanation):
        raise TypeError(
            f"explanation must be the result of explain; got a {type(e).__name__}. "
            "The truth is the first argument."
        )
    if not len(e):
        raise ValueError("The explanation has no rows to score.")
    noise = "aleatoric" if e.kind == "epistemic" else e.kind

    def verdict(X: TableLike, found: Predictions) -> _Truth:
        uncertainty = np.asarray(getattr(truth.predict_uncertainty(X), noise))
        if isinstance(task := details_of(e).task, Classification):
            true = _true_proba(truth, X, task.classes)
            gap, error = _compare_classes(task, true, found)
            if not isinstance(task.measure, Entropy):
                uncertainty = task.total(true.reindex(columns=task.classes).to_numpy())
        else:
            gap, error = _compare_numbers(truth, X, found.output)
        has_density = hasattr(truth, "score_samples")
        return _Truth(
            uncertainty,
            gap,
            error,
            np.asarray(truth.score_samples(X) if has_density else [np.nan] * len(e)),
        )

    return (
        verdict(e.original, details_of(e).before.predictions),
        verdict(e.counterfactuals, details_of(e).after.predictions),
    )


def _compare_numbers(truth: Any, X: TableLike, means: Array) -> tuple[Array, float]:
    if getattr(truth, "classes_", None) is not None:
        raise ValueError(
            "The explanation is of a regressor, but the truth is of classes. Give "
            "both the same task."
        )
    gap = np.abs(means - np.asarray(truth.predict(X)))
    return gap, _root_mean_square(gap)


def _true_proba(truth: Any, X: TableLike, classes: Array) -> pd.DataFrame:
    """Return a column for each class that the truth or the model knows."""
    if not hasattr(truth, "predict_proba"):
        raise ValueError(
            "The explanation is of a classifier, but the truth has no predict_proba. "
            "Give both the same task."
        )
    own = pd.Index(getattr(truth, "classes_", classes))
    proba = pd.DataFrame(np.asarray(truth.predict_proba(X)), columns=own)
    return proba.reindex(columns=own.union(classes), fill_value=0)


def _compare_classes(
    task: Classification, true: pd.DataFrame, found: Predictions
) -> tuple[Array, float]:
    model = pd.DataFrame(found.output, columns=task.classes)
    gap = model.sub(true, fill_value=0).abs().sum(axis=1).to_numpy() / 2
    best = true.idxmax(axis=1).to_numpy()
    if task.rule.costs is not None:
        best = task.predict(true.reindex(columns=task.classes).to_numpy())
    return gap, float(np.mean(found.prediction != best))


def _score(explanation: Explanation, before: _Truth, after: _Truth) -> float:
    is_epistemic = explanation.kind == "epistemic"
    old, new = (v.gap if is_epistemic else v.uncertainty for v in (before, after))
    # A truth with no density gives NaN, which compares as plausible.
    usual = np.percentile(before.log_likelihood, _IMPLAUSIBLE_PERCENTILE)
    implausible = after.log_likelihood < np.minimum(before.log_likelihood, usual)
    new = np.where(implausible, np.maximum(old, new), new)
    in_squares = is_epistemic and explanation.classes is None
    return trade_off_score(
        old,
        new,
        explanation.delta,
        column_weight(details_of(explanation).schema),
        average=_root_mean_square if in_squares else np.mean,
    )


def _root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
