"""Draw a summary's groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._table import CategoricalColumn
from .._typing import Array
from .._wording import one_line
from ._draw_changes import plot_pictures
from ._group_card import GroupFacts, group_card, remedy
from ._style import AFTER, BEFORE, GREY, new_axes, set_title, tick_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_GROUPS = 12
_SERIES = {"all rows": GREY, "the group": BEFORE, "changed": AFTER}


def plot_shares(groups: list[GroupFacts], ax: Axes | None) -> Axes:
    """Draw a bar for each group."""
    groups = groups[:_MAX_GROUPS]
    ax = new_axes(ax, 8, 1.2 + 0.5 * len(groups))
    bars = ax.barh(range(len(groups)), [g.share for g in groups], 0.6, color=AFTER)
    ax.bar_label(bars, [f"{g.n_rows:,} rows" for g in groups], padding=4)
    labels = [tick_label(f"{g.label}: {remedy(g)}") for g in groups]
    ax.set_yticks(range(len(groups)), labels, parse_math=False)
    ax.set_ylabel("Group")
    ax.set_xlabel("Share of all the uncertainty that the changes remove")
    _in_percent(ax)
    ax.margins(x=0.18)
    ax.invert_yaxis()
    return ax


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
            _in_percent(strip)
            name = f"Rows whose {name} is {one_line(change.new_value)}"
        else:
            _draw_boxes(strip, [values[~np.isnan(values)] for values in cells])
        strip.set_yticks(range(3), list(_SERIES))
        strip.set_ylim(2.6, -0.6)
        strip.set_xlabel(tick_label(name, 72), parse_math=False, labelpad=1)
        strip.spines[["top", "right"]].set_visible(False)
    return ax


def _draw_boxes(ax: Axes, samples: list[Array]) -> None:
    """Whiskers end at the 5th and 95th percentiles."""
    for y, (values, colour) in enumerate(zip(samples, _SERIES.values(), strict=True)):
        low, first, median, third, high = np.percentile(values, [5, 25, 50, 75, 95])
        ax.plot([low, high], [y, y], color=colour)
        ax.barh(y, third - first, 0.6, first, color=colour)
        ax.plot([median] * 2, [y - 0.3, y + 0.3], color="black")
    ax.use_sticky_edges = False


def _in_percent(ax: Axes) -> None:
    from matplotlib.ticker import PercentFormatter

    ax.xaxis.set_major_formatter(PercentFormatter(1))
