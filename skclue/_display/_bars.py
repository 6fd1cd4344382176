"""Labelled amounts, as text, as HTML and drawn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from .._parameters import check_count
from .._typing import Array
from ._cards import TEMPLATES
from ._drawing import AFTER, DOWN, GREY, UP, label_rows, new_axes, set_title, tick_label
from ._fonts import with_fonts

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Bars:
    """Amounts that add up, in the order in which they are shown."""

    title: str
    #: What the amounts are.
    heading: str
    labels: list[str]
    amounts: Array
    is_signed: bool

    @classmethod
    def largest_first(
        cls,
        title: str,
        heading: str,
        labels: Sequence[str],
        amounts: Array,
        *,
        is_signed: bool = False,
    ) -> Self:
        order = np.argsort(-np.abs(amounts), kind="stable")
        return cls(
            title, heading, [labels[k] for k in order], amounts[order], is_signed
        )

    def cut_to(self, most: int) -> Self:
        """Keep at most so many, and add up the rest, unless that is just one."""
        if (n_cut := len(self.labels) - check_count("max_display", most)) < 2:
            return self
        labels = [*self.labels[:most], f"{n_cut:,} other columns"]
        amounts = np.append(self.amounts[:most], self.amounts[most:].sum())
        return replace(self, labels=labels, amounts=amounts)

    @property
    def lines(self) -> list[tuple[str, str]]:
        """Each label with its amount, to the decimals that suit the largest."""
        largest = np.abs(self.amounts).max(initial=0) or 1
        decimals = max(0, 2 - math.floor(math.log10(largest)))
        style = f"{'+' if self.is_signed else ''}z,.{decimals}f"
        return [
            (label, format(amount, style))
            for label, amount in zip(self.labels, self.amounts, strict=True)
        ]


def render_bars_as_text(bars: Bars) -> str:
    """Write a line for each amount."""
    lines = [("", bars.heading.lower()), *bars.lines]
    left, right = (max(map(len, column)) for column in zip(*lines, strict=True))
    body = (f"  {label:<{left}}  {amount:>{right}}" for label, amount in lines)
    return "\n".join([f"{bars.title}.", *body])


def render_bars_as_html(bars: Bars) -> str:
    """Write a table, for a notebook."""
    return TEMPLATES.get_template("bars.html").render(bars=bars)


def plot_bars(bars: Bars, ax: Axes | None) -> Axes:
    """Draw a bar for each amount, the first on top."""
    places = range(len(bars.labels))
    ax = new_axes(ax, 7.5, 1.4 + 0.3 * len(places))
    colours = np.where(bars.amounts > 0, UP, DOWN).tolist() if bars.is_signed else AFTER
    drawn = ax.barh(places, bars.amounts, color=colours)
    ax.bar_label(drawn, [amount for _, amount in bars.lines], padding=3, size="small")
    ax.axvline(0, color=GREY, linewidth=0.8)
    label_rows(ax, [tick_label(x) for x in bars.labels])
    ax.set(xlabel=bars.heading, ylim=(len(places) - 0.4, -0.6))
    ax.margins(x=0.15)
    set_title(ax, bars.title)
    return with_fonts(ax)
