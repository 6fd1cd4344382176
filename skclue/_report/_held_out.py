"""What the report says of held-out rows: calibration, review and segments."""

from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special, stats

from .._evidence import suspected_leaks
from .._models import HeldOutRows, Model, errors_by_uncertainty, nearest_level
from .._search import UncertaintyTrend
from .._table import as_table
from .._task import Classification, ExpectedCost, Regression, Task
from .._typing import Array, TableLike
from .._wording import one_line
from ..explain import Explanation, details_of, model_of
from ..inspection import Evidence, threshold_for

_LEVELS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_MAX_ROWS_COVERED = 2000
_ROWS_PER_BIN, _MAX_BINS = 40, 10
# A claim is off if it misses by this much, and by so many standard errors.
_TOLERANCE, _STANDARD_ERRORS = 0.03, 2
# Or if its odds are off by this factor, with this p-value.
_ODDS_RATIO, _CHANCE = 1.5, 0.0025

_CONFIDENCE = 0.95
_MAX_ERRORS = 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3
# The advice is to halve the error, if that lets this share of the rows through.
_LEAST_PASSED = 0.2
_SHARES, _N_POINTS = (0.05, 0.1, 0.2, 0.3, 0.5), 101

_ALPHA, _MOST_SEGMENTS, _MOST_GROUPS = 0.05, 4, 40
# A model that is too sure everywhere is so in any segment. One that is shown errs
# beyond its expectation by this much more than the other rows do.
_LEAST_CONTRAST = 1.25
# Milder ratios, of errors to those expected and of doubt to its mean, are no news.
_LEAST_EXCESS, _LEAST_DOUBT = 1.3, 1.15


def positive_class(task: Task, truth: Array | None) -> int | None:
    """Of two classes, return the one that a threshold is on, or else a rare one."""
    if not isinstance(task, Classification) or len(task.classes) != 2:
        return None
    if task.rule.costs is None and truth is not None and np.mean(truth == 0) < 1 / 3:
        return 0
    return task.rule.positive


@dataclass(frozen=True, kw_only=True)
class HeldOut(HeldOutRows):
    """Those rows, with what several parts of the report work out from them."""

    #: Of the kind that was explained.
    amounts: Array
    #: Numbers, or positions among the classes.
    decisions: Array
    #: Of two classes, the position of the one whose catch and calibration are shown.
    positive: int | None

    @classmethod
    def of(
        cls, e: Explanation, X: TableLike, y: Any, groups: Any, held_out: bool | str
    ) -> Self:
        details = details_of(e)
        details.schema.check_columns(table := as_table(X), "The explainer")
        details.schema.read(table)  # For its errors and warnings.
        rows = HeldOutRows.read(model_of(e), table, y, groups=groups, held_out=held_out)
        return cls(
            **vars(rows),
            amounts=getattr(rows.predictions.uncertainty, details.kind),
            decisions=details.task.to_decisions(rows.predictions.prediction),
            positive=positive_class(details.task, rows.truth),
        )

    @property
    def leaks(self) -> list[str]:
        """The names of the model's columns that seem to give the target away."""
        found = [] if self.target is None else suspected_leaks(self.table, self.target)
        read = (j for j in found if j not in self.clusters.unread)
        return [one_line(self.table.labels[j]) for j in read]

    def independent_share(self, values: Array) -> float:
        """Return the share of their number that the rows count for, in a mean."""
        rows = np.flatnonzero(self.counts)
        return self.clusters.effective_size(rows, values[rows]) / len(values)

    def has_at_its_top(self, amounts: Array) -> bool:
        """Tell whether some amounts are those of the most uncertain of these rows."""
        top = np.sort(self.amounts)[-len(amounts) :]
        return len(top) < len(self.amounts) and np.allclose(
            top, np.sort(amounts), atol=0
        )


def trust(model: Model, rows: HeldOut) -> dict[str, Any] | None:
    """Return the model's accuracy, and the points of its calibration curve."""
    if rows.truth is None:
        return None
    if not isinstance(task := model.task, Classification):
        return _of_regressor(model, rows, rows.truth)
    truth = rows.truth
    return _calibration(rows, truth) | {
        "score": np.mean(rows.decisions == truth),
        "baseline": pd.Series(truth).value_counts().iloc[0] / len(truth),
        "costs": _costs(task, rows.decisions, truth),
        "cases": None if rows.positive is None else _cases(rows, rows.positive),
    }


def _costs(
    task: Classification, decisions: Array, truth: Array
) -> dict[str, float] | None:
    """Return the mean cost, and that of the best decision for all the rows."""
    if not isinstance(task.measure, ExpectedCost):
        return None
    fixed = [
        task.losses(truth, np.full_like(decisions, k)) for k in range(len(task.classes))
    ]
    cost = task.losses(truth, decisions).mean()
    return {"mean": cost, "baseline": np.mean(fixed, axis=1).min()}


def _cases(rows: HeldOut, positive: int) -> dict[str, Any]:
    """Count who is flagged, and give the real range of the scores."""
    is_positive, is_flagged = rows.truth == positive, rows.decisions == positive
    scores = rows.predictions.output[:, positive]
    return {
        "n_positive": np.sum(is_positive),
        "n_caught": np.sum(is_flagged & is_positive),
        "n_false_alarms": np.sum(is_flagged & ~is_positive),
        "scores": (scores.min(), scores.max()),
    }


def _calibration(rows: HeldOut, truth: Array) -> dict[str, Any]:
    proba, positive = rows.predictions.output, rows.positive
    confidence, is_right = proba.max(axis=1), proba.argmax(axis=1) == truth
    claims, events = confidence, is_right
    if positive is not None:
        claims, events = proba[:, positive], truth == positive
    share = rows.independent_share(events - claims)
    n_rows = max(round(share * len(truth)), 1)
    n_bins = int(np.clip(n_rows // _ROWS_PER_BIN, 1, _MAX_BINS))
    bins = pd.qcut(pd.Series(claims).rank(), n_bins, labels=False, duplicates="drop")
    frame = pd.DataFrame({"claim": claims, "event": events}, dtype=float)
    groups = frame.groupby(bins.fillna(0))
    points, sizes = groups.mean(), (share * groups.size()).round().clip(lower=1)
    result = _verdict(confidence.mean(), is_right.mean(), n_rows)
    # Misses in both directions cancel in the mean, and those of a rare class are small.
    is_off = _is_off(points["claim"], points["event"], sizes)
    chance = np.sqrt(points["claim"] * (1 - points["claim"]) / sizes).mean()
    chance *= 1 + 1 / np.sqrt(len(points))  # The mean of a few misses varies much.
    miss = (points["claim"] - points["event"]).abs().mean()
    if result["verdict"] in {"fair", "unknown"} and (
        miss > _TOLERANCE + chance or is_off.any()
    ):
        result["verdict"] = "uneven"
    worst = (points["claim"] - points["event"]).abs().idxmax()
    result |= {
        "points": points.to_numpy().tolist(),
        "worst": points.loc[worst].tolist(),
    }

    means = proba.mean(axis=0)
    rates = np.mean(truth[:, None] == np.arange(len(means)), axis=0)
    if len(shifted := np.flatnonzero(_is_off(means, rates, n_rows))):
        k = (
            positive
            if positive in shifted
            else shifted[abs(means - rates)[shifted].argmax()]
        )
        result |= {"verdict": "shifted", "shift": (k, means[k], rates[k])}
    return result


def _is_off(claimed: Array, observed: Array, n_rows: Array | int) -> Array:
    """Mark the rates whose odds are far from those claimed, and not by chance."""
    counts = np.round(observed * n_rows)
    below, above = (
        stats.binom.cdf(counts, n_rows, claimed),
        stats.binom.sf(counts - 1, n_rows, claimed),
    )
    with np.errstate(invalid="ignore"):
        ratios = abs(special.logit(claimed) - special.logit(observed))
    return (np.minimum(below, above) < _CHANCE) & (ratios > np.log(_ODDS_RATIO))


def _of_regressor(model: Model, rows: HeldOut, truth: Array) -> dict[str, Any]:
    some = np.arange(len(truth))[:: -(-len(truth) // _MAX_ROWS_COVERED)]
    table, levels = rows.table.take(some), sorted(model.interval_levels or _LEVELS)
    coverage = {level: model.coverage(table, truth[some], level) for level in levels}
    share = rows.independent_share(abs(rows.decisions - truth))
    n_rows = min(len(some), max(round(share * len(truth)), 1))
    shown = nearest_level(model.interval_levels)
    return {
        "score": np.mean(np.abs(rows.predictions.prediction - truth)),
        "baseline": np.mean(np.abs(np.median(truth) - truth)),
        "points": list(coverage.items()),
    } | _verdict(shown, coverage[shown], n_rows)


def _verdict(claimed: float, observed: float, n_rows: int) -> dict[str, Any]:
    chance = _STANDARD_ERRORS * np.sqrt(claimed * (1 - claimed) / n_rows)
    verdict = "bold" if observed < claimed else "modest"
    if abs(observed - claimed) <= max(_TOLERANCE, chance):
        verdict = "fair" if chance <= 2 * _TOLERANCE else "unknown"
    return {"claimed": claimed, "observed": observed, "verdict": verdict}


class Promise(NamedTuple):
    """A threshold of total uncertainty, what it guarantees, and what it does here."""

    max_error: float
    threshold: float
    passed: float
    #: The error rate of the rows that pass, and the others' share of the loss.
    error: float
    caught: float
    #: With two classes, the range of the positive one's score in the other rows.
    band: tuple[float, float] | None
    #: How many of the explained rows are to be reviewed.
    n_explained: int


def review(
    e: Explanation, rows: HeldOut, max_error: float | None, tolerance: float | None
) -> dict[str, Any] | None:
    """Return the curve of errors caught, some promises, and the one that is advised."""
    if rows.truth is None:
        return None
    task = details_of(e).task
    curve = errors_by_uncertainty(task, rows.amounts, rows.decisions, rows.truth)
    shares, caught = curve["share_reviewed"].to_numpy(), curve["errors_caught"]
    places = np.unique(np.abs(shares - np.array(_SHARES)[:, None]).argmin(axis=1))
    choices = curve.iloc[places].query("0 < share_reviewed < 1")
    if choices.empty or caught.isna().all():
        return None

    total = rows.predictions.uncertainty.total
    if tolerance is None:
        # It rests on no target, which would spoil the guarantee.
        usual = float(f"{np.sqrt(np.mean(total**2)):.2g}")
        tolerance = 0.0 if isinstance(task, Classification) else usual
    is_wrong = ~(abs(rows.decisions - rows.truth) <= tolerance)
    limits = {limit for limit in _MAX_ERRORS if limit < is_wrong.mean()}
    promises = [
        _promise(e, rows, is_wrong, limit, threshold)
        for limit in sorted(limits | {max_error} if max_error else limits)
        if (threshold := threshold_for(rows, is_wrong, limit, _CONFIDENCE))
        > total.min()
        and (threshold < np.inf or limit == max_error)
    ]
    # A rate that the commonest class alone would achieve is no promise.
    blind = 1 - np.unique(rows.truth, return_counts=True)[1].max() / len(is_wrong)
    useful = [p for p in promises if p.passed >= _LEAST_PASSED and p.max_error < blind]
    if max_error is not None:
        useful = [p for p in promises if p.max_error == max_error]
    grid, half = np.linspace(0, 1, _N_POINTS), min(is_wrong.mean(), blind or 1) / 2
    return {
        "points": [*zip(grid, np.interp(grid, shares, caught), strict=True)],
        "choices": choices.to_dict("records"),
        "fifth": choices.iloc[abs(choices["share_reviewed"] - 0.2).argmin()].to_dict(),
        "tolerance": tolerance,
        "max_error": max_error,
        "guess": isinstance(task, Classification) and task.max_uncertainty,
        "confidence": _CONFIDENCE,
        "error": is_wrong.mean(),
        "promises": promises,
        "advised": min(
            useful,
            key=lambda p: max(p.max_error, half) / (min(p.max_error, half) or 1),
            default=None,
        ),
    }


def _promise(
    e: Explanation, rows: HeldOut, is_wrong: Array, max_error: float, threshold: float
) -> Promise:
    assert rows.truth is not None
    task, total = details_of(e).task, rows.predictions.uncertainty.total
    passes, band = total < threshold, None
    if (shown := positive_class(task, None)) is not None and not passes.all():
        scores = rows.predictions.output[~passes, shown]
        band = scores.min(), scores.max()
    losses = task.losses(rows.truth, rows.decisions)
    explained = e.uncertainty_before.total
    return Promise(
        max_error,
        printable(threshold, np.append(total, explained)),
        passes.mean(),
        is_wrong[passes].mean(),
        losses[~passes].sum() / losses.sum(),
        band,
        int(np.sum(explained >= threshold)),
    )


def printable(threshold: float, amounts: Array) -> float:
    """Round a threshold down, to few digits that still pick the same amounts."""
    below = amounts[amounts < threshold].max(initial=-np.inf)
    floors = (
        float(Context(digits, ROUND_FLOOR).create_decimal_from_float(threshold))
        for digits in range(6, 16)
    )
    return next((floor for floor in floors if floor > below), threshold)


def segments(
    e: Explanation, rows: HeldOut, by: Any, is_level: bool
) -> dict[str, Any] | None:
    """Return the confirmed segments of errors and of doubt, and the named groups."""
    if (schema := details_of(e).schema).image_shape is not None:
        return None
    is_label, rng = schema.categorical, np.random.default_rng(0)
    evidence = Evidence.of(model_of(e), rows, is_label)
    amounts = _for_their_size(details_of(e).task, rows) if is_level else rows.amounts
    doubt = replace(evidence, uncertainty=amounts, errors=None, expected=None)
    wrong = None
    if evidence.errors is not None and evidence.expected is not None:
        found = evidence.search(_ALPHA, rng)
        observed = evidence.errors.mean() - found["share"] * found["error"]
        expected = evidence.expected.mean() - found["share"] * found["expected_error"]
        found["error_elsewhere"] = observed / (1 - found["share"])
        contrast = found["error"] / found["expected_error"] / (observed / expected)
        wrong = found[~(contrast < _LEAST_CONTRAST)][:_MOST_SEGMENTS].to_dict("records")
    unsure = doubt.search(_ALPHA, rng)
    unsure["times"] = unsure["uncertainty"] / (amounts.mean() or 1)
    groups = [] if by is None else evidence.groups(by).to_dict("records")
    return {
        "wrong": wrong,
        "failing": [
            line
            for line in ([] if wrong is None else groups + wrong)
            if line["p_value"] <= _ALPHA
            and line["error"] >= _LEAST_EXCESS * line["expected_error"]
        ],
        "unsure": unsure[unsure["times"] >= _LEAST_DOUBT][:_MOST_SEGMENTS].to_dict(
            "records"
        ),
        "groups": groups[:_MOST_GROUPS],
        "n_groups": len(groups),
        "mean_uncertainty": evidence.uncertainty.mean(),
        "alpha": _ALPHA,
    }


def _for_their_size(task: Task, rows: HeldOut) -> Array:
    """Set aside that a regressor is less sure of larger amounts, which is no news."""
    assert isinstance(task, Regression)
    raw = task.to_raw(rows.predictions.output)
    return rows.amounts / np.exp(UncertaintyTrend.fit(raw, rows.amounts).log(raw))
