"""Check and repair many dependences at once, through a bitmap index of their examples.

A *slot* is one column of one dependence. The examples that agree with a cell are a
range of those sorted by that slot, so two look-ups give them as a set of bits. A row
keeps a dependence if the sets of its cells have an example in common.
"""

from collections.abc import Sequence

import numpy as np

from ..._typing import Array
from ._dependence import FAR, Dependence
from ._interface import Draft

# Places on the scales. Each slot has a stretch of its own in one sorted array.
_MISSING, _STRETCH = -1e9, 2.0**32
# Examples are placed to this share of the tolerance, which keeps the index small.
_RESOLUTION = 1 / 8
# The prices of moving a cell. It is dearer a second time, so that ties settle.
_MOVED_AGAIN, _BARRED = 10, 1e6
_MAX_REPAIRS_PER_TIE, _MAX_BITS = 3, 2**21


class DependenceIndex:
    """Some dependences, padded by repetition to the same columns and examples."""

    def __init__(self, ties: Sequence[Dependence]) -> None:
        widths = np.array([len(tie.columns) for tie in ties])
        n_examples = -(-max(len(tie.examples) for tie in ties) // 64) * 64
        places = np.minimum(np.arange(widths.max()), widths[:, None] - 1)
        #: (ties, width), as are the next two.
        self.is_real = np.arange(widths.max()) < widths[:, None]
        self.slots = (widths.cumsum() - widths)[:, None] + places
        self.columns = np.concatenate([tie.columns for tie in ties])[self.slots]
        #: (slots, examples), as is ``points``.
        self.examples = np.array(
            [np.resize(cells, n_examples) for tie in ties for cells in tie.examples.T]
        )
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
        keys, at = np.unique(self.points + _STRETCH * slots, return_inverse=True)
        bits, each = np.zeros((len(keys) + 1, n_examples // 8), "u1"), range(n_examples)
        byte, bit = np.divmod(each, 8)
        np.bitwise_or.at(bits, (at + 1, byte), (128 >> bit).astype("u1"))
        # Two of these differ in just the examples whose keys lie between them.
        self.keys, self.prefixes = keys, np.bitwise_xor.accumulate(bits.view("u8"))

    def repair(self, draft: Draft) -> Array:
        """Mend each row's ties one by one, and mark (rows, ties) those left broken."""
        reads = np.zeros((draft.new.shape[1], len(self.slots)), np.float32)
        reads[self.columns.T, range(len(self.slots))] = 1
        is_due = draft.changed() @ reads > 0
        is_broken, n_repairs = np.zeros_like(is_due), np.zeros(is_due.shape, int)
        size = _MAX_BITS // (self.slots.shape[1] * self.examples.shape[1]) + 1
        while len((due := is_due.nonzero())[0]):
            rows, ties = (positions[: 8 * size] for positions in due)
            at, slots = (rows[:, None], self.columns[ties]), self.slots[ties]
            points = self._locate(slots, draft.new[at])
            agreeing = self._agreeing(slots, points)
            is_due[rows, ties] = is_broken[rows, ties] = fails = ~_common(agreeing).any(
                1
            )
            # One at a time for each row, since a repair may mend or break the others.
            first = np.flatnonzero(fails)
            first = first[np.diff(rows[first], prepend=-1) > 0][:size]
            if not len(first):
                continue
            rows, ties = rows[first], ties[first]
            n_repairs[rows, ties] += 1
            may_move = n_repairs[rows, ties] <= _MAX_REPAIRS_PER_TIE
            is_mended, moves = self._mend(
                draft, rows, ties, points[first], agreeing[first], may_move
            )
            is_due[rows] |= np.any(reads[self.columns[ties]] * moves[..., None], axis=1)
            is_due[rows, ties], is_broken[rows, ties] = False, ~is_mended
            is_due[rows[~is_mended & draft.gives_up]] = False
        return is_broken

    def structural_gaps(self, values: Array) -> Array:
        """Mark the missing cells for which the row's known cells allow no value."""
        found, is_missing = np.zeros(values.shape, bool), np.isnan(values)
        for slots, columns in zip(self.slots, self.columns, strict=True):
            if np.any(self.missing[slots] == _MISSING):
                points = self._locate(slots, values[:, columns])
                points[is_missing[:, columns]] = np.nan
                agree = _unpack(_common(self._agreeing(slots, points))).view(bool)
                has_value = agree @ ~np.isnan(self.examples[slots]).T
                found[:, columns] |= ~has_value & agree.any(axis=1, keepdims=True)
        return found & is_missing

    def _mend(
        self,
        draft: Draft,
        rows: Array,
        ties: Array,
        points: Array,
        agreeing: Array,
        may_move: Array,
    ) -> tuple[Array, Array]:
        """Copy cells from the example that needs the fewest, and smallest, changes.

        Returns a mask of the rows that are mended, and one of the slots that moved.
        """
        slots, columns = self.slots[ties], self.columns[ties]
        at = rows[:, None], columns
        has_moved = (points != self._locate(slots, draft.old[at])) & ~np.isnan(points)
        # A row that broke the tie to begin with may stay as it was.
        is_mended, moves = ~has_moved.any(axis=1), np.zeros(slots.shape, bool)
        prices = np.where(has_moved, _MOVED_AGAIN, 1) * self.is_real[ties]
        prices = np.where(draft.movable[at], prices, _BARRED).astype(np.float32)
        costs = (prices[:, None] @ _unpack(~agreeing).astype(np.float32))[:, 0]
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
            is_done = np.isfinite(totals[range(len(rows)), best])
            chosen = (donors[pair] == best[r]) & is_done[r]
            r, k = r[chosen], k[chosen]
            draft.new[rows[r], columns[r, k]], moves[r, k] = cells[chosen], True
            is_mended[is_done], least[is_done], costs[own, donors] = (
                True,
                np.inf,
                np.inf,
            )
            # Where the user's limits rule all of these out, the next cheapest are due.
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
        is_any = np.isnan(points)
        centres = _STRETCH * slots + np.where(is_any, 0, points)
        radii = np.where(is_any, _STRETCH / 2, 1)
        first = self.keys.searchsorted(centres - radii)
        last = self.keys.searchsorted(centres + radii, "right")
        return self.prefixes.take(first, 0) ^ self.prefixes.take(last, 0)


def _common(sets: Array) -> Array:
    return np.bitwise_and.reduce(sets, axis=1)


def _unpack(sets: Array) -> Array:
    return np.unpackbits(sets.view("u1"), axis=-1)
