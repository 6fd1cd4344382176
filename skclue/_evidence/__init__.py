"""What labelled rows can show: which are new, which belong together, what is amiss."""

from ._clusters import Clusters
from ._targets import check_classes, check_numbers, suspected_leaks
from ._training_rows import (
    Match,
    encode,
    infer_schema,
    match_rows,
    record_rows,
    sign_of_training_rows,
)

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
