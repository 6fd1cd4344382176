"""A table beside the model that is asked about it, and work that goes row by row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._models import Variants
from .._parameters import check_n_jobs
from .._table import as_table
from .._training import map_shards, threads_for
from .._typing import Array, TableLike
from ..explain import CLUEExplainer, FittedExplainer

_ROWS_PER_PREDICTION = 10_000
#: The most cells of variants that are held at once.
MAX_CELLS = 2**20


def parts_of(explainer: Any) -> FittedExplainer:
    """Check that it is a `CLUEExplainer`, and return a view of it."""
    if not isinstance(explainer, CLUEExplainer):
        raise TypeError(
            f"explainer must be a CLUEExplainer; got {type(explainer).__name__}. For a "
            "model of your own, use CLUEExplainer(FrozenEstimator(model)).fit(X_train)."
        )
    check_n_jobs(explainer.n_jobs)
    return FittedExplainer(explainer)


@dataclass(frozen=True)
class Rows(Variants):
    """Some rows, and how the explainer shares out work on them."""

    n_jobs: int | None
    verbose: bool

    @classmethod
    def read(cls, fitted: FittedExplainer, X: TableLike) -> Self:
        table, values = fitted.read(X)
        settings = fitted.device, fitted.explainer.n_jobs, fitted.explainer.verbose
        return cls(fitted.model, fitted.schema, table, values, *settings)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: Array) -> Self:
        table = as_table(self.table.take(positions))
        return replace(self, table=table, values=self.values[positions])

    def map(
        self, work: Callable[..., Array], size: int, description: str, *arrays: Array
    ) -> Array:
        """Join what ``work`` makes of up to ``size`` rows and their ``arrays``."""

        def make_job(at: Array) -> Callable[[], Array]:
            return partial(
                _on_one_thread, work, self.take(at), *(a[at] for a in arrays)
            )

        results = map_shards(
            make_job,
            np.arange(len(self)),
            size,
            description,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        return np.concatenate(list(results))

    def own_figures(self) -> Array:
        """Return the model's exact `Outcome.figures` for the rows themselves."""
        return self.model.predict(self.table).figures()

    def predict(self, work: Callable[[Self], Array] = own_figures) -> Array:
        """`map` work that costs about one prediction."""
        return self.map(work, _ROWS_PER_PREDICTION, "Predicting")


def _on_one_thread(work: Callable[..., Array], *arguments: Any) -> Array:
    with threads_for():
        return work(*arguments)
