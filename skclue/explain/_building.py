"""Turn what a search found into an `Explanation`."""

from dataclasses import replace

import numpy as np

from .._details import Details
from .._search import Counterfactuals, ExplainedRows
from .._table import Table, quietly, wrap
from .._task import Predictions
from .._typing import Array
from ._card_figures import compute_gap_falls, compute_shares, with_intervals
from ._explanation import Explanation


def build_explanation(
    given: ExplainedRows,
    found: Counterfactuals,
    min_drop: float,
    targets: Array | None = None,
    *,
    for_cards: bool = True,
    sibling: Explanation | None = None,
) -> Explanation:
    """Write new values into a copy of the table, and judge them.

    The model is asked for nothing that ``found`` has. A regressor's row is explained
    only if its interval narrows too, where `ExplainedRows.level` says so. With
    ``for_cards``, the default method on tables also asks a user's model now for all
    that a card shows. Otherwise that waits until it is shown: a network's would double
    the time of a search. A ``sibling`` explains the same rows, and lends what it knows
    of their gaps.
    """
    schema, before, kind, rules = given.schema, given.before, given.kind, given.rules
    changed = given.changed_in(found.values)
    written = wrap(schema.write(given.table, found.values, changed))
    values = _as_written(given, written, changed)
    changed &= values != before.values
    found = given.answered(found)
    predictions, intervals = found.predictions, found.intervals
    assert predictions is not None

    old, new = before.uncertainty(kind), getattr(predictions.uncertainty, kind)
    moved = changed.any(axis=1)
    explained = moved & (new < old) & (new <= (1 - min_drop) * old)
    explained &= given.narrowed_by(found)
    if targets is not None:
        decisions = given.task.to_decisions(predictions.prediction)
        explained &= targets[np.arange(len(targets)), decisions]
    if rules is not None and not explained.all():
        # The default method explains a row, or else leaves it alone.
        changed &= explained[:, None]
        values = np.where(changed, values, before.values)
        predictions = Predictions.combine(
            lambda own, other: np.where(explained, own.T, other.T).T,
            predictions,
            before.predictions,
        )
        if intervals is not None and before.intervals is not None:
            intervals = np.where(explained[:, None], intervals, before.intervals)
        if np.any(moved & ~explained):
            written = wrap(schema.write(given.table, found.values, changed))

    follows = found.follows & changed
    needs_ties = follows.any() or np.isnan(values).any() or given.guessed is not None
    after = before.moved_to(predictions, values, given.references)
    details = Details(
        kind=kind,
        schema=schema,
        task=given.task,
        is_sparse=rules is not None,
        is_confirmed=given.is_confirmed,
        labels=given.labels,
        table=given.table.edit({}),
        training_facts=given.training_facts,
        before=before.without_members(),
        after=replace(after, intervals=intervals).without_members(),
        status=np.where(explained, "explained", "no_improvement"),
        changed=changed,
        follows=follows,
        level_shares=_level_shares(given, predictions),
        ties=rules.ties if rules is not None and needs_ties else None,
        shares=None
        if found.shares is None
        else np.where(changed, found.shares, np.nan),
        gap_falls=None if sibling is None else sibling._details.gap_falls,
        interval_level=given.level,
        guessed=given.guessed,
    )
    is_due = for_cards and details.is_sparse
    is_due &= schema.image_shape is None and not given.model.is_network
    # The user's functions may not pickle, so they are asked now or never.
    if details.shares is None and rules is not None and (is_due or rules.derived):
        ties = rules.ties_for(given.table, before.values)
        details = replace(details, shares=compute_shares(given.model, details, ties))
    if is_due:
        if details.gap_falls is None:
            falls = compute_gap_falls(given.model, details, is_thinned=True)
            details = replace(details, gap_falls=falls)
        details = with_intervals(given.model, details)

    encoded = schema.encode(np.concatenate([before.values, values]))
    return Explanation(
        counterfactuals=written.native,
        support=_support(given, predictions),
        delta=np.nan_to_num(encoded[len(values) :] - encoded[: len(values)]),
        delta_names=given.delta_names,
        paths=found.paths,
        sides=None,
        _details=details,
        _model=given.model.detached(),
    )


def _as_written(given: ExplainedRows, written: Table, changed: Array) -> Array:
    """Read the new cells back. What the user gets counts, and a dtype may round it."""
    values = given.values.copy()
    with quietly():
        for j in np.flatnonzero(changed.any(axis=0)).tolist():
            values[:, j] = given.schema.columns[j].read(written.cells(j))[0]
    return values


def _support(given: ExplainedRows, after: Predictions) -> Array:
    confirms = after.per_member < given.before.predictions.per_member
    if not confirms.size:
        return np.full(len(confirms), np.nan)
    return np.average(confirms, axis=1, weights=given.model.member_weights)


def _level_shares(given: ExplainedRows, after: Predictions) -> Array:
    """Return how much of each drop a lower prediction would usually bring."""
    if given.trend is None or given.is_relative:
        return np.zeros(given.table.n_rows)
    sides = given.before.predictions, after
    raw = np.array([given.task.to_raw(side.output) for side in sides])
    usual = given.trend.log(raw)
    old, new = (getattr(side.uncertainty, given.kind) for side in sides)
    with np.errstate(all="ignore"):
        shares = (usual[0] - usual[1]) / np.log(old / new)
    is_lower = (new < old) & (after.prediction < given.before.prediction)
    return np.where(is_lower, shares, 0)
