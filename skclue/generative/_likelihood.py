"""The likelihood of a row with mixed columns, given a decoder's outputs."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .._table import Layout

# In standard deviations. Repeated values would otherwise draw a variance to zero.
_MIN_STD = 0.1
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


def normal_log_prob(values: Tensor, mean: Tensor | float, std: Tensor) -> Tensor:
    """Return the log-density of each value."""
    return -0.5 * ((values - mean) / std).square() - std.log() - _HALF_LOG_2PI


@dataclass(frozen=True)
class RowLikelihood:
    """Independent columns: Gaussian numbers and categorical labels."""

    layout: Layout
    learns_variance: bool

    @property
    def n_outputs(self) -> int:
        """How many numbers the decoder must give."""
        return self.layout.width * (2 if self.learns_variance else 1)

    def locations(self, outputs: Tensor) -> Tensor:
        """Return the means of the numbers and the logits of the categories."""
        return outputs[..., : self.layout.width]

    def log_prob(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """Return the log-likelihood of each row's known cells."""
        locations, known_rows = self.locations(outputs), rows.nan_to_num()
        if self.learns_variance:
            std = (
                torch.nn.functional.softplus(outputs[..., self.layout.width :])
                + _MIN_STD
            )
        else:
            std = outputs.new_ones(())
        entries = normal_log_prob(known_rows, locations, std)
        if self.layout.has_categories:
            labels = self.layout.log_softmax(locations) * known_rows
            entries = torch.where(self.layout.categorical, labels, entries)
        return entries.masked_fill(rows.isnan(), 0).sum(-1)
