"""See an estimator as the steps that a row passes through."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._typing import TableLike


def unfreeze(estimator: Any) -> Any:
    """Return what a ``FrozenEstimator`` holds, or the estimator itself."""
    while isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    return estimator


@dataclass(frozen=True)
class Step:
    """An estimator within a pipeline, however deeply nested."""

    name: str
    estimator: Any
    is_frozen: bool

    def __str__(self) -> str:
        return f"{self.name!r} ({type(self.estimator).__name__})"


def flatten(estimator: Any, name: str = "", frozen: bool = False) -> Iterator[Step]:
    """Yield the steps that a row passes through, in order."""
    frozen = frozen or isinstance(estimator, FrozenEstimator)
    estimator = unfreeze(estimator)
    if isinstance(estimator, Pipeline):
        for inner, step in estimator.steps:
            yield from flatten(step, f"{name}__{inner}" if name else inner, frozen)
    elif estimator is not None and estimator != "passthrough":
        yield Step(name, estimator, frozen)


def transform(steps: list[Step], X: TableLike) -> TableLike:
    """Pass rows through some transformers."""
    for step in steps:
        try:
            X = step.estimator.transform(X)
        except Exception as error:
            error.add_note(f"Raised by the explained pipeline's step {step}.")
            raise
    return X
