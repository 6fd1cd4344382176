"""The command's arguments."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from .._table import TASKS
from ._sheet import GAPS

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
    add("path", type=_path, help="a CSV file with a header line, or a .parquet file")
    add("target", help="the column to predict")
    columns: dict[str, Any] = {"nargs": "+", "default": [], "metavar": "COLUMN"}
    add("--categorical", **columns, help="numbers that are categories")
    add("--drop", **columns, help="identifiers, dates and the like")
    add("--keep", **columns, help="inputs, though they seem to give the target away")
    add("--groups", metavar="COLUMN", help="the patient, shop or other group of a row")
    add(
        "--model",
        type=_path,
        help="your fitted model, not trained on these rows, and saved by pickle, "
        "joblib, skops or a booster's save_model. Loading a pickle runs its code: use "
        "only a file that you trust",
    )
    add(
        "--held-out",
        action="store_true",
        help="vouch that the rows are new to your model, though they seem not to be",
    )

    add = parser.add_argument_group("what to explain").add_argument
    add("--task", choices=TASKS, default="auto", help="how to take the target")
    add(
        "--top", type=_top, help="a number of rows, such as 50, or a share, such as 0.1"
    )
    add(
        "--threshold",
        type=_share,
        help="the probability from which to decide for the second of two classes",
    )
    add(
        "--max-error",
        type=_share,
        help="find the rows to review, so that at most this share of the rest is wrong",
    )
    add("--tolerance", type=float, help="for --max-error, a regressor's greatest error")
    add("--immutable", **columns, help="columns that must not change")
    add("--seed", type=int, default=0, help="of the split and the fit (default: 0)")

    add = parser.add_argument_group("files to write").add_argument
    add("--report", type=_path, help="an HTML page about the model")
    add("--by", **columns, help="columns whose groups the report compares")
    add("--queue", type=_path, help="a CSV or .parquet file with a line for each row")
    add("--output", type=_path, help="a CSV file with a line for each change")

    add = parser.add_argument_group("as in pandas.read_csv").add_argument
    add("--sep", help="the separator (default: the header's)")
    add("--decimal", help="the decimal mark (default: the one that the numbers show)")
    add("--thousands", help="the mark between thousands")
    add("--encoding", help="(default: UTF-8, UTF-16 or Windows-1252)")
    add("--index-col", type=int, help="the position of the rows' labels")
    add("--skiprows", type=int, default=0, help="how many lines are above the header")
    add("--skipfooter", type=int, default=0, help="how many lines follow the table")
    add("--na-values", nargs="*", help=f"in place of {' '.join(GAPS)}")
    options = parser.parse_args(arguments)
    if options.by and not options.report:
        parser.error("--by needs --report")
    if options.tolerance is not None and options.max_error is None:
        parser.error("--tolerance needs --max-error")
    return options


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text} is not a number between 0 and 1")


def _top(text: str) -> float:
    if text.isdecimal() and int(text):
        return int(text)
    return 1.0 if text == "1.0" else _share(text)
