"""Draw cards and groups, with the colours, axes and fonts that all plots share."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._table import CategoricalColumn
from .._typing import Array
from .._wording import one_line
from ._cards import PANELS, Card
from ._fonts import with_fonts
from ._group_card import GroupFacts, group_card, remedy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

UP, DOWN = "#c0392b", "#2166ac"
BEFORE, AFTER, GREY = "#d9822b", "#1b7f79", "#8a8f98"

_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff]+(?:[ _-]+[\u0590-\u08ff]+)*")
_MAX_GROUPS = 12
_SERIES = {"all rows": GREY, "the group": BEFORE, "changed": AFTER}


def new_axes(ax: Axes | None, width: float = 6.4, height: float = 4.2) -> Axes:
    """Return the user's axes as they are, or else plain new ones."""
    if ax is None:
        try:
            import matplotlib.pyplot as plt
        except ImportError as error:
            raise ImportError(
                "Plots need matplotlib: pip install matplotlib"
            ) from error
        _, ax = plt.subplots(figsize=(width, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def set_title(ax: Axes, text: str) -> None:
    """Wrap a title. Users' dollar signs are not mathematics."""
    lines = (tick_label(line, 72) for line in text.splitlines())
    ax.set_title("\n".join(lines), parse_math=False, fontsize="medium")


def tick_label(text: str, width: int = 44) -> str:
    """Fit text on two lines, so that it leaves room for the plot."""
    wrapped = textwrap.fill(text, width, max_lines=2, placeholder="…")
    # Or the numbers after a Hebrew or Arabic name would be read from the right too.
    return _RIGHT_TO_LEFT.sub(
        "\N{LEFT-TO-RIGHT MARK}\\g<0>\N{LEFT-TO-RIGHT MARK}", wrapped
    )


def label_rows(ax: Axes, labels: Sequence[str]) -> None:
    """Name the rows of a bar chart. Users' dollar signs are not mathematics."""
    ax.set_yticks(range(len(labels)), labels, parse_math=False)


def label_margin(ax: Axes, heading: str, labels: Sequence[str]) -> None:
    """Write a figure for each row of a bar chart, on its right."""
    margin = ax.secondary_yaxis("right")
    margin.set_yticks(range(len(labels)), labels)
    margin.set_ylabel(heading)
    margin.tick_params(length=0)
    margin.spines["right"].set_visible(False)


def in_percent(*axes: Axis, decimals: int | None = None) -> None:
    """Show shares as percentages; by default, with the decimals that suit the range."""
    from matplotlib.ticker import PercentFormatter

    for axis in axes:
        axis.set_major_formatter(PercentFormatter(1, decimals))


def plot_changes(card: Card, ax: Axes | None) -> Axes:
    """Draw an arrow from each number's old percentile to its new one."""
    n_lines = len(card.changes)
    ax = new_axes(ax, 8, 1.7 + 0.35 * n_lines)
    for y, line in enumerate(card.changes):
        if line.percentiles is None:
            ax.text(50, y, "another category", ha="center", va="center", color=GREY)
            continue
        old, new = line.percentiles
        colour = UP if new > old else DOWN
        ax.plot(old, y, "o", color=colour, clip_on=False)
        style = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", (new, y), (old, y), arrowprops=style)
    labels = [tick_label(f"{c.label}: {c.old} → {c.new}") for c in card.changes]
    if any(shares := [line.share_text for line in card.changes]):
        label_margin(ax, "Share of the drop", shares)
    label_rows(ax, labels)
    set_title(ax, f"{card.title}\n{card.remedy}")
    ax.set_xlabel(f"Percentile among the training rows\n{card.note}".strip())
    ax.set(xlim=(0, 100), ylim=(max(n_lines, 1) - 0.5, -0.5))
    return with_fonts(ax)


def plot_pictures(cards: list[Card], ax: Axes | None) -> Axes:
    """Draw a line of panels for each card, with the prediction and the uncertainty."""
    ax = new_axes(ax, 6.8, 0.5 + 1.45 * len(cards))
    from matplotlib.patches import Rectangle

    for y, card in enumerate(cards):
        for x, panel in enumerate(np.asarray(card.picture)):
            extent = (x - 0.47, x + 0.47, y + 0.47, y - 0.47)
            ax.imshow(panel, extent=extent, interpolation="nearest")
            ax.add_patch(
                Rectangle(
                    (x - 0.47, y - 0.47), 0.94, 0.94, fill=False, color=GREY, lw=0.5
                )
            )
    labels = [
        f"{card.subject}\npredicts {first.old} → {first.new}\n"
        f"uncertainty {last.old} → {last.new}"
        for card in cards
        for first, *_, last in [card.figures]
    ]
    ax.set_xticks(range(len(PANELS)), [name.replace(", ", ",\n") for name in PANELS])
    label_rows(ax, labels)
    height, width = np.shape(np.asarray(cards[0].picture))[1:3]
    ax.set(xlim=(-0.5, 2.5), ylim=(len(cards) - 0.5, -0.5), aspect=height / width)
    ax.set_anchor("E")  # Spare width goes to the labels.
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    return with_fonts(ax)


def plot_shares(groups: list[GroupFacts], ax: Axes | None) -> Axes:
    """Draw a bar for each group."""
    groups = groups[:_MAX_GROUPS]
    ax = new_axes(ax, 8, 1.2 + 0.5 * len(groups))
    bars = ax.barh(range(len(groups)), [g.share for g in groups], 0.6, color=AFTER)
    ax.bar_label(bars, [f"{g.n_rows:,} rows" for g in groups], padding=4)
    labels = [tick_label(f"{g.label}: {remedy(g)}") for g in groups]
    label_rows(ax, labels)
    ax.set_ylabel("Group")
    ax.set_xlabel("Share of all the uncertainty that the changes remove")
    in_percent(ax.xaxis)
    ax.margins(x=0.18)
    ax.invert_yaxis()
    return with_fonts(ax)


def plot_group(group: GroupFacts, all_values: Array, ax: Axes | None) -> Axes:
    """Draw each significant column in a strip of its own (Antorán, 2019, Fig. 5.9)."""
    card = group_card(group)
    if card.picture is not None:
        return plot_pictures([card], ax)
    n_strips = len(group.changes)
    ax = new_axes(ax, 7, 0.7 + 1.35 * n_strips)
    ax.set_axis_off()
    set_title(ax, f"{card.title}\n{card.cause}")
    for k, change in enumerate(group.changes):
        strip = ax.inset_axes(
            (0.14, (n_strips - k - 0.62) / n_strips, 0.86, 0.58 / n_strips)
        )
        column = group.schema.columns[change.column]
        cells = [values[:, change.column] for values in (all_values, *group.values)]
        name = one_line(column.name)
        if isinstance(column, CategoricalColumn):
            level = column.levels.index(change.new_value)
            shares = [np.mean(values == level) for values in cells]
            strip.barh(range(3), shares, 0.6, color=list(_SERIES.values()))
            in_percent(strip.xaxis)
            name = f"Rows whose {name} is {one_line(change.new_value)}"
        else:
            _draw_boxes(strip, [values[~np.isnan(values)] for values in cells])
        strip.set_yticks(range(3), list(_SERIES))
        strip.set_ylim(2.6, -0.6)
        strip.set_xlabel(tick_label(name, 72), parse_math=False, labelpad=1)
        strip.spines[["top", "right"]].set_visible(False)
    return with_fonts(ax)


def _draw_boxes(ax: Axes, samples: list[Array]) -> None:
    """Whiskers end at the 5th and 95th percentiles."""
    for y, (values, colour) in enumerate(zip(samples, _SERIES.values(), strict=True)):
        low, first, median, third, high = np.percentile(values, [5, 25, 50, 75, 95])
        ax.plot([low, high], [y, y], color=colour)
        ax.barh(y, third - first, 0.6, first, color=colour)
        ax.plot([median] * 2, [y - 0.3, y + 0.3], color="black")
    ax.use_sticky_edges = False
