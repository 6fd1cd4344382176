"""Run a search over many rows: in shards for workers, and in chunks for the cache."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from joblib import effective_n_jobs
from sklearn.utils import Bunch
from sklearn.utils.parallel import Parallel, delayed

from .._search import CellBounds, Search, Trace
from .._training import chunk_rows, gradients_enabled, progress_bar
from .._typing import Array
from ._rows import ExplainedRows

# About what a generator and a trace hold for each row that a search tries.
_ELEMENTS_PER_ROW = 1024
_CHUNKS_PER_SHARD = 4


@dataclass(frozen=True)
class Runner:
    """A search, with all else that a worker must know."""

    search: Search
    device: torch.device
    lambda_y: float
    #: Whether new numbers are kept within the training range.
    clips: bool
    keep_paths: bool

    def run(
        self,
        given: ExplainedRows,
        bounds: CellBounds,
        targets: Array | None,
        n_jobs: int | None,
        verbose: bool,
    ) -> tuple[Array, list[Bunch]]:
        """Return the rows' new values, and their paths if these are kept."""
        found, paths = given.values.copy(), list[Bunch]()
        pending = np.flatnonzero(bounds.free.any(axis=1) | self.keep_paths)
        if not len(pending):
            return found, paths
        n_workers = min(effective_n_jobs(n_jobs), len(pending))
        n_rounds = math.ceil(
            len(pending) / (n_workers * _CHUNKS_PER_SHARD * self._chunk_size(given))
        )
        shards = np.array_split(pending, n_workers * n_rounds)
        # Dask sends a large argument to just one worker, and cannot recover it if that
        # worker dies. What is bound to the function travels with the task.
        jobs = (
            delayed(
                partial(
                    self._run_shard,
                    given.take(rows),
                    bounds.take(rows),
                    None if targets is None else targets[rows],
                )
            )()
            for rows in shards
        )
        # Not every backend can hand results over as they come, so ask only if need be.
        parallel = Parallel(n_workers, return_as="generator" if verbose else "list")
        with progress_bar(len(pending), "Explaining", "row", verbose=verbose) as bar:
            for rows, (values, some_paths) in zip(shards, parallel(jobs), strict=True):
                found[rows] = values
                paths += some_paths
                bar.update(len(rows))
        return found, paths

    def _chunk_size(self, given: ExplainedRows) -> int:
        width = max(len(given.schema.owners), _ELEMENTS_PER_ROW)
        return chunk_rows(self.search.n_draws * width, self.device)

    def _run_shard(
        self, given: ExplainedRows, bounds: CellBounds, targets: Array | None
    ) -> tuple[Array, list[Bunch]]:
        schema, values, parts, paths = (
            given.schema,
            given.values,
            [],
            list[Bunch](),
        )
        with gradients_enabled():
            objective = given.objective(
                bounds.free, self.device, self.lambda_y, targets
            )
            batch = bounds.encode(schema, values, self.device)
            for chunk in batch.positions.split(self._chunk_size(given)):
                part, trace = self.search.run(objective, batch[chunk])
                parts.append(part)
                if self.keep_paths:
                    paths += self._paths(trace(), given.model.unit)
        found = schema.decode_changes(
            torch.cat(parts).cpu().numpy(), values, clip=self.clips
        )
        # Decoding is not exact, but the user's limits are.
        return np.where(
            found == values, values, found.clip(bounds.low, bounds.high)
        ), paths

    def _paths(self, trace: Trace, unit: float) -> Iterator[Bunch]:
        by_row = (tensor.cpu().numpy().swapaxes(0, 1) for tensor in trace)
        for points, loss, uncertainty in zip(*by_row, strict=True):
            taken = np.isfinite(loss)
            yield Bunch(
                **{self.search.point_name: points[taken]},
                uncertainty=uncertainty[taken] * unit,
                loss=loss[taken],
            )
