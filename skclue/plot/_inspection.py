"""Draw the results of `skclue.inspection`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.decomposition import PCA

from .._display import (
    AFTER,
    BEFORE,
    GREY,
    Bars,
    in_percent,
    label_margin,
    label_rows,
    new_axes,
    plot_bars,
    tick_label,
    with_fonts,
)
from .._parameters import check_count
from .._table import as_table
from .._typing import TableLike
from .._wording import one_line
from ..explain import CLUEExplainer
from ..inspection import Attribution

_MOST_POINTS, _MOST_SEGMENTS = 3000, 20


def plot_attribution(
    attribution: Attribution, *, max_display: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw one row's values, or several rows' importance, as `Attribution.plot`.

    Parameters
    ----------
    attribution : Attribution
        A result of `skclue.inspection.attribute`.
    max_display : int, default=10
        The most columns to show on their own.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.
    """
    if not isinstance(attribution, Attribution):
        raise TypeError("attribution must be a result of inspection.attribute.")
    return attribution.plot(max_display=max_display, ax=ax)


def plot_value_of_measuring(
    values: pd.DataFrame, *, max_display: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw what a missing cell of each column is worth, and how often it comes first.

    Parameters
    ----------
    values : pandas.DataFrame
        A result of `skclue.inspection.value_of_measuring`, or some of its rows.
    max_display : int, default=10
        The most columns to show.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.
    """
    _check_frame("values", values, "value_of_measuring")
    gappy = values.dropna(how="all").dropna(how="all", axis=1)
    if gappy.empty:
        raise ValueError("No cell is missing, so there is nothing to measure.")
    means = gappy.mean().nlargest(check_count("max_display", max_display))
    n_first = gappy.eq(gappy.max(axis=1), axis=0).sum()
    labels = [
        f"{one_line(name)} (first in {n_first[name]:,} of {gappy[name].count():,})"
        for name in means.index
    ]
    heading = "Mean fall in uncertainty where it is missing, per unit of cost"
    title = "Which missing cells to ask for"
    return plot_bars(Bars.largest_first(title, heading, labels, means.to_numpy()), ax)


def plot_selection(
    explainer: CLUEExplainer, X: TableLike, positions: Any, *, ax: Axes | None = None
) -> Axes:
    """Mark the rows to label on a map of all rows, shaded by their uncertainty.

    Parameters
    ----------
    explainer : CLUEExplainer
        The fitted explainer. The map is the two main axes of its generator's codes.
    X : array or DataFrame of shape (n_samples, n_features)
        The unlabelled rows, of which at most 3,000 are drawn.
    positions : array-like of int
        A result of `skclue.inspection.select_for_labelling`.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.
    """
    table = as_table(X)
    rows, chosen = table.thin(_MOST_POINTS), table.take(np.asarray(positions))
    # A further coordinate lets a single latent be drawn too.
    codes, marks = (
        np.pad(explainer.generator_.encode(some), [(0, 0), (0, 1)])
        for some in (rows, chosen)
    )
    axes, ax = PCA(2).set_output(transform="default").fit(codes), new_axes(ax)
    total = explainer.predict_uncertainty(rows).total
    x, y = axes.transform(codes).T
    cloud = ax.scatter(x, y, 8, total, cmap="YlGnBu", vmax=np.quantile(total, 0.99))
    ax.figure.colorbar(cloud, ax=ax, label="Total uncertainty")
    x, y = axes.transform(marks).T
    ax.scatter(x, y, 70, facecolors="none", edgecolors=BEFORE, linewidths=1.5)
    ax.set(xticks=[], yticks=[], xlabel="Similar rows lie close together")
    title = f"Ringed: the {len(marks):,} of {table.n_rows:,} rows to label"
    ax.set_title(title, fontsize="medium")
    return ax


def plot_comparison(
    comparison: pd.DataFrame, *, max_display: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw the most suspect columns' shifts, with their parts in the uncertainty.

    Parameters
    ----------
    comparison : pandas.DataFrame
        A result of `skclue.inspection.compare`.
    max_display : int, default=10
        The most columns to show.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.
    """
    _check_frame("comparison", comparison, "compare", "flagged", "shift")
    shown = comparison.head(check_count("max_display", max_display))
    places, findings = range(len(shown)), comparison.attrs.get("findings", {})
    ax = new_axes(ax, 8, 1.4 + 0.33 * len(shown))
    colours = np.where(shown["flagged"], BEFORE, GREY).tolist()
    bars = ax.barh(places, shown["shift"], color=colours)
    notes = [tick_label(findings.get(name, "")) for name in shown.index]
    # Users' dollar signs are not mathematics.
    ax.bar_label(bars, notes, padding=4, size="small", parse_math=False)
    names = [tick_label(one_line(name)) for name in shown.index]
    label_rows(ax, names)
    if shown["contribution"].notna().all():
        amounts = Bars("", "", names, shown["contribution"].to_numpy(), is_signed=True)
        label_margin(ax, "Adds to the mean uncertainty", [a for _, a in amounts.lines])
    widest = max(shown["shift"].max(), 0.1)
    ax.set(xlim=(0, 1.9 * widest), ylim=(len(shown) - 0.4, -0.6))
    ax.set_xticks([x for x in ax.get_xticks() if x <= min(1, 1.9 * widest)])
    in_percent(ax.xaxis, decimals=0)
    ax.set_xlabel("Shift, as a share of the rows")
    n_flagged, n_columns = comparison["flagged"].sum(), len(comparison)
    ax.set_title(f"Flagged: {n_flagged:,} of {n_columns:,} columns", fontsize="medium")
    return with_fonts(ax)


def plot_review_curve(curve: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the errors caught and the error left, against the share reviewed.

    Parameters
    ----------
    curve : pandas.DataFrame
        A result of `skclue.inspection.review_curve`.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.
    """
    _check_frame("curve", curve, "review_curve", "share_reviewed", "errors_caught")
    ax, shares = new_axes(ax), curve["share_reviewed"]
    loss = curve.attrs.get("loss", "errors")
    ax.plot(shares, curve["errors_caught"], color=AFTER, label=f"{loss} caught")
    ax.plot([0, 1], [0, 1], ":", color=GREY, label="if rows were picked at random")
    if (overall := curve["error"].iloc[0]) > 0:
        left = "mean cost" if loss == "cost" else "error"
        label = f"{left} in the other rows, from {overall:.3g}"
        ax.plot(shares, curve["error"] / overall, color=BEFORE, label=label)
    ax.set(xlim=(0, 1), ylim=(0, 1.05), xlabel="Rows reviewed, most uncertain first")
    in_percent(ax.xaxis, ax.yaxis, decimals=0)
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def plot_segments(segments: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each segment's errors beside those expected, or else its uncertainty.

    Parameters
    ----------
    segments : pandas.DataFrame
        A result of `skclue.inspection.find_segments`. Its first 20 lines are drawn.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.
    """
    _check_frame("segments", segments, "find_segments", "rule", "uncertainty")
    shown = segments[:_MOST_SEGMENTS]
    ax, places = new_axes(ax, 8, 1.4 + 0.55 * max(len(shown), 1)), range(len(shown))
    if shown.empty:
        ax.text(0.5, 0.5, "No segment was confirmed.", ha="center", color=GREY)
        ax.set_axis_off()
        return ax
    if "error" in shown:
        ax.barh(places, shown["error"], 0.6, color=BEFORE, label="observed")
        ax.plot(shown["expected_error"], places, "kD", label="expected by the model")
        ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
        in_percent(ax.xaxis)
    else:
        ax.barh(places, shown["uncertainty"], 0.6, color=AFTER)
    labels = [
        f"{tick_label(one_line(rule))}\n{n_rows:,} rows"
        for rule, n_rows in zip(shown["rule"], shown["n_rows"], strict=True)
    ]
    label_rows(ax, labels)
    ax.set_xlabel("Error rate" if "error" in shown else "Mean uncertainty")
    ax.set_ylim(len(shown) - 0.5, -0.5)
    return with_fonts(ax)


def _check_frame(name: str, frame: Any, source: str, *columns: str) -> None:
    if not isinstance(frame, pd.DataFrame) or not {*columns} <= {*frame.columns}:
        raise TypeError(f"{name} must be a DataFrame from inspection.{source}.")
