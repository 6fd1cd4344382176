"""Fit, explain and write, and turn whatever goes wrong into one line."""

import io
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.common import infer_compression
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier

from .._display import CAUSES
from .._evidence import suspected_leaks
from .._models import (
    HeldOutRows,
    Model,
    UncertaintyClassifier,
    UncertaintyRegressor,
    ends_in_network,
    task_of,
    unread_columns,
)
from .._report import (
    check_outcomes,
    count_causes,
    printable,
    replace_file,
    write_report,
)
from .._table import as_table, infer_task, listing, quietly, read_target
from ..bnn import BayesianMLPClassifier, BayesianMLPRegressor
from ..explain import CLUEExplainer, Explanation, most_uncertain
from ..inspection import review_threshold
from ._data import Data, read_data
from ._matching import UsersModel
from ._model import load_model
from ._options import parse_options
from ._sheet import PARQUET

_UNCERTAIN_SHARE = 0.2
#: How skclue's messages name its parameters and pandas', and the flags for them here.
_FLAGS = {
    "pandas.read_csv has decimal=, thousands= and na_values=": (
        "see --decimal, --thousands, --na-values and --skipfooter"
    ),
    "categorical_features": "--categorical",
    "give y a category dtype": "list the target in --categorical",
    "drop it, or move it to the index": "pass it to --drop or --index-col",
    "drop the column": "pass it to --drop",
    "Drop those rows before fitting": "Delete those rows",
    "task='classification'": "--task classification",
    "task='regression'": "--task regression",
    "list it in immutable": "pass it to --immutable",
    "max_error": "--max-error",
    "held_out=True": "--held-out",
}

_EXCEL = {".xls", ".xlsx"}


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
    model = None if options.model is None else load_model(options.model)
    data = read_data(options, None if model is None else UsersModel(model))
    task = _task(model, data, options)
    _check_leaks(model, data, task)
    if model is None:
        fitted, judged = data.hold_out(0.1, options.seed)
        is_regression, shown, top = task == "regression", judged, options.top
        model = BayesianMLPRegressor() if is_regression else BayesianMLPClassifier()
    else:
        fitted, shown, top = data, data, options.top or _UNCERTAIN_SHARE
        model, judged = _frozen(model, data, options)
    if options.threshold is not None:
        model = FixedThresholdClassifier(
            model, threshold=options.threshold, response_method="predict_proba"
        )
    explainer = CLUEExplainer(
        model,
        immutable=data.immutable,
        categorical_features=data.categorical,
        verbose=True,
        random_state=options.seed,
    ).fit(fitted.X, fitted.y, groups=fitted.groups)

    evidence: dict[str, Any] = {"X": judged.X, "y": judged.y}
    evidence |= {"groups": judged.groups, "held_out": options.held_out or "auto"}
    promise = {"max_error": options.max_error, "tolerance": options.tolerance}
    limit, n_to_review = None, 0
    if options.max_error is not None:
        amounts = explainer.predict_uncertainty(shown.X).total
        limit = printable(review_threshold(explainer, **evidence, **promise), amounts)
        n_to_review = int(np.sum(amounts >= limit))
        top = options.top or max(1, n_to_review)
    explanation = explainer.explain(shown.X, top=top)
    if judged.y is not None:
        explanation = explanation.with_outcomes(**evidence)
    # The report, the queue and what is printed are all of these rows.
    ranked = explanation[most_uncertain(explanation.uncertainty_before.total, 1.0)]
    if options.report:  # First, since it may still refuse the rows.
        write_report(
            options.report,
            ranked,
            explainer=explainer,
            by=judged.by,
            **evidence,
            **promise,
        )
    if options.output:
        write_table(options.output, explanation.to_frame())
    if options.queue:
        queue = _queue(ranked)
        if limit is not None:
            queue["needs_review"] = np.arange(len(queue)) < n_to_review
        write_table(options.queue, queue)

    print(f"\nFitted on {len(fitted.X):,} rows and explained {len(ranked):,}.")
    _print_causes(ranked)
    if limit is not None:
        print(
            f"Review the {n_to_review:,} of {len(shown.X):,} rows with an uncertainty "
            f"of {limit} or more. With 95% confidence, at most "
            f"{100 * options.max_error:g}% of the others are wrong."
        )
    print(f"\n{ranked[:3]}")


def _task(model: Any, data: Data, options: Namespace) -> str:
    """Return the task, and refuse before any fit the flags that do not suit it."""
    task = options.task
    if model is not None:
        if task not in {"auto", task := task_of(model)}:
            raise ValueError(f"The model is for {task}, not {options.task}.")
    elif task == "auto":
        task = infer_task(read_target(data.y, data.X, "skclue"))
    is_regression = task == "regression"
    if options.threshold is not None and (
        is_regression or (data.y is not None and data.y.nunique() > 2)
    ):
        raise ValueError("--threshold is for a target with two classes.")
    if options.max_error is not None and is_regression == (options.tolerance is None):
        raise ValueError(
            "With --max-error a regressor needs --tolerance, the greatest error that "
            "counts as right, and a classifier takes none."
        )
    return task


def _check_leaks(model: Any, data: Data, task: str) -> None:
    if data.y is None:
        return
    with quietly():
        target = read_target(data.y, data.X, "skclue")
    target = target._replace(is_labels=task == "classification")
    suspects = {*suspected_leaks(as_table(data.X), target)}
    if suspects and model is not None:
        suspects -= {*unread_columns(model, data.X)}
    if names := [
        name for name in data.X.columns[sorted(suspects)] if name not in data.keep
    ]:
        remedy = "pass it to --drop" if model is None else "train the model without it"
        raise ValueError(
            f"The target can be read off {listing(names)}. If a column is not known "
            f"before the target is, {remedy}; or else pass it to --keep."
        )


def _frozen(model: Any, data: Data, options: Namespace) -> tuple[Any, Data]:
    """Return the user's model with its uncertainty, and the rows that can judge it."""
    judged = data
    if task_of(model) == "classification":
        if options.threshold is not None and not hasattr(model, "predict_proba"):
            model = UncertaintyClassifier(FrozenEstimator(model)).fit(data.X)
    elif data.y is not None and not (
        isinstance(model, UncertaintyRegressor) or ends_in_network(model)
    ):
        # Its intervals are learnt from some rows, so others must judge them.
        half, judged = data.hold_out(0.5, options.seed, model)
        model = UncertaintyRegressor(FrozenEstimator(model), random_state=options.seed)
        # Whether the rows are new is asked below.
        model.fit(half.X, half.y, groups=half.groups, held_out=True)
    if judged.y is not None:
        table = as_table(judged.X)
        HeldOutRows.read(
            Model.of(model, table),
            table,
            judged.y,
            groups=judged.groups,
            held_out=options.held_out or "auto",
        )
    return FrozenEstimator(model), judged


def _queue(e: Explanation) -> pd.DataFrame:
    """Return a line for each row, which leads with its cause and what to do."""
    lines = e.to_frame(per="row")
    causes = lines.pop("cause").to_numpy()
    lines.insert(0, "cause", causes)
    lines.insert(1, "action", [CAUSES[cause].action for cause in causes])
    if (checked := check_outcomes(e)) is not None:
        lines.insert(2, "contradicted", np.isin(range(len(e)), checked.contradicted))
    return lines.reset_index(allow_duplicates=True)


def _print_causes(e: Explanation) -> None:
    if (checked := check_outcomes(e)) and (count := len(checked.contradicted)):
        print(f"Real outcomes contradict the model for {count:,} of them.")
    for cause in count_causes(e.diagnosis):
        columns = ", ".join(f"{name} (in {n:,})" for name, n in cause.columns)
        parts = [cause.action, columns and f"Rests on: {columns}."]
        print(f"  {cause.name}: {cause.n_rows:,}.", *filter(None, parts))


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"warning: {_for_the_terminal(str(message))}", file=sys.stderr)


def _for_the_terminal(message: str) -> str:
    for words, flags in _FLAGS.items():
        message = message.replace(words, flags)
    return " ".join(message.split())


def _prepare_outputs(options: Namespace) -> None:
    """Fail before the fit, and never write over an input or another output."""
    for path, refused in [(options.queue, _EXCEL), (options.output, _EXCEL | PARQUET)]:
        if path and path.suffix.lower() in refused:
            raise ValueError(f"{path} would be written as CSV. End it in .csv.")
    taken = [_identity(path) for path in (options.path, options.model) if path]
    for path in filter(None, [options.output, options.queue, options.report]):
        if _identity(path) in taken or (path.exists() and not path.is_file()):
            raise ValueError(
                f"{path} is not a regular file, or is in use here. Choose another."
            )
        taken.append(_identity(path))
        path.parent.mkdir(parents=True, exist_ok=True)


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Write Parquet or CSV, without the index."""
    buffer = io.BytesIO()
    if path.suffix.lower() in PARQUET:
        frame.to_parquet(buffer, index=False)
    else:
        safe = frame.map(_as_text).rename(columns=_as_text)
        compression = infer_compression(path, "infer")
        # Excel takes a file for UTF-8 only if it starts with the byte order mark.
        safe.to_csv(buffer, index=False, encoding="utf-8-sig", compression=compression)
    replace_file(path, buffer.getvalue())


def _identity(path: Path) -> object:
    """Return what all the names of a file share, hard links included."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from taking text for a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))
    return f"'{cell}" if is_formula else cell
