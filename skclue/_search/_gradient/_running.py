"""Run a gradient method on encoded rows, in chunks that suit the cache."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from sklearn.utils import Bunch

from ..._models import differentiable
from ..._table import Layout
from ..._training import chunk_rows, gradients_enabled, threads_for
from ..._typing import Array, State
from .._constraints import CellBounds
from .._rows import Counterfactuals, ExplainedRows
from ._batch import SearchBatch
from ._interfaces import Method, Trace
from ._objective import Objective

# About what a generator and a trace hold for each row that a search tries.
_ELEMENTS_PER_ROW = 1024
_CHUNKS_PER_SHARD = 4
# Of the first layer of a generator, which is the largest that a search goes through.
_USUAL_WIDTH = 128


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
        keeper = (
            given.rules.keeper(given.table, values, bounds) if given.rules else None
        )
        parts, paths = [], list[Bunch]()
        with gradients_enabled(), threads_for(_USUAL_WIDTH * self.layout.width):
            objective = objective_for(given, self.surrogate, bounds.free, targets)
            leading = keeper.lead_bounds if keeper else bounds
            batch = SearchBatch.of(schema, values, leading, self.layout)
            for chunk in batch.positions.split(self._chunk_size(given)):
                part, trace = method.run(objective, batch[chunk])
                parts.append(part)
                if keep_paths:
                    paths += self._paths(trace(), given.task.unit)
        encoded = torch.cat(parts).cpu().numpy()
        found = schema.decode_changes(encoded, values, clip=self.clips)
        if keeper:
            found, follows, is_kept = keeper.complete(found, np.arange(len(values)))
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
    decides = goal.needs_decisions
    return Objective(
        differentiable(given, surrogate, given.kind, free, decides=decides), goal
    )
