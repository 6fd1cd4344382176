"""The main causes of uncertainty in a whole data set."""

from ._summariser import CLUESummariser
from ._summary import Summary

__all__ = ["CLUESummariser", "Summary"]
