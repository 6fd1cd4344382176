"""All that a search knows of the models. Rows are encoded, with NaN for gaps."""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor

from .._table import Layout

#: Takes rows, and returns their uncertainty and its gradient.
Slope = Callable[[Tensor], tuple[Tensor, Tensor]]


class Surface(Protocol):
    """The uncertainty to be lowered, as a function of a row."""

    def around(self, rows: Tensor, origins: Tensor) -> Slope:
        """Prepare for stand-ins of these rows, which have the same gaps.

        ``origins`` gives their positions among the rows being explained.
        """


class LatentSpace(Protocol):
    """A differentiable generative model of the rows."""

    layout: Layout

    def encode(self, rows: Tensor) -> Tensor:
        """Return each row's latent code."""

    def decode(self, latent: Tensor) -> Tensor:
        """Return the means of the numbers and the logits of the categories."""
