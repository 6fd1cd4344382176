"""The report: one page for a reader who does not know the method."""

import os
from typing import Any

import numpy as np

from .._display import group_card, remedy, template_environment
from .._typing import Array
from ..explain import Explanation, cards_of, details_of
from ..summary import CLUESummariser, Summary, explanation_of, groups_of
from ._file import replace_file

_N_GROUPS, _N_ROWS, _N_BINS, _MAX_LINES = 6, 10, 24, 12


def write_report(
    path: str | os.PathLike[str],
    explanation: Explanation,
    summary: Summary | None = None,
) -> None:
    """Write one self-contained HTML page about a model's uncertainty.

    It says how unsure the model is and of which kind, gives the main causes and the
    ten most uncertain rows, and explains how to read them. It has no scripts and makes
    no network requests. It does show some of your rows' values.

    Parameters
    ----------
    path : str or path
        The file. An existing one is replaced only once the new one is complete.
    explanation : Explanation
        The result of ``explain``.
    summary : Summary, default=None
        The causes. None finds them with a default `CLUESummariser`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sklearn.datasets import load_iris
    >>> from skclue import BayesianMLPClassifier, SensitivityExplainer
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> explainer = SensitivityExplainer(BayesianMLPClassifier(n_steps=500)).fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(pathlib.Path(folder, "report.html"), explainer.explain(X))
    """
    if not isinstance(explanation, Explanation) or not isinstance(
        summary, Summary | None
    ):
        raise TypeError(
            "write_report takes a path, the result of explain, and perhaps that of "
            f"summarise; got a {type(explanation).__name__} and a "
            f"{type(summary).__name__} after the path."
        )
    if not len(explanation):
        raise ValueError("The explanation has no rows to report on.")
    if summary is None:
        summary = CLUESummariser(random_state=0).fit(explanation).summarise(explanation)
    _check_same_fit(explanation, explanation_of(summary))
    template = template_environment(__package__).get_template("report.html")
    replace_file(path, template.render(_contents(explanation, summary)))


def _check_same_fit(ours: Explanation, theirs: Explanation) -> None:
    columns, others = (details_of(e).schema.columns for e in (ours, theirs))
    classes = (np.asarray(e.classes) for e in (ours, theirs))
    if columns != others or not np.array_equal(*classes):
        raise ValueError(
            "The summary is of another table's explanation, or another target's. "
            "Summarise this explanation, or leave the summary out."
        )


def _contents(e: Explanation, summary: Summary) -> dict[str, Any]:
    amounts, details = getattr(e.uncertainty_before, e.kind), details_of(e)
    aleatoric, epistemic = map(np.sum, details.additive_parts)
    groups = groups_of(summary[:_N_GROUPS])
    worst = e[np.argsort(-amounts, kind="stable")[:_N_ROWS]]
    return {
        "kind": e.kind,
        "n_rows": len(e),
        "n_classes": None if e.classes is None else len(e.classes),
        "most_entropy": None if e.classes is None else np.log(len(e.classes)),
        "is_image": details.schema.image_shape is not None,
        "is_sparse": details.is_sparse,
        "median": float(np.median(amounts)),
        "high": float(np.quantile(amounts, 0.9)),
        "explained": np.mean(e.status == "explained"),
        "removed": details.drop.sum() / (amounts.sum() or 1),
        "epistemic": None
        if np.isnan(epistemic)
        else epistemic / (aleatoric + epistemic or 1),
        "histogram": _histogram(amounts),
        "summary": summary,
        "causes": [(group, remedy(group), group_card(group)) for group in groups],
        "rows": [card.cut_to(_MAX_LINES) for card in cards_of(worst)],
    }


def _histogram(amounts: Array) -> dict[str, Any]:
    # One wild row must not squeeze all the others into the first bar.
    top = min(amounts.max(), 2 * np.quantile(amounts, 0.98)) or 1.0
    counts, _ = np.histogram(amounts.clip(max=top), _N_BINS, (0, top))
    return {"counts": counts.tolist(), "top": float(top), "is_cut": top < amounts.max()}
