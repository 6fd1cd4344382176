"""Kinds of row in which a model is unsure, or errs more often than it expects."""

from ._evidence import Evidence
from ._find import find_segments

__all__ = ["Evidence", "find_segments"]
