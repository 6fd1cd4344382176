"""What a search is, and all that it knows of the models.

Rows are encoded, with NaN for gaps.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol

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


class Generator(Protocol):
    """A differentiable generative model of the rows."""

    layout: Layout

    def encode(self, rows: Tensor) -> Tensor:
        """Return each row's latent code."""

    def decode(self, latent: Tensor) -> Tensor:
        """Return the means of the numbers and the logits of the categories."""

    def fill_in(self, rows: Tensor) -> Tensor:
        """Return the expectation of each missing entry, given the known ones."""


class Trace(NamedTuple):
    """Every step of every row; the step is the first axis, and the start is step 0."""

    points: Tensor
    #: Infinite at the steps that a row did not take.
    loss: Tensor
    uncertainty: Tensor

    def best_points(self) -> Tensor:
        """Return the point of lowest loss that each row visited."""
        return self.points.take_along_dim(self.loss.argmin(0)[None, :, None], dim=0)[0]


class Search(Protocol):
    """A way to find counterfactuals."""

    #: What `Explanation.paths` calls the points of a `Trace`.
    point_name: ClassVar[str]

    @property
    def n_draws(self) -> int:
        """How many stand-ins of each row it tries at once."""

    def run(
        self, surface: Surface, rows: Tensor, free: Tensor, positions: Tensor
    ) -> tuple[Tensor, Trace]:
        """Return counterfactuals of the rows at ``positions``, and the way to them.

        ``free`` marks the entries of ``rows`` that may change.
        """
