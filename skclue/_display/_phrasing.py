"""Put predictions and their uncertainty into words, in the way that suits the task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from .._task import Classification, Entropy, Task
from .._typing import Array
from .._wording import (
    class_name,
    class_value,
    format_chance,
    format_pair,
    format_range,
    format_threshold,
    one_line,
)
from ._cards import Line
from ._row_facts import RowState

# How many times dearer the next best decision may be expected to be.
_CLOSENESS = {1.25: "a very close call", 2.0: "a close call"}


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

    def noun(self, kind: str) -> str:
        """Name one kind of uncertainty."""
        return f"{kind} uncertainty"

    def closeness(self, state: RowState) -> str:
        """Say how close a call a row is, if there is a decision to be made."""
        return ""


def phrasing_for(task: Task, target_name: str | None = None) -> Phrasing:
    """Choose the words for a task."""
    name = target_name and one_line(target_name)
    if not isinstance(task, Classification):
        return NumberPhrasing(name)
    kind = ClassPhrasing if task.rule.costs is None else DecisionPhrasing
    return kind(task, name)


@dataclass(frozen=True)
class NumberPhrasing(Phrasing):
    """Speaks of an interval and a standard deviation."""

    target_name: str | None

    def forecast(self, state: RowState) -> str:
        name = self.target_name or "the outcome"
        assert state.interval is not None
        return (
            f"{name} is {100 * state.interval.level:g}% likely to be {_interval(state)}"
        )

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
    """Speaks of a class's probability."""

    task: Classification
    target_name: str | None

    prediction_word: ClassVar[str] = "prediction"

    def class_name(self, k: int) -> str:
        """Name the class at a position."""
        return class_name(self.task.classes[k], self.target_name)

    def likelihood(self, state: RowState, k: int) -> str:
        """Say how likely the class at a position is."""
        label = class_value(self.task.classes[k], self.target_name)
        return f"{self._chance(state.output, k)} likely to be {label}"

    def side(self, after: RowState, k: int) -> str:
        """Say what the changes towards the class at a position lead to."""
        return f"it would be {self.likelihood(after, k)}"

    def forecast(self, state: RowState) -> str:
        subject = f"{self.target_name} is " if self.target_name else ""
        return subject + self.likelihood(state, self._shown(state.prediction))

    def new_forecast(self, before: RowState, after: RowState) -> str:
        return f", and would be {self._new_likelihood(before, after)}"

    def row_lines(self, before: RowState, after: RowState) -> Iterator[Line]:
        old, new = before.prediction, after.prediction
        yield Line(self.prediction_word.capitalize(), one_line(old), one_line(new))
        for k in dict.fromkeys(map(self._shown, (old, new))):
            line = self._probability_line(k, before.output, after.output)
            yield replace(line, percentiles=_percentiles(before, after, k))

    def group_lines(
        self, predictions: tuple[Any, Any], outputs: tuple[Array, Array]
    ) -> Iterator[Line]:
        old, new = predictions
        yield Line(f"Commonest {self.prediction_word}", one_line(old), one_line(new))
        yield self._probability_line(self._shown(new), *outputs)

    def noun(self, kind: str) -> str:
        if isinstance(measure := self.task.measure, Entropy):
            return super().noun(kind)
        return f"{kind} {measure.name}".removeprefix("total ")

    def uncertainty_line(self, kind: str, old: float, new: float) -> Line:
        name = self.noun(kind).capitalize()
        if not isinstance(self.task.measure, Entropy):
            return Line(name, *format_pair(old, new))
        # Nats mean little to most readers.
        before, after = (
            format_chance(u / self.task.max_uncertainty) for u in (old, new)
        )
        return Line(f"{name} (a guess is 100%)", before, after)

    def _position(self, prediction: Any) -> int:
        return int(self.task.to_decisions(np.array([prediction]))[0])

    def _shown(self, prediction: Any) -> int:
        """Return the position of the positive of two classes, or of the predicted."""
        is_binary = len(self.task.classes) == 2
        return self.task.rule.positive if is_binary else self._position(prediction)

    def _new_likelihood(self, before: RowState, after: RowState) -> str:
        if (k := self._shown(after.prediction)) == self._shown(before.prediction):
            return self._chance(after.output, k)
        return self.likelihood(after, k)

    def _chance(self, proba: Array, k: int) -> str:
        threshold = self.task.rule.threshold
        return format_chance(
            proba[k], beside=np.nan if threshold is None else threshold
        )

    def _probability_line(self, k: int, old: Array, new: Array) -> Line:
        label = f"Probability of {self.class_name(k)}"
        return Line(label, self._chance(old, k), self._chance(new, k))


class DecisionPhrasing(ClassPhrasing):
    """Also speaks of the threshold, the decision, and how close a call that is."""

    prediction_word = "decision"

    def side(self, after: RowState, k: int) -> str:
        likelihood = self.likelihood(after, self._shown(after.prediction))
        return f"it would be {likelihood}, and the decision {self.class_name(k)}"

    def forecast(self, state: RowState) -> str:
        rule, k = self.task.rule, self._position(state.prediction)
        if rule.threshold is None:
            reason = "and the cheapest decision"
        else:
            side = "above" if k == rule.positive else "below"
            side = "at" if state.output[rule.positive] == rule.threshold else side
            threshold = format_threshold(rule.threshold)
            reason = f"{side} the threshold of {threshold}, so the decision"
        return f"{super().forecast(state)}, {reason} is {self.class_name(k)}"

    def new_forecast(self, before: RowState, after: RowState) -> str:
        k, is_same = (
            self._position(after.prediction),
            after.prediction == before.prediction,
        )
        return (
            f". With the changes it would be {self._new_likelihood(before, after)}, "
            f"and the decision {'still ' * int(is_same)}{self.class_name(k)}"
        )

    def closeness(self, state: RowState) -> str:
        expected, k = (
            state.output @ np.array(self.task.rule.costs),
            self._position(state.prediction),
        )
        rival = int(np.where(np.arange(len(expected)) == k, np.inf, expected).argmin())
        ratio = expected[rival] / expected[k] if expected[k] else np.inf
        call = next((words for most, words in _CLOSENESS.items() if ratio < most), None)
        if ratio < 1.005 or ratio > 99:
            price = "about the same" if ratio < 2 else "far more"
        else:
            price = (
                f"{ratio - 1:.0%} more" if ratio < 2 else f"{ratio:.2g} times as much"
            )
        return (
            f"It is {call or 'not a close call'}: deciding {self.class_name(rival)} "
            f"instead is expected to cost {price}."
        )


def _interval(state: RowState) -> str:
    assert state.interval is not None
    return format_range(state.interval.low, state.interval.high)


def _percentiles(before: RowState, after: RowState, k: int) -> tuple[float, float]:
    return float(before.output_percentiles[k]), float(after.output_percentiles[k])
