"""Choose the training rows that the sparse search starts from and compares with."""

import numpy as np

from .._models import Model
from .._table import Schema, Table, as_table
from .._typing import State
from .._uncertainty import KINDS
from ..generative import Imputer, filled_in

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 1024, 2048, 2**19


def collect_exemplars(
    table: Table, schema: Schema, model: Model, imputer: Imputer
) -> State:
    """Keep some distinct training rows, completed, with the model's outputs."""
    most = min(max(_MAX_CELLS // table.n_columns, _MIN_ROWS), _MAX_ROWS)
    sample = as_table(table.thin(most))
    filled = schema.read(as_table(filled_in(imputer, sample)))
    values, is_gap = schema.read(sample), sample.missing()
    encoded = schema.encode(np.where(is_gap, filled, values))
    # A frozen imputer has never seen some categories, and leaves them as they are.
    rows, first = np.unique(np.nan_to_num(encoded), axis=0, return_index=True)
    found, task = model.predict(sample.take(first)), model.task
    return {
        "rows": rows,
        # As they came, with their gaps and repeats. A wild cell is no gap to the model.
        "sample": np.where(
            np.isnan(values) & ~is_gap, schema.decode(np.nan_to_num(encoded)), values
        ),
        "raw": task.to_raw(found.output),
        **{kind: getattr(found.uncertainty, kind) / task.unit for kind in KINDS},
    }
