"""Evaluate in single precision, so that a row's result hardly depends on its batch."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import pad

# Kernels round differently on the last few rows and on very small batches. Once rows
# are padded to whole blocks, only the narrowest products depend on a row's position.
_BLOCK_ROWS = 32
# In standard deviations. Inputs are clipped so that squares and differences stay
# meaningful in single precision.
_MAX_INPUT = 1e4


def in_single_precision(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Apply a function of a float32 matrix to rows, and return float64.

    Maps (..., inputs) to (any axes that the function adds, ..., outputs).
    """
    flat = rows.flatten(0, -2).clamp(-_MAX_INPUT, _MAX_INPUT).float()
    outputs = function(pad(flat, (0, 0, 0, -len(flat) % _BLOCK_ROWS)))
    return outputs[..., : len(flat), :].double().unflatten(-2, rows.shape[:-1])
