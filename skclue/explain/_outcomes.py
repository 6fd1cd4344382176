"""Find what happened to similar held-out rows, and whether that belies the model."""

from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._details import Details
from .._models import HeldOutRows, Model, nearest_level
from .._table import Condition, as_frame, quietly
from .._typing import Array, State
from .._wording import in_a_list, one_line
from ._similar_rows import MIN_ROWS, Pair, choose_rules

#: The chance of a false alarm in each of a row's tests: a queue has hundreds of rows.
_ALPHA = 1e-4
#: Rates are far apart at this Cohen's h: 50% and 69%, 90% and 75%, or 99% and 91%.
_FAR = 0.4
#: A change makes no real difference if it brings less than this share of its promise.
_LEAST_GAIN = 0.25
#: Errors count up to so many standard deviations, so that one outlier proves nothing.
_MAX_ERROR = 3.0

_SIDES = "before", "after"
_NO_SIDE: State = {"rule": "", "words": "", "is_far": False}
_NO_SIDE |= dict.fromkeys(["n", "observed", "expected", "covered"], np.nan)
#: The line of a row that has no rules.
_NOTHING = {"main": "", "contradicts": False, "lacks_gain": False, "level": np.nan} | {
    f"{name}_{side}": blank for name, blank in _NO_SIDE.items() for side in _SIDES
}


def find_outcomes(details: Details, rows: HeldOutRows, model: Model) -> State:
    """Return `Details.outcomes`.

    Beside the public figures, each side has its rule in ``words``, and what the model
    ``expected`` of its rows: the class's probability, or the standard deviation. A
    regressor's intervals at a ``level`` have ``covered`` some share of them. A row
    ``contradicts`` the model if a side ``is_far`` from that, or if the change to its
    ``main`` column ``lacks_gain``.
    """
    lines: list[State] = [_NOTHING] * len(details.labels)
    assert details.shares is not None
    is_lead = details.changed & ~details.follows & ~np.isnan(details.shares)
    ids = np.flatnonzero(is_lead.any(axis=1))
    if len(ids) and details.schema.image_shape is None:
        mains = np.where(is_lead, details.shares, -np.inf)[ids].argmax(axis=1)
        details, record = details.take(ids), _Record(rows, model)
        with quietly():
            pairs = list(choose_rules(details, mains, rows, model))
        decisions = details.task.to_decisions(details.after.prediction)
        for i, pair, decision in zip(ids, pairs, decisions, strict=True):
            lines[i] = _NOTHING | (record.describe(pair, decision) if pair else {})
    return {
        name: np.array([line[name] for line in lines], type(blank))
        for name, blank in _NOTHING.items()
    }


class _Record:
    """What happened to the held-out rows, against what the model expected."""

    def __init__(self, rows: HeldOutRows, model: Model) -> None:
        self.rows, self.model = rows, model
        self._mask = lru_cache(256)(partial(Condition.mask, frame=as_frame(rows.table)))

    def describe(self, pair: Pair, decision: Any) -> State:
        """Return a row's line, given the class of its counterfactual if it has one."""
        rules = [
            [c for clause in (main, *pair.context) for c in clause.conditions]
            for main in pair.mains
        ]
        # The figures come from the rules as they are written, and so match a query's.
        masks = [np.all([*map(self._mask, rule)], axis=0) for rule in rules]
        groups = [np.flatnonzero(mask & self.rows.counts) for mask in masks]
        if min(len(np.unique(self.rows.clusters.labels[g])) for g in groups) < MIN_ROWS:
            return {}
        found, truth = self.rows.predictions, self.rows.known_truth
        if self.model.task.classes is None:
            observed, expected = abs(truth - found.output), found.uncertainty.total
            line, figures = self._judge_errors(groups, masks, observed, expected)
        else:
            observed, expected = truth == decision, found.output[:, decision]
            line, figures = self._judge_rates(groups, observed, expected)
        first = [clause.words for clause in (pair.mains[0], *pair.context)]
        figures |= {
            "rule": [" and ".join(c.query() for c in rule) for rule in rules],
            "words": [in_a_list(first), pair.mains[1].words],
            "n": [mask.sum() for mask in masks],
            "observed": [observed[mask].mean() for mask in masks],
            "expected": [expected[mask].mean() for mask in masks],
        }
        line["main"] = one_line(rules[0][0].column)
        line["contradicts"] = line["lacks_gain"] or any(figures["is_far"])
        return line | {
            f"{name}_{side}": both[s]
            for name, both in figures.items()
            for s, side in enumerate(_SIDES)
        }

    def _judge_rates(
        self, groups: list[Array], events: Array, chances: Array
    ) -> tuple[State, State]:
        rates = [self._rate(group, events, chances) for group in groups]
        old, new = rates
        promise, gain = new.expected - old.expected, new.observed - old.observed
        weights = np.sqrt([r.expected * (1 - r.expected) / r.size for r in rates])
        excess = weights @ [-old.z, new.z] / (np.hypot(*weights) or 1)
        is_short = special.ndtr(np.sign(promise) * excess) < _ALPHA
        lacks_gain = is_short and gain / promise < _LEAST_GAIN
        return {"lacks_gain": lacks_gain}, {"is_far": [r.is_far for r in rates]}

    def _judge_errors(
        self, groups: list[Array], masks: list[Array], errors: Array, deviations: Array
    ) -> tuple[State, State]:
        """Assume no shape of the errors: compare the two groups, and the intervals."""
        level, is_covered = self._coverage
        rates = [self._rate(g, is_covered, np.full(len(errors), level)) for g in groups]
        figures = {
            "covered": [is_covered[mask].mean() for mask in masks],
            # Targets that are often alike may well fill their intervals every time.
            "is_far": [rate.is_far and rate.z < 0 for rate in rates],
        }
        old, new = (
            np.minimum(errors[g] / deviations[g].clip(min=1e-300), _MAX_ERROR)
            for g in groups
        )
        sizes = map(self.rows.clusters.effective_size, groups, (old, new))
        spread = np.sqrt(np.append(old, new).var() * sum(1 / size for size in sizes))
        is_short = special.ndtr((old.mean() - new.mean()) / (spread or np.inf)) < _ALPHA
        promise, gain = (
            1 - x[groups[1]].mean() / (x[groups[0]].mean() or np.nan)
            for x in (deviations, errors)
        )
        lacks_gain = is_short and promise > 0 and gain < _LEAST_GAIN * promise
        return {"lacks_gain": lacks_gain, "level": level}, figures

    def _rate(self, group: Array, events: Array, chances: Array) -> "_Rate":
        observed, expected = events[group], chances[group].astype(float).clip(0, 1)
        size = self.rows.clusters.effective_size(group, observed - expected)
        return _Rate(observed.mean(), expected.mean(), size)

    @cached_property
    def _coverage(self) -> tuple[float, Array]:
        """The level of a regressor's intervals, and the mask of targets in theirs."""
        level, truth = nearest_level(self.model.interval_levels), self.rows.known_truth
        ends = self.model.intervals(
            self.rows.table, level, self.rows.predictions.output
        )
        return level, (ends[:, 0] <= truth) & (truth <= ends[:, 1])


class _Rate(NamedTuple):
    """How often something happened to so many independent rows, and should have."""

    observed: float
    expected: float
    size: float

    @property
    def z(self) -> float:
        """The binomial tail, as a normal score. Unequal chances only thin that tail."""
        is_high = self.observed > self.expected
        rate, chance = (x if is_high else 1 - x for x in (self.observed, self.expected))
        tail = special.betainc(rate * self.size, (1 - rate) * self.size + 1, chance)
        score = special.ndtri(np.clip(tail, 1e-300, 0.5)) if rate else 0.0
        return -score if is_high else score

    @property
    def is_far(self) -> bool:
        h = 2 * np.ptp(np.arcsin(np.sqrt([self.observed, self.expected])))
        return h >= _FAR and special.ndtr(-abs(self.z)) < _ALPHA / 2
