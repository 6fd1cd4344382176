"""Find several different counterfactuals for each row, and put them in order."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .._search import CellBounds, Counterfactuals, ExplainedRows
from .._task import Classification
from .._typing import Array
from ._building import build_explanation
from ._explanation import Explanation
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
    given: ExplainedRows,
    pool: list[Explanation],
    eligible: Array,
    n_wanted: int,
    min_drop: float,
) -> list[Explanation]:
    """Regroup a pool's answers, so that each row's best comes first.

    ``eligible`` is (explanations, rows). No row gets the same class twice with the
    same columns, or with the same main change.
    """
    rows, first = np.arange(eligible.shape[1]), pool[0]._details
    losses = np.where(eligible, [_losses(e, given) for e in pool], np.inf)
    changed = np.array([e.changed for e in pool])
    main_columns = np.array([_main_columns(e) for e in pool])
    classes = np.zeros_like(eligible, dtype=int)
    if isinstance(first.task, Classification):
        classes = np.array([_decisions(e) for e in pool])
    # The pool has dropped its members' answers, and kept their support instead.
    given, support = replace(given, before=first.before), [e.support for e in pool]
    unchanged = Counterfactuals(
        given.values,
        np.zeros_like(first.follows),
        first.before.predictions,
        np.full(given.values.shape, np.nan),
        intervals=first.before.intervals,
    )
    every = Counterfactuals.concatenate([*map(_found, pool), unchanged])
    chosen = list[Explanation]()
    for _ in range(n_wanted):
        best = losses.argmin(axis=0), rows
        exists = np.isfinite(losses[best])
        picks = np.where(exists, best[0], len(pool)) * len(rows) + rows
        e = build_explanation(
            given,
            every.take(picks),
            min_drop,
            sibling=chosen[0] if chosen else None,
        )
        status = np.where(exists | (not chosen), e.status, "no_alternative")
        details = replace(e._details, status=status)
        chosen.append(
            replace(e, support=np.array(support)[best] * exists, _details=details)
        )
        is_alike = np.all(changed == changed[best], axis=2) | (
            main_columns == main_columns[best]
        )
        losses[is_alike & (classes == classes[best])] = np.inf
    return chosen


def _found(e: Explanation) -> Counterfactuals:
    after = e._details.after
    return Counterfactuals(
        after.values, e.follows, after.predictions, e._shares, intervals=after.intervals
    )


def _decisions(explanation: Explanation) -> Array:
    return explanation._details.task.to_decisions(explanation.prediction_after)


def _main_columns(explanation: Explanation) -> Array:
    """Return the column that has the largest share of each row's drop."""
    return np.nan_to_num(explanation._shares, nan=-np.inf).argmax(axis=1)


def _losses(explanation: Explanation, given: ExplainedRows) -> Array:
    """Return one minus the score that each row would get alone, given the costs."""
    before = getattr(explanation.uncertainty_before, explanation.kind)
    remaining = 1 - explanation._details.drop / np.where(before > 0, before, 1)
    moved = np.sum(abs(explanation.delta) * given.change_costs[given.schema.owners], 1)
    return np.hypot(remaining, moved * column_weight(given.schema))
