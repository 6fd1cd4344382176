"""Draw one row's changes."""

from matplotlib.axes import Axes

from ..explain._cards import Card
from ._style import DOWN, GREY, UP, new_axes


def plot_changes(card: Card, ax: Axes | None) -> Axes:
    """Draw an arrow from each number's old percentile to its new one."""
    n_lines = len(card.changes)
    ax = new_axes(ax, 8, 1.6 + 0.35 * n_lines)
    for y, line in enumerate(card.changes):
        if line.percentiles is None:
            ax.text(50, y, "another category", ha="center", va="center", color=GREY)
            continue
        old, new = line.percentiles
        colour = UP if new > old else DOWN
        ax.plot(old, y, "o", color=colour, clip_on=False)
        style = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", (new, y), (old, y), arrowprops=style)
    labels = [f"{line.label}: {line.old} → {line.new}" for line in card.changes]
    # Users' dollar signs are not mathematics.
    ax.set_yticks(range(n_lines), labels, parse_math=False)
    ax.set_title(card.title, parse_math=False, fontsize="medium")
    ax.set_xlabel(f"Percentile among the training rows\n{card.note}".strip())
    ax.set(xlim=(0, 100), ylim=(max(n_lines, 1) - 0.5, -0.5))
    return ax
