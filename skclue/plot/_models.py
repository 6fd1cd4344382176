"""Draw what there is to know about a fitted model or explainer as a whole."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.calibration import calibration_curve
from sklearn.utils.validation import check_is_fitted

from .._display import (
    AFTER,
    GREY,
    in_percent,
    label_rows,
    new_axes,
    set_title,
    tick_label,
    with_fonts,
)
from .._models import Model
from .._training import STEPS_PER_EPOCH
from .._typing import TableLike
from .._wording import one_line
from ..explain import Explainer, Explanation, trade_off_grid
from ..inspection import Inspected
from ..metrics import ground_truth_report

_MAX_BARS = 25
_LEVELS = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95


def plot_sensitivity(sensitivity: pd.Series, *, ax: Axes | None = None) -> Axes:
    """Draw how strongly the 25 leading columns bear on the uncertainty.

    Parameters
    ----------
    sensitivity : pandas.Series
        The result of ``SensitivityExplainer.global_sensitivity``.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.
    """
    if not isinstance(sensitivity, pd.Series):
        raise TypeError(
            "sensitivity must be the result of explainer.global_sensitivity(X); got a "
            f"{type(sensitivity).__name__}."
        )
    leading = sensitivity.nlargest(_MAX_BARS)[::-1]
    ax = new_axes(ax, 6.4, 1.2 + 0.28 * len(leading))
    ax.barh(range(len(leading)), leading, color=AFTER)
    label_rows(ax, [tick_label(one_line(name)) for name in leading.index])
    kind = "the" if sensitivity.name is None else one_line(sensitivity.name)
    ax.set_xlabel(
        f"Mean slope of {kind} uncertainty, per standard deviation", parse_math=False
    )
    return with_fonts(ax)


def plot_calibration(
    estimator: Any,
    X: TableLike,
    y: Any,
    *,
    groups: Any = None,
    held_out: bool | str = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Draw how often a model is right against how sure it says it is.

    A regressor is right when its interval holds the target, and a classifier when its
    most probable class is the true one. Below the diagonal, it is overconfident.

    Parameters
    ----------
    estimator : estimator
        A fitted model, wrapper or explainer, as for `skclue.inspection`.
    X : array or DataFrame of shape (n_samples, n_features)
        Rows that it was not trained on.
    y : array-like of shape (n_samples,)
        Their true targets.
    groups : array-like of shape (n_samples,), default=None
        The patient, shop or other group of each row.
    held_out : "auto" or True, default="auto"
        ``"auto"`` refuses rows that the model seems to have been trained on. True is
        your word that they are new.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.
    """
    inspected = Inspected.of(estimator, X)
    rows = inspected.held_out(X, y, groups, held_out)
    model, table, truth = inspected.model, rows.table, rows.known_truth
    if model.task.classes is not None:
        proba = rows.predictions.output
        is_right = proba.argmax(axis=1) == truth
        n_bins = int(np.clip(len(proba) // 25, 2, 10))
        observed, claimed = calibration_curve(
            is_right,
            proba.max(axis=1),
            pos_label=True,
            n_bins=n_bins,
            strategy="quantile",
        )
        labels = "Probability of the predicted class", "Predictions that are right"
    else:
        claimed = np.sort(model.interval_levels or _LEVELS)
        observed = np.array([model.coverage(table, truth, level) for level in claimed])
        labels = "Confidence level of the interval", "Targets within it"
    ax = new_axes(ax, 4.8, 4.6)
    least = min(observed.min(), claimed.min())
    ax.plot([least, 1], [least, 1], "--", color=GREY, label="calibrated")
    ax.plot(claimed, observed, "o-", color=AFTER, label="this model")
    ax.set(xlabel=labels[0], ylabel=labels[1])
    in_percent(ax.xaxis, ax.yaxis, decimals=0)
    ax.legend(frameon=False)
    return ax


def plot_diagnostics(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each chain's training loss. Healthy chains level off together.

    Parameters
    ----------
    estimator : Bayesian MLP or Pipeline that ends in one
        The fitted model.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.
    """
    network = Model.of_network(estimator).predictor
    check_is_fitted(network)
    health, ax = network.diagnostics_, new_axes(ax)
    steps = (np.arange(len(health["loss"])) + 1) * STEPS_PER_EPOCH
    for k, losses in enumerate(health["loss"].T):
        label = f"chain {k}" + (" (recovered)" if health["recoveries"][k] else "")
        ax.plot(steps.clip(max=network.n_steps_), losses, ".-", ms=2, lw=1, label=label)
    ax.set(xlabel="Step", ylabel="Training loss (nats per row)")
    set_title(
        ax, f"R-hat {health['r_hat']:.2f}, effective sample size {health['ess']:.0f}"
    )
    ax.legend(frameon=False, ncols=2)
    return ax


def plot_trade_off(
    explanations: Mapping[Any, Explanation] | Explainer,
    truth: Any = None,
    *,
    X: TableLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the uncertainty that remains against the distance moved, for each setting.

    Parameters
    ----------
    explanations : explainer, or dict of Explanation
        A fitted explainer is run on ``X`` at six values of its ``lambda_0`` or
        ``delta_0``, and is itself left as it is. Or explanations of the same rows,
        whose keys label the points, which are joined in this order.
    truth : object, default=None
        A ground truth, as in `skclue.metrics`. It adds a second line: what truly
        remains or, for epistemic uncertainty, what remains of the model's error.
    X : array or DataFrame of shape (n_samples, n_features), default=None
        The rows that an explainer is to explain.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.
    """
    if isinstance(explainer := explanations, Explainer) and X is not None:
        name, values = trade_off_grid(explainer, X)
        explanations = {
            f"{value:.2g}": copy.copy(explainer).set_params(**{name: value}).explain(X)
            for value in values
        }
    found = list(explanations.values()) if isinstance(explanations, Mapping) else []
    if not found or not all(isinstance(e, Explanation) for e in found):
        raise TypeError(
            "explanations must be a dict of results of explain, such as "
            "{0.1: explanation, ...}, or a fitted explainer, with rows as X."
        )
    ax, kind = new_axes(ax), found[0].kind
    distances = [e.distance.mean() for e in found]
    claimed = [
        np.mean(getattr(e.uncertainty_after, kind))
        / np.mean(getattr(e.uncertainty_before, kind))
        for e in found
    ]
    ax.plot(distances, claimed, "o-", color=AFTER, label="as the model sees it")
    lowest = np.array(claimed)
    if truth is not None:
        reports = pd.DataFrame([ground_truth_report(truth, e) for e in found])
        measure = "error" if kind == "epistemic" else "true_uncertainty"
        true = reports[f"{measure}_after"] / reports[f"{measure}_before"]
        ax.plot(distances, true, "s--", color="black", label="in truth")
        ax.legend(frameon=False)
        lowest = np.fmin(lowest, true.to_numpy())
    # The lines fall to the right, so there is room below them and to the left.
    for label, x, y in zip(explanations, distances, lowest, strict=True):
        ax.annotate(
            str(label),
            (x, y),
            (-4, -12),
            textcoords="offset points",
            ha="right",
            fontsize="small",
            parse_math=False,
        )
    ax.axhline(1, color=GREY, linewidth=0.8)
    ax.set_xlabel("Mean change per column (standard deviations)")
    ax.set_ylabel(f"{kind.capitalize()} uncertainty that remains")
    in_percent(ax.yaxis, decimals=0)
    ax.set(xlim=(0, None), ylim=(0, None))
    return with_fonts(ax)
