"""What the searches that follow a gradient share. Their rows are encoded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
import torch
from sklearn.utils import Bunch
from torch import Tensor

from .._models import UncertaintyFunction, differentiable
from .._table import Layout, Schema
from .._training import chunk_rows, gradients_enabled, threads_for
from .._typing import Array, State
from ._base import Counterfactuals, Evaluation, ExplainedRows, Goal
from ._constraints import CellBounds

# A whole number that is back where it began differs only by rounding error.
_TOLERANCE = 1e-9

# About what a generator and a trace hold for each row that a search tries.
_ELEMENTS_PER_ROW = 1024
_CHUNKS_PER_SHARD = 4
# Of the first layer of a generator, which is the largest that a search goes through.
_USUAL_WIDTH = 128


@dataclass(frozen=True)
class Objective:
    """The cost to be lowered, as a function of a candidate."""

    function: UncertaintyFunction
    goal: Goal

    def evaluate(self, rows: Tensor, row_ids: Tensor) -> Evaluation:
        """Judge candidates for the rows being explained, those at ``row_ids``."""
        return self.goal.evaluate(self.function(rows, row_ids), row_ids)

    def with_slopes(
        self, rows: Tensor, row_ids: Tensor
    ) -> Callable[[Tensor], tuple[Evaluation, Tensor]]:
        """Prepare to `evaluate`, with the cost's gradient, rows with these gaps."""
        slopes_at = self.function.with_slopes(
            rows, row_ids, lambda outputs, ids: self.goal.evaluate(outputs, ids).cost
        )

        def evaluate(rows: Tensor) -> tuple[Evaluation, Tensor]:
            outputs, gradient = slopes_at(rows)
            return self.goal.evaluate(outputs, row_ids), gradient

        return evaluate

    def coarse(self) -> Self:
        """Return a cheaper and smoother approximation."""
        return replace(self, function=self.function.coarse())


@dataclass(frozen=True)
class SearchBatch:
    """Encoded rows. The methods take candidates for them, which may be stacked."""

    layout: Layout
    rows: Tensor
    #: Among all the rows being explained.
    positions: Tensor
    #: The numbers that may move, and the levels that a category may take.
    free: Tensor
    #: The user's limits on numbers.
    low: Tensor
    high: Tensor

    @classmethod
    def of(
        cls, schema: Schema, values: Array, bounds: CellBounds, layout: Layout
    ) -> Self:
        """Encode some rows and their bounds."""
        rows = schema.encode(values)
        # A category may always stay as it is.
        free = bounds.free[:, schema.owners] & (bounds.allowed | (rows == 1))
        is_number = ~(schema.categorical | schema.constant)[schema.owners]
        with np.errstate(invalid="ignore"):
            low = np.where(is_number, schema.encode(bounds.low), -np.inf)
            high = np.where(is_number, schema.encode(bounds.high), np.inf)
        arrays = rows, np.arange(len(rows)), free, low, high
        return cls(
            layout, *(torch.tensor(a, device=layout.owners.device) for a in arrays)
        )

    def __getitem__(self, index: Tensor) -> Self:
        tensors = self.rows, self.positions, self.free, self.low, self.high
        return type(self)(self.layout, *(tensor[index] for tensor in tensors))

    def change(self, candidates: Tensor) -> Tensor:
        """Return the move of each entry."""
        return (candidates - self.rows).nan_to_num()

    def project(self, outputs: Tensor) -> Tensor:
        """Return the permitted rows nearest to some numbers and scores of levels.

        Their gradient is that of `Layout.expectation`: choosing a level, clipping and
        rounding are passed straight through.
        """
        layout = self.layout
        # Of tied levels, the row's own wins, or else the first.
        order = torch.ones_like(self.rows).cumsum(1).where(self.rows != 1, 0)
        handicap = (_TOLERANCE * order).where(self.free, torch.inf)
        valid = layout.nearest_valid(
            outputs.detach() - handicap.where(layout.categorical, 0)
        )
        valid = valid.clamp(self.low, self.high)
        valid = valid.where((valid - self.rows).abs() > _TOLERANCE, self.rows)
        if outputs.requires_grad:
            soft = layout.expectation(outputs)
            valid = valid + (soft - soft.detach())
        return valid.where(self.free, self.rows)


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


@dataclass(frozen=True)
class GradientSearch:
    """A method, with all else that a worker must know."""

    method: Method
    layout: Layout
    #: From `distil`, for a model that has no slopes of its own.
    surrogate: State | None
    #: Whether new numbers are kept within the training range.
    clips: bool = True
    #: The most cells that may change, with those that the rules make follow.
    max_changes: float = np.inf

    def shard_size(self, given: ExplainedRows) -> int:
        return _CHUNKS_PER_SHARD * self._chunk_size(given)

    def run(
        self,
        given: ExplainedRows,
        bounds: CellBounds,
        targets: Array | None,
        *,
        keep_paths: bool,
    ) -> Counterfactuals:
        schema, values, method = given.schema, given.values, self.method
        repairer = (
            given.rules.repairer(given.table, values, bounds) if given.rules else None
        )
        parts, paths = [], list[Bunch]()
        with gradients_enabled(), threads_for(_USUAL_WIDTH * self.layout.width):
            objective = objective_for(given, self.surrogate, bounds.free, targets)
            leading = repairer.search_bounds if repairer else bounds
            batch = SearchBatch.of(schema, values, leading, self.layout)
            for chunk in batch.positions.split(self._chunk_size(given)):
                part, trace = method.run(objective, batch[chunk])
                parts.append(part)
                if keep_paths:
                    paths += self._paths(trace(), given.task.unit)
        encoded = torch.cat(parts).cpu().numpy()
        found = schema.decode_changes(encoded, values, clip=self.clips)
        if repairer:
            found, follows, is_kept = repairer.complete(found, np.arange(len(values)))
            is_kept &= given.changed_in(found).sum(axis=1) <= self.max_changes
            found = np.where(is_kept[:, None], found, values)
            return Counterfactuals(found, follows, paths=paths or None)
        # Decoding is not exact, but the user's limits are.
        found = np.where(found == values, values, found.clip(bounds.low, bounds.high))
        return Counterfactuals(found, np.zeros_like(bounds.free), paths=paths or None)

    def _chunk_size(self, given: ExplainedRows) -> int:
        width = max(len(given.schema.owners), _ELEMENTS_PER_ROW)
        return chunk_rows(self.method.n_draws * width, given.device)

    def _paths(self, trace: Trace, unit: float) -> Iterator[Bunch]:
        by_row = (tensor.cpu().numpy().swapaxes(0, 1) for tensor in trace)
        for points, loss, uncertainty in zip(*by_row, strict=True):
            taken = np.isfinite(loss)
            yield Bunch(
                **{self.method.point_name: points[taken]},
                uncertainty=uncertainty[taken] * unit,
                loss=loss[taken],
            )


def objective_for(
    given: ExplainedRows,
    surrogate: State | None,
    free: Array,
    targets: Array | None = None,
) -> Objective:
    """Return what a search must lower, by changing the ``free`` cells."""
    goal = given.goal(targets).converted(partial(torch.tensor, device=given.device))
    return Objective(
        differentiable(
            given, surrogate, given.kind, free, needs_decisions=goal.needs_decisions
        ),
        goal,
    )
