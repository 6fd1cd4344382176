"""The main causes of uncertainty in a whole data set."""

from ._summariser import CLUESummariser
from ._summary import Summary, groups_of

__all__ = ["CLUESummariser", "Summary", "groups_of"]
