"""Share a row's uncertainty, or its prediction, out among its columns."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from .._models import check_kind
from .._parameters import check_count, check_option
from .._shapley import MAX_EXACT_PLAYERS, ShapleyValues
from .._table import Schema, as_table, find_dummies
from .._task import Classification, Predictions, Task
from .._training import threads_for
from .._typing import Array, TableLike
from .._uncertainty import KINDS
from ._attribution import Attribution, cells_of
from ._inspected import Inspected, Rows
from ._pairs import Pairs

_N_BACKGROUND, _MOST_GIVEN, _MOST_CONSIDERED = 32, 256, 2048
_N_ORDERS = 2
# An order costs the square of the columns, so wider tables trade precision for time.
_MANY_PLAYERS = 100
# A network's games take turns at its samples, and more orders make up for that noise.
_SAMPLES_PER_GAME, _N_ORDERS_IN_TURN = 10, 4
_GAMES_PER_SHARD = 2048

_KNOTS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_N_PASSES = 3


def attribute(
    explainer: Any,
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
    of the two real rows has. One-hot columns come and go together. Their one value is
    given to the column that is 1, or if none is, to the first.

    Parameters
    ----------
    explainer : explainer, wrapper or model
        A fitted explainer, whose ``n_jobs``, ``device`` and ``verbose`` apply, an
        `UncertaintyClassifier` or `UncertaintyRegressor`, or a fitted model.
    X : array or DataFrame of shape (n_samples, n_features)
        The rows. A missing cell has a value like any other.
    of : {"total", "aleatoric", "epistemic", "prediction"}, default="total"
        What to share out. A classifier's prediction is a class's probability.
    target_class : label, default=None
        That class. None is the second of two, or else each row's predicted one.
    background : array or DataFrame, default=None
        The rows to compare with. Of more than 256, that many representative ones are
        used. None is 32 representative training rows, which only a `CLUEExplainer`
        has.
    n_orders : int or "auto", default="auto"
        For each background row, in how many orders the columns are put back, each
        forwards and in reverse. ``"auto"`` is exact for up to 8 columns, and else 2.
        For skclue's own networks it is 4, each with only 10 of the posterior samples,
        which is as precise and quicker. Beyond 100 columns, it is half as many.

    Returns
    -------
    Attribution
        A row's values and its base value add up to the model's own answer.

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
    inspected = Inspected.of(explainer, X)
    check_option("of", of, [*KINDS, "prediction"])
    if of in KINDS:
        check_kind("of", of, inspected.model)
    n_pairs = check_count("n_orders", n_orders, auto=_N_ORDERS)
    rows, others, groups = _rows_and_background(inspected, X, background)
    n_players = rows.is_read.sum() - sum(len(group) - 1 for group in groups)
    is_exact = n_orders == "auto" and n_players <= MAX_EXACT_PLAYERS
    saving = 2 if n_orders == "auto" and n_players > _MANY_PLAYERS else 1
    # Their disagreement alone takes all of a network's samples to measure.
    has_samples = rows.needs_no_table and rows.n_samples >= 4 * _SAMPLES_PER_GAME
    takes_turns = of != "epistemic" and has_samples
    solve: Callable[..., ShapleyValues]
    if n_orders == "auto" and not is_exact and takes_turns:
        solve = _against_all_in_turn
        others = np.tile(others, (_N_ORDERS_IN_TURN // saving, 1))
    else:
        solve = partial(_against_all, is_exact=is_exact)
        others = others if is_exact else np.tile(others, (n_pairs // saving, 1))

    task, own = rows.model.task, rows.predict()
    outputs = _output_positions(task, own, target_class, of)
    work = partial(solve, others, of, _leaders(groups, len(rows.is_read)))
    size = _GAMES_PER_SHARD // len(others)
    shards = rows.map(work, size, "Attributing", own, outputs)
    values = np.concatenate([shard.values for shard in shards])
    for group in groups:
        is_on = (
            np.arange(len(group)) == np.argmax(rows.values[:, group] == 1, 1)[:, None]
        )
        values[:, group] = np.where(is_on, values[:, group[:1]], 0)

    is_probability = of == "prediction" and isinstance(task, Classification)
    return Attribution(
        values,
        np.concatenate([shard.base_values for shard in shards]),
        rows.table.take(np.arange(len(rows))),
        list(rows.table.names or rows.schema.names),
        of,
        np.take(np.asarray(task.classes), outputs) if is_probability else None,
        rows.table.index if (index := rows.table.own_index) is None else index,
        cells_of(rows.table),
        _groups=groups,
    )


def _leaders(groups: list[list[int]], n_columns: int) -> Array | None:
    leaders = np.arange(n_columns)
    for group in groups:
        leaders[group] = group[0]
    return leaders if groups else None


def _output_positions(task: Task, own: Predictions, label: Any, of: str) -> Array:
    """Return which of each row's outputs counts as its prediction."""
    zeros = np.zeros(len(own.output), dtype=int)
    if not isinstance(task, Classification) or of != "prediction":
        if label is not None:
            raise ValueError("target_class is for a classifier, with of='prediction'.")
        return zeros
    if label is not None:
        return zeros + task.position_of(label)
    return zeros + 1 if len(task.classes) == 2 else task.ranking(own)[:, 0]


def _rows_and_background(
    inspected: Inspected, X: TableLike, background: TableLike | None
) -> tuple[Rows, Array, list[list[int]]]:
    """Return the rows, the background's values, and the groups of one-hot columns."""
    if background is not None:
        given, rows = inspected.rows(as_table(background).thin(_MOST_CONSIDERED), X)
        values, most = given.values, _MOST_GIVEN
    elif (training_values := inspected.parts.training_values) is not None:
        (rows,), values, most = inspected.rows(X), training_values, _N_BACKGROUND
    else:
        raise ValueError(
            "attribute compares each row with others, but only a CLUEExplainer keeps "
            "training rows. Pass background=X_train."
        )
    # The training rows are not kept as a table, so one of X's lends them its form.
    whole = np.where(rows.is_read, values, rows.values[0])
    with threads_for():
        found = rows.screen(
            whole, np.zeros(len(values), dtype=int), range(_SAMPLES_PER_GAME)
        )
        answers = np.column_stack([found.uncertainty.to_frame(), found.output])
        chosen = representatives(rows.schema, values, answers, most)
    # A few given rows would not show the groups, which the training rows do.
    known = inspected.parts.training_values
    evidence = np.vstack([values, rows.values]) if known is None else known
    groups = [
        sorted(j for j in tie.columns if rows.is_read[j])
        for tie in find_dummies(rows.schema, evidence)
    ]
    return rows, values[chosen], [group for group in groups if len(group) > 1]


def _against_all(
    others: Array,
    of: str,
    leaders: Array | None,
    rows: Rows,
    own: Predictions,
    outputs: Array,
    *,
    is_exact: bool = False,
    samples: range | None = None,
) -> ShapleyValues:
    """Return each row's mean results against the others, in the same orders for all."""
    row_ids, each = np.divmod(np.arange(len(rows) * len(others)), len(others))
    ranks = np.random.default_rng(samples.start if samples else 0).random(others.shape)
    wanted = of if of in KINDS else outputs
    pairs = Pairs(rows, own, wanted, row_ids, others[each], samples, leaders)
    values, base_values = pairs.solve(ranks[each], exact=is_exact)
    return ShapleyValues(
        values.reshape(len(rows), len(others), -1).mean(axis=1),
        base_values.reshape(len(rows), -1).mean(axis=1),
    )


def _against_all_in_turn(
    others: Array,
    of: str,
    leaders: Array | None,
    rows: Rows,
    own: Predictions,
    outputs: Array,
) -> ShapleyValues:
    """`_against_all`, with only a few of a network's posterior samples in each game.

    Their errors mostly cancel over the games. What is left of the difference between
    the exact ends is shared out in proportion to the values.
    """
    n_each = _SAMPLES_PER_GAME
    turns = np.array_split(others, min(rows.n_samples // n_each, len(others)))
    values = np.zeros(rows.values.shape)
    for k, some in enumerate(turns):
        samples = range(k * n_each, (k + 1) * n_each)
        found = _against_all(some, of, leaders, rows, own, outputs, samples=samples)
        values += found.values * len(some) / len(others)

    def answers(found: Predictions) -> Array:
        if of in KINDS:
            return getattr(found.uncertainty, of)[:, None]
        return found.output_matrix

    base = rows.screen(others, np.zeros(len(others), dtype=int))
    base_values = answers(base).mean(axis=0)[outputs]
    left = answers(own)[np.arange(len(rows)), outputs] - base_values - values.sum(1)
    sizes = abs(values).sum(axis=1)
    values += abs(values) * (left / np.where(sizes > 0, sizes, np.inf))[:, None]
    return ShapleyValues(values, np.where(sizes > 0, base_values, base_values + left))


def representatives(schema: Schema, values: Array, answers: Array, most: int) -> Array:
    """Return the positions of rows that match the means of all cells and ``answers``.

    This is herding (Welling, 2009): each in turn is chosen to cancel the others' error.
    """
    if len(values) <= most:
        return np.arange(len(values))
    columns = _moments(schema.encode(values), schema.measurements)
    known = answers[:, np.ptp(answers, axis=0) > 0]
    # The base value matters as much as all the columns.
    outcomes = _moments(stats.zscore(known), np.arange(known.shape[1]))
    blocks = [b / (np.linalg.norm(b) or 1) for b in (columns, outcomes)]
    moments = np.hstack(blocks)
    squares, chosen = np.sum(moments**2, axis=1), list[int]()
    for _ in range(_N_PASSES * most):
        chosen = chosen[1 - most :]
        errors = squares + 2 * moments @ moments[chosen].sum(axis=0)
        errors[chosen] = np.inf
        chosen.append(int(errors.argmin()))
    return np.array(chosen)


def _moments(encoded: Array, numbers: Array) -> Array:
    """Return each entry, its gaps, and on which side of some quantiles a number is."""
    known = np.nan_to_num(encoded)
    knots = np.quantile(known[:, numbers], _KNOTS, axis=0)
    moments = np.hstack(
        [known, np.isnan(encoded), *(known[:, numbers] > knots[:, None])]
    )
    return moments - moments.mean(axis=0)
