"""Convert tables to matrices and back. Nothing here depends on a model.

A table takes three forms:

``Table``
    The user's array or frame, behind one interface.
values
    A float matrix of the table's shape: numbers in the user's units,
    categories as positions among the levels, NaN where a cell is missing.
encoded
    A float matrix with standardised numbers and one-hot categories. Every
    entry of a missing cell is NaN.

A *cell* is one value of the table, and an *entry* one number of an encoded row, so a
categorical cell has an entry per level. A *gap* is a missing cell.
"""

from ._columns import CategoricalColumn, Column, NumericColumn, centre_and_scale
from ._conditions import Condition, as_frame, level_conditions, meeting_all
from ._container import Edit, Table
from ._duplicates import Duplicates, find_duplicates
from ._grid_search import commonest, find_grid
from ._inference import (
    check_default_width,
    date_columns,
    declared_categorical,
    without_unusable,
)
from ._layout import Layout
from ._names import check_same_names, listing, quietly, select_columns, warn
from ._percentiles import percentiles, reference_values, typical_values
from ._reading import as_table, by_label, pick_rows, warn_if_reordered, wrap
from ._schema import Schema
from ._targets import TASKS, UNSEEN_TARGET, Target, infer_task, read_target
from ._ties import Draft, Tie, Ties, find_dummies, find_ties

__all__ = [
    "TASKS",
    "UNSEEN_TARGET",
    "CategoricalColumn",
    "Column",
    "Condition",
    "Draft",
    "Duplicates",
    "Edit",
    "Layout",
    "NumericColumn",
    "Schema",
    "Table",
    "Target",
    "Tie",
    "Ties",
    "as_frame",
    "as_table",
    "by_label",
    "centre_and_scale",
    "check_default_width",
    "check_same_names",
    "commonest",
    "date_columns",
    "declared_categorical",
    "find_dummies",
    "find_duplicates",
    "find_grid",
    "find_ties",
    "infer_task",
    "level_conditions",
    "listing",
    "meeting_all",
    "percentiles",
    "pick_rows",
    "quietly",
    "read_target",
    "reference_values",
    "select_columns",
    "typical_values",
    "warn",
    "warn_if_reordered",
    "without_unusable",
    "wrap",
]
