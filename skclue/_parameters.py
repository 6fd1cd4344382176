"""Checks of parameters, with errors that name them."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np


def check_option(name: str, value: object, options: Collection[str]) -> None:
    """Raise unless ``value`` is one of ``options``."""
    if not isinstance(value, str) or value not in options:
        choices = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {choices}; got {value!r}.")


def check_flag(name: str, value: object) -> bool:
    """Return a truth value."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_count(name: str, value: object, *, auto: int | None = None) -> int:
    """Return a positive integer. ``"auto"`` is allowed if ``auto`` gives its value."""
    if auto is not None and isinstance(value, str) and value == "auto":
        return auto
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0:
        return int(value)
    keyword = "" if auto is None else "'auto' or "
    raise ValueError(f"{name} must be {keyword}a positive integer; got {value!r}.")


def check_n_jobs(value: object) -> None:
    """Raise unless joblib can make sense of the number of workers."""
    if value is not None and (
        not isinstance(value, Integral) or isinstance(value, bool) or value == 0
    ):
        raise ValueError(
            f"n_jobs must be None or an integer other than 0; got {value!r}."
        )


def check_real(
    name: str,
    value: object,
    *,
    below: float = math.inf,
    at_most: float | None = None,
    allow_zero: bool = False,
    auto: float | None = None,
) -> float:
    """Return a number between 0 and a limit. ``auto`` is as in `check_count`."""
    limit = below if at_most is None else at_most
    if auto is not None and isinstance(value, str) and value == "auto":
        return auto
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if 0 < number < limit or number == at_most or (allow_zero and number == 0):
            return number
    keyword = "" if auto is None else "'auto' or "
    interval = (
        f"{'[' if allow_zero else '('}0, {limit:g}{')' if at_most is None else ']'}"
    )
    raise ValueError(f"{name} must be {keyword}a number in {interval}; got {value!r}.")
