"""The main causes of uncertainty in a whole data set."""

from ._summariser import CLUESummariser
from ._summary import Summary, explanation_of, groups_of, labels_of, make_summary

__all__ = [
    "CLUESummariser",
    "Summary",
    "explanation_of",
    "groups_of",
    "labels_of",
    "make_summary",
]
