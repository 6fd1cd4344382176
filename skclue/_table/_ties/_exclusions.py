"""Levels of two columns that never co-occur, such as tech support and no internet.

Here a cell is in one of a few *states*: its level, its value if the column has few, or
else whether it is 0. Being missing may be a state too. Two states *clash* if they never
occur together.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._typing import Array
from ..._wording import in_a_list
from .._schema import Schema
from ._interface import Draft, Rule, Tie

#: The tests that define a state: the cell equals a value, is not 0, or is missing.
IS, IS_NONZERO, IS_MISSING = range(3)
# The cost of a clash with an immovable cell: more than all other clashes add up to.
_FIXED_COST = 1e4
_MAX_NAMED = 3


@dataclass(frozen=True)
class States:
    """The states of some columns; each field has one item per state."""

    #: The position of its column.
    owners: Array
    #: `IS`, `IS_NONZERO` or `IS_MISSING`.
    tests: Array
    #: The value that a cell is given when a repair puts it in the state.
    values: Array
    #: The position of its level among the encoded entries, or that of its number.
    entries: Array

    def of(self, values: Array) -> Array:
        """Return the mask, (rows, states), of the states that rows are in."""
        has_nonzero, keys = self._keys
        values = values[:, : len(has_nonzero)]
        codes = np.fmin(np.where(has_nonzero, np.sign(values) ** 2, values), np.inf)
        return codes.take(self.owners, axis=1) == keys

    @cached_property
    def _keys(self) -> tuple[Array, Array]:
        """The mask of columns tested only for zero, and each state's code in `of`."""
        is_nonzero = self.tests == IS_NONZERO
        keys = np.fmin(np.where(is_nonzero, 1, self.values), np.inf)
        return np.bincount(self.owners, is_nonzero) > 0, keys

    def describe(self, states: Array, schema: Schema) -> str:
        """Name some states of one column."""
        column, words = schema.columns[self.owners[states[0]]], []
        for s in states[: _MAX_NAMED + (len(states) == _MAX_NAMED + 1)]:
            (cell,) = column.cells(self.values[[s]])
            text = f"{cell:g}" if isinstance(cell, float) else repr(cell)
            words.append([text, "other than 0", "missing"][self.tests[s]])
        if len(states) > len(words):
            words.append(f"{len(states) - len(words)} more")
        return in_a_list(words, "or")


@dataclass(frozen=True)
class Exclusions(Tie):
    """All of a table's exclusions in one tie, since a repair must suit every cell."""

    #: The fields of the `States`.
    fields: dict[str, Array]
    #: (states, states): the mask of pairs that never occur together.
    clashes: Array
    #: (states, states): log P(second | first), for pairs of columns that have a clash.
    affinity: Array

    @cached_property
    def states(self) -> States:
        return States(**self.fields)

    @cached_property
    def _adjacency(self) -> Array:
        return self.clashes.astype(np.float32)

    @cached_property
    def _originals(self) -> Array:
        """For each state, the first that is equivalent to it, which may be itself."""
        owners, is_known = self.states.owners, self.states.tests != IS_MISSING
        is_allowed = ~self.clashes & is_known
        n_allowed = is_allowed.astype(np.float32) @ (owners[:, None] == owners)
        implies = is_allowed & (n_allowed == 1)
        return (implies & implies.T | np.eye(len(owners), dtype=bool)).argmax(axis=1)

    @property
    def redundant_levels(self) -> Array:
        """The encoded levels that only repeat a level of an earlier column."""
        return self.states.entries[self._originals < np.arange(len(self._originals))]

    def structural_gaps(self, values: Array) -> Array:
        """Mark the missing cells for which the row's known cells allow no value."""
        states, columns = self.states, np.arange(values.shape[1])
        is_known = states.tests != IS_MISSING
        is_barred = (states.of(values) & is_known).astype(
            np.float32
        ) @ self._adjacency > 0
        owned = ((states.owners[:, None] == columns) & is_known[:, None]).astype(float)
        can_be_missing = np.isin(columns, states.owners[~is_known])
        return np.isnan(values) & can_be_missing & (~is_barred @ owned == 0)

    def concerns(self, draft: Draft) -> Array:
        now = self.states.of(draft.new)
        is_new = now > self.states.of(draft.old)
        return np.any((is_new.astype(np.float32) @ self._adjacency > 0) & now, axis=1)

    def repair(self, draft: Draft) -> None:
        states = self.states
        rows: Array = np.arange(len(draft.new))
        before, owners = states.of(draft.old), states.owners
        is_movable = draft.movable[:, owners]
        # Repair one cell of each row per pass, and then treat it as immovable.
        while True:
            now = states.of(draft.new[rows])
            is_new, movable = now & ~before[rows], is_movable[rows]
            n_clashes = self._n_clashes(now, is_new) * movable
            if not (is_pending := n_clashes.any(axis=1)).any():
                return
            rows, now, movable = rows[is_pending], now[is_pending], movable[is_pending]
            costs = np.where(movable, 1, _FIXED_COST) * now @ self._adjacency
            columns = owners[(costs * (n_clashes[is_pending] > 0)).argmax(axis=1)]
            is_own = owners == columns[:, None]
            at = rows[:, None], owners
            is_allowed = is_own & draft.allowed[rows[:, None], states.entries]
            is_allowed &= (draft.low[at] <= states.values) & (costs < _FIXED_COST)
            is_allowed &= states.values <= draft.high[at]
            fit = (now & ~is_own) @ self.affinity - _FIXED_COST * costs
            chosen = np.where(is_allowed, fit, -np.inf).argmax(axis=1)
            moves = is_allowed.any(axis=1) & ~now[np.arange(len(rows)), chosen]
            draft.new[rows[moves], columns[moves]] = states.values[chosen[moves]]
            is_movable[rows] &= ~is_own

    def violations(self, draft: Draft) -> Array:
        now = self.states.of(draft.new)
        rows, states = self._n_clashes(now, now & ~self.states.of(draft.old)).nonzero()
        violations = np.zeros(draft.new.shape, dtype=bool)
        violations[rows, self.states.owners[states]] = True
        return violations

    def rules(self, schema: Schema) -> Iterator[Rule]:
        owners = self.states.owners
        # Of a state that repeats an earlier one, state only its tie to that one.
        source = owners[self._originals]
        is_stated = (source == owners)[:, None] | (source[:, None] == owners)
        pairs = owners[np.argwhere(np.triu(self.clashes & is_stated & is_stated.T))]
        for a, b in np.unique(pairs, axis=0).tolist():
            yield min(
                self._rule(a, b, schema),
                self._rule(b, a, schema),
                key=lambda rule: (rule.kind != "lookup", rule.sentence.count(";")),
            )

    def _n_clashes(self, now: Array, is_new: Array) -> Array:
        """Count each present state's clashes, except those of the original row."""
        with_any, with_new = np.array([now, is_new], np.float32) @ self._adjacency
        return np.where(is_new, with_any, with_new) * now

    def _rule(self, a: int, b: int, schema: Schema) -> Rule:
        states, names = self.states, schema.names
        own, other = (np.flatnonzero(states.owners == j) for j in (a, b))
        table = self.clashes[np.ix_(own, other)]
        is_known = states.tests != IS_MISSING
        meets = ~table[np.ix_(is_known[own], is_known[other])]
        is_lookup = np.all(meets.sum(axis=1) == 1) and meets.any(axis=0).all()
        if is_lookup and IS_NONZERO not in states.tests[other]:
            return Rule("lookup", [a, b], f"{names[a]} determines {names[b]}.")
        clauses = []
        for barred in np.unique(table[table.any(axis=1)], axis=0):
            where = states.describe(own[np.all(table == barred, axis=1)], schema)
            if np.sum(~barred) in range(1, barred.sum() + 1):
                then = states.describe(other[~barred], schema)
            else:
                then = f"never {states.describe(other[barred], schema)}"
            clauses.append(f"here {names[a]} is {where}, {names[b]} is {then}")
        return Rule("exclusion", [a, b], f"W{'; w'.join(clauses)}.")
