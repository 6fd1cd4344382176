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
    #: Whether the total is only a stand-in, for want of the model's errors.
    is_rough: bool = False
    #: Whether even that stand-in is known to be too low.
    is_understated: bool = False
    #: The model's own output, if the source found it on the way.
    output: Array | None = None
