"""The command's arguments."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

# pandas' own list also has "None", which is more often a category than a gap.
_GAPS = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
_DESCRIPTION = """
Explain why a model is unsure about the rows of a CSV or Parquet file. By default, it
fits a Bayesian neural network to nine tenths of the rows and explains the rest. With
--model, it explains the fifth of the rows that your own model is least sure of.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See --help.\n")


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line, or these arguments in its place."""
    parser = _Parser(prog="skclue", description=_DESCRIPTION)
    add = parser.add_argument
    add("path", type=Path, help="a CSV file with a header line, or a .parquet file")
    add("target", help="the column to predict")
    columns: dict[str, Any] = {"nargs": "+", "default": [], "metavar": "COLUMN"}
    add("--categorical", **columns, help="numbers that are categories")
    add("--drop", **columns, help="identifiers, dates and the like")
    add(
        "--model",
        type=Path,
        help="your fitted model, saved by pickle or joblib, and not trained on these "
        "rows. Loading a pickle runs its code: use only a file that you trust",
    )

    add = parser.add_argument_group("files to write").add_argument
    add("--report", type=Path, help="an HTML page about the model")
    add("--by", **columns, help="columns whose groups the report compares")
    add("--queue", type=Path, help="a CSV or .parquet file with a line for each row")
    add("--output", type=Path, help="a CSV file with a line for each change")

    add = parser.add_argument_group("as in pandas.read_csv").add_argument
    add("--sep", default=",", help="the separator (default: a comma)")
    add("--decimal", default=".", help="the decimal mark")
    add("--thousands", help="the mark between thousands")
    add("--encoding", default="utf-8", help="such as cp1252 or utf-16")
    add("--index-col", type=int, default=False, help="the position of the rows' labels")
    add("--skiprows", type=int, default=0, help="how many lines are above the header")
    add("--skipfooter", type=int, default=0, help="how many lines follow the table")
    add("--na-values", nargs="*", default=_GAPS, help=f"in place of {' '.join(_GAPS)}")
    options = parser.parse_args(arguments)
    if options.by and not options.report:
        parser.error("--by needs --report")
    return options
