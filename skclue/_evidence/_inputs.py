"""Any table that a user's model takes, as numbers for trees."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .._table import Schema, Table, as_table, quietly, without_unusable
from .._typing import Array, TableLike


def infer_schema(X: TableLike, unread: Sequence[int]) -> Schema:
    """Describe the columns, setting aside the unread, identifiers, dates and text."""
    table = _table(X).emptied(unread) if unread else _table(X)
    with quietly():
        return Schema.infer(without_unusable(table)[0], drop_outliers=False)


def encode(schema: Schema, X: TableLike, *first: Array) -> Array:
    """Return any ``first`` columns, and then the encoded rows."""
    with quietly():
        return np.column_stack([*first, schema.encode(schema.read(_table(X)))])


def _table(X: TableLike) -> Table:
    return as_table(X.toarray() if sparse.issparse(X) else X)
