"""Find several different counterfactuals for each row, and put them in order."""

from collections.abc import Callable, Iterator

import numpy as np

from .._search import CellBounds
from .._typing import Array
from ._explanation import Explanation
from ._rows import Changes
from ._score import column_weight

#: Searches within some bounds, perhaps for a class per row.
Solver = Callable[[CellBounds, Array | None], Explanation]


def alternatives(
    solve: Solver, bounds: CellBounds, n_wanted: int, *, other_classes: bool
) -> Iterator[Explanation]:
    """Search again without each leading change in turn, and for the other classes."""
    first = latest = solve(bounds, None)
    yield first
    narrowed = bounds
    for _ in range(n_wanted - 1):
        is_leader = np.arange(bounds.free.shape[1]) == _leaders(latest)[:, None]
        narrowed = narrowed.without(is_leader | (latest.status != "explained")[:, None])
        yield (latest := solve(narrowed, None))
    if other_classes and first.proba_after is not None:
        reached = first.proba_after == first.proba_after.max(axis=1, keepdims=True)
        ranking = np.argsort(np.where(reached, 1, -np.array(first.proba_before)))
        for targets in ranking.T[:-1][: n_wanted - 1]:
            yield solve(bounds, targets)


def choose(
    pool: list[Explanation], eligible: Array, n_wanted: int
) -> Iterator[tuple[Changes, Array]]:
    """Yield changes, best first, and the mask of rows that have any.

    ``eligible`` is (explanations, rows). No row gets the same class twice with the
    same columns, or with the same leading change.
    """
    rows, first = np.arange(eligible.shape[1]), pool[0]
    losses = np.where(eligible, [_losses(e) for e in pool], np.inf)
    values = np.array([e._details.after.values for e in pool])
    changed = np.array([e.changed for e in pool])
    follows = np.array([e.follows for e in pool])
    leaders = np.array([_leaders(e) for e in pool])
    classes = np.zeros_like(eligible, dtype=int)
    if first.classes is not None:
        classes = np.argmax([np.array(e.proba_after) for e in pool], axis=2)
    for _ in range(n_wanted):
        best = losses.argmin(axis=0), rows
        exists = np.isfinite(losses[best])
        found = np.where(exists[:, None], values[best], first._details.before.values)
        yield Changes(found, follows[best]), exists
        is_alike = np.all(changed == changed[best], axis=2) | (leaders == leaders[best])
        losses[is_alike & (classes == classes[best])] = np.inf


def _leaders(explanation: Explanation) -> Array:
    """Return the column that has the largest share of each row's drop."""
    return np.nan_to_num(explanation._shares, nan=-np.inf).argmax(axis=1)


def _losses(explanation: Explanation) -> Array:
    """Return one minus the score that each row would get alone."""
    before = getattr(explanation.uncertainty_before, explanation.kind)
    remaining = 1 - explanation._details.drop / np.where(before > 0, before, 1)
    moved = np.abs(explanation.delta).sum(axis=1)
    return np.hypot(remaining, moved * column_weight(explanation._details.schema))
