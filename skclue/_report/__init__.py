"""The report: one HTML page, drawn from results."""

from ._causes import check_outcomes, count_causes
from ._file import replace_file
from ._page import write_report
from ._review import printable

__all__ = [
    "check_outcomes",
    "count_causes",
    "printable",
    "replace_file",
    "write_report",
]
