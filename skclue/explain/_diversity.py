"""Find several different counterfactuals for each row, and put them in order."""

from collections.abc import Callable, Iterator

import numpy as np

from .._search import CellBounds
from .._task import Classification
from .._typing import Array
from ._explanation import Explanation
from ._rows import Changes
from ._score import column_weight

#: Searches within some bounds, perhaps for a mask of target classes.
Solver = Callable[[CellBounds, Array | None], Explanation]


def alternatives(
    solve: Solver, bounds: CellBounds, n_wanted: int, *, other_classes: bool
) -> Iterator[Explanation]:
    """Search again without each main change in turn, and for the other classes."""
    first = latest = solve(bounds, None)
    yield first
    narrowed = bounds
    for _ in range(n_wanted - 1):
        is_main = np.arange(bounds.free.shape[1]) == _main_columns(latest)[:, None]
        narrowed = narrowed.without(is_main | (latest.status != "explained")[:, None])
        yield (latest := solve(narrowed, None))
    if other_classes and isinstance(task := first._details.task, Classification):
        ranking = task.ranking(first._details.before.predictions)
        is_other = ranking != _decisions(first)[:, None]
        others = np.take_along_axis(ranking, np.argsort(~is_other, kind="stable"), 1)
        for positions in others.T[:-1][: n_wanted - 1]:
            yield solve(bounds, task.mask(positions))


def choose(
    pool: list[Explanation], eligible: Array, n_wanted: int
) -> Iterator[tuple[Changes, Array]]:
    """Yield changes, best first, and the mask of rows that have any.

    ``eligible`` is (explanations, rows). No row gets the same class twice with the
    same columns, or with the same main change.
    """
    rows, first = np.arange(eligible.shape[1]), pool[0]
    losses = np.where(eligible, [_losses(e) for e in pool], np.inf)
    values = np.array([e._details.after.values for e in pool])
    changed = np.array([e.changed for e in pool])
    follows = np.array([e.follows for e in pool])
    main_columns = np.array([_main_columns(e) for e in pool])
    classes = np.zeros_like(eligible, dtype=int)
    if isinstance(first._details.task, Classification):
        classes = np.array([_decisions(e) for e in pool])
    for _ in range(n_wanted):
        best = losses.argmin(axis=0), rows
        exists = np.isfinite(losses[best])
        found = np.where(exists[:, None], values[best], first._details.before.values)
        yield Changes(found, follows[best]), exists
        is_alike = np.all(changed == changed[best], axis=2) | (
            main_columns == main_columns[best]
        )
        losses[is_alike & (classes == classes[best])] = np.inf


def _decisions(explanation: Explanation) -> Array:
    return explanation._details.task.to_decisions(explanation.prediction_after)


def _main_columns(explanation: Explanation) -> Array:
    """Return the column that has the largest share of each row's drop."""
    return np.nan_to_num(explanation._shares, nan=-np.inf).argmax(axis=1)


def _losses(explanation: Explanation) -> Array:
    """Return one minus the score that each row would get alone."""
    before = getattr(explanation.uncertainty_before, explanation.kind)
    remaining = 1 - explanation._details.drop / np.where(before > 0, before, 1)
    moved = np.abs(explanation.delta).sum(axis=1)
    return np.hypot(remaining, moved * column_weight(explanation._details.schema))
