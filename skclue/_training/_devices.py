"""Choose a device, and how much work to give it at once."""

import warnings

import torch

# A CPU is fastest when a chunk stays in its cache, a GPU when it is kept full.
_CHUNK_ELEMENTS = {"cpu": 2**19, "cuda": 2**26}


def resolve_device(
    device: str | torch.device, *, fall_back: bool = False
) -> torch.device:
    """Turn the ``device`` parameter into a device that exists.

    ``fall_back`` lets a model that was fitted on a GPU run where there is none.
    """
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = str(device).partition(":")
    if kind not in _CHUNK_ELEMENTS or not (index or "0").isdigit():
        raise ValueError(
            f"device must be 'auto', 'cpu', 'cuda' or 'cuda:<index>'; got {device!r}."
        )
    n_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if kind == "cpu" or int(index or 0) < n_gpus:
        return torch.device(device)
    problem = f"device={str(device)!r}, but PyTorch finds {n_gpus or 'no'} CUDA GPU(s)."
    if not fall_back:
        raise ValueError(f"{problem} Use device='auto' or device='cpu'.")
    warnings.warn(f"{problem} Running on the CPU.", UserWarning, stacklevel=2)
    return torch.device("cpu")


def chunk_rows(elements_per_row: int, device: torch.device) -> int:
    """Return how many rows to process at once, given the largest tensor per row."""
    return max(1, _CHUNK_ELEMENTS[device.type] // elements_per_row)
