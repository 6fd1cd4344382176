"""Tell which of a row's missing cells add to the model's uncertainty."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from .._display import Gap
from .._table import Table, wrap
from .._typing import Array
from ._details import Details

# The fall in uncertainty that counts, once a cell is known.
_LEAST_FALL = 0.02
# A gap that so many training rows have is worth a word only if it matters.
_USUAL_SHARE = 0.25
_MOST_TRIED = 32


def gaps_of(details: Details, i: int) -> Iterator[Gap]:
    """Yield a row's missing, unseen and wild cells, the most important first."""
    schema, values = details.schema, details.before.values[[i]]
    is_unknown = np.isnan(values) & ~schema.constant & ~schema.pixels
    if details.ties is not None:
        is_unknown &= ~details.ties.structural_gaps(values)
    if not len(columns := np.flatnonzero(is_unknown)):
        return
    row = wrap(wrap(details.table).take(np.array([i])))
    falls, shares = (
        _falls(details, i, row, columns),
        details.training_facts["gap_shares"],
    )
    for k in np.argsort(-falls, kind="stable"):
        j, matters = columns[k], None if np.isnan(falls[k]) else falls[k] >= _LEAST_FALL
        cell = row.cells(j)[0]
        is_usual = pd.isna(cell) and shares is not None and shares[j] >= _USUAL_SHARE
        if matters or not is_usual:
            yield Gap(schema.names[j], schema.categorical[j], cell, matters)


def _falls(details: Details, i: int, row: Table, columns: Array) -> Array:
    """Return the share of the uncertainty that goes with typical values in each gap."""
    typical = details.training_facts["typical"]
    if typical is None or len(columns) > _MOST_TRIED:
        return np.full(len(columns), np.nan)
    trials = np.tile(typical, (len(columns), 1))
    is_tried = columns.repeat(len(typical))[:, None] == np.arange(row.n_columns)
    copies = wrap(row.take(np.zeros(len(trials), dtype=int)))
    tried = details.model.predict(
        details.schema.write(copies, trials, is_tried)
    ).uncertainty
    own, power = details.before.predictions.uncertainty, details.task.measure.power
    # A value that does not suit the row makes it unfamiliar, which is beside the point.
    excess = np.fmax(tried.epistemic**power - own.epistemic[i] ** power, 0)
    known = (tried.total**power - excess).reshape(len(columns), -1).mean(axis=1)
    return (own.total[i] - known ** (1 / power)) / (own.total[i] or np.inf)
