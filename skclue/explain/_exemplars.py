"""What the sparse search learns of the model from its training rows."""

import warnings

import numpy as np
import torch

from .._models import Model, Variants
from .._search import Examples
from .._table import Schema, Table, as_table
from .._typing import Array, State
from .._uncertainty import KINDS

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 1024, 2048, 2**19
_N_PROBED, _MAX_PROBED_CELLS = 64, 2**21


def collect_exemplars(table: Table, schema: Schema, model: Model) -> State:
    """Keep some distinct training rows, with the model's outputs for them."""
    most = min(max(_MAX_CELLS // table.n_columns, _MIN_ROWS), _MAX_ROWS)
    sample = as_table(table.thin(most))
    values, is_gap = schema.read(sample), sample.missing()
    # Of a column that is not stored, not even the gaps are.
    is_blank = [getattr(column, "empty", False) for column in schema.columns]
    values[:, is_blank] = 0
    encoded = schema.encode(values)
    _, first = np.unique(np.nan_to_num(encoded, nan=np.inf), axis=0, return_index=True)
    found, task = model.predict(sample.take(first)), model.task
    return {
        "rows": encoded[first],
        # As they came, with their gaps and repeats. A wild cell is no gap to the model.
        "sample": np.where(
            np.isnan(values) & ~is_gap, schema.decode(np.nan_to_num(encoded)), values
        ),
        "raw": task.to_raw(found.output),
        **{kind: getattr(found.uncertainty, kind) / task.unit for kind in KINDS},
    }


def idle_columns(
    model: Model, table: Table, values: Array, examples: Examples, device: torch.device
) -> list[int]:
    """Return the columns in which other cells change nothing that the model says."""
    rows = Variants(model, examples.schema, table, values, device)
    if rows.needs_no_table or _N_PROBED * table.n_columns**2 > _MAX_PROBED_CELLS:
        return []
    ids = _spread(np.arange(table.n_rows), _MAX_ROWS)
    others = values[ids]
    for j, cells in enumerate(examples.typical_cells):
        if len(known := cells[~np.isnan(cells)]) > 1:
            others[:, j] = np.resize(known, len(ids))

    def moves(masks: Array, some: Array) -> Array:
        """Return (masks, rows): whether other cells in a mask's columns move a row."""
        masks = np.insert(masks, 0, False, axis=0)[:, None]
        probes = np.concatenate(np.where(masks, others[some], values[ids[some]]))
        # A model may be undefined on made-up rows. None then counts as idle.
        try:
            with warnings.catch_warnings(action="ignore"):
                found = rows.predict_variants(
                    probes, np.tile(ids[some], len(masks)), split=False
                )
        except ValueError:
            return np.ones((len(masks) - 1, len(some)), dtype=bool)
        answers = np.column_stack([found.output, found.uncertainty.total])
        answers = answers.reshape(len(masks), len(some), -1)
        return np.any(~np.isclose(answers[1:], answers[0], 1e-9, 0), axis=2)

    # A column may matter in a small segment alone. So those that seem idle are changed
    # together in all the rows, and then one by one in the rows that this moves.
    is_idle, some = np.ones(table.n_columns, dtype=bool), np.arange(len(ids))
    while len(some):
        singles = np.eye(table.n_columns, dtype=bool)[is_idle]
        is_read = moves(singles, _spread(some, _N_PROBED)).any(axis=1)
        is_idle[is_idle] = ~is_read
        if not (is_read.any() and is_idle.any()):
            return []
        some = np.flatnonzero(moves(is_idle[None], np.arange(len(ids)))[0])
    return np.flatnonzero(is_idle).tolist()


def _spread(positions: Array, most: int) -> Array:
    n_kept = min(len(positions), most)
    return positions[np.arange(n_kept) * len(positions) // n_kept]
