"""Run a search over many rows: in shards for workers, and in chunks for the cache."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from sklearn.utils import Bunch

from .._search import CellBounds, Search, SparseSearch, Trace
from .._table import Layout
from .._training import chunk_rows, gradients_enabled, map_shards, threads_for
from .._typing import Array
from ._rows import Changes, ExplainedRows

# About what a generator and a trace hold for each row that a search tries.
_ELEMENTS_PER_ROW = 1024
_CHUNKS_PER_SHARD = 4
# Of the first layer of a generator, which is the largest that a search goes through.
_USUAL_WIDTH = 128


@dataclass(frozen=True)
class Runner:
    """A search, with all else that a worker must know."""

    search: Search
    layout: Layout
    lambda_y: float
    #: Whether new numbers are kept within the training range.
    clips: bool
    keep_paths: bool

    @property
    def device(self) -> torch.device:
        return self.layout.owners.device

    def run(
        self,
        given: ExplainedRows,
        bounds: CellBounds,
        targets: Array | None,
        n_jobs: int | None,
        verbose: bool,
    ) -> tuple[Changes, list[Bunch]]:
        """Return the rows' changes, and their paths if these are kept."""

        def make_job(rows: Array) -> Callable[[], tuple[Changes, list[Bunch]]]:
            some = None if targets is None else targets[rows]
            return partial(self._run_shard, given.take(rows), bounds.take(rows), some)

        pending = np.flatnonzero(bounds.free.any(axis=1) | self.keep_paths)
        size = _CHUNKS_PER_SHARD * self._chunk_size(given)
        shards = list(
            map_shards(
                make_job, pending, size, "Explaining", n_jobs=n_jobs, verbose=verbose
            )
        )
        found = Changes.without_followers(given.values.copy())
        if shards:
            found.values[pending] = np.concatenate([c.values for c, _ in shards])
            found.follows[pending] = np.concatenate([c.follows for c, _ in shards])
        return found, [path for _, paths in shards for path in paths]

    def _chunk_size(self, given: ExplainedRows) -> int:
        width = max(len(given.schema.owners), _ELEMENTS_PER_ROW)
        return chunk_rows(self.search.n_draws * width, self.device)

    def _run_shard(
        self, given: ExplainedRows, bounds: CellBounds, targets: Array | None
    ) -> tuple[Changes, list[Bunch]]:
        schema, values, search = given.schema, given.values, self.search
        if given.rules is None:
            encoded, paths = self._search(search, given, bounds, bounds, targets)
            found = schema.decode_changes(encoded, values, clip=self.clips)
            # Decoding is not exact, but the user's limits are.
            found = np.where(
                found == values, values, found.clip(bounds.low, bounds.high)
            )
            return Changes.without_followers(found), paths
        assert isinstance(search, SparseSearch)
        keeper = given.rules.keeper(given.table, values, bounds)
        search = replace(search, keeper=keeper)
        encoded, paths = self._search(
            search, given, bounds, keeper.lead_bounds, targets
        )
        leads = schema.decode_changes(encoded, values)
        found, follows, _ = keeper.complete(leads, np.arange(len(values)))
        return Changes(found, follows), paths

    def _search(
        self,
        search: Search,
        given: ExplainedRows,
        bounds: CellBounds,
        lead_bounds: CellBounds,
        targets: Array | None,
    ) -> tuple[Array, list[Bunch]]:
        parts, paths = [], list[Bunch]()
        with gradients_enabled(), threads_for(_USUAL_WIDTH * self.layout.width):
            objective = given.objective(
                bounds.free, self.device, self.lambda_y, targets
            )
            batch = lead_bounds.encode(given.schema, given.values, self.layout)
            for chunk in batch.positions.split(self._chunk_size(given)):
                part, trace = search.run(objective, batch[chunk])
                parts.append(part)
                if self.keep_paths:
                    paths += self._paths(trace(), given.task.unit)
        return torch.cat(parts).cpu().numpy(), paths

    def _paths(self, trace: Trace, unit: float) -> Iterator[Bunch]:
        by_row = (tensor.cpu().numpy().swapaxes(0, 1) for tensor in trace)
        for points, loss, uncertainty in zip(*by_row, strict=True):
            taken = np.isfinite(loss)
            yield Bunch(
                **{self.search.point_name: points[taken]},
                uncertainty=uncertainty[taken] * unit,
                loss=loss[taken],
            )
