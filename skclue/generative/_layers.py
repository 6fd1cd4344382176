"""The residual perceptron that encoders and decoders are made of."""

import numpy as np
import torch
from torch import Tensor, nn

from .._typing import Array


class ResidualMLP(nn.Module):
    """Normalised layers with skip connections, beside a linear path from end to end.

    It is made without storage, because torch's own initialisation would draw from
    the global generator. `load_weights` brings it to life.
    """

    def __init__(self, n_inputs: int, width: int, depth: int, n_outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(n_inputs, width, device="meta")
        self.blocks = nn.ModuleList(
            nn.Linear(width, width, device="meta") for _ in range(depth)
        )
        self.last = nn.Linear(width, n_outputs, device="meta")
        self.shortcut = nn.Linear(n_inputs, n_outputs, bias=False, device="meta")

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.first(inputs)
        for block in self.blocks:
            hidden = hidden + block(_activate(hidden))
        return self.last(_activate(hidden)) + self.shortcut(inputs)


def _activate(hidden: Tensor) -> Tensor:
    return nn.functional.silu(nn.functional.layer_norm(hidden, hidden.shape[-1:]))


def initial_weights(module: nn.Module, rng: np.random.Generator) -> dict[str, Array]:
    """Draw starting weights. Output layers are small, so training begins calmly."""
    weights = {}
    for name, parameter in module.named_parameters():
        gain = 0.1 if ".last." in name or ".shortcut." in name else 1.0
        bound = gain * parameter.shape[-1] ** -0.5
        weights[name] = rng.uniform(-bound, bound, size=parameter.shape)
    return weights


def load_weights(
    module: nn.Module,
    weights: dict[str, Array],
    device: torch.device,
    dtype: torch.dtype,
) -> None:
    """Give a module copies of these weights."""
    tensors = {
        k: torch.tensor(w, device=device, dtype=dtype) for k, w in weights.items()
    }
    module.load_state_dict(tensors, assign=True)
