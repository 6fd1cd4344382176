"""What a card needs of the model beside its predictions: shares, intervals and gaps."""

from dataclasses import replace

import numpy as np

from .._details import Details
from .._models import Model, nearest_level
from .._shapley import (
    MAX_EXACT_PLAYERS,
    Coalitions,
    all_coalitions,
    sampled_coalitions,
    shapley_values,
)
from .._table import Ties, quietly, wrap
from .._task import Regression
from .._typing import Array

_MAX_CELLS = 2**21
_MOST_GAPS = 32
#: By the most gaps that a row has, which of the 8 typical values are tried in each.
_THINNED = {_MOST_GAPS: [1, 6], 8: [0, 2, 5, 7], 4: list(range(8))}


def compute_shares(model: Model, details: Details, ties: Ties | None) -> Array:
    """Divide each row's drop among its changes, as in `Counterfactuals.shares`."""
    table, has_dropped = wrap(details.table), (details.drop > 0)[:, None]
    changed, follows, kind = details.changed, details.follows, details.kind
    players = changed & ~follows & has_dropped
    playing = np.flatnonzero(players.any(axis=1))
    before, after = details.before.uncertainty(kind), details.after.uncertainty(kind)

    def uncertainty_with(games: Array, made: Array) -> Array:
        """Make some of each row's changes, with their followers, and ask the model."""
        # The empty and the full coalition are the row and its counterfactual.
        first, last = (ends[playing[games], None] for ends in (before, after))
        if not (n_between := made.shape[1] - 2):
            return np.hstack([first, last])
        row_ids, made = playing[games].repeat(n_between), np.concatenate(made[:, 1:-1])
        old, final = details.before.values[row_ids], details.after.values[row_ids]
        new = np.where(made, final, old)
        if ties is not None:
            ties.repair(ties.draft(old, new, follows[row_ids], row_ids))
        where = changed[row_ids] & (new != old)
        candidates = details.schema.write(table, new, where, rows=row_ids)
        between = getattr(model.predict(candidates).uncertainty, kind)
        return np.hstack([first, between.reshape(len(games), -1), last])

    effects, _ = shapley_values(
        uncertainty_with,
        players[playing],
        _coalitions,
        batch_size=_MAX_CELLS // table.n_columns,
    )
    shares = np.zeros(changed.shape)
    shares[playing] += effects / effects.sum(axis=1, keepdims=True)
    return np.where(changed & has_dropped, shares, np.nan)


def _coalitions(n_players: int) -> Coalitions:
    """Enumerate a small game, and sample about as many coalitions of a large one."""
    if n_players <= MAX_EXACT_PLAYERS:
        return all_coalitions(n_players)
    rng = np.random.default_rng(0)
    n_pairs = max(1, 2**MAX_EXACT_PLAYERS // (2 * n_players))
    return sampled_coalitions(
        np.array([rng.permutation(n_players) for _ in range(n_pairs)])
    )


def with_intervals(model: Model, details: Details) -> Details:
    """Add a regressor's intervals, before and after in one call, unless it has them."""
    if not isinstance(details.task, Regression) or details.interval_level is not None:
        return details
    level, n_rows = nearest_level(model.interval_levels), len(details.labels)
    moved, ends = np.flatnonzero(details.changed.any(axis=1)), np.empty((0, 2))
    if n_rows:
        rows = np.concatenate([np.arange(n_rows), moved])
        where = details.changed[rows]
        where[:n_rows] = False
        table, values = wrap(details.table), details.after.values[rows]
        with quietly():
            both = details.schema.write(table, values, where, rows=rows)
            known = np.append(details.before.output, details.after.output[moved])
            ends = model.intervals(both, level, known)
    old, new = ends[:n_rows], ends[:n_rows].copy()
    new[moved] = ends[n_rows:]
    return replace(
        details,
        before=replace(details.before, intervals=old),
        after=replace(details.after, intervals=new),
        interval_level=level,
    )


def compute_gap_falls(model: Model, details: Details, *, is_thinned: bool) -> Array:
    """Return `Details.gap_falls`, by putting typical values in each gap in turn.

    With ``is_thinned``, a row with many gaps tries fewer values in each.
    """
    gaps, typical = details.gaps, details.training_facts["typical"]
    falls, n_gaps = np.full(gaps.shape, np.nan), gaps.sum(axis=1)
    rows, columns = np.nonzero(gaps & (n_gaps <= _MOST_GAPS)[:, None])
    if typical is None or not len(rows):
        return falls
    is_tried = np.ones((len(rows), len(typical)), dtype=bool)
    if is_thinned:
        for most, kept in _THINNED.items():
            is_tried[n_gaps[rows] <= most] = np.isin(range(len(typical)), kept)
    gap_ids, value_ids = np.nonzero(is_tried)

    table, power = wrap(details.table), details.task.measure.power
    own, known = details.before.predictions.uncertainty, np.empty(len(gap_ids))
    size = max(1, _MAX_CELLS // table.n_columns)
    for start in range(0, len(gap_ids), size):
        chunk = slice(start, start + size)
        i, j = rows[gap_ids[chunk]], columns[gap_ids[chunk]]
        where = j[:, None] == np.arange(table.n_columns)
        with quietly():
            trials = details.schema.write(
                table, typical[value_ids[chunk]], where, rows=i
            )
            tried = model.predict(trials).uncertainty
        # A value that does not suit the row makes it unfamiliar, which is no matter.
        excess = np.fmax(tried.epistemic**power - own.epistemic[i] ** power, 0)
        known[chunk] = tried.total**power - excess
    left = (np.bincount(gap_ids, known) / is_tried.sum(axis=1)) ** (1 / power)
    total = own.total[rows]
    falls[rows, columns] = (total - left) / np.where(total == 0, np.inf, total)
    return falls
