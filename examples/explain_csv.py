"""Explain a model's uncertainty about the rows of any CSV file.

It fits on nine tenths of the rows and explains the rest::

    python examples/explain_csv.py credit.csv default --categorical SEX EDUCATION
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from skclue import CLUEExplainer, write_report

# pandas' own list also has "None", which is more often a category than a gap.
GAPS = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
LAYOUT = (
    "For another separator pass --sep (and perhaps --decimal), for lines above the "
    "header --skiprows, and for row labels without a header --index-col 0."
)
#: How skclue's messages name its parameters and pandas', and the flags for them here.
FLAGS = {
    "pandas.read_csv has decimal=, thousands= and na_values=": (
        "see --decimal, --thousands, --na-values and --skipfooter"
    ),
    "categorical_features": "--categorical",
    "give y a category dtype": "list the target in --categorical",
    "drop it, or move it to the index": "pass it to --drop or --index-col",
    "drop the column": "pass it to --drop",
    "Drop those rows before fitting": "Delete those rows; for totals, see --skipfooter",
}


def parse_arguments():
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="a CSV file with a header line")
    parser.add_argument("target", help="the column to predict")
    columns = {"nargs": "+", "default": [], "metavar": "COLUMN"}
    parser.add_argument("--categorical", **columns, help="numbers that are categories")
    parser.add_argument("--drop", **columns, help="identifiers, dates and the like")
    parser.add_argument("--output", help="a CSV file to write every change to")
    parser.add_argument("--report", help="an HTML file to write a report to")

    add = parser.add_argument_group("as in pandas.read_csv").add_argument
    add("--sep", default=",", help="the separator (default: a comma)")
    add("--decimal", default=".", help="the decimal mark")
    add("--thousands", help="the mark between thousands")
    add("--encoding", default="utf-8", help="such as cp1252 or utf-16")
    add("--index-col", type=int, default=False, help="the position of the rows' labels")
    add("--skiprows", type=int, default=0, help="how many lines are above the header")
    add("--skipfooter", type=int, default=0, help="how many lines follow the table")
    add("--na-values", nargs="*", default=GAPS, help=f"in place of {' '.join(GAPS)}")
    return parser.parse_args()


def read_table(arguments):
    """Return the whole file, or raise an error that names the flag to pass."""
    names = "sep decimal thousands encoding index_col skiprows skipfooter"
    options = {name: getattr(arguments, name) for name in names.split()}
    try:
        # pandas only warns when it cuts off the cells that have no header.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(
                arguments.path,
                **options,
                na_values=["", " ", *arguments.na_values],
                keep_default_na=False,
                skipinitialspace=True,  # So a cell of spaces is missing.
                engine="python",  # It takes any separator, and a footer.
            )
    except UnicodeError as error:
        raise ValueError(
            f"The file is not {arguments.encoding} ({error}). Pass --encoding: Excel "
            "writes cp1252 or utf-16."
        ) from None
    except pd.errors.ParserWarning:
        raise ValueError(f"Lines have more cells than the header. {LAYOUT}") from None
    except pd.errors.ParserError as error:
        raise ValueError(f"{error}. {LAYOUT}") from None
    return table.dropna(how="all").rename(columns=str.strip)


def split_target(table, arguments):
    """Return the inputs and the target."""
    for name in [arguments.target, *arguments.drop, *arguments.categorical]:
        if name not in table:
            raise ValueError(
                f"There is no column {name!r} among {table.columns.tolist()}. {LAYOUT}"
            )
    X, y = (
        table.drop(columns=[arguments.target, *arguments.drop]),
        table[arguments.target],
    )
    for name in X.columns[X.columns.str.fullmatch(r"Unnamed: \d+")]:
        if X.pop(name).notna().any():
            raise ValueError(
                f"Column {name!r} has no header. If it holds the rows' labels, pass "
                f"--index-col {name.split()[1]}; or else name it, or pass it to --drop."
            )
    return X, y.astype("category") if arguments.target in arguments.categorical else y


def as_text(cell):
    """Keep a spreadsheet from taking text for a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))
    return f"'{cell}" if is_formula else cell


def main(arguments):
    """Fit, explain and report."""
    for path in filter(None, [arguments.output, arguments.report]):
        Path(path).parent.mkdir(parents=True, exist_ok=True)  # Fail before the fit.
    X, y = split_target(read_table(arguments), arguments)
    X_train, X_test, y_train, _ = train_test_split(X, y, test_size=0.1, random_state=0)
    labels = [name for name in arguments.categorical if name in X]
    explainer = CLUEExplainer(categorical_features=labels, verbose=True, random_state=0)
    explanation = explainer.fit(X_train, y_train).explain(X_test)
    if arguments.output:
        explanation.to_frame().map(as_text).to_csv(arguments.output, index=False)
    if arguments.report:
        write_report(arguments.report, explanation)

    order = np.argsort(-explanation.uncertainty_before.total)
    unsure = explanation[order[: max(1, len(order) // 5)]]
    before = unsure.uncertainty_before.total.mean()
    after = unsure.uncertainty_after.total.mean()

    print(f"\nFitted on {len(X_train):,} rows and explained {len(X_test):,}.")
    print(f"Mean uncertainty of the most uncertain fifth ({len(unsure):,} rows):")
    print(f"  as given         {before:.4g}")
    print(f"  counterfactuals  {after:.4g} ({after / before - 1:+.1%})")
    explained = np.mean(unsure.status == "explained")
    n_changes = unsure.changed.sum(axis=1).mean()
    print(f"{explained:.0%} are explained, with {n_changes:.1f} changes a row.\n")
    print(unsure[:3])


if __name__ == "__main__":
    try:
        main(parse_arguments())
    except (OSError, ValueError) as error:
        message = str(error)
        for words, flags in FLAGS.items():
            message = message.replace(words, flags)
        raise SystemExit(f"error: {message}") from None
