"""The report: one page for a reader who does not know the method."""

import os
from typing import Any

import numpy as np

from .._base import fitted_schema
from .._display import template_environment
from .._task import Classification, Task
from .._typing import TableLike
from .._wording import (
    class_value,
    format_chance,
    format_roughly,
    format_threshold,
    in_a_list,
    one_line,
)
from ..explain import Explainer, Explanation, details_of
from ..summary import Summary, explanation_of
from ._cases import cases
from ._causes import find_causes, uncertain_rows
from ._file import replace_file
from ._held_out import HeldOut, positive_class
from ._level import explain_for_their_size, for_their_size, is_about_level
from ._remedies import requests, rows_to_label, unfamiliarity
from ._review import review
from ._segments import segments
from ._trust import trust

_FILTERS = {"chance": format_chance, "in_a_list": in_a_list, "number": format_roughly}


def write_report(
    path: str | os.PathLike[str],
    explanation: Explanation,
    summary: Summary | None = None,
    *,
    explainer: Explainer | None = None,
    X: TableLike | None = None,
    y: Any = None,
    title: str | None = None,
    by: Any = None,
) -> None:
    """Write one self-contained HTML page about a model, for a lay reader.

    It says whether the model can be trusted and where it cannot, which rows to review,
    what makes it unsure and what would help, and shows the ten most uncertain rows.
    What the arguments or the model cannot answer is left out. The page has no scripts
    and makes no network requests. It does show those rows' values.

    Parameters
    ----------
    path : str or path
        The file. An existing one is replaced only once the new one is complete.
    explanation : Explanation
        The result of ``explain``, best with ``top=0.2``. Only its uncertain rows count.
    summary : Summary, default=None
        How to group them. None finds groups with a default `CLUESummariser`.
    explainer : CLUEExplainer or another explainer, default=None
        The one that explained them. It finds both sides of a classifier's cases
        and, with ``X``, the cells to ask for and the rows to label.
    X : array or DataFrame of shape (n_samples, n_features), default=None
        Rows that the model was not trained on, such as those given to ``explain``.
    y : array-like of shape (n_samples,), default=None
        Their targets, to judge the model by. The name of a Series names the target.
    title : str, default=None
        The heading.
    by : column name, list of them, Series or DataFrame, default=None
        Columns whose groups are to be compared, as in
        `inspection.find_segments`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skclue import CLUEExplainer
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> explainer = CLUEExplainer(LogisticRegression(max_iter=500)).fit(X[::2], y[::2])
    >>> X, y = X[1::2], y[1::2]
    >>> explanation = explainer.explain(X, top=0.2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "report.html")
    ...     write_report(path, explanation, explainer=explainer, X=X, y=y, title="Iris")
    """
    _check_types(explanation, summary, explainer)
    if not len(explanation):
        raise ValueError("The explanation has no rows to report on.")
    if y is not None and X is None:
        raise ValueError("y needs X: pass the rows that these targets belong to.")
    if by is not None and X is None:
        raise ValueError("by needs X: pass the rows whose groups are to be compared.")
    _check_same_fit(explanation, summary, explainer)
    held = None if X is None else HeldOut.read(details_of(explanation), X, y)
    environment = template_environment(__package__)
    environment.filters |= _FILTERS
    contents = _contents(explanation, summary, explainer, held, by)
    replace_file(
        path, environment.get_template("report.html").render(contents, title=title)
    )


def _check_types(explanation: Any, summary: Any, explainer: Any) -> None:
    if not (
        isinstance(explanation, Explanation) and isinstance(summary, Summary | None)
    ):
        raise TypeError(
            "write_report takes a path, the result of explain, and perhaps that of "
            f"summarise; got a {type(explanation).__name__} and a "
            f"{type(summary).__name__} after the path."
        )
    if not isinstance(explainer, Explainer | None):
        raise TypeError(
            "explainer must be the one that made the explanation; got a "
            f"{type(explainer).__name__}."
        )


def _check_same_fit(e: Explanation, summary: Summary | None, explainer: Any) -> None:
    columns = details_of(e).schema.columns
    if explainer is not None and fitted_schema(explainer).columns != columns:
        raise ValueError(
            "The explainer was fitted on another table than the explanation's was."
        )
    theirs = e if summary is None else explanation_of(summary)
    classes = np.asarray(e.classes), np.asarray(theirs.classes)
    if details_of(theirs).schema.columns != columns or not np.array_equal(*classes):
        raise ValueError(
            "The summary is of another table's explanation, or another target's. "
            "Summarise this explanation, or leave the summary out."
        )


def _task_words(task: Task, name: str | None, held: HeldOut | None) -> dict[str, Any]:
    """Return the classes, and of two the positive one's position and threshold."""
    positive = positive_class(task, None) if held is None else held.positive
    words = dict[str, Any](
        loss=task.loss_name, classes=None, positive=positive, threshold=None
    )
    if isinstance(task, Classification):
        words["classes"] = [class_value(label, name) for label in task.classes]
        if task.rule.threshold is not None:
            words["threshold"] = format_threshold(task.rule.threshold)
    return words


def _holds_the_top(e: Explanation, held: HeldOut) -> bool:
    """Tell whether the explained rows are the most uncertain of them all."""
    least = getattr(e.uncertainty_before, e.kind).min()
    return bool(np.sum(held.amounts > least * (1 + 1e-6)) <= len(e))


def _contents(
    e: Explanation,
    summary: Summary | None,
    explainer: Any,
    held: HeldOut | None,
    by: Any,
) -> dict[str, Any]:
    details, uncertain = details_of(e), e[uncertain_rows(e, held)]
    target, ranked, relative = details.training_facts["target"], held, None
    name = (held and held.target_name) or target["name"]
    if (is_level := is_about_level(uncertain)) and held is not None:
        ranked = for_their_size(details.task, held)
        relative = (
            None if summary is not None else explain_for_their_size(explainer, ranked)
        )
    if relative is not None:
        found = find_causes(uncertain := relative, np.arange(len(relative)), None)
    else:
        grouped = e if summary is None else explanation_of(summary)
        found = find_causes(grouped, uncertain_rows(grouped, held), summary)
    is_grouped = details_of(found.rows).labels.equals(details_of(uncertain).labels)
    return {
        "name": name and one_line(name),
        **_task_words(details.task, name, held),
        "kind": e.kind,
        "item": "row" if details.schema.image_shape is None else "image",
        "is_sparse": details.is_sparse,
        "is_top": held is None or _holds_the_top(uncertain, held),
        "is_level": is_level,
        "is_relative": relative is not None,
        "n_columns": details.schema.n_varying,
        "n_trained": target["n_rows"],
        # Only skclue's own networks leave anything out.
        "n_wild_rows": target.get("n_wild_rows", 0),
        "n_wild_cells": target.get("n_wild_cells", 0),
        "n_rows": len(e) if held is None else held.table.n_rows,
        "trust": held and trust(details, held),
        "segments": ranked and segments(details, ranked, by),
        "review": held and review(details.task, held),
        "found": found,
        "explained": np.mean(uncertain.status == "explained"),
        "removed": details_of(uncertain).drop.sum()
        / (getattr(uncertain.uncertainty_before, e.kind).sum() or 1),
        "unfamiliarity": unfamiliarity(uncertain),
        "requests": requests(explainer, held),
        "to_label": rows_to_label(explainer, held),
        "cases": cases(uncertain, explainer, name),
        "case_numbers": found.numbers if is_grouped else np.zeros(len(uncertain), int),
    }
