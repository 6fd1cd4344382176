"""Draw the changes to one row, or to some images."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ._cards import Card
from ._pictures import PANELS
from ._style import DOWN, GREY, UP, new_axes, set_title, tick_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        margin = ax.secondary_yaxis("right")
        margin.set_yticks(range(n_lines), shares)
        margin.set_ylabel("Share of the drop")
        margin.tick_params(length=0)
        margin.spines["right"].set_visible(False)
    # Users' dollar signs are not mathematics.
    ax.set_yticks(range(n_lines), labels, parse_math=False)
    set_title(ax, f"{card.title}\n{card.remedy}")
    ax.set_xlabel(f"Percentile among the training rows\n{card.note}".strip())
    ax.set(xlim=(0, 100), ylim=(max(n_lines, 1) - 0.5, -0.5))
    return ax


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
    ax.set_yticks(range(len(cards)), labels, parse_math=False)
    height, width = np.shape(np.asarray(cards[0].picture))[1:3]
    ax.set(xlim=(-0.5, 2.5), ylim=(len(cards) - 0.5, -0.5), aspect=height / width)
    ax.set_anchor("E")  # Spare width goes to the labels.
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    return ax
