"""Share a row's uncertainty, or its prediction, out among its columns."""

from functools import partial
from typing import Any

import numpy as np

from .._parameters import check_count, check_option
from .._table import as_table, listing
from .._training import threads_for
from .._typing import Array, TableLike
from .._uncertainty import KINDS
from ..explain import CLUEExplainer, FittedExplainer, check_kind
from ._attribution import Attribution, cells_of
from ._background import representatives
from ._rows import Rows, parts_of
from ._shapley import MOST_COLUMNS_ENUMERATED, Games

_N_BACKGROUND, _MOST_GIVEN, _MOST_CONSIDERED = 32, 256, 2048
_N_ORDERS = 2
_GAMES_PER_SHARD = 2048


def attribute(
    explainer: CLUEExplainer,
    X: TableLike,
    *,
    of: str = "total",
    target_class: Any = None,
    background: TableLike | None = None,
    n_orders: int | str = "auto",
) -> Attribution:
    """Say how much each column adds to each row's uncertainty, by Shapley values.

    A cell is *absent* when that of a background row stands in its place. A row pieced
    together in this way is given no more epistemic uncertainty than the less familiar
    of the two real rows has.

    Parameters
    ----------
    explainer : CLUEExplainer
        A fitted explainer. Its ``n_jobs``, ``device`` and ``verbose`` apply.
    X : array or DataFrame of shape (n_samples, n_features)
        The rows. A missing cell has a value like any other.
    of : {"total", "aleatoric", "epistemic", "prediction"}, default="total"
        What to share out. A classifier's prediction is a class's probability.
    target_class : label, default=None
        That class. None is the second of two, or else each row's likeliest.
    background : array or DataFrame, default=None
        The rows to compare with. Of more than 256, that many representative ones are
        used. None is 32 representative training rows.
    n_orders : int or "auto", default="auto"
        For each background row, in how many orders the columns are put back, each
        forwards and in reverse. ``"auto"`` is exact for up to 8 columns, and else 2.

    Returns
    -------
    Attribution
        A row's values and its base value add up to the model's own figure.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skclue import CLUEExplainer, inspection
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> explainer = CLUEExplainer(LogisticRegression(max_iter=500), random_state=0)
    >>> inspection.attribute(explainer.fit(X, y), X[50:]).importance().index[0]
    'petal length (cm)'
    """
    fitted = parts_of(explainer)
    rows = Rows.read(fitted, X)
    check_option("of", of, [*KINDS, "prediction"])
    if of in KINDS:
        check_kind("of", of, rows.model)
    place = _place_of_class(target_class, of, rows.model.classes)
    n_pairs = check_count("n_orders", n_orders, auto=_N_ORDERS)
    is_read = fitted.is_read
    is_exact = n_orders == "auto" and is_read.sum() <= MOST_COLUMNS_ENUMERATED

    others = _background(fitted, rows, background)
    others = others if is_exact else np.tile(others, (n_pairs, 1))
    figures = rows.predict()
    if of in KINDS:
        wanted = np.full(len(rows), KINDS.index(of))
    else:
        likeliest = figures[:, len(KINDS) :].argmax(axis=1)
        wanted = len(KINDS) + (likeliest if place is None else 0 * likeliest + place)
    work = partial(_against_all, others, is_read, is_exact)
    size = _GAMES_PER_SHARD // len(others)
    results = rows.map(work, size, "Attributing", figures, wanted)

    classes = None if of in KINDS else rows.model.classes
    return Attribution(
        results[:, :-1].copy(),
        results[:, -1].copy(),
        rows.table.take(np.arange(len(rows))),
        list(rows.table.names or rows.schema.names),
        of,
        None if classes is None else classes[wanted - len(KINDS)],
        rows.table.index if (index := rows.table.own_index) is None else index,
        cells_of(rows.table),
    )


def _place_of_class(label: Any, of: str, classes: Array | None) -> int | None:
    """Return which probability is the prediction; None for each row's greatest."""
    if label is None:
        return 1 if classes is not None and len(classes) == 2 else None
    if classes is None or of != "prediction":
        raise ValueError("target_class is for a classifier, with of='prediction'.")
    if label not in classes.tolist():
        raise ValueError(
            f"target_class must be one of {listing(classes)}; got {label!r}."
        )
    return classes.tolist().index(label)


def _background(fitted: FittedExplainer, rows: Rows, given: TableLike | None) -> Array:
    if given is None:
        values, most = fitted.training_values, _N_BACKGROUND
    else:
        _, values = fitted.read(as_table(given).thin(_MOST_CONSIDERED))
        most = _MOST_GIVEN
    # The training rows are not kept as a table, so one of X's lends them its form.
    whole = np.where(fitted.is_read, values, rows.values[0])
    with threads_for():
        figures = rows.figures(whole, np.zeros(len(values), dtype=int), None)
        return values[representatives(rows.schema, values, figures, most)]


def _against_all(
    others: Array,
    is_read: Array,
    is_exact: bool,
    rows: Rows,
    figures: Array,
    wanted: Array,
) -> Array:
    """Return each row's mean results against the others, in the same orders for all."""
    origins, each = np.divmod(np.arange(len(rows) * len(others)), len(others))
    turns = np.random.default_rng(0).random(others.shape)
    games = Games.of(rows, figures, wanted, origins, others[each], is_read)
    results = games.play(turns[each], enumerate_all=is_exact)
    return results.reshape(len(rows), len(others), -1).mean(axis=1)
