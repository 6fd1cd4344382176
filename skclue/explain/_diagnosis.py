"""Give each row one cause of its uncertainty, and the columns that it rests on.

A cause must hold up as a change must: the witnesses, which are small models of other
samples of the rows, must confirm it. Every test takes one cell out of a row, and asks
them what that does to its remoteness, its uncertainty, its log-odds or its noise.

`_diagnose` lists the causes, in order. Their words are ``CAUSES``, in ``_display``.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._details import Details
from .._search import Witnesses, confirms
from .._task import Classification
from .._typing import Array, State

_N_DRAWS, _MOST_COLUMNS, _BLOCK_ROWS = 32, 32, 128
# Ratios of odds: a call within the first is close, and beyond the second it is settled.
_CLOSE, _SETTLED = np.log(1.5), np.log(3)
# The ratios of odds that one column, and that a strong side, must bring.
_LEAST_EVIDENCE, _STRONG_EVIDENCE = np.log(1.25), np.log(2.5)
# The ratio by which a column must raise the noise.
_LEAST_NOISE = np.log(1.1)
# Of the uncertainty, the share that one cell must remove, and all of a row's gaps.
_LEAST_FALL, _GREAT_FALL = 0.02, 0.08
# The ratio of distances by which a row must be beyond nearly all the training rows.
_FAR = np.log(1.5)
# Of the training rows, by the model's own epistemic uncertainty.
_UNFAMILIAR_PERCENTILE = 95


class Finding(NamedTuple):
    """The mask of the rows that have some cause, and each cell's part in it."""

    applies: Array
    rests_on: Array


def diagnose(details: Details, witnesses: Witnesses | None) -> State:
    """Return each row's ``cause``, and two matrices with an entry for each cell.

    ``rests_on`` is positive for the cause's columns. ``evidence`` has the log-odds that
    a cell adds for the predicted class against the runner-up, or 0 if it may be noise.
    ``commoner`` is the position of the one that is far commoner, or else -1.
    """
    n_rows, zeros = len(details.labels), np.zeros(details.changed.shape)
    if witnesses is None or not n_rows:
        cause = np.where(_model_finds_unfamiliar(details), "unfamiliar", "none")
        return {"cause": cause, "rests_on": zeros, "evidence": zeros}
    blocks = np.split(np.arange(n_rows), range(_BLOCK_ROWS, n_rows, _BLOCK_ROWS))
    # An absurd cell overflows a distance, which only makes its row unfamiliar.
    with np.errstate(over="ignore", invalid="ignore"):
        found = [_diagnose(details.take(rows), witnesses) for rows in blocks]
    return {key: np.concatenate([each[key] for each in found]) for key in found[0]}


def _diagnose(details: Details, witnesses: Witnesses) -> State:
    """Give each row the first cause that applies."""
    task, before = details.task, details.before
    is_unsure = before.percentiles["total"][:, 0] > 50
    if isinstance(task, Classification):
        scores = np.sort(task.scores(task.to_raw(before.output)))[:, -2:]
        is_unsure |= np.ptp(scores, axis=1) < _CLOSE
        is_unsure &= len(task.classes) > 1
        own, sides = _class_causes(details, witnesses, task)
    else:
        own, sides = _noise(details, witnesses), {"evidence": 0.0 * details.changed}
    remote = _remote_cells(details, witnesses)
    falls = _falls(details, witnesses, is_unsure)
    causes = {
        # An unfamiliar row is worth a warning even if the model is sure of it.
        "unfamiliar": Finding(remote.sum(axis=1) > 0, remote),
        "missing": Finding(falls.sum(axis=1) >= _GREAT_FALL, falls),
        **{k: Finding(is_unsure & applies, on) for k, (applies, on) in own.items()},
    }
    applies, columns = zip(*causes.values(), strict=True)
    return sides | {
        "cause": np.select(applies, list(causes), "none"),
        "rests_on": np.select([mask[:, None] for mask in applies], columns),
    }


def _class_causes(
    details: Details, witnesses: Witnesses, task: Classification
) -> tuple[dict[str, Finding], State]:
    """Weigh the evidence for each row's class against that for the runner-up."""
    leading = details.leading_classes
    evidence = _effects(details, witnesses, lambda raw: _margins(raw, leading))
    evidence *= abs(evidence) >= _LEAST_EVIDENCE
    own, usual = (
        task.scores(witnesses.log_proba(values))
        for values in (_readable(details, witnesses), witnesses.examples.values)
    )
    margin = _margins(own, leading).mean(axis=1)
    is_open = (_doubt_ratios(details, witnesses) > 1) | (abs(margin) < _CLOSE)

    # How common a class is adds to the cells that speak for it, if there are any.
    prior = -np.diff(usual.mean(axis=(0, 1))[leading[:, [0, -1]]])[:, 0]
    pro, con = (np.sum((sign * evidence).clip(min=0), axis=1) for sign in (1, -1))
    pro, con = (
        (pro > 0) * (pro + prior.clip(min=0)),
        (con > 0) * (con - prior.clip(max=0)),
    )
    is_conflict = np.minimum(pro, con) >= _STRONG_EVIDENCE
    is_settled = (abs(margin) > _SETTLED) & (np.where(margin > 0, pro, con) > 0)
    shares = np.exp(witnesses.examples.outputs.raw).mean(axis=0)[leading]
    commoner = leading[np.arange(len(leading)), shares.argmax(axis=1)]
    commoner[np.ptp(np.log(shares), axis=1) < _CLOSE] = -1
    return {
        "conflict": Finding(is_open & is_conflict, abs(evidence)),
        "weak_evidence": Finding(is_open & ~is_settled, 0 * evidence),
    }, {"evidence": evidence, "commoner": commoner}


def _noise(details: Details, witnesses: Witnesses) -> dict[str, Finding]:
    """Find the cells with which a regressor's target scatters more than usual."""
    effects = _effects(details, witnesses, lambda raw: raw[..., 0])
    effects *= effects >= _LEAST_NOISE
    is_wide = _doubt_ratios(details, witnesses) >= np.exp(_LEAST_NOISE)
    return {"noise": Finding(is_wide & effects.any(axis=1), effects)}


def _doubt_ratios(details: Details, witnesses: Witnesses) -> Array:
    """Return the witnesses' uncertainty about each row, over their usual one."""
    own = witnesses.uncertainty(details.task, _readable(details, witnesses)[:, None])
    return own.mean(axis=1) / witnesses.usual_uncertainty(details.task)


def _readable(details: Details, witnesses: Witnesses) -> Array:
    """Put a usual cell in each gap of a column that the witnesses always knew."""
    values, examples = details.known_values.copy(), witnesses.examples
    is_new = np.isnan(values) & ~np.isnan(examples.values).any(axis=0)
    for j in np.flatnonzero(is_new.any(axis=0) & witnesses.matters).tolist():
        values[is_new[:, j], j] = examples.quantiles(j, 1)
    return values


def _margins(scores: Array, leading: Array) -> Array:
    """Take the runner-up's scores, in (rows, witnesses, classes), from the leader's."""
    rows = np.arange(len(leading))
    return scores[rows, :, leading[:, 0]] - scores[rows, :, leading[:, -1]]


def _effects(
    details: Details, witnesses: Witnesses, figure: Callable[[Array], Array]
) -> Array:
    """Return what each cell adds to a figure, beside a usual cell; 0 if unconfirmed.

    The figure is linear in the witnesses' raw predictions.
    """
    values, importances = _readable(details, witnesses), witnesses.importances
    own, effects = witnesses.boosters.predict(values), np.zeros(values.shape)
    for j in np.argsort(-importances)[: min(_MOST_COLUMNS, np.sum(importances > 0))]:
        draws = _with_cells(values, j, witnesses.examples.quantiles(j, _N_DRAWS))
        usual = witnesses.boosters.predict(np.concatenate(draws))
        each = figure(own - usual.reshape(-1, _N_DRAWS, *own.shape[1:]).mean(axis=1))
        mean = each.mean(axis=1)
        effects[:, j] = mean * confirms(np.sign(mean)[:, None] * each)
    return effects * ~np.isnan(details.known_values)


def _falls(details: Details, witnesses: Witnesses, is_unsure: Array) -> Array:
    """Return the share of each row's uncertainty that knowing a cell would remove."""
    task, known, claimed = details.task, details.known_values, details.gap_falls
    assert claimed is not None
    # The model must be unsure, and gain too. But one that has never met such a gap may
    # take it for some number, so there the witnesses' doubt will do.
    model_gains = is_unsure[:, None] & ~(claimed < _LEAST_FALL)
    values, falls = _readable(details, witnesses), np.zeros(known.shape)
    is_new = ~np.isnan(values)
    is_open = details.gaps & witnesses.matters & (model_gains | is_new)
    for j in np.flatnonzero(is_open.any(axis=0)).tolist():
        rows, power = np.flatnonzero(is_open[:, j]), task.measure.power
        cells = witnesses.examples.neighbours_cells(known[rows], j, _N_DRAWS)
        draws = _with_cells(values[rows], j, cells)
        whole = witnesses.uncertainty(task, draws).clip(min=1e-12)
        each = witnesses.uncertainty(task, np.concatenate(draws)[:, None]) ** power
        shares = 1 - each.reshape(*cells.shape, -1).mean(axis=1) ** (1 / power) / whole
        is_doubted = whole.mean(axis=1) > witnesses.usual_uncertainty(task)
        holds = confirms(shares - _LEAST_FALL) & (model_gains[rows, j] | is_doubted)
        falls[rows, j] = shares.mean(axis=1) * holds
    return falls


def _remote_cells(details: Details, witnesses: Witnesses) -> Array:
    """Return how much each cell does to make its row unlike the training rows."""
    # A model that knows its own ignorance may be put out by any column.
    counts = witnesses.matters | _model_finds_unfamiliar(details)[:, None]
    values = np.where(counts, details.known_values, np.nan)
    remoteness, sizes = witnesses.remoteness(values), np.zeros(values.shape)
    for i in np.flatnonzero(witnesses.is_unfamiliar(remoteness - _FAR)):
        columns = np.flatnonzero(witnesses.can_be_remote(values[i]))
        without = np.where(columns[:, None] == range(len(counts[i])), np.nan, values[i])
        falls = np.mean(remoteness[i] - witnesses.remoteness(without), axis=1)
        sizes[i, columns] = np.where(falls >= falls.max(initial=0) / 2, falls, 0)
    # A level that training never had, or a slip, is read as a gap.
    assert details.gap_falls is not None
    counts = details.gaps & np.isnan(details.before.values)
    counts &= witnesses.matters | (details.gap_falls >= _GREAT_FALL)
    for j, cells in details.gap_cells.items():
        sizes[counts[:, j] & ~pd.isna(cells), j] = np.inf
    return sizes


def _model_finds_unfamiliar(details: Details) -> Array:
    """Mark the rows whose epistemic uncertainty is both rare and a large part."""
    aleatoric, epistemic = details.additive_parts
    is_rare = details.before.percentiles["epistemic"][:, 0] >= _UNFAMILIAR_PERCENTILE
    # On a class boundary it ranks high even among familiar rows.
    return is_rare & (epistemic > aleatoric / 2)


def _with_cells(values: Array, j: int, cells: Array) -> Array:
    """Return (rows, draws, columns), with some cells in turn in one column."""
    draws = values[:, None].repeat(cells.shape[-1], axis=1)
    draws[..., j] = cells
    return draws
