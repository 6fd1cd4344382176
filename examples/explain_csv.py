"""Explain a model's uncertainty about the rows of any CSV file.

It fits on nine tenths of the rows and explains the rest::

    python examples/explain_csv.py credit.csv default --categorical SEX EDUCATION
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from skclue import CLUEExplainer, write_report


def parse_arguments():
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="a CSV file with a header line")
    parser.add_argument("target", help="the column to predict")
    columns = {"nargs": "+", "default": [], "metavar": "COLUMN"}
    parser.add_argument("--categorical", **columns, help="numbers that are categories")
    parser.add_argument("--drop", **columns, help="identifiers, dates and the like")
    parser.add_argument("--sep", default=",", help="the separator (default: a comma)")
    parser.add_argument("--decimal", default=".", help="the decimal mark")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument("--output", help="a CSV file to write every change to")
    parser.add_argument("--report", help="an HTML file to write a report to")
    return parser.parse_args()


def read_table(arguments):
    """Return the inputs and the target."""
    table = pd.read_csv(
        arguments.path,
        sep=arguments.sep,
        decimal=arguments.decimal,
        encoding=arguments.encoding,
        skipinitialspace=True,  # So a cell of spaces is missing.
    ).dropna(how="all")
    for name in [arguments.target, *arguments.drop]:
        if name not in table:
            raise ValueError(
                f"There is no column {name!r} among {table.columns.tolist()}. The "
                "first line must be the header; for another separator, pass --sep."
            )
    X = table.drop(columns=[arguments.target, *arguments.drop])
    return X, table[arguments.target]


def main(arguments):
    """Fit, explain and report."""
    for path in filter(None, [arguments.output, arguments.report]):
        Path(path).parent.mkdir(parents=True, exist_ok=True)  # Fail before the fit.
    X, y = read_table(arguments)
    X_train, X_test, y_train, _ = train_test_split(X, y, test_size=0.1, random_state=0)
    explainer = CLUEExplainer(
        categorical_features=arguments.categorical, verbose=True, random_state=0
    )
    explanation = explainer.fit(X_train, y_train).explain(X_test)
    if arguments.output:
        explanation.to_frame().to_csv(arguments.output, index=False)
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
        raise SystemExit(f"error: {error}") from None
