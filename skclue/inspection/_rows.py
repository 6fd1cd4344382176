"""Tables that a model is asked about, and work that goes row by row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from .._models import Model, Variants
from .._table import Table, as_table
from .._task import Predictions
from .._training import map_shards, threads_for
from .._typing import Array

T = TypeVar("T")
_ROWS_PER_PREDICTION = 10_000
#: The most cells of variants that are held at once.
MAX_CELLS = 2**20


@dataclass(frozen=True)
class Workers:
    """How rows are shared out."""

    n_jobs: int | None = None
    verbose: bool = False

    def map(
        self,
        work: Callable[..., T],
        arguments_for: Callable[[Array], list[Any]],
        n_rows: int,
        shard_size: int,
        description: str,
    ) -> list[T]:
        """Call ``work`` with the arguments for each shard of the rows' positions."""
        return list(
            map_shards(
                lambda at: partial(_on_one_thread, work, *arguments_for(at)),
                np.arange(n_rows),
                shard_size,
                description,
                n_jobs=self.n_jobs,
                verbose=self.verbose,
            )
        )

    def predict(self, model: Model, table: Table) -> Predictions:
        """Return the model's exact predictions for a table."""
        parts = self.map(
            model.predict,
            lambda at: [table.take(at)],
            table.n_rows,
            _ROWS_PER_PREDICTION,
            "Predicting",
        )
        return Predictions.concatenate(parts)


@dataclass(frozen=True)
class Rows(Variants):
    """Some rows whose cells are to be varied."""

    #: The mask of columns that can be varied, and that the model may react to.
    is_read: Array
    workers: Workers

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: Array) -> Self:
        table = as_table(self.table.take(positions))
        return replace(self, table=table, values=self.values[positions])

    def map(
        self, work: Callable[..., T], size: int, description: str, *per_row: Any
    ) -> list[T]:
        """Call ``work`` with up to ``size`` rows at a time, and their ``per_row``."""
        return self.workers.map(
            work,
            lambda at: [self.take(at), *(argument[at] for argument in per_row)],
            len(self),
            size,
            description,
        )

    def screen(
        self, values: Array, row_ids: Array, samples: range | None = None
    ) -> Predictions:
        """`predict_variants`, in single precision for a network that needs no table."""
        samples = (samples or range(self.n_samples)) if self.needs_no_table else None
        return self.predict_variants(values, row_ids, samples)

    def predict(self) -> Predictions:
        """Return the model's exact predictions for the rows themselves."""
        return self.workers.predict(self.model, self.table)


def _on_one_thread(work: Callable[..., T], *arguments: Any) -> T:
    with threads_for():
        return work(*arguments)
