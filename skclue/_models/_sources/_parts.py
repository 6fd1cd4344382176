"""What a model can tell of its own uncertainty."""

from typing import NamedTuple

from ..._typing import Array


class Parts(NamedTuple):
    """As in `Uncertainty`, with None for what a model does not say."""

    total: Array | None = None
    epistemic: Array | None = None
    #: None too if it is just what the others leave.
    aleatoric: Array | None = None
    #: The outputs of an ensemble's members, on the first axis.
    members: Array | None = None
