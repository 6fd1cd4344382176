"""HTML, drawn from results."""

from ._page import write_report
from ._templates import render_cards

__all__ = ["render_cards", "write_report"]
