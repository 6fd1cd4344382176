"""Warn about a table once, however many estimators go on to read it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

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
