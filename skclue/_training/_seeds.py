"""Private random generators, so that the global ones are never touched."""

from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from .._typing import Seed


def numpy_generator(random_state: Seed) -> np.random.Generator:
    """Turn the ``random_state`` parameter into a generator."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    is_seed = isinstance(random_state, Integral) and int(random_state) >= 0
    if is_seed or isinstance(random_state, np.random.Generator | None):
        return np.random.default_rng(random_state)
    raise ValueError(
        "random_state must be None, a non-negative integer, a RandomState or a "
        f"Generator; got {random_state!r}."
    )


def torch_generator(rng: np.random.Generator, device: torch.device) -> torch.Generator:
    """Seed a generator on a device."""
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


def normal_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    """Draw standard normal noise of a tensor's shape, dtype and device."""
    return torch.empty_like(tensor).normal_(generator=generator)
