"""Choose a device, and how much work to give it at once."""

import math
import os
import sys
import warnings
from functools import cache

import numpy as np
import torch

if sys.platform != "win32":
    import resource

# A CPU is fastest when a chunk stays in its cache, a GPU when it is kept full.
_CHUNK_ELEMENTS = {"cpu": 2**19, "cuda": 2**26}
# With its gradients, a chunk holds up to some thirty tensors of doubles.
_BYTES_PER_ELEMENT = 256


def resolve_device(
    device: str | torch.device, *, fall_back: bool = False
) -> torch.device:
    """Turn the ``device`` parameter into a device that works.

    ``fall_back`` lets a model that was fitted on a GPU run where there is none.
    """
    if device == "auto":
        device, fall_back = "cuda" if torch.cuda.is_available() else "cpu", True
    kind, _, index = str(device).partition(":")
    if kind not in _CHUNK_ELEMENTS or not (index or "0").isdigit():
        raise ValueError(
            f"device must be 'auto', 'cpu', 'cuda' or 'cuda:<index>'; got {device!r}."
        )
    if kind == "cpu" or not (problem := _gpu_problem(str(device), int(index or 0))):
        return torch.device(device)
    if not fall_back:
        raise ValueError(f"{problem} Use device='auto' or device='cpu'.")
    warnings.warn(f"{problem} Running on the CPU.", UserWarning, stacklevel=2)
    return torch.device("cpu")


def _gpu_problem(device: str, index: int) -> str | None:
    n_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index >= n_gpus:
        return f"device={device!r}, but PyTorch finds {n_gpus or 'no'} CUDA GPU(s)."
    try:
        _try_kernel(device)
    except (RuntimeError, AssertionError) as error:  # As torch raises them.
        cause = str(error).partition("\n")[0].rstrip(".")
        return f"This build of PyTorch cannot use the GPU {device!r}: {cause}."
    return None


@cache
def _try_kernel(device: str) -> None:
    """Run a kernel: torch calls a GPU available even if it has no kernels for it."""
    torch.ones(1, device=device).add(1).item()


def available_memory(device: torch.device) -> float:
    """Return the free bytes of a GPU, or the total that a process may use on a CPU."""
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        # Before version 2.6, it refuses a device that has no index.
        return torch.cuda.mem_get_info(device.index)[0] + idle
    if sys.platform == "win32":
        return math.inf
    cap, _ = resource.getrlimit(resource.RLIMIT_AS)
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return physical if cap == resource.RLIM_INFINITY else min(cap, physical)


def fits_in_memory(n_bytes: int) -> bool:
    """Tell whether the process can get so much more, by reserving it for a moment."""
    try:
        np.empty(n_bytes, np.uint8)
    except MemoryError:
        return False
    return n_bytes <= available_memory(torch.device("cpu"))


def chunk_rows(elements_per_row: int, device: torch.device) -> int:
    """Return how many rows to process at once, given the largest tensor per row."""
    max_elements = _CHUNK_ELEMENTS[device.type]
    if device.type == "cuda":
        # A power of two, so that chunks and their rounding seldom change with the load.
        n_affordable = int(available_memory(device)) // _BYTES_PER_ELEMENT
        max_elements = min(max_elements, 2 ** n_affordable.bit_length() // 2)
    return max(1, max_elements // elements_per_row)
