"""Cards, text, HTML and drawings, from plain records. Nothing here knows of models."""

from ._bars import Bars, plot_bars, render_bars_as_html, render_bars_as_text
from ._cards import Card, render_cards, render_text, template_environment
from ._causes import CAUSES
from ._drawing import (
    AFTER,
    BEFORE,
    GREY,
    in_percent,
    label_margin,
    label_rows,
    new_axes,
    plot_changes,
    plot_group,
    plot_pictures,
    plot_shares,
    set_title,
    tick_label,
)
from ._fonts import with_fonts
from ._group_card import Change, GroupFacts, group_card, remedy, sentence
from ._row_card import row_cards

__all__ = [
    "AFTER",
    "BEFORE",
    "CAUSES",
    "GREY",
    "Bars",
    "Card",
    "Change",
    "GroupFacts",
    "group_card",
    "in_percent",
    "label_margin",
    "label_rows",
    "new_axes",
    "plot_bars",
    "plot_changes",
    "plot_group",
    "plot_pictures",
    "plot_shares",
    "remedy",
    "render_bars_as_html",
    "render_bars_as_text",
    "render_cards",
    "render_text",
    "row_cards",
    "sentence",
    "set_title",
    "template_environment",
    "tick_label",
    "with_fonts",
]
