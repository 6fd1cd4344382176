"""The commonest changes among the explanations of many rows."""

# What is not in __all__ is for the rest of skclue, and may change.
from ._summariser import CLUESummariser
from ._summary import (
    Summary,
    explanation_of as explanation_of,
    groups_of as groups_of,
    labels_of as labels_of,
    make_summary as make_summary,
)

__all__ = ["CLUESummariser", "Summary"]
