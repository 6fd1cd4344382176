"""The report: one page for a reader who does not know the method."""

import os
import stat
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._base import fitted_schema
from .._display import Card, template_environment
from .._parameters import check_real
from .._table import quietly, wrap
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
from ..explain import (
    Explainer,
    Explanation,
    cards_of,
    details_of,
    model_of,
    most_uncertain,
    outcomes_on,
)
from ..summary import Summary, explanation_of
from ._causes import (
    check_outcomes,
    count_causes,
    describe_groups,
    group_by_change,
    unfamiliarity,
)
from ._held_out import HeldOut, positive_class, review, segments, trust

_N_CASES, _N_CONTRADICTED = 10, 3
_FILTERS = {
    "chance": format_chance,
    "in_a_list": in_a_list,
    "number": format_roughly,
    "rate": format_threshold,
}

_MAX_LINES = 12
# These keep the page small, whatever the table.
_MAX_CHARACTERS, _MAX_CELL = 250_000, 200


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
    groups: Any = None,
    held_out: bool | str = "auto",
    max_error: float | None = None,
    tolerance: float | None = None,
) -> None:
    """Write one self-contained HTML page about a model, for a lay reader.

    It says why the model is unsure of the explained rows and what to do about it, where
    real outcomes contradict it, whether it can be trusted and which rows to review.
    What the arguments or the model cannot answer is left out. The page has no scripts
    and makes no network requests. It does show some rows' values.

    Parameters
    ----------
    path : str or path
        The file. An existing one is replaced only once the new one is complete.
    explanation : Explanation
        The result of ``explain``, best with ``top=0.2``. The page is about its rows.
    summary : Summary, default=None
        How to group them. None groups them by their main confirmed change.
    explainer : CLUEExplainer or another explainer, default=None
        The one that explained them. It finds both sides of a classifier's cases.
    X : array or DataFrame of shape (n_samples, n_features), default=None
        Rows that the model was not trained on, such as those given to ``explain``.
    y : array-like of shape (n_samples,), default=None
        Their targets, to judge the model by, and for `Explanation.with_outcomes` unless
        the explanation has outcomes. The name of a Series names the target.
    title : str, default=None
        The heading.
    by : column name, list of them, Series or DataFrame, default=None
        Columns whose groups are to be compared, as in
        `inspection.find_segments`.
    groups : array-like of shape (n_samples,), default=None
        The patient, shop or other group of each row of ``X``. A group is one piece of
        evidence, as the copies of a row always are.
    held_out : "auto" or True, default="auto"
        ``"auto"`` refuses ``X`` and ``y`` if the model seems to have been trained on
        them. True is your word that they are new.
    max_error : float, default=None
        The error rate for which to advise a threshold, as in
        `inspection.review_threshold`. None aims to halve the model's.
    tolerance : float, default=None
        For a regressor, the greatest absolute error that counts as right. None takes
        its root mean square uncertainty.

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
    if groups is not None and X is None:
        raise ValueError("groups needs X: pass the rows that these groups belong to.")
    _check_promise(details_of(explanation).task, y, max_error, tolerance)
    _check_same_fit(explanation, summary, explainer)
    held = None if X is None else HeldOut.of(explanation, X, y, groups, held_out)
    environment = template_environment(__package__)
    environment.filters |= _FILTERS
    if held and held.truth is not None and explanation.outcomes is None:
        explanation = outcomes_on(explanation, held)
    contents = _contents(explanation, summary, explainer, held, by)
    contents["review"] = held and review(explanation, held, max_error, tolerance)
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


def _check_promise(task: Task, y: Any, max_error: Any, tolerance: Any) -> None:
    if y is None and not (max_error is None and tolerance is None):
        raise ValueError("max_error and tolerance need X and y, to find a threshold.")
    if max_error is not None:
        check_real("max_error", max_error, below=1)
    if tolerance is not None:
        if isinstance(task, Classification):
            raise ValueError(f"A classifier takes no tolerance; got {tolerance!r}.")
        check_real("tolerance", tolerance, allow_zero=True)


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
        loss=task.loss_name, classes=None, positive=positive, shown=None, threshold=None
    )
    if isinstance(task, Classification):
        words["classes"] = [class_value(label, name) for label in task.classes]
        # Rows are spoken of as in the cards and the queue, whichever class is rare.
        words["shown"] = positive_class(task, None)
        if task.rule.threshold is not None:
            words["threshold"] = format_threshold(task.rule.threshold)
    return words


def _contents(
    e: Explanation,
    summary: Summary | None,
    explainer: Any,
    held: HeldOut | None,
    by: Any,
) -> dict[str, Any]:
    details, amounts = details_of(e), getattr(e.uncertainty_before, e.kind)
    target = details.training_facts["target"]
    name = (held and held.target and held.target.name) or target["name"]
    causes, checked = count_causes(e.diagnosis), check_outcomes(e)
    summary = group_by_change(e) if summary is None else summary
    belied = e[:0] if checked is None else e[checked.contradicted[:_N_CONTRADICTED]]
    # Most of the rows owe most of their drop to a lower prediction.
    is_level = bool(np.mean(details.level_shares > 0.5) > 0.5)
    return {
        "name": name and one_line(name),
        **_task_words(details.task, name, held),
        "kind": e.kind,
        "item": "row" if details.schema.image_shape is None else "image",
        "is_sparse": details.is_sparse,
        "is_confirmed": details.is_confirmed,
        "is_top": held and held.has_at_its_top(amounts),
        "is_level": is_level,
        "n_columns": details.schema.n_varying,
        "n_trained": target["n_rows"],
        # Only skclue's own networks leave anything out.
        "n_wild_rows": target.get("n_wild_rows", 0),
        "n_wild_cells": target.get("n_wild_cells", 0),
        "n_rows": len(e) if held is None else held.table.n_rows,
        "n_uncertain": len(e),
        "n_unexplained": np.sum(e.status != "explained"),
        "leaks": held and held.leaks,
        "checked": checked,
        "contradicted": _cases(belied, None, name) if len(belied) else [],
        "causes": causes,
        "unfamiliarity": unfamiliarity(e),
        "trust": held and trust(model_of(e), held),
        "segments": held and segments(e, held, by, is_level),
        "n_grouped": summary.n_rows,
        "groups": describe_groups(summary, name),
        "cases": _cases(e[most_uncertain(amounts, _N_CASES)], explainer, name),
    }


class Case(NamedTuple):
    """A card, and the whole row behind it."""

    card: Card
    #: The changes towards each of its two leading classes, if those are known.
    sides: tuple[Card, ...]
    #: Each column's name and cell; as many as there is room for.
    cells: list[tuple[str, str]]
    n_left_out: int


def _cases(rows: Explanation, explainer: Any, target_name: str | None) -> list[Case]:
    """Describe a few rows; a classifier's from both sides, given an explainer."""
    details = details_of(rows)
    is_classifier = isinstance(details.task, Classification)
    two_sided = rows
    if explainer is not None and rows.sides is None and is_classifier:
        with quietly():
            sides = explainer.explain(details.table, both_sides=True).sides
        two_sided = replace(rows, sides=sides)
    # A row's own change comes first, since its outcomes are those of that change.
    cards, others = (
        [card.cut_to(_MAX_LINES) for card in cards_of(e, target_name=target_name)]
        for e in (replace(rows, sides=None), two_sided)
    )
    table, found = wrap(details.table), []
    columns = (
        [] if details.schema.image_shape else np.flatnonzero(details.is_shown).tolist()
    )
    cells = {j: table.cells(j) for j in columns}
    for i, card in enumerate(cards):
        lines = [(_text(details.schema.names[j]), _text(cells[j][i])) for j in columns]
        sizes = np.cumsum([len(name + cell) + 20 for name, cell in lines])
        n_shown = int(np.sum(sizes <= _MAX_CHARACTERS / len(rows)))
        found.append(Case(card, others[i].sides, lines[:n_shown], len(lines) - n_shown))
    return found


def _text(cell: Any) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return "missing"
    text = f"{cell:.12g}" if isinstance(cell, float) else one_line(cell)
    return text if len(text) <= _MAX_CELL else f"{text[:_MAX_CELL]}…"


def replace_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Replace a regular file once the new one is complete, and keep its permissions."""
    target, shown = Path(path).expanduser().resolve(), os.fspath(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder of {shown!r} does not exist.")
    if target.exists() and not target.is_file():
        error = IsADirectoryError if target.is_dir() else OSError
        raise error(f"{shown!r} is not a regular file, so it is not replaced.")
    old = target.stat() if target.exists() else None
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.touch(0o666 if old is None else 0o600, exist_ok=False)
        if isinstance(content, str):
            draft.write_text(content, encoding="utf-8")
        else:
            draft.write_bytes(content)
        if old is not None:
            _share_as(draft, old)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), shown) from None
    finally:
        if draft.exists():
            draft.unlink()


def _share_as(draft: Path, old: os.stat_result) -> None:
    mode = stat.S_IMODE(old.st_mode)
    if draft.stat().st_gid != old.st_gid:
        try:
            os.chown(draft, -1, old.st_gid)
        except PermissionError:  # Then another group must not gain its rights.
            mode &= ~stat.S_IRWXG
    draft.chmod(mode)
