"""Find columns by name, and tell the user of a table's faults just once."""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral

import numpy as np

from .._typing import Array, ColumnSpec
from .._wording import shortened

# Unlike warnings.catch_warnings, a context variable is safe among threads.
_QUIET = ContextVar("quiet", default=False)


def warn(message: str) -> None:
    """Warn about the user's table, unless within `quietly`."""
    if not _QUIET.get():
        warnings.warn(message, UserWarning, stacklevel=2)


@contextmanager
def quietly() -> Iterator[None]:
    """Read tables without warning: the user has already been told."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


def listing(items: Iterable[object], limit: int = 10) -> str:
    """Quote the first few items, for a message."""
    quoted = [
        shortened(repr(x.item() if isinstance(x, np.generic) else x)) for x in items
    ]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def select_columns(
    spec: ColumnSpec,
    labels: Sequence[Hashable],
    parameter: str,
    *,
    names_first: bool = False,
) -> Array:
    """Turn names, positions or a mask into a mask.

    An integer is a position, as in scikit-learn. With ``names_first``, it is the
    column of that name if there is one.
    """
    mask = np.zeros(len(labels), dtype=bool)
    if spec is None:
        return mask
    if isinstance(spec, str) or not isinstance(spec, Iterable):
        raise ValueError(
            f"{parameter} must be a list of column names or positions, or a mask; "
            f"got {spec!r}. For one column, pass [{spec!r}]."
        )
    items = list(spec)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(labels):
            raise ValueError(
                f"{parameter} is a mask of {len(items)} entries, but X has "
                f"{len(labels)} columns."
            )
        return np.array(items, dtype=bool)

    for item in items:
        is_position = isinstance(item, Integral) and 0 <= int(item) < len(labels)
        if item in labels and (names_first or not is_position):
            mask[labels.index(item)] = True
        elif is_position:
            mask[np.asarray(item)] = True
        else:
            raise ValueError(
                f"{parameter} lists {listing([item])}, which is not a column of X. "
                f"Choose from {listing(labels, limit=50)}."
            )
    return mask


def check_same_names(fitted: Sequence[Hashable], given: Sequence[Hashable]) -> None:
    """Raise unless the columns are those of the fit, in scikit-learn's words."""
    if list(fitted) == list(given):
        return

    def bullets(heading: str, names: set[Hashable]) -> list[str]:
        lines = sorted(f"- {name}" for name in names)
        return [heading, *lines[:20], *["- ..."] * (len(lines) > 20)] if lines else []

    lines = [
        *bullets("Feature names unseen at fit time:", {*given} - {*fitted}),
        *bullets(
            "Feature names seen at fit time, yet now missing:", {*fitted} - {*given}
        ),
    ]
    if not lines:
        moved = [new for old, new in zip(fitted, given, strict=True) if old != new]
        lines = [
            "Feature names must be in the same order as they were in fit.",
            f"Out of place: {listing(moved)}.",
        ]
    raise ValueError(
        "The feature names should match those that were passed during fit.\n"
        + "\n".join(lines)
        + f"\nPass exactly these columns, in this order: {listing(fitted, limit=50)}."
    )
