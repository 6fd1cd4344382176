"""What a gradient method is, and all that it knows of the generative model.

Rows are encoded, with NaN for gaps.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol

from torch import Tensor

from ..._table import Layout
from ._batch import SearchBatch
from ._objective import Objective


class Generator(Protocol):
    """A differentiable generative model of the rows."""

    layout: Layout

    def encode(self, rows: Tensor) -> Tensor:
        """Return each row's latent code."""

    def decode(self, codes: Tensor) -> Tensor:
        """Return the means of the numbers and the logits of the categories."""

    def fill_in(self, rows: Tensor) -> Tensor:
        """Return the expectation of each missing entry, given the known ones."""

    def energy(self, rows: Tensor) -> Tensor:
        """Return roughly minus the log-density of each row."""


class Trace(NamedTuple):
    """Every step of every row; the step is the first axis, and the start is step 0."""

    points: Tensor
    #: Infinite at the steps that a row did not take.
    loss: Tensor
    uncertainty: Tensor

    def best_points(self) -> Tensor:
        """Return the point of lowest loss that each row visited."""
        return self.points.take_along_dim(self.loss.argmin(0)[None, :, None], dim=0)[0]


class Method(Protocol):
    """A way to move rows downhill."""

    #: What `Explanation.paths` calls the points of a `Trace`.
    point_name: ClassVar[str]

    @property
    def n_draws(self) -> int:
        """How many times it repeats each row. Chunks are smaller by as much."""

    def run(
        self, objective: Objective, batch: SearchBatch
    ) -> tuple[Tensor, Callable[[], Trace]]:
        """Return counterfactuals, and a function that gives the search's trace."""
