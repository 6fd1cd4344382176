"""Fit, explain and write, and turn whatever goes wrong into one line."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split

from .._models import UncertaintyRegressor, ends_in_network, task_of
from .._report import write_report
from ..explain import CLUEExplainer, Explanation
from ._files import PARQUET, load_model, read_data, write_table
from ._options import parse_options

_UNCERTAIN_SHARE, _EXCEL = 0.2, {".xls", ".xlsx"}
#: How skclue's messages name its parameters and pandas', and the flags for them here.
_FLAGS = {
    "pandas.read_csv has decimal=, thousands= and na_values=": (
        "see --decimal, --thousands, --na-values and --skipfooter"
    ),
    "categorical_features": "--categorical",
    "give y a category dtype": "list the target in --categorical",
    "drop it, or move it to the index": "pass it to --drop or --index-col",
    "drop the column": "pass it to --drop",
    "Drop those rows before fitting": "Delete those rows; for totals, see --skipfooter",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, with the process's own arguments unless others are given."""
    options = parse_options(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _run(options)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except Exception as error:  # The user's model may raise anything.
        message = " ".join(
            [str(error) or repr(error), *getattr(error, "__notes__", [])]
        )
        raise SystemExit(f"error: {_for_the_terminal(message)}") from None


def _run(options: Namespace) -> None:
    _prepare_outputs(options)
    X, y, by = read_data(options)
    labels, positions = (
        [name for name in options.categorical if name in X],
        range(len(X)),
    )
    if options.model is None:
        model, top = None, None
        fitted, judged = train_test_split(positions, test_size=0.1, random_state=0)
        explained = judged
    else:
        model, top = load_model(options.model), _UNCERTAIN_SHARE
        X = _as_the_model_takes_it(X, model, labels)
        fitted = judged = explained = positions
        is_ours = isinstance(model, UncertaintyRegressor) or ends_in_network(model)
        if task_of(model) == "regression" and not is_ours and y is not None:
            # Its intervals are learnt from some rows, so others must judge them.
            half, judged = train_test_split(positions, test_size=0.5, random_state=0)
            model = UncertaintyRegressor(FrozenEstimator(model), random_state=0)
            model.fit(X.iloc[half], y.iloc[half])
        model, labels = FrozenEstimator(model), []

    def targets(rows: Sequence[int]) -> pd.Series | None:
        return None if y is None else y.iloc[rows]

    explainer = CLUEExplainer(model, categorical_features=labels, random_state=0)
    explainer.set_params(verbose=sys.stderr.isatty())
    explainer.fit(X.iloc[fitted], targets(fitted))
    explanation = explainer.explain(X.iloc[explained], top=top)
    ranked = explanation[
        np.argsort(-explanation.uncertainty_before.total, kind="stable")
    ]
    if options.output:
        write_table(options.output, explanation.to_frame(), index=False)
    if options.queue:
        write_table(options.queue, ranked.to_frame(per="row"), index=True)
    if options.report:
        groups = by.iloc[judged] if options.by else None
        rows: dict[str, Any] = {"X": X.iloc[judged], "y": targets(judged), "by": groups}
        write_report(options.report, explanation, explainer=explainer, **rows)
    print(f"\nFitted on {len(fitted):,} rows and explained {len(explanation):,}.")
    _print_summary(ranked[: max(1, round(_UNCERTAIN_SHARE * len(explained)))])


def _prepare_outputs(options: Namespace) -> None:
    """Fail before the fit, and never write over an input or another output."""
    for path, refused in [(options.queue, _EXCEL), (options.output, _EXCEL | PARQUET)]:
        if path and path.suffix.lower() in refused:
            raise ValueError(f"{path} would be written as CSV. End it in .csv.")
    taken = [path.resolve() for path in (options.path, options.model) if path]
    for path in filter(None, [options.output, options.queue, options.report]):
        if path.resolve() in taken or path.is_dir():
            raise ValueError(f"{path} is a folder, or is in use here. Choose another.")
        taken.append(path.resolve())
        path.parent.mkdir(parents=True, exist_ok=True)


def _as_the_model_takes_it(
    X: pd.DataFrame, model: Any, labels: list[str]
) -> pd.DataFrame:
    """Pick the model's columns, and give text the dtype that boosters need."""
    texts = X.select_dtypes(["object", "string"]).columns
    X = X.astype(dict.fromkeys([*texts, *labels], "category"))
    # LightGBM writes the spaces in a name as underscores.
    own = {name.replace(" ", "_"): name for name in X} | {name: name for name in X}
    names = list(getattr(model, "feature_names_in_", X))
    return X[[own[name] for name in names]] if {*names} <= {*own} else X


def _print_summary(unsure: Explanation) -> None:
    before = unsure.uncertainty_before.total.mean()
    after = unsure.uncertainty_after.total.mean()
    print(f"Mean uncertainty of the most uncertain fifth ({len(unsure):,} rows):")
    print(f"  as given         {before:.4g}")
    print(f"  counterfactuals  {after:.4g} ({(after - before) / (before or 1):+.1%})")
    explained = np.mean(unsure.status == "explained")
    n_changes = np.sum(unsure.changed & ~unsure.follows, axis=1).mean()
    print(f"{explained:.0%} are explained, with {n_changes:.1f} changes a row.\n")
    print(unsure[:3])


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"warning: {_for_the_terminal(str(message))}", file=sys.stderr)


def _for_the_terminal(message: str) -> str:
    for words, flags in _FLAGS.items():
        message = message.replace(words, flags)
    return " ".join(message.split())
