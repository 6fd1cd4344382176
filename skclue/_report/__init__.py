"""The report: one HTML page, drawn from results."""

from ._causes import check_outcomes, count_causes
from ._held_out import printable
from ._page import replace_file, write_report

__all__ = [
    "check_outcomes",
    "count_causes",
    "printable",
    "replace_file",
    "write_report",
]
