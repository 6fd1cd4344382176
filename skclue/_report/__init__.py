"""The report: one HTML page, drawn from results."""

from ._page import write_report

__all__ = ["write_report"]
