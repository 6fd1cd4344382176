"""All that a search knows of the models. Rows are encoded, with NaN for gaps."""

from typing import Protocol

from torch import Tensor

from .._table import Layout


class Surface(Protocol):
    """The uncertainty to be lowered, as a function of a row."""

    def __call__(self, rows: Tensor, origins: Tensor) -> tuple[Tensor, Tensor]:
        """Return the uncertainty of these rows, and its gradient.

        ``origins`` says which of the rows being explained each one stands in for.
        """


class LatentSpace(Protocol):
    """A differentiable generative model of the rows."""

    layout: Layout

    def encode(self, rows: Tensor) -> Tensor:
        """Return each row's latent code."""

    def decode(self, latent: Tensor) -> Tensor:
        """Return the means of the numbers and the logits of the categories."""
