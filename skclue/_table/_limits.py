"""Refuse at once a table that is too wide to be worked on."""

from ._columns import CategoricalColumn, Column

MAX_ENTRIES = 50_000
# `Layout` has a matrix of entries by categorical columns.
MAX_CATEGORICAL = 5000
# At these, the default number of steps takes about three minutes on one core.
_USUAL_ENTRIES, _USUAL_CATEGORICAL = 10_000, 1000


def check_n_columns(n_columns: int) -> None:
    """Raise before any column is read."""
    if n_columns > MAX_ENTRIES:
        raise ValueError(
            f"X has {n_columns:,} columns, and the limit is {MAX_ENTRIES:,}. Select or "
            "compress them first."
        )


def check_default_width(n_entries: int, n_categorical: int) -> None:
    """Raise if the default number of steps would take many minutes."""
    for count, limit, what in [
        (n_entries, _USUAL_ENTRIES, "columns and levels"),
        (n_categorical, _USUAL_CATEGORICAL, "categorical columns"),
    ]:
        if count > limit:
            raise ValueError(
                f"X has {count:,} {what}, and the limit is {limit:,} for the default "
                "length of training. Select or compress them first, or set n_steps on "
                "each network and imputer to what you will wait for."
            )


def check_levels(columns: list[Column]) -> None:
    """Raise if there are too many categorical columns, or levels in all."""
    if (
        count := sum(isinstance(c, CategoricalColumn) for c in columns)
    ) > MAX_CATEGORICAL:
        raise ValueError(
            f"X has {count:,} categorical columns, and the limit is "
            f"{MAX_CATEGORICAL:,}. Select some, or store flags as the numbers 0 and 1."
        )
    if (count := sum(column.width for column in columns)) > MAX_ENTRIES:
        widest = max(columns, key=lambda column: column.width)
        raise ValueError(
            f"X has {count:,} numeric columns and levels in all, and the limit is "
            f"{MAX_ENTRIES:,}. Column {widest.name!r} has the most levels, "
            f"{widest.width:,}: drop it, or group the rare ones."
        )
