"""Put predictions and their uncertainty into words, in the way that suits the task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from .._details import Snapshot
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

# How many times dearer the next best decision may be expected to be.
_CLOSE = 2.0


class Phrasing(ABC):
    """The words for one task. A snapshot is of one row; a pair is before and after."""

    @abstractmethod
    def forecast(self, state: Snapshot) -> str:
        """Say what the model expects of a row."""

    @abstractmethod
    def new_forecast(self, before: Snapshot, after: Snapshot) -> str:
        """Say, after `forecast`, what it would expect with the changes."""

    @abstractmethod
    def row_lines(self, before: Snapshot, after: Snapshot) -> Iterator[Line]:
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

    def looks_alike(self, before: Snapshot, after: Snapshot) -> bool:
        """Tell whether `new_forecast` hides a change in the total uncertainty."""
        return False

    def closeness(self, state: Snapshot) -> str:
        """Name a close call, if there is a decision to be made and it is one."""
        return ""


def phrasing_for(
    task: Task, target_name: str | None = None, level: float | None = None
) -> Phrasing:
    """Choose the words for a task, and for the level of a regressor's intervals."""
    name = target_name and one_line(target_name)
    if not isinstance(task, Classification):
        return NumberPhrasing(name, level)
    kind = ClassPhrasing if task.rule.costs is None else DecisionPhrasing
    return kind(task, name)


@dataclass(frozen=True)
class NumberPhrasing(Phrasing):
    """Speaks of an interval and a standard deviation."""

    target_name: str | None
    level: float | None

    def forecast(self, state: Snapshot) -> str:
        name = self.target_name or "the outcome"
        assert self.level is not None
        return f"{name} is {100 * self.level:g}% likely to be {_interval(state)}"

    def new_forecast(self, before: Snapshot, after: Snapshot) -> str:
        if not (change := _widening(before, after)):
            return f"it would be {_interval(after)}"
        how = f"{abs(change):.0%} {'narrower' if change < 0 else 'wider'}"
        return f"it would be {_interval(after)}, which is {how}"

    def looks_alike(self, before: Snapshot, after: Snapshot) -> bool:
        return not _widening(before, after)

    def row_lines(self, before: Snapshot, after: Snapshot) -> Iterator[Line]:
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

    def likelihood(self, state: Snapshot, k: int) -> str:
        """Say how likely the class at a position is."""
        label = class_value(self.task.classes[k], self.target_name)
        return f"{self._chance(state.output, k)} likely to be {label}"

    def side(self, after: Snapshot, k: int) -> str:
        """Say what the changes towards the class at a position lead to."""
        return f"it would be {self.likelihood(after, k)}"

    def forecast(self, state: Snapshot) -> str:
        subject = f"{self.target_name} is " if self.target_name else ""
        return subject + self.likelihood(state, self._shown(state.prediction))

    def new_forecast(self, before: Snapshot, after: Snapshot) -> str:
        return f"it would be {self._new_likelihood(after)}"

    def row_lines(self, before: Snapshot, after: Snapshot) -> Iterator[Line]:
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
            format_chance(u / (self.task.max_uncertainty or 1)) for u in (old, new)
        )
        return Line(f"{name} (a guess is 100%)", before, after)

    def closeness(self, state: Snapshot) -> str:
        if len(self.task.classes) == 1:
            return ""
        # Without costs, the odds of the two likeliest classes.
        ratio = np.divide(*np.sort(state.output.clip(min=1e-9))[:-3:-1])
        if (costs := self.task.rule.costs) is not None:
            expected = (state.output @ np.array(costs)).clip(min=1e-300)
            k = self._position(state.prediction)
            ratio = np.delete(expected, k).min() / expected[k]
        return "a close call" if ratio < _CLOSE else ""

    def sides_shown(self, state: Snapshot, rival: int) -> tuple[int, int]:
        """Order the predicted class and its rival: first the one that is spoken of."""
        k = self._position(state.prediction)
        return (k, rival) if self._shown(state.prediction) == k else (rival, k)

    def _position(self, prediction: Any) -> int:
        return int(self.task.to_decisions(np.array([prediction]))[0])

    def _shown(self, prediction: Any) -> int:
        """Return the position of the positive of two classes, or of the predicted."""
        is_binary = len(self.task.classes) == 2
        return self.task.rule.positive if is_binary else self._position(prediction)

    def _new_likelihood(self, after: Snapshot) -> str:
        k, is_binary = self._shown(after.prediction), len(self.task.classes) == 2
        return self._chance(after.output, k) if is_binary else self.likelihood(after, k)

    def _chance(self, proba: Array, k: int) -> str:
        threshold = self.task.rule.threshold
        return format_chance(
            proba[k], beside=np.nan if threshold is None else threshold
        )

    def _probability_line(self, k: int, old: Array, new: Array) -> Line:
        label = f"Probability of {self.class_name(k)}"
        return Line(label, self._chance(old, k), self._chance(new, k))


class DecisionPhrasing(ClassPhrasing):
    """Also speaks of the threshold and the decision."""

    prediction_word = "decision"

    def side(self, after: Snapshot, k: int) -> str:
        likelihood = self.likelihood(after, self._shown(after.prediction))
        return f"it would be {likelihood}, and the decision {self.class_name(k)}"

    def forecast(self, state: Snapshot) -> str:
        rule, k = self.task.rule, self._position(state.prediction)
        if rule.threshold is None:
            reason = "and the cheapest decision"
        else:
            side = "above" if k == rule.positive else "below"
            side = "at" if state.output[rule.positive] == rule.threshold else side
            threshold = format_threshold(rule.threshold)
            reason = f"{side} the threshold of {threshold}, so the decision"
        return f"{super().forecast(state)}, {reason} is {self.class_name(k)}"

    def new_forecast(self, before: Snapshot, after: Snapshot) -> str:
        k, is_same = (
            self._position(after.prediction),
            after.prediction == before.prediction,
        )
        return (
            f"it would be {self._new_likelihood(after)}, "
            f"and the decision {'still ' * int(is_same)}{self.class_name(k)}"
        )


def _widening(before: Snapshot, after: Snapshot) -> float:
    """Return the share by which an interval widens, to a whole percentage."""
    old, new = (np.ptp(np.asarray(state.intervals)) for state in (before, after))
    return round(new / old - 1, 2) if 0 < old < np.inf else 0


def _interval(state: Snapshot) -> str:
    assert state.intervals is not None
    return format_range(*state.intervals)


def _percentiles(before: Snapshot, after: Snapshot, k: int) -> tuple[float, float]:
    old, new = (float(side.percentiles["output"][k]) for side in (before, after))
    return old, new
