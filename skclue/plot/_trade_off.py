"""Draw uncertainty against distance (Antorán, 2019, Fig. 5.5)."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._display import AFTER, GREY, new_axes
from .._typing import TableLike
from ..explain import Explainer, Explanation, trade_off_grid
from ..metrics import ground_truth_report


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
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.set(xlim=(0, None), ylim=(0, None))
    return ax
