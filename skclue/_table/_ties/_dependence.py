"""A few columns whose values occur only in some combinations, of whatever form.

Each column has a *scale*, on which two cells agree if they are at most 1 apart. It is a
piecewise linear function, given as (2, knots).

`DependenceIndex` checks and repairs many dependences at once, through a bitmap index of
their examples. A *slot* is one column of one dependence. The examples that agree with a
cell change only at certain places on that slot's scale, so one look-up gives them as a
set of bits. A row keeps a dependence if the sets of its cells share an example.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd

from ..._typing import Array
from ..._wording import in_a_list
from .._columns import Column
from .._names import listing
from .._schema import Schema
from ._base import Draft, Rule, Tie

#: How far apart two levels are.
FAR = 1e3
#: The scales on which all numbers agree, and all but 0.
ANY = np.array([[0.0, 1.0], [0, 0]])
ZERO_OR_NOT = np.array([[-1e-300, 0, 1e-300], [FAR, 0, FAR]])
# Places on the scales. Each slot has a stretch of its own in one sorted array.
_MISSING, _ANYWHERE, _STRETCH = -1e9, -2e9, 2.0**32
# Examples are placed to this share of the tolerance, which keeps the index small.
_RESOLUTION = 1 / 8
# The prices of moving a cell. It is dearer a second time, so that ties settle.
_MOVED_AGAIN, _BARRED = 10, 1e6
_MAX_REPAIRS_PER_TIE, _MAX_BITS = 3, 2**21

_MAX_NAMED = 3


def scale_of_levels(levels: Array) -> Array:
    """Return the scale on which each of some sorted values agrees only with itself."""
    return np.array([levels, FAR * np.arange(len(levels))])


@dataclass(frozen=True)
class Dependence(Tie):
    """A row's cells in some columns must agree with those of one of the examples."""

    #: How it is described: ``"dependence"``, ``"exclusion"`` or ``"dummies"``.
    kind: str
    columns: list[int]
    scales: list[Array]
    #: (examples, columns), the commonest first. In a column where none is missing, a
    #: missing cell agrees with any.
    examples: Array

    def rules(self, schema: Schema) -> Iterator[Rule]:
        yield _describe(self.kind, self.columns, self.scales, self.examples, schema)

    def mark_followers(self, values: Array, followers: Array) -> None:
        # The change is to set another of a full set of dummies, and the old 1 follows.
        if any(self.causes()):
            is_on = values[:, self.columns] == 1
            followers[:, self.columns] |= is_on & (is_on.sum(axis=1) == 1)[:, None]

    def causes(self) -> Iterator[tuple[int, int, float]]:
        if self.kind == "dummies" and self.examples.any(axis=1).all():
            yield from ((a, b, 1.0) for a, b in permutations(self.columns, 2))

    def repeated_levels(self) -> list[int]:
        """Return the second column's levels that each match one level of the first."""
        if self.kind != "exclusion":
            return []
        pairs = pd.DataFrame(self.examples).dropna()
        is_alone = ~pairs.apply(pd.Series.duplicated, keep=False).any(axis=1)
        return pairs[1][is_alone].astype(int).tolist()


class DependenceIndex:
    """Some dependences, padded by repetition to the same columns and examples."""

    def __init__(self, ties: Sequence[Dependence]) -> None:
        widths = np.array([len(tie.columns) for tie in ties])
        counts = np.array([len(tie.examples) for tie in ties])
        n_examples = counts.max()
        places = np.minimum(np.arange(widths.max()), widths[:, None] - 1)
        #: (ties, width), as are the next two.
        self.is_real = np.arange(widths.max()) < widths[:, None]
        self.slots = (widths.cumsum() - widths)[:, None] + places
        self.columns = np.concatenate([tie.columns for tie in ties])[self.slots]
        #: (slots, examples), as is ``points``.
        self.examples = np.array(
            [np.resize(cells, n_examples) for tie in ties for cells in tie.examples.T]
        )
        #: (ties, examples): a cost that keeps the repetitions from being tried.
        self.padding = np.where(np.arange(n_examples) < counts[:, None], 0, np.inf)
        self.padding = self.padding.astype(np.float32)
        #: (columns up to the last that is tied, ties): 1 for each tie's columns.
        self.reads = np.zeros((self.columns.max() + 1, len(ties)), np.float32)
        self.reads[self.columns.T, range(len(ties))] = 1
        self.missing = np.where(np.isnan(self.examples).any(axis=1), _MISSING, np.nan)

        scales = [scale for tie in ties for scale in tie.scales]
        self.ends = np.array([scale[0, [0, -1]] for scale in scales]).T
        # Complex numbers sort by their real part first, which is the slot.
        self.knots = np.concatenate([s + 1j * x for s, (x, _) in enumerate(scales)])
        self.heights = np.concatenate([y for _, y in scales])
        self.slopes = np.concatenate([[*np.diff(y) / np.diff(x), 0] for x, y in scales])

        slots = np.arange(len(scales))[:, None]
        self.points = (self._locate(slots, self.examples) / _RESOLUTION).round()
        self.points *= _RESOLUTION
        centres, at = np.unique(self.points + _STRETCH * slots, return_inverse=True)
        centres = np.append(centres, _ANYWHERE + _STRETCH * slots)
        bits = np.zeros((len(centres), -(-n_examples // 64) * 8), "u1")
        byte, bit = np.divmod(range(n_examples), 8)
        np.bitwise_or.at(bits, (at, byte), (128 >> bit).astype("u1"))
        bits[-len(slots) :] = 255
        # An example's bit is flipped where it starts to agree, and where it stops.
        flips = np.append(centres - 1, np.nextafter(centres + 1, np.inf))
        order = flips.argsort(kind="stable")
        #: The set ``sets[k]`` holds from ``keys[k]`` on. The last is empty.
        self.keys = flips[order]
        self.sets = np.bitwise_xor.accumulate(bits.view("u8")[order % len(centres)])

    def repair(self, draft: Draft) -> Array:
        """Mend each row's ties one by one, and mark (rows, ties) those left broken."""
        # A tie is stale until it is checked, and if it fails, due until it is mended.
        is_stale = draft.changed(slice(len(self.reads))) @ self.reads > 0
        is_due, is_broken = np.zeros((2, *is_stale.shape), bool)
        n_repairs = np.zeros(is_stale.shape, int)
        (n_ties, width), waiting = self.slots.shape, np.arange(len(is_stale))
        size = _MAX_BITS // (width * (self.examples.shape[1] + 8 * n_ties)) + 1
        while len(waiting):
            batch, waiting = waiting[:size], waiting[size:]
            own, ties = is_stale[batch].nonzero()
            rows, slots = batch[own], self.slots[ties]
            points = self._locate(slots, draft.new[rows[:, None], self.columns[ties]])
            fails = ~self._common(slots, points).any(axis=1)
            is_due[rows, ties] = is_broken[rows, ties] = fails
            if not len(rows := batch[is_due[batch].any(axis=1)]):
                continue
            # One at a time for each row, since a repair may mend or break the others.
            ties = is_due[rows].argmax(axis=1)
            n_repairs[rows, ties] += 1
            may_move = n_repairs[rows, ties] <= _MAX_REPAIRS_PER_TIE
            is_mended, moves = self._mend(draft, rows, ties, may_move)
            is_stale[rows] = moves @ self.reads > 0
            is_stale[rows, ties] = is_due[rows, ties] = False
            is_broken[rows, ties] = ~is_mended
            waiting = np.append(waiting, rows[is_mended | (not draft.stops_at_failure)])
        return is_broken

    def structural_gaps(self, values: Array) -> Array:
        """Mark the missing cells for which the row's known cells allow no value."""
        found, is_missing = np.zeros(values.shape, bool), np.isnan(values)
        for slots, columns in zip(self.slots, self.columns, strict=True):
            if np.any(self.missing[slots] == _MISSING):
                points = self._locate(slots, values[:, columns])
                points[is_missing[:, columns]] = np.nan
                agree = self._unpack(self._common(slots[None], points)).view(bool)
                has_value = agree @ ~np.isnan(self.examples[slots]).T
                found[:, columns] |= ~has_value & agree.any(axis=1, keepdims=True)
        return found & is_missing

    def _mend(
        self, draft: Draft, rows: Array, ties: Array, may_move: Array
    ) -> tuple[Array, Array]:
        """Copy cells from the example that needs the fewest, and smallest, changes.

        Returns a mask of the rows that are mended, and one of the cells that moved.
        """
        slots, columns = self.slots[ties], self.columns[ties]
        at = rows[:, None], columns
        points, before = self._locate(slots, np.array([draft.new[at], draft.old[at]]))
        has_moved = (points != before) & ~np.isnan(points)
        # A row that broke the tie to begin with may stay as it was.
        is_mended = ~has_moved.any(axis=1)
        moves = np.zeros((len(rows), len(self.reads)), bool)
        prices = np.where(has_moved, _MOVED_AGAIN, 1) * self.is_real[ties]
        prices = np.where(draft.movable[at], prices, _BARRED).astype(np.float32)
        differs = self._unpack(~self._agreeing(slots, points)).astype(np.float32)
        costs = (prices[:, None] @ differs)[:, 0] + self.padding[ties]
        least = np.where(may_move & ~is_mended, costs.min(axis=1), np.inf)
        while (is_pending := least < _BARRED).any():
            is_tried = costs == np.where(is_pending, least, -1)[:, None].astype("f4")
            own, donors = np.divmod(np.flatnonzero(is_tried), costs.shape[1])
            donated = slots[own] * costs.shape[1] + donors[:, None]
            distances = abs(points[own] - self.points.take(donated))
            pair, k = np.nonzero(distances > 1)
            cells, r = self.examples.take(donated[pair, k]), own[pair]
            sizes = distances[pair, k].clip(max=FAR) * prices[r, k]
            sizes[~draft.permits(rows[r], columns[r, k], cells)] = np.inf
            totals = np.full(costs.shape, np.inf, np.float32)
            totals[own, donors] = np.bincount(pair, sizes, len(own))
            best = totals.argmin(axis=1)
            is_done = np.isfinite(totals[np.arange(len(rows)), best])
            chosen = (donors[pair] == best[r]) & is_done[r]
            r, j = r[chosen], columns[r, k][chosen]
            draft.new[rows[r], j], moves[r, j] = cells[chosen], True
            is_mended |= is_done
            # Where the user's limits rule all of these out, the next cheapest are due.
            least[is_done] = costs[own, donors] = np.inf
            least[least < _BARRED] = costs[least < _BARRED].min(axis=1)
        return is_mended, moves

    def _locate(self, slots: Array, cells: Array) -> Array:
        """Place cells on their slots' scales. NaN agrees with every example."""
        known = np.fmin(np.fmax(cells, self.ends[0, slots]), self.ends[1, slots])
        k = self.knots.searchsorted(slots + 1j * known, "right") - 1
        points = self.heights[k] + self.slopes[k] * (known - self.knots.imag[k])
        return np.where(np.isnan(cells), self.missing[slots], points)

    def _agreeing(self, slots: Array, points: Array) -> Array:
        """Return (rows, width, words): the examples that agree with each cell."""
        places = _STRETCH * slots + np.fmax(points, _ANYWHERE)
        return self.sets.take(self.keys.searchsorted(places, "right") - 1, axis=0)

    def _common(self, slots: Array, points: Array) -> Array:
        """Return (rows, words): the examples that agree with all of a row's cells."""
        # NumPy reduces much faster over the first axis.
        return np.bitwise_and.reduce(self._agreeing(slots.T, points.T))

    def _unpack(self, sets: Array) -> Array:
        return np.unpackbits(sets.view("u1"), axis=-1, count=self.examples.shape[1])


def _describe(
    kind: str, columns: list[int], scales: list[Array], examples: Array, schema: Schema
) -> Rule:
    """Return its line in ``ties_``, given its fields."""
    if kind == "exclusion":
        rules = (
            _exclusion(columns[::way], scales[::way], examples.T[::way], schema)
            for way in (1, -1)
        )
        return min(rules, key=lambda r: (r.kind != "lookup", r.sentence.count(";")))
    if kind == "dummies":
        names = listing([schema.names[j] for j in sorted(columns)], limit=8)
        amount = "Exactly" if examples.any(axis=1).all() else "At most"
        return Rule(kind, sorted(columns), f"{amount} one of {names} is 1.")
    target, *inputs = (
        ("{}" if scale[1].any() else "whether {} is missing").format(schema.names[j])
        for j, scale in zip(columns, scales, strict=True)
    )
    return Rule(kind, columns, f"{target} is nearly fixed by {in_a_list(inputs)}.")


def _exclusion(
    at: list[int], scales: list[Array], cells: Array, schema: Schema
) -> Rule:
    """State a pair's rule from the side of its first column."""
    (own, rows), (other, places) = (np.unique(c, return_inverse=True) for c in cells)
    meets = np.zeros((len(own), len(other)), dtype=bool)
    meets[rows, places] = True
    a, b = (schema.columns[j] for j in at)
    known = meets[np.ix_(~np.isnan(own), ~np.isnan(other))]
    is_lookup = np.all(known.sum(axis=1) == 1) and known.any(axis=0).all()
    if is_lookup and np.all(np.diff(scales[1][1]) > 0):
        return Rule("lookup", at, f"{a.name} determines {b.name}.")
    clauses, either = [], partial(_either, b, scales[1])
    for barred in np.unique(~meets[~meets.all(axis=1)], axis=0):
        where = _either(a, scales[0], own[np.all(meets != barred, axis=1)])
        is_shorter = np.sum(~barred) <= barred.sum()
        then = (
            either(other[~barred]) if is_shorter else f"never {either(other[barred])}"
        )
        clauses.append(f"here {a.name} is {where}, {b.name} is {then}")
    return Rule("exclusion", at, f"W{'; w'.join(clauses)}.")


def _either(column: Column, scale: Array, values: Array) -> str:
    words = []
    for value in values[: _MAX_NAMED + (len(values) == _MAX_NAMED + 1)]:
        if np.isnan(value) or not scale[1].any():
            words.append("missing" if np.isnan(value) else "known")
        elif value and scale[1, 0]:
            words.append("other than 0")
        else:
            (cell,) = column.cells(np.array([value]))
            words.append(f"{cell:g}" if isinstance(cell, float) else repr(cell))
    if len(values) > len(words):
        words.append(f"{len(values) - len(words)} more")
    return in_a_list(words, "or")
