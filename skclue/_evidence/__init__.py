"""What labelled rows can show: which are new, which belong together, what is amiss."""

from ._clusters import Clusters
from ._inputs import encode, infer_schema
from ._leaks import suspected_leaks
from ._overfitting import sign_of_training_rows
from ._scale import check_classes, check_numbers
from ._training_rows import Match, match_rows, record_rows

__all__ = [
    "Clusters",
    "Match",
    "check_classes",
    "check_numbers",
    "encode",
    "infer_schema",
    "match_rows",
    "record_rows",
    "sign_of_training_rows",
    "suspected_leaks",
]
