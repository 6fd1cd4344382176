"""Choose rules for the held-out rows that are like a row, and like its counterfactual.

The two rules differ in the main changed column, and share their *context*: conditions
on up to two other columns. They are chosen so that the model says of their rows what it
says of the row, before and after that change. Nothing here looks at the targets.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._details import Details
from .._evidence import Clusters
from .._models import HeldOutRows, Model
from .._table import Condition, as_frame, level_conditions, wrap
from .._task import Predictions
from .._typing import Array
from .._wording import format_exactly, one_line

MIN_ROWS = 30
_MAX_CONTEXT = 2
#: A number is cut into bins at a round value between each two of these quantiles.
_QUANTILES = np.array([0.01, *np.arange(0.025, 1, 0.05), 0.99])
#: How far the main column's ranges may reach from its two values, in shares of rows.
_REACHES = 0.06, 0.12, 0.25, 1.0
#: A group costs the squared miss of its mean prediction, and these times the variance
#: of its predictions and over its size. Each condition of the context costs too.
_SPREAD_COST, _SIZE_COST, _CONDITION_COST = 0.5, 0.4, 0.003
#: A group whose mean prediction misses the row's by more is not like the row.
_MAX_MISS = 0.25
#: These bound the time for long and for wide tables.
_MAX_MEMBERS, _MAX_COLUMNS, _N_PROBES = 2000, 30, 100
_WORDS = {">": "above", "<=": "at most", "==": "="}


class Clause(NamedTuple):
    """What a rule asks of one column."""

    conditions: list[Condition]
    words: str


class Pair(NamedTuple):
    """The main column's clause before and after, and those that both rules have."""

    mains: list[Clause]
    context: list[Clause]


def choose_rules(
    details: Details, mains: Array, rows: HeldOutRows, model: Model
) -> Iterator[Pair | None]:
    """Yield each row's rules, if it has any, given its main changed column."""
    schema, table = details.schema, wrap(details.table)
    values = schema.read(rows.table)
    is_usable = details.is_shown & ~schema.constant
    is_usable[list(rows.clusters.unread)] = False
    columns = {
        j: _Column(j, cells, schema.categorical[j] or rows.table.has_category_dtype(j))
        for j, (_, cells) in enumerate(as_frame(rows.table).items())
        if is_usable[j]
    }
    telling = _most_telling(list(columns.values()), rows.predictions)
    context = _Context(_with_effect(telling, details, values, rows, model))

    final = wrap(schema.write(table, details.after.values, details.changed))
    frames = as_frame(table), as_frame(final)
    own = np.full((table.n_rows, 2, table.n_columns), np.nan)
    for j in {*mains.tolist(), *context.positions.tolist()} & columns.keys():
        own[..., j] = np.transpose([columns[j].read(f.iloc[:, j]) for f in frames])
    own_bins = context.bins(own)

    if (clusters := rows.clusters).groups is None:  # Its copies depend on the targets.
        clusters = Clusters.of(rows.table, unread=clusters.unread)
    ends = details.before.predictions, _after_main(details, mains, model)
    for i, j in enumerate(mains.tolist()):
        if (main := columns.get(j)) is None:
            yield None
            continue
        misses, options = _misses(details, i, ends, rows.predictions), []
        runs = context.runs_around(own_bins[i], j)
        for sides in dict.fromkeys(main.sides(*own[i, :, j])):
            members = [np.flatnonzero(side.holds(main.values)) for side in sides]
            if found := context.narrow(members, misses, clusters.labels, runs):
                options.append((*found, sides))
        if not options:
            yield None
            continue
        _, shared, sides = min(options, key=lambda option: option[0])
        yield Pair(
            [main.write(side, own[i, :, j]) for side in sides],
            [columns[span.j].write(span, own[i, :, span.j]) for span in shared],
        )


def _said(found: Predictions) -> Array:
    """Return (rows, outputs): the probabilities, or the standard deviation."""
    return found.output if found.output.ndim == 2 else found.uncertainty.total[:, None]


def _misses(
    details: Details, i: int, ends: tuple[Predictions, Predictions], found: Predictions
) -> Array:
    """Return (sides, held-out rows): how far each is from what is said of a row."""
    own, said = np.array([_said(end)[i] for end in ends]), _said(found)
    if details.task.classes is None:
        # To go from no doubt to the row's own is like going from 0 to 50%.
        return (said[:, 0] - own) / (2 * own[0, 0] or 1)
    (k,) = details.task.to_decisions(details.after.prediction[[i]])
    return said[:, k] - own[:, [k]]


def _after_main(details: Details, mains: Array, model: Model) -> Predictions:
    """Ask about the rows with only their main change, and the cells that follow it."""
    old, final = details.before.values, details.after.values
    is_main = mains[:, None] == np.arange(old.shape[1])
    has_others = np.any(details.changed & ~details.follows & ~is_main, axis=1)
    if not has_others.any():
        return details.after.predictions
    new = np.where(is_main, final, old)
    if (ties := details.ties) is not None:
        ties.repair(ties.draft(old, new, details.follows, np.arange(len(old))))
    new = np.where(has_others[:, None], new, final)
    where = details.changed & (new != old)
    return model.predict(details.schema.write(wrap(details.table), new, where))


class _Range(NamedTuple):
    """The values of a column above ``low`` and up to ``high``; its gaps, if NaN."""

    j: int
    low: float
    high: float

    def holds(self, values: Array) -> Array:
        return (self.low < values) & (values <= self.high)


class _Column:
    """A held-out column as a query sees it, in which slips and new levels are no gaps.

    Its *bins* are numbered from 0, and the gaps have the last.
    """

    def __init__(self, j: int, cells: pd.Series, is_label: bool) -> None:
        self.j, self.cells = j, cells
        #: Those with enough rows, or None for numbers. A level's value is its position.
        self.levels: list[Condition] | None = None
        if is_label:
            n_common = np.sum(cells.value_counts() >= MIN_ROWS)
            self.levels = level_conditions(cells)[:n_common]
        self.values = self.read(cells)

    def read(self, cells: pd.Series) -> Array:
        """Return the values of any rows: NaN for a gap, and -1 for a rare level."""
        if self.levels is None:
            plain = cells if cells.dtype.kind in "iuf" else cells.astype(object)
            return plain.to_numpy(float, na_value=np.nan)
        as_text = any(level.as_text for level in self.levels)
        known = pd.Index([level.value for level in self.levels], dtype=object)
        found = known.get_indexer((cells.astype(str) if as_text else cells).astype("O"))
        return np.where(cells.isna(), np.nan, found)

    @cached_property
    def _sorted(self) -> Array:
        return np.sort(self.values[~np.isnan(self.values)])

    @cached_property
    def edges(self) -> Array:
        """The ends of the bins. Of levels, the first holds all the rare ones."""
        if self.levels is not None:
            cuts = np.arange(len(self.levels)) - 0.5
        elif len(cuts := np.unique(self._sorted)[:-1]) > len(_QUANTILES):
            ends = np.quantile(self._sorted, _QUANTILES, method="lower")
            cuts = np.unique(list(map(_roundest, ends, ends[1:])))
        return np.array([-np.inf, *cuts, np.inf])

    def bins(self, values: Array) -> Array:
        return self.edges[1:].searchsorted(values)

    def runs(self) -> Array:
        """Return (2, runs): the first and the last bin of all that a clause can ask."""
        gaps = len(self.edges) - 1
        if self.levels is not None:
            return np.tile(np.arange(1, gaps + 1), (2, 1))
        return np.column_stack([np.triu_indices(gaps), [gaps, gaps]])

    def range_of(self, first: int, last: int) -> _Range:
        if first == len(self.edges) - 1:
            return _Range(self.j, np.nan, np.nan)
        return _Range(self.j, self.edges[first], self.edges[last + 1])

    def sides(self, old: float, new: float) -> Iterator[tuple[_Range, ...]]:
        """Yield two ranges that hold the two values of a change, and do not meet."""
        low, high = ends = np.sort([old, new])
        if not low < high:
            return
        if self.levels is not None:
            if low >= 0:
                yield tuple(_Range(self.j, k - 0.5, k + 0.5) for k in (old, new))
            return
        cut = _roundest(low + (high - low) / 4, high - (high - low) / 4)
        edges = np.union1d(self.edges, cut)
        ranks = self._sorted.searchsorted(edges, "right") / max(len(self._sorted), 1)
        middles, at_cut = (ranks[1:] + ranks[:-1]) / 2, edges.searchsorted(cut)
        distances = abs(middles - middles[edges[1:].searchsorted(ends), None])
        distances[0, at_cut:] = distances[1, :at_cut] = np.inf
        for reach in _REACHES:
            near = (np.flatnonzero(side <= reach) for side in distances)
            found = tuple(_Range(self.j, edges[n[0]], edges[n[-1] + 1]) for n in near)
            yield found if old < new else found[::-1]

    def write(self, span: _Range, own: Array) -> Clause:
        """State a range, given the row's ``own`` value and its counterfactual's."""
        name, label = self.cells.name, one_line(self.cells.name)
        if math.isnan(span.low):
            return Clause([Condition(name, "isna")], f"{label} missing")
        if self.levels is not None:
            level = self.levels[math.ceil(span.low)]
            return Clause([level], f"{label} = {one_line(level.value)}")
        conditions = [
            Condition(name, test, int(x) if x.is_integer() and abs(x) < 1e15 else x)
            for test, x in self._ends(span, own).items()
        ]
        if not conditions:
            return Clause([Condition(name, "notna")], f"{label} known")
        numbers = " to ".join(format_exactly(c.value) for c in conditions)
        link = "of" if len(conditions) == 2 else _WORDS[conditions[0].test]
        return Clause(conditions, f"{label} {link} {numbers}")

    def _ends(self, span: _Range, own: Array) -> dict[str, float]:
        """Return the roundest tests that part the cells, and ``own``, in that way."""
        values = np.sort(np.append(self._sorted, own), kind="stable")
        start, stop = values.searchsorted([span.low, span.high], "right")
        low, high = values[[start, stop - 1]].tolist()
        if low == high and low.is_integer():
            return {"==": low}
        if stop == len(values):
            return (
                {">": _roundest(values[start - 1], low, self._margin)} if start else {}
            )
        high = _roundest(high, values[stop], self._margin)
        if not start:
            return {"<=": high}
        if (end := _roundest(low, values[start - 1], self._margin)) == high:
            return {"==": end}
        # An end between two cells may be the other rule's too.
        return {">=" if end == low else ">": end, "<=": high}

    @cached_property
    def _margin(self) -> float:
        """How far a query may round a number, which it compares in the cells' type."""
        dtype = getattr(self.cells.dtype, "numpy_dtype", self.cells.dtype)
        if dtype == np.float64 or dtype.kind in "iub":
            return 0.0
        return float(np.finfo(np.float16 if dtype == np.float16 else np.float32).eps)


def _roundest(inside: float, outside: float, margin: float = 0.0) -> float:
    """Return the number of fewest digits from ``inside`` to just short of the other.

    It keeps a relative ``margin`` from both, or is ``inside`` and exact in any type.
    """
    inside, outside = float(inside), float(outside)
    if inside == outside:
        return inside
    fewest = -math.ceil(math.log10(max(abs(inside), abs(outside)))) - 1
    for digits in range(fewest, fewest + 18):
        for x in round(inside / 2 + outside / 2, digits), round(inside, digits):
            is_between = x == inside or min(inside, outside) < x < max(inside, outside)
            is_clear = min(abs(x - inside), abs(x - outside)) >= margin * abs(x)
            if is_between and (is_clear or (x == inside and (4 * x).is_integer())):
                return x
    return inside


def _most_telling(columns: list[_Column], found: Predictions) -> list[_Column]:
    """Keep the columns whose bins explain most of the variance in what is said."""
    outputs = (_said(found) - _said(found).mean(axis=0)).T

    def explained(column: _Column) -> float:
        sizes = np.bincount(bins := column.bins(column.values))
        sums = np.array([np.bincount(bins, output) for output in outputs])
        return np.sum(sums**2 / sizes.clip(min=1))

    return sorted(columns, key=explained, reverse=True)[:_MAX_COLUMNS]


def _with_effect(
    columns: list[_Column],
    details: Details,
    values: Array,
    rows: HeldOutRows,
    model: Model,
) -> list[_Column]:
    """Drop the columns that the model ignores, and that only go with what it reads."""
    if not columns:
        return []
    rng, positions = np.random.default_rng(0), [column.j for column in columns]
    ids, donors = rng.integers(len(values), size=(2, _N_PROBES * len(columns)))
    where = np.repeat(positions, _N_PROBES)[:, None] == np.arange(values.shape[1])
    where &= ~np.isnan(values[donors])
    probes = details.schema.write(rows.table, values[donors], where, rows=ids)
    old, new = _said(rows.predictions)[ids], _said(model.predict(probes))
    is_same = np.isclose(new, old, rtol=1e-6, atol=0).reshape(len(columns), -1)
    return [c for c, same in zip(columns, is_same, strict=True) if not same.all()]


class _Context:
    """The columns that two rules may share, with all their bins numbered in a row."""

    def __init__(self, columns: list[_Column]) -> None:
        self.columns = columns
        self.positions = np.array([column.j for column in columns], int)
        self.starts = np.cumsum([0, *(len(column.edges) for column in columns)])
        runs = [column.runs() for column in columns]
        #: For each run of bins, its column's place among these, and its two ends.
        self.owners = np.repeat(np.arange(len(runs)), [r.shape[1] for r in runs])
        self.firsts, self.lasts = (
            np.hstack([np.empty((2, 0), int), *runs]) + self.starts[self.owners]
        )
        bins = [column.bins(column.values) for column in columns]
        self.held_out = np.ascontiguousarray(np.transpose(bins) + self.starts[:-1])

    def bins(self, values: Array) -> Array:
        """Return the bins of rows that have all the table's columns."""
        found = np.empty((*values.shape[:-1], len(self.columns)), int)
        for k, column in enumerate(self.columns):
            found[..., k] = column.bins(values[..., column.j])
        return found + self.starts[:-1]

    def runs_around(self, bins: Array, main: int) -> Array:
        """Return the runs that hold both a row and its counterfactual.

        So no other changed cell is held at a value that the main change rules out.
        """
        low, high = bins.min(axis=0)[self.owners], bins.max(axis=0)[self.owners]
        fits = (self.firsts <= low) & (high <= self.lasts)
        return np.flatnonzero(fits & (self.positions[self.owners] != main))

    def narrow(
        self, members: list[Array], misses: Array, labels: Array, runs: Array
    ) -> tuple[float, list[_Range]] | None:
        """Give two groups the best conditions, in turn. Return their cost, and those.

        There is no answer if they are too few, or no fair account of the change.
        """
        members = [some[:: len(some) // _MAX_MEMBERS + 1] for some in members]
        chosen: list[_Range] = []
        while True:
            terms = [_terms(misses[s, m], labels[m]) for s, m in enumerate(members)]
            sums = np.array([side.sum(axis=1) for side in terms])
            if (cost := float(_cost(sums))) == np.inf:
                return None
            if len(chosen) == _MAX_CONTEXT or not len(runs):
                break
            costs = _cost(np.array([*map(self._sums, members, terms, [runs, runs])]))
            if costs.min() + _CONDITION_COST >= cost:
                break
            run = runs[costs.argmin()]
            k, first, last = self.owners[run], self.firsts[run], self.lasts[run]
            start, bins = self.starts[k], self.held_out[:, k]
            chosen.append(self.columns[k].range_of(first - start, last - start))
            members = [m[(first <= bins[m]) & (bins[m] <= last)] for m in members]
            runs = runs[self.owners[runs] != k]
        # Other columns go with the main one, and may even turn its effect around.
        (old, new), effect = sums[:, 1] / sums[:, 0], misses[0, 0] - misses[1, 0]
        if abs(old) > _MAX_MISS or (new - old + effect) * effect <= 0:
            return None
        return cost + _CONDITION_COST * len(chosen), chosen

    def _sums(self, members: Array, terms: Array, runs: Array) -> Array:
        """Add up the members' terms within each run."""
        bins, width = self.held_out[members].ravel() + 1, len(self.columns)
        size = self.starts[-1] + 1
        sums = np.cumsum([np.bincount(bins, t.repeat(width), size) for t in terms], 1)
        return sums[:, self.lasts[runs] + 1] - sums[:, self.firsts[runs]]


def _terms(misses: Array, labels: Array) -> Array:
    """Return each row's weight, and that times its miss and its squared miss.

    A cluster weighs 1, so the weights of any of the rows add up to no more than the
    number of their clusters.
    """
    weights = 1 / np.bincount(labels)[labels]
    return np.array([weights, weights * misses, weights * misses**2])


def _cost(sums: Array) -> Array:
    """Judge two groups by the (sides, terms, ...) sums of their `_terms`."""
    sizes = sums[:, 0].clip(min=1)
    bias = (sums[:, 1] / sizes) ** 2
    costs = bias + _SPREAD_COST * (sums[:, 2] / sizes - bias) + _SIZE_COST / sizes
    return np.where(sizes.min(axis=0) > MIN_ROWS - 1e-6, costs.sum(axis=0), np.inf)
