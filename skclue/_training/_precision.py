"""Keep a result the same whatever its batch, or the caller's settings of torch."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch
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


class _FullProducts:
    """Switches TF32 and its like off, for all threads, while anyone holds it."""

    def __init__(self) -> None:
        self.lock, self.n_callers, self.undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.n_callers:
                self._switch_off()
            self.n_callers += 1
        try:
            yield
        finally:
            with self.lock:
                self.n_callers -= 1
                if not self.n_callers:
                    self.undo.close()

    def _switch_off(self) -> None:
        # Since version 2.9 each backend has a setting, and torch refuses to sum up
        # those that differ.
        for backend in (torch.backends.cuda, torch.backends.mkldnn):
            products = getattr(backend, "matmul", None)
            if (own := getattr(products, "fp32_precision", None)) is not None:
                self.undo.callback(setattr, products, "fp32_precision", own)
        with suppress(RuntimeError):
            shared = torch.get_float32_matmul_precision()
            self.undo.callback(torch.set_float32_matmul_precision, shared)
        torch.set_float32_matmul_precision("highest")


_FULL_PRODUCTS = _FullProducts()


@contextmanager
def full_precision() -> Iterator[None]:
    """Suspend the caller's ``torch.autocast`` and TF32."""
    with ExitStack() as stack:
        stack.enter_context(_FULL_PRODUCTS.held())
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield
