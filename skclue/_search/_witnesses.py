"""Small independent models, which say whether a change holds for other samples of rows.

Each *witness* learns from a random half of the training rows, and is not the model that
is explained. Halves vary about as much as new samples of all the rows would (Hartigan,
1969), so the witnesses' spread is the error of what they say on average.

What a witness says of a row is its *doubt*: the logarithm of a regressor's noise, or
half the log-odds against a class. A fall of 0.1 is about a tenth of the uncertainty.
Trees know nothing of gaps in the data, so for epistemic uncertainty the logarithm of
the row's distance to the witness's own rows is added.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, SplineTransformer
from threadpoolctl import threadpool_limits

from .._evidence import Clusters
from .._table import Schema
from .._task import Classification, ExpectedCost, Task, class_max, class_sum
from .._typing import Array, State
from ._base import ExplainedRows
from ._boosting import Boosters, Halves, gamma_loss, log_loss, squared_error
from ._examples import Examples

#: Takes variants of some rows and their row ids. Gives (variants, witnesses, classes).
Doubts = Callable[[Array, Array], Array]

_N_SPLITS = 4
# The witnesses' mean gain must exceed so many of their standard deviations, and the
# rounding of their weights. It can be so few, as each column has passed a test already.
_MIN_Z, _MIN_GAIN = 0.5, 1e-3
# These bound the time of a fit.
_MAX_ROWS, _MIN_ROWS, _MAX_CELLS = 10_000, 2000, 2**19
# Quantiles of the training rows' remoteness. Below the first there is nothing to gain,
# and above the second a row is unfamiliar.
_USUAL_SHARE, _FAMILIAR_SHARE = 0.75, 0.995
# Of a total, the share that the model must call epistemic for remoteness to count.
_LEAST_EPISTEMIC = 1 / 3
# In squared standard deviations: nearer rows all count alike.
_BANDWIDTH = 0.01
_BLOCK_ROWS = 128

_N_FOLDS, _MAX_COLUMNS, _MAX_LEVELS = 4, 8, 32
_N_KNOTS, _N_LANDMARKS = 8, 200
# In standard deviations, so that one wild cell cannot bend a whole fit.
_MAX_SCORE = 6


def confirms(gains: Array) -> Array:
    """Tell whether the witnesses, on the last axis, agree that doubt has fallen."""
    return gains.mean(axis=-1) - _MIN_Z * gains.std(axis=-1) > _MIN_GAIN


@dataclass(frozen=True)
class Witnesses:
    """Boosted trees for the noise, and the distance to a half's rows for ignorance."""

    examples: Examples
    #: Of a classifier's logits, or of the logarithm of a regressor's noise.
    boosters: Boosters
    #: How much each column bears on those, and on the prediction; 0 if it may not.
    importances: Array
    relevances: Array
    #: Of a regressor's mean, in the unit of its noise.
    means: Boosters | None

    #: The most columns that are tried in a row.
    max_columns = 8

    @classmethod
    def from_state(cls, state: State, examples: Examples) -> Self:
        """Build them from the result of `fit_witnesses`."""
        boosters = Boosters(**state["boosters"])
        means = state["means"] and Boosters(**state["means"])
        return cls(examples, boosters, state["importances"], state["relevances"], means)

    def of(self, given: ExplainedRows, task: Task) -> tuple[Array, Doubts]:
        """Return how much each cell of some rows may matter, and how to find doubts.

        The ``task`` says where one class ends and another begins.
        """
        importances, schema = (
            np.tile(self.importances, (len(given.values), 1)),
            given.schema,
        )
        if (shares := self._epistemic_shares(given)).any():
            beyond = schema.sum_by_column(self._beyond(schema.encode(given.values)))
            importances += shares[:, None] * (self.relevances + beyond)
        return importances, lambda values, ids: self._doubts(task, values, shares[ids])

    @property
    def matters(self) -> Array:
        """The mask of the columns that bear on the prediction or on the noise."""
        return self.importances + self.relevances > 0

    def log_proba(self, values: Array) -> Array:
        """Return a classifier's (rows, witnesses, classes)."""
        return _log_softmax(self.boosters.predict(values))

    def uncertainty(self, task: Task, draws: Array) -> Array:
        """Return (rows, witnesses): the total, if a row may be any of its draws."""
        values, shape = np.concatenate(draws), (*draws.shape[:2], -1)
        if isinstance(task, Classification):
            proba = np.exp(self.log_proba(values))
            return task.total(proba.reshape(*shape, len(task.classes)).mean(axis=1))
        assert self.means is not None
        noise = np.exp(2 * self.boosters.predict(values)).reshape(shape).mean(axis=1)
        return np.sqrt(noise + self.means.predict(values).reshape(shape).var(axis=1))

    def usual_uncertainty(self, task: Task) -> float:
        """Return the mean of `uncertainty` over the examples."""
        return self.uncertainty(task, self.examples.values[:, None]).mean()

    def is_unfamiliar(self, remoteness: Array) -> Array:
        """Tell whether rows are more remote than nearly all the training rows."""
        return remoteness.mean(axis=1) > self._levels[1]

    def can_be_remote(self, row: Array) -> Array:
        """Mark the cells of a row that bear on its `remoteness`."""
        schema = self.examples.schema
        (beyond,) = schema.sum_by_column(self._beyond(schema.encode(row[None])))
        return (self.relevances + beyond > 0) & ~np.isnan(row)

    def _doubts(self, task: Task, values: Array, epistemic_shares: Array) -> Array:
        doubts = self.boosters.predict(values)
        if task.classes is not None:
            scores = task.scores(_log_softmax(doubts)).clip(max=-1e-9)
            doubts = (np.log(-np.expm1(scores)) - scores + _log_stakes(task)) / 2
        if len(rows := np.flatnonzero(epistemic_shares)):
            remoteness = self.remoteness(values[rows]).clip(min=self._levels[0])
            doubts[rows] += (epistemic_shares[rows, None] * remoteness)[..., None]
        return doubts

    def _epistemic_shares(self, given: ExplainedRows) -> Array:
        """Return how far remoteness counts. In a total, only an unusual one does."""
        found = given.before.predictions.uncertainty
        if given.kind != "total" or np.isnan(found.epistemic).all():
            return np.full(len(found.total), float(given.kind == "epistemic"))
        shares = found.epistemic / np.where(found.total > 0, found.total, 1)
        shares **= given.task.measure.power
        counts = shares >= _LEAST_EPISTEMIC
        if counts.any():
            counts[counts] = self.is_unfamiliar(self.remoteness(given.values[counts]))
        return np.where(counts, shares, 0)

    def remoteness(self, values: Array) -> Array:
        """Return (rows, witnesses): the log-distance to a half's rows.

        It is measured in the columns that matter. In any other, only a cell beyond the
        training range counts.
        """
        encoded, found = self.examples.schema.encode(values), []
        for block in np.array_split(encoded, len(encoded) // _BLOCK_ROWS + 1):
            squares = self.examples.squared_distances(block, self._weights)
            squares += np.sum(self._beyond(block) ** 2, axis=1, keepdims=True)
            found.append(self._log_soft_minimum(squares))
        return np.concatenate(found)

    def _log_soft_minimum(self, squares: Array) -> Array:
        nearness = (1 / (squares + _BANDWIDTH)) ** 2 @ self._halves
        return -np.log(nearness + np.finfo(float).tiny) / 4

    def _beyond(self, encoded: Array) -> Array:
        low, high = self._range
        return np.fmax(np.fmax(low - encoded, encoded - high), 0)

    @cached_property
    def _range(self) -> Array:
        schema = self.examples.schema
        ends = [getattr(c, "limits", (np.nan, np.nan)) for c in schema.columns]
        return schema.encode(np.transpose(ends))

    @cached_property
    def _weights(self) -> Array:
        squares = self.relevances**2
        return (squares / (squares.sum() or 1))[self.examples.schema.owners]

    @cached_property
    def _halves(self) -> Array:
        rng, n_rows = np.random.default_rng(0), len(self.examples.encoded)
        return _both_halves([rng.permutation(n_rows) for _ in range(_N_SPLITS)]).T * 1.0

    @cached_property
    def _levels(self) -> Array:
        own = self._log_soft_minimum(self.examples.among_themselves(self._weights))
        return np.quantile(own.mean(axis=1), [_USUAL_SHARE, _FAMILIAR_SHARE])


class ModelAsWitness:
    """Stands in for `Witnesses` where the one fitted model is explained as it is."""

    max_columns = None

    def of(self, given: ExplainedRows, task: Task) -> tuple[Array, Doubts]:
        """As `Witnesses.of`. The doubt is the logarithm of the model's own cost."""
        goal = given.goal()

        def doubts(values: Array, row_ids: Array) -> Array:
            if not len(values):
                return np.empty((0, 1, goal.start.raw.shape[1]))
            found = given.predict_variants(values, row_ids, split=given.kind != "total")
            outputs = given.outputs(found)
            scores = task.scores(outputs.raw)
            shortfalls = class_max(scores)[:, None] - scores
            costs = goal.evaluate(outputs, row_ids).cost[:, None] + shortfalls
            return np.log(costs + 1e-12)[:, None]

        return np.ones(given.values.shape), doubts


class LabelledRows(NamedTuple):
    """What the witnesses learn from."""

    values: Array
    #: Numbers, or positions among the classes; NaN if unknown.
    targets: Array
    weights: Array
    clusters: Clusters
    #: Whether the targets come from the model, and so have its errors beside their own.
    are_drawn: bool = False

    @classmethod
    def drawn(
        cls,
        values: Array,
        raw: Array,
        total: Array,
        task: Task,
        rng: np.random.Generator,
    ) -> Self:
        """Draw targets from a model's raw predictions and total uncertainty."""
        if task.classes is None:
            targets = rng.normal(raw[:, 0], total)
        else:
            targets = np.argmax(raw + rng.gumbel(size=raw.shape), axis=1) * 1.0
        return cls(values, targets, np.ones(len(values)), Clusters.of(values), True)


def fit_witnesses(
    task: Task, examples: Examples, data: LabelledRows, rng: np.random.Generator
) -> State:
    """Return the state of `Witnesses`, in arrays."""
    schema = examples.schema
    most = np.clip(_MAX_CELLS // len(schema.columns), _MIN_ROWS, _MAX_ROWS)
    usable = np.flatnonzero(~np.isnan(data.targets) & (data.weights > 0))
    rows = rng.permutation(usable)[:most]
    values, y = data.values[rows], data.targets[rows]
    orders = [_ranks(data.clusters.shuffled(rng)[rows]) for _ in range(_N_SPLITS)]
    clusters, variance = data.clusters.labels[rows], 1 + data.are_drawn
    halves = Halves(_both_halves(orders), data.weights[rows], clusters, variance)
    fit = partial(Boosters.fit, values, schema.categorical, halves)

    if task.classes is not None:
        is_class = y == np.arange(len(task.classes))[:, None]
        start = np.log(is_class.mean(axis=1) + 1e-4)
        boosters, _, importances = fit(partial(log_loss, is_class), start)
        boosters.intercepts[:] += _prior_shift(boosters, examples)
        relevances, means = importances, None
    else:
        # A slip in the target must not set its scale.
        low, high = np.quantile(y, [0.01, 0.99], method="nearest")
        y = y.clip(2 * low - high, 2 * high - low) if low < high else y
        y = (y - y.mean()) / (y.std() or 1)
        means, (mean,), relevances = fit(partial(squared_error, y), np.zeros(1))
        errors = np.abs(residuals(schema, values, y, mean, relevances, orders[0]))
        size = errors.mean() or 1e-9
        boosters, _, importances = fit(partial(gamma_loss, errors / size), np.zeros(1))
        boosters.intercepts[:] += np.log(size * np.sqrt(np.pi / 2))
    return {
        "boosters": dict(vars(boosters)),
        "means": means and dict(vars(means)),
        "importances": importances,
        "relevances": relevances,
    }


def _log_stakes(task: Task) -> Array | float:
    """Return what turns the weighted odds against each class into its expected cost."""
    if not isinstance(task.measure, ExpectedCost):
        return 0.0
    costs = np.array(task.measure.costs) / task.unit
    return np.log((costs.max(axis=1) - costs.diagonal()).clip(min=1e-9))


def _prior_shift(boosters: Boosters, examples: Examples) -> Array:
    """Return what makes each class as common as the model has it, weights and all."""
    raw = boosters.predict(examples.values).mean(axis=1)
    wanted = np.exp(examples.outputs.raw).mean(axis=0) + 1e-9
    shift = np.zeros(raw.shape[1])
    for _ in range(30):
        shift += np.log(wanted / np.exp(_log_softmax(raw + shift)).mean(axis=0))
    return shift


def _both_halves(orders: list[Array]) -> Array:
    """Split the rows by each order of their clusters; return (2 * splits, rows)."""
    is_odd = np.array(orders) % 2 == 1
    return np.vstack([is_odd, ~is_odd])


def _ranks(labels: Array) -> Array:
    return np.unique(labels, return_inverse=True)[1]


def _log_softmax(raw: Array) -> Array:
    raw = raw - class_max(raw)[..., None]
    return raw - np.log(class_sum(np.exp(raw)))[..., None]


def residuals(
    schema: Schema,
    values: Array,
    y: Array,
    boosted: Array,
    relevances: Array,
    clusters: Array,
) -> Array:
    """Improve on held-out ``boosted`` means; ``clusters`` are numbered at random.

    Wherever the mean is misjudged, the error passes for noise, and a flat noise then
    seems to have reasons. No one family fits steps, curves and products, so three are
    stacked.
    """
    if clusters.max() < _N_FOLDS:
        return y - boosted
    folds = PredefinedSplit(clusters % _N_FOLDS)
    smooth = cross_val_predict(Ridge(), _basis(schema, values, relevances), y, cv=folds)
    trees = HistGradientBoostingRegressor(
        max_leaf_nodes=6, early_stopping=False, random_state=0
    )
    # Gaps go below all else, since a fold may have nothing but gaps in a column.
    filled = np.where(np.isnan(values), np.fmin.reduce(values, initial=0) - 1, values)
    with threadpool_limits(1, "openmp"):
        stepped = cross_val_predict(trees, filled, y, cv=folds)
    means = np.column_stack([boosted, smooth, stepped])
    return y - means @ nnls(means, y)[0]


def _basis(schema: Schema, values: Array, relevances: Array) -> Array:
    """Return all numbers, and levels, curves and products of the relevant columns."""
    centres = [getattr(column, "centre", 0) for column in schema.columns]
    scores = np.nan_to_num((values - centres) * schema.inverse_scales)
    parts = [scores := scores.clip(-_MAX_SCORE, _MAX_SCORE)]
    top = np.argsort(-relevances)[: min(_MAX_COLUMNS, np.count_nonzero(relevances))]
    if len(labels := top[schema.categorical[top]]):
        encoder = OneHotEncoder(max_categories=_MAX_LEVELS, sparse_output=False)
        parts.append(encoder.fit_transform(values[:, labels]))
    if len(numbers := top[~schema.categorical[top]]):
        some, n_landmarks = scores[:, numbers], min(_N_LANDMARKS, len(scores))
        kernel = Nystroem(
            gamma=0.5 / len(numbers), n_components=n_landmarks, random_state=0
        )
        # These are scaled up, as their entries are small and the penalty is shared.
        parts.append(10 * kernel.fit_transform(some))
        parts.append(3 * SplineTransformer(n_knots=_N_KNOTS).fit_transform(some))
        parts.append(PolynomialFeatures().fit_transform(some))
    return np.hstack(parts)
