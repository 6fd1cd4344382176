"""Put predictions and their uncertainty into words, in the way that suits the task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._task import Classification, Task
from .._typing import Array
from .._wording import class_name, format_chance, format_pair, format_range, one_line
from ._cards import Line
from ._row_facts import INTERVAL_LEVEL, RowState


class Phrasing(ABC):
    """The words for one task. Each pair of arguments is before and after."""

    @abstractmethod
    def forecast(self, state: RowState) -> str:
        """Say what the model expects of a row."""

    @abstractmethod
    def new_forecast(self, before: RowState, after: RowState) -> str:
        """Go on from `forecast`, to what it would expect after the changes."""

    @abstractmethod
    def row_lines(self, before: RowState, after: RowState) -> Iterator[Line]:
        """Tabulate a row's prediction."""

    @abstractmethod
    def group_lines(
        self, predictions: tuple[Any, Any], outputs: tuple[Array, Array]
    ) -> Iterator[Line]:
        """Tabulate a group's mean or commonest prediction, and its mean output."""

    @abstractmethod
    def uncertainty_line(self, kind: str, old: float, new: float) -> Line:
        """Tabulate one kind of uncertainty."""


def phrasing_for(task: Task, target_name: str | None = None) -> Phrasing:
    """Choose the words for a task."""
    name = target_name and one_line(target_name)
    if isinstance(task, Classification):
        return ClassPhrasing(task, name)
    return NumberPhrasing(name)


@dataclass(frozen=True)
class NumberPhrasing(Phrasing):
    """Speaks of an interval and a standard deviation."""

    target_name: str | None

    def forecast(self, state: RowState) -> str:
        name = self.target_name or "the outcome"
        return f"{name} is {INTERVAL_LEVEL:.0%} likely to be {_interval(state)}"

    def new_forecast(self, before: RowState, after: RowState) -> str:
        return f", and would be {_interval(after)}"

    def row_lines(self, before: RowState, after: RowState) -> Iterator[Line]:
        means = format_pair(before.prediction, after.prediction)
        yield Line("Prediction", *means, _percentiles(before, after, 0))

    def group_lines(
        self, predictions: tuple[Any, Any], outputs: tuple[Array, Array]
    ) -> Iterator[Line]:
        yield Line("Mean prediction", *format_pair(*predictions))

    def uncertainty_line(self, kind: str, old: float, new: float) -> Line:
        return Line(f"{kind.capitalize()} uncertainty (std)", *format_pair(old, new))


@dataclass(frozen=True)
class ClassPhrasing(Phrasing):
    """Speaks of a class's probability, and of uncertainty as a share of a guess's."""

    task: Classification
    target_name: str | None

    def likelihood(self, state: RowState, k: int) -> str:
        """Say how likely the class at a position is."""
        name = class_name(self.task.classes[k])
        return f"{format_chance(state.output[k])} likely to be {name}"

    def forecast(self, state: RowState) -> str:
        subject = f"{self.target_name} is " if self.target_name else ""
        return subject + self.likelihood(state, self._shown(state.prediction))

    def new_forecast(self, before: RowState, after: RowState) -> str:
        if (k := self._shown(after.prediction)) == self._shown(before.prediction):
            return f", and would be {format_chance(after.output[k])}"
        return f", and would be {self.likelihood(after, k)}"

    def row_lines(self, before: RowState, after: RowState) -> Iterator[Line]:
        labels = before.prediction, after.prediction
        yield Line(
            "Prediction", one_line(before.prediction), one_line(after.prediction)
        )
        for k in dict.fromkeys(map(self._shown, labels)):
            line = self._probability_line(k, before.output, after.output)
            yield replace(line, percentiles=_percentiles(before, after, k))

    def group_lines(
        self, predictions: tuple[Any, Any], outputs: tuple[Array, Array]
    ) -> Iterator[Line]:
        old, new = predictions
        yield Line("Commonest prediction", one_line(old), one_line(new))
        yield self._probability_line(self._shown(new), *outputs)

    def uncertainty_line(self, kind: str, old: float, new: float) -> Line:
        before, after = (
            format_chance(u / self.task.max_uncertainty) for u in (old, new)
        )
        return Line(f"{kind.capitalize()} uncertainty (a guess is 100%)", before, after)

    def _shown(self, prediction: Any) -> int:
        """Return the position of the second of two classes, or of the predicted."""
        if len(self.task.classes) == 2:
            return 1
        return int(self.task.to_decisions(np.array([prediction]))[0])

    def _probability_line(self, k: int, old: Array, new: Array) -> Line:
        label = f"Probability of {one_line(self.task.classes[k])}"
        return Line(label, format_chance(old[k]), format_chance(new[k]))


def _interval(state: RowState) -> str:
    assert state.interval is not None
    return format_range(*state.interval)


def _percentiles(before: RowState, after: RowState, k: int) -> tuple[float, float]:
    return float(before.output_percentiles[k]), float(after.output_percentiles[k])
