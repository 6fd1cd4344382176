"""The command line: from a file to cards, a queue and a report."""

from ._main import main

__all__ = ["main"]
