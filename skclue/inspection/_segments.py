"""Find the kinds of row in which a model errs more than it expects, or is unsure."""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from .._base import fitted_schema
from .._models import HeldOutRows, Model, nearest_level
from .._parameters import check_real
from .._table import Condition, as_frame, level_conditions, meeting_all, select_columns
from .._task import Classification
from .._training import numpy_generator
from .._typing import Array, Seed, TableLike
from ._inspected import Inspected

# With more rows than one search takes, all the others confirm it, and one is enough.
_N_FOLDS, _MAX_ROWS, _MAX_CONDITIONS = 4, 20_000, 800
_MIN_ROWS, _MIN_SHARE, _MAX_SHARE = 10, 0.01, 0.55
#: The alternatives: so large a share of a segment's outcomes is reversed.
_REVERSED = np.array([[0.25], [0.06]])
#: Each search's suggestions, and their shares of its ``alpha``.
_WEIGHTS = 0.6, 0.2, 0.1, 0.1
# Two segments are one finding if this share of the smaller lies within the other.
_MAX_OVERLAP = 0.5

#: Without targets, the event is to be among this share of the most uncertain rows.
_UNCERTAIN_SHARE = 0.2

_QUANTILES = 0.05, *np.arange(1, 10) / 10, 0.95
_MAX_LEVELS, _MAX_GROUPS = 30, 200
# A number with no more values than this has a group for each.
_FEW_VALUES = 6


def find_segments(
    explainer: Any,
    X: TableLike,
    y: Any = None,
    *,
    by: Any = None,
    alpha: float = 0.05,
    groups: Any = None,
    held_out: bool | str = "auto",
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Find the kinds of row where a model is most unsure, or errs more than it expects.

    A segment is one or two conditions on the columns: a level, a side of a decile, or
    being missing. Some of the rows suggest a few, and only those that the others
    confirm are returned.

    Parameters
    ----------
    explainer : explainer, wrapper or model
        A fitted explainer, an `UncertaintyClassifier` or `UncertaintyRegressor`, or a
        fitted classifier.
    X : array or DataFrame of shape (n_samples, n_features)
        Rows that the model was not trained on.
    y : array-like of shape (n_samples,), default=None
        Their targets. An error is then a wrong class, or a target outside its 90%
        interval. Without them, the segments are where the model is most unsure.
    by : column name, list of them, Series or DataFrame, default=None
        Give a line for each group of these columns, and do not search. A number's
        groups are its quartiles. Pass the columns themselves if the model lacks them.
    alpha : float, default=0.05
        The greatest chance that a calibrated model has any segment returned.
    groups : array-like of shape (n_samples,), default=None
        The patient, shop or other group of each row, as for `review_threshold`.
    held_out : "auto" or True, default="auto"
        ``"auto"`` refuses rows that the model seems to have been trained on. True is
        your word that they are new.
    random_state : int, RandomState, Generator or None, default=0
        How the rows are divided.

    Returns
    -------
    pandas.DataFrame
        A line per segment, the worst first, or none:

        - ``rule``, for ``X.query``. An array's columns are ``x0``, ``x1`` and so on. A
          name that pandas cannot quote, such as one with a line break, is written as
          ``@X[name]``;
        - ``n_rows``, and their ``share`` of ``X``;
        - ``uncertainty``, the mean total;
        - with ``y``, the rate of ``error``, the ``expected_error`` that the model's own
          probabilities imply, and a one-sided ``p_value``. That is adjusted for the
          number of tests and, after a search, rests on the confirming rows alone.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skclue import inspection
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"debt": rng.normal(size=2000)})
    >>> X["is_new"] = rng.random(2000) < 0.1
    >>> y = rng.logistic(np.where(X["is_new"], 0, 3 * X["debt"])) > 0
    >>> model = LogisticRegression().fit(X[:1000], y[:1000])
    >>> inspection.find_segments(model, X[1000:], y[1000:])["rule"].tolist()
    ['is_new == True']
    """
    alpha, inspected = check_real("alpha", alpha, below=1), Inspected.of(explainer, X)
    rows = inspected.held_out(X, y, groups, held_out)
    is_label = np.zeros(rows.table.n_columns, dtype=bool)
    if inspected.owner is not None:
        is_label = fitted_schema(inspected.owner).categorical
    evidence = Evidence.of(inspected.model, rows, is_label)
    if by is not None:
        return evidence.groups(by).drop(columns="words")
    return evidence.search(alpha, numpy_generator(random_state)).drop(columns="words")


class Segment(NamedTuple):
    """Some conditions, the mask of rows that meet them all, and an adjusted p-value."""

    conditions: list[Condition]
    mask: Array
    p_value: float


def p_value(events: Array, expected: Array, share: float = 1) -> float:
    """Bound the chance of so many independent events (Hoeffding, 1956).

    Events that are not independent count for a ``share`` of their number.
    """
    n_events, n_trials = share * events.sum(), share * len(events)
    if n_events < share * expected.sum() + 1:
        return 1.0
    return float(special.betainc(n_events, n_trials - n_events + 1, expected.mean()))


def _p_value_in(
    rows: HeldOutRows, mask: Array, events: Array, expected: Array
) -> float:
    """Return the `p_value` of some of the rows, for what those count."""
    tested = np.flatnonzero(mask & rows.counts)
    size = rows.clusters.effective_size(tested, events[tested] - expected[tested])
    return p_value(events[tested], expected[tested], size / max(len(tested), 1))


def _scan(
    rows: HeldOutRows,
    frame: pd.DataFrame,
    conditions: list[Condition],
    events: Array,
    expected: Array,
    alpha: float,
    rng: np.random.Generator,
) -> list[Segment]:
    """Return the confirmed segments, the clearest first, without near duplicates.

    Three quarters of the clusters of rows suggest the segments with the highest
    likelihood ratio, and the rest test them, in turn. The tests share ``alpha`` by
    Bonferroni's rule.
    """
    ratios = _log_ratios(events, expected) * rows.counts
    places = rows.clusters.shuffled(rng)
    folds = [places % _N_FOLDS == k for k in range(_N_FOLDS)]
    if np.sum(rows.counts & ~folds[0]) > _MAX_ROWS:
        folds = [places >= np.sort(places[rows.counts])[_MAX_ROWS]]
    # The best of many more pairs than single conditions is better by chance alone.
    penalty, found = np.log(len(conditions) or 1) / 2, []
    for is_new in folds:
        is_old = rows.counts & ~is_new
        suggestions = _suggest(frame[is_old], conditions, ratios[:, is_old], penalty)
        for weight, chosen in zip(_WEIGHTS, suggestions, strict=False):
            mask = meeting_all(chosen, frame)
            p = _p_value_in(rows, mask & is_new, events, expected) * len(folds) / weight
            if p <= alpha:
                found.append(Segment(chosen, mask, p))
                is_new[mask] = False  # A later segment needs evidence of its own.
    found.sort(key=lambda s: penalty * len(s.conditions) - (ratios @ s.mask).max())
    return _distinct(found)


def _log_ratios(events: Array, expected: Array) -> Array:
    """Return (alternatives, rows): each row's log-likelihood ratio."""
    # An excess that all the rows share tells no segment apart.
    null = expected * max(1, events.mean() / max(expected.mean(), 1e-9))
    # An event that the model all but rules out must not count without limit.
    null = null.clip(0.01, 0.99)
    chances = null + _REVERSED * np.maximum(1 - 2 * null, (1 - null) / 2)
    ratios = np.where(events, chances / null, (1 - chances) / (1 - null))
    return np.log(ratios).astype(np.float32)


def _suggest(
    frame: pd.DataFrame, conditions: list[Condition], ratios: Array, penalty: float
) -> Iterator[list[Condition]]:
    """Yield the best one or two conditions, and then those for the other rows."""
    least, most = max(_MIN_ROWS, _MIN_SHARE * len(frame)), _MAX_SHARE * len(frame)
    masks = ((condition, condition.mask(frame)) for condition in conditions)
    kept = heapq.nlargest(
        _MAX_CONDITIONS,
        (pair for pair in masks if least <= pair[1].sum() < len(frame)),
        key=lambda pair: (ratios[-1, pair[1]] - ratios[-1].mean()).sum(),
    )
    if not kept:
        return
    matrix = np.array([mask for _, mask in kept], np.float32)
    sums, is_left = _sums_by_pair(matrix, ratios), np.ones(len(frame), dtype=bool)
    while True:
        scores, n_rows = (
            sums[1:].max(axis=0) - penalty * (1 - np.eye(len(kept))),
            sums[0],
        )
        scores[(n_rows < least) | (n_rows > most)] = 0
        if scores.max() <= 0:
            return
        pair = sorted({*np.unravel_index(scores.argmax(), scores.shape)})
        yield sorted((kept[k][0] for k in pair), key=conditions.index)
        is_taken = matrix[pair].all(axis=0) & is_left
        sums -= _sums_by_pair(matrix[:, is_taken], ratios[:, is_taken])
        is_left &= ~is_taken


def _sums_by_pair(matrix: Array, ratios: Array) -> Array:
    """Count the rows that meet each two conditions, and then sum their ratios."""
    return np.array([matrix @ matrix.T, *(matrix * r @ matrix.T for r in ratios)])


def _distinct(segments: Iterable[Segment]) -> list[Segment]:
    kept: list[Segment] = []
    for new in segments:
        sizes = [min(new.mask.sum(), old.mask.sum()) for old in kept]
        shared = [np.sum(new.mask & old.mask) for old in kept]
        if np.all(np.less(shared, np.multiply(_MAX_OVERLAP, sizes))):
            kept.append(new)
    return kept


@dataclass(frozen=True)
class Evidence:
    """Rows with their uncertainty and, if the targets are known, the model's errors."""

    rows: HeldOutRows
    frame: pd.DataFrame
    #: The mask of columns that the model reads as categories, whatever their dtype.
    is_label: Array
    uncertainty: Array
    #: Whether the model errs, and the chance that it gave to that.
    errors: Array | None = None
    expected: Array | None = None

    @classmethod
    def of(cls, model: Model, rows: HeldOutRows, is_label: Array) -> Self:
        """Take a wrong class for an error, or a target outside its interval."""
        table, found, truth = rows.table, rows.predictions, rows.truth
        plain = cls(rows, as_frame(table), is_label, found.uncertainty.total)
        if truth is None:
            return plain
        if isinstance(model.task, Classification):
            decisions = model.task.to_decisions(found.prediction)
            chances = found.output[np.arange(len(truth)), decisions].astype(float)
            return replace(
                plain, errors=decisions != truth, expected=1 - chances.clip(0, 1)
            )
        level = nearest_level(model.interval_levels)
        low, high = model.intervals(table, level).T
        expected = np.full(len(truth), 1 - level)
        return replace(plain, errors=(truth < low) | (high < truth), expected=expected)

    def search(self, alpha: float, rng: np.random.Generator) -> pd.DataFrame:
        """Describe the confirmed segments."""
        conditions = [
            condition
            for j, (_, cells) in enumerate(self.frame.items())
            if j not in self.rows.clusters.unread
            for condition in _conditions_on(cells, self.is_label[j])
        ]
        find = partial(_scan, self.rows, self.frame, conditions, alpha=alpha, rng=rng)
        if self.errors is not None and self.expected is not None:
            return self._describe(find(self.errors, self.expected))
        cut = np.quantile(self.uncertainty, 1 - _UNCERTAIN_SHARE)
        is_top = self.uncertainty == self.uncertainty.max()
        events = (self.uncertainty > cut) | is_top
        expected = np.full(len(events), events.mean())
        lines = self._describe(find(events, expected))
        return lines.sort_values("uncertainty", ascending=False, ignore_index=True)

    def groups(self, by: Any) -> pd.DataFrame:
        """Describe each group of some columns, which ``by`` names or else is."""
        if isinstance(by, pd.Series | pd.DataFrame):
            frame = pd.DataFrame(by)
            if len(frame) != len(self.frame):
                raise ValueError(
                    f"by has {len(frame):,} rows, but X has {len(self.frame):,}."
                )
            if frame.index.is_unique and self.frame.index.isin(frame.index).all():
                frame = frame.loc[self.frame.index]
            own = replace(self, frame=frame, is_label=np.zeros(frame.shape[1], bool))
            return own.groups(frame.columns)
        names = [by] if isinstance(by, str | int) else by
        columns = self.frame.columns.tolist()
        groups = [
            conditions
            for j in np.flatnonzero(
                select_columns(names, columns, "by", names_first=True)
            )
            for conditions in groups_of(self.frame.iloc[:, j], self.is_label[j])
        ]
        found = []
        for conditions in groups:
            mask, p = meeting_all(conditions, self.frame), np.nan
            if self.errors is not None and self.expected is not None:
                p = _p_value_in(self.rows, mask, self.errors, self.expected)
                p = min(p * len(groups), 1)
            found += [Segment(conditions, mask, p)] * bool(mask.any())
        lines = self._describe(found)
        badness = "uncertainty" if self.errors is None else "error - expected_error"
        return lines.iloc[np.argsort(-lines.eval(badness), kind="stable")].reset_index(
            drop=True
        )

    def _describe(self, segments: list[Segment]) -> pd.DataFrame:
        """Return the frame of `find_segments`, and each rule in ``words``."""
        figures = {"uncertainty": self.uncertainty}
        if self.errors is not None and self.expected is not None:
            figures |= {"error": self.errors, "expected_error": self.expected}
        lines = [
            [
                " and ".join(condition.query() for condition in conditions),
                " and ".join(condition.words() for condition in conditions),
                mask.sum(),
                mask.mean(),
                *(figure[mask].mean() for figure in figures.values()),
                p,
            ]
            for conditions, mask, p in segments
        ]
        types = {"rule": str, "words": str, "n_rows": int}
        types |= dict.fromkeys(["share", *figures, "p_value"], float)
        frame = pd.DataFrame(lines, columns=list(types)).astype(types)
        return frame.drop(columns=["p_value"] * (self.errors is None))


def _conditions_on(cells: pd.Series, is_label: bool) -> Iterator[Condition]:
    """Yield those that a search tries."""
    if cells.isna().any():
        yield from (Condition(cells.name, test) for test in ("isna", "notna"))
    if is_label or not _is_ordered(cells):
        yield from level_conditions(cells)[:_MAX_LEVELS]
        return
    for cut in _cuts(cells, _QUANTILES):
        yield from (Condition(cells.name, test, cut) for test in ("<=", ">"))


def groups_of(cells: pd.Series, is_label: bool) -> list[list[Condition]]:
    """Return the conditions for each level or quartile, and for the missing cells."""
    if is_label or not _is_ordered(cells) or cells.nunique() <= _FEW_VALUES:
        groups = [[level] for level in level_conditions(cells)]
    else:
        cuts = _cuts(cells, (0.25, 0.5, 0.75))
        below, above = (
            [[Condition(cells.name, t, c)] for c in cuts] for t in ("<=", ">")
        )
        pairs = zip([[], *above], [*below, []], strict=True)
        groups = [low + high or [Condition(cells.name, "notna")] for low, high in pairs]
    if len(groups) > _MAX_GROUPS:
        raise ValueError(
            f"by lists {cells.name!r}, which has {len(groups):,} groups. At most "
            f"{_MAX_GROUPS} can be compared: merge the rare ones."
        )
    return groups + [[Condition(cells.name, "isna")]] * bool(cells.isna().any())


def _is_ordered(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iufM" and cells.nunique() > 2


def _cuts(cells: pd.Series, quantiles: tuple[float, ...]) -> list[Any]:
    """Return quantiles below the maximum, rounded to a hundredth of their spread."""
    known = cells[cells.notna() & ~cells.isin([-np.inf, np.inf])].sort_values()
    cuts = known.iloc[np.multiply(quantiles, len(known) - 1).astype(int)].unique()
    cuts = [cut for cut in cuts.tolist() if cut < known.iloc[-1]]
    if cells.dtype.kind == "M":
        return list(map(str, cuts))
    gaps = np.diff([*cuts, known.iloc[-1]]).astype(float)
    digits = [1 - math.floor(math.log10(gap)) for gap in gaps]
    # Upwards, so that the cells which equal a cut stay below it.
    return [
        cut
        if isinstance(cut, int)
        else round(math.ceil(round(cut * 10.0**n, 6)) / 10.0**n, n)
        for cut, n in zip(cuts, digits, strict=True)
    ]
