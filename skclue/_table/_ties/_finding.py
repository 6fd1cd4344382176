"""Find all the ties in some training rows."""

import numpy as np
import pandas as pd

from ..._typing import Array
from .._grid_search import find_grid
from .._schema import Schema
from ._dependence_search import find_dependences
from ._exclusion_search import find_dummies, find_exclusions
from ._formula_search import dependants, find_formulas
from ._interface import MIN_ROWS, Tie
from ._orderings import find_orderings

# Rules about rare levels need many rows to be detected; formulas do not.
_MAX_ROWS, _MAX_CELLS, _MAX_ROWS_FOR_FORMULAS = 50_000, 2**22, 2000
# Every pair of columns is tried, so wider tables are not searched.
_MAX_COLUMNS = 2000


def find_ties(schema: Schema, values: Array) -> list[Tie]:
    """Return them in the order of their repairs. Only distinct rows are evidence."""
    if len(schema.columns) > _MAX_COLUMNS or schema.image_shape is not None:
        return []
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values), index=False)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~hashes.duplicated()))
    values = values[rows[: min(_MAX_ROWS, _MAX_CELLS // values.shape[1])]]
    if len(values) < MIN_ROWS:
        return []
    # Ties do not depend on whether the user wants numbers rounded.
    grid = find_grid(schema, values, only_whole=False)
    dummies = list(find_dummies(schema, values))
    formulas = find_formulas(schema, values[:_MAX_ROWS_FOR_FORMULAS], grid)

    # No search restates what an earlier one has found.
    is_tied = np.eye(values.shape[1], dtype=bool)
    for group in dummies:
        is_tied[np.ix_(group.columns, group.columns)] = True
    for f in formulas:
        if len(f.inputs) == 1 or not f.is_exact:
            is_tied[f.column, f.inputs] = is_tied[f.inputs, f.column] = True
    exclusions = list(find_exclusions(schema, values, grid, is_tied))
    # A rough product may miss much of what binds its columns.
    for f in (f for f in formulas if f.is_exact or not f.is_product):
        results = [*dependants(f.column, [g.columns for g in formulas])]
        is_tied[np.ix_(f.inputs, results)] = is_tied[np.ix_(results, f.inputs)] = True
    sizes = {frozenset(tie.columns): len(tie.examples) for tie in exclusions}
    dependences = [
        tie
        for tie in find_dependences(schema, values, is_tied)
        if (size := sizes.get(frozenset(tie.columns))) is None
        or (len(tie.examples) > size and tie.scales[0][1].any())
    ]
    numbers = schema.owners[schema.measurements]
    orderings = [
        tie
        for tie in find_orderings(values, numbers[~grid.is_flag[numbers]])
        if not any({*tie.columns} <= {*f.columns} for f in formulas)
    ]
    # Columns that are never known together show how rows were collected, not a rule.
    kept = [t for t in exclusions + dependences if any(~np.isnan(t.examples.sum(1)))]
    return [*dummies, *kept, *orderings, *formulas]
