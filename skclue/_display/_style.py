"""The colours and the axes that all plots share."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UP, DOWN = "#c0392b", "#2166ac"
BEFORE, AFTER, GREY = "#d9822b", "#1b7f79", "#8a8f98"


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
    return textwrap.fill(text, width, max_lines=2, placeholder="…")
