"""Tell which of a row's unknown cells are part of the model's doubt."""

import numpy as np

from .._display import Gap
from .._table import wrap
from ._details import Details

# The fall in uncertainty that counts, once a cell is known.
_LEAST_FALL = 0.05
_MOST_TRIED = 32


def gaps_of(details: Details, i: int) -> list[Gap]:
    """List a row's missing, unseen and wild cells, trying typical values in each."""
    schema, values = details.schema, details.before.values[i]
    columns = np.flatnonzero(np.isnan(values) & ~schema.constant & ~schema.pixels)
    typical, falls = details.training_facts["typical"], np.full(len(columns), np.nan)
    table = wrap(details.table)
    if typical is not None and 0 < len(columns) <= _MOST_TRIED:
        is_tried = columns.repeat(len(typical))[:, None] == np.arange(len(values))
        trials = np.tile(typical, (len(columns), 1))
        copies = wrap(table.take(np.full(len(trials), i)))
        outcome = details.model.predict(schema.write(copies, trials, is_tried))
        known = outcome.uncertainty.total.reshape(len(columns), -1)
        # The median, since a value that does not suit the row makes it unfamiliar.
        own = details.before.outcome.uncertainty.total[i]
        falls = (own - np.median(known, axis=1)) / (own or np.inf)
    row = wrap(table.take(np.array([i])))
    return [
        Gap(
            schema.names[j],
            schema.categorical[j],
            row.cells(j)[0],
            None if np.isnan(fall) else fall >= _LEAST_FALL,
        )
        for fall, j in sorted(zip(falls.tolist(), columns, strict=True), reverse=True)
    ]
