"""Work in single precision, keeping a row's batch out of its result."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import pad

# Kernels treat the last few rows, and very small batches, apart, and round otherwise
# there. In whole blocks, only the narrowest products still depend on a row's place.
_BLOCK = 32
# In standard deviations. Squares and differences must stay meaningful.
_FURTHEST = 1e4


def in_single_precision(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Map (..., inputs) to (any axes, ..., outputs) by a function of a matrix."""
    flat = rows.flatten(0, -2).clamp(-_FURTHEST, _FURTHEST).float()
    outputs = function(pad(flat, (0, 0, 0, -len(flat) % _BLOCK)))
    return outputs[..., : len(flat), :].double().unflatten(-2, rows.shape[:-1])
