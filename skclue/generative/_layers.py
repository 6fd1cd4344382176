"""The layers that encoders and decoders are made of."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from .._table import Layout
from .._typing import Array

_OUTPUT_LAYERS = (".last.", ".shortcut.", "prior_codes.")


def _normalised_silu(hidden: Tensor) -> Tensor:
    return nn.functional.silu(nn.functional.layer_norm(hidden, hidden.shape[-1:]))


class ResidualMLP(nn.Module):
    """Layers with skip connections, beside a linear path from end to end.

    It is made without storage, because torch's own initialisation would draw from
    the global generator. `load_weights` gives it its weights.
    """

    def __init__(
        self,
        n_inputs: int,
        width: int,
        depth: int,
        n_outputs: int,
        activate: Callable[[Tensor], Tensor] = _normalised_silu,
    ) -> None:
        super().__init__()
        self.activate = activate
        self.first = nn.Linear(n_inputs, width, device="meta")
        self.blocks = nn.ModuleList(
            nn.Linear(width, width, device="meta") for _ in range(depth)
        )
        self.last = nn.Linear(width, n_outputs, device="meta")
        self.shortcut = nn.Linear(n_inputs, n_outputs, bias=False, device="meta")

    def forward(self, inputs: Tensor, skip: Tensor | None = None) -> Tensor:
        return self.read_out(inputs, self.features(inputs, skip))

    def features(self, inputs: Tensor, skip: Tensor | None = None) -> Tensor:
        """Return the last hidden layer. ``skip`` is added to the first."""
        hidden = self.first(inputs) if skip is None else self.first(inputs) + skip
        for block in self.blocks:
            hidden = hidden + block(self.activate(hidden))
        return self.activate(hidden)

    def read_out(self, inputs: Tensor, features: Tensor) -> Tensor:
        """Return the outputs, given the `features` of these inputs."""
        return self.last(features) + self.shortcut(inputs)


class QuantileRamps(nn.Module):
    """Piecewise linear encoding: ramps that rise between a number's quantiles.

    A network can then tell apart the close values of a skewed column.

    References
    ----------
    Gorishniy, Rubachev and Babenko (2022). On Embeddings for Numerical Features in
    Tabular Deep Learning. NeurIPS.
    """

    #: (numbers, ramps + 1)
    knots: Tensor

    def __init__(self, layout: Layout, n_ramps: int) -> None:
        super().__init__()
        self.entries, self.n_ramps = layout.numeric_entries, n_ramps
        self.n_outputs = len(self.entries) * self.n_ramps
        blank = torch.empty(len(self.entries), self.n_ramps + 1, device="meta")
        self.register_buffer("knots", blank)

    def place_knots(self, rows: Array) -> Array:
        """Return the knots for these training rows."""
        numbers, shares = (
            rows[:, self.entries.cpu().numpy()],
            np.linspace(0, 1, self.n_ramps + 1),
        )
        knots = [np.nanquantile(column, shares) for column in numbers.T]
        return np.reshape(knots, self.knots.shape)

    def forward(self, rows: Tensor) -> Tensor:
        run = self.knots.diff()
        rise = rows.index_select(-1, self.entries).unsqueeze(-1) - self.knots[:, :-1]
        # A missing number, and a ramp between tied quantiles, both come out as 0.
        ramps = (rise / run.where(run > 0, torch.nan)).clamp(0, 1) - 0.5
        return ramps.nan_to_num().flatten(-2) * (2 / max(1, self.n_ramps) ** 0.5)


def with_missing_flags(rows: Tensor) -> Tensor:
    """Replace NaN by zero, and append a missing indicator for each entry."""
    return torch.cat([rows.nan_to_num(), rows.isnan()], dim=-1)


def initial_weights(module: nn.Module, rng: np.random.Generator) -> dict[str, Array]:
    """Draw starting weights, small in the output layers to keep early steps stable."""
    weights = {}
    for name, parameter in module.named_parameters():
        gain = 0.1 if any(part in name for part in _OUTPUT_LAYERS) else 1.0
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
