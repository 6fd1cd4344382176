"""What all explainers share: owning an estimator, and judging counterfactuals by it."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from .._base import TableEstimator
from .._details import Snapshot, training_references
from .._models import (
    Model,
    RoutesFitParams,
    TrainingSet,
    check_kind,
    check_unread,
    choose_task,
    declared_codes,
    distil,
    is_function,
    nearest_level,
    needs_target,
    probe,
    task_of,
    unfreeze,
    unread_columns,
    warn_of_retraining,
)
from .._parameters import check_flag, check_n_jobs, check_option, check_real
from .._search import (
    CellBounds,
    Constraints,
    Counterfactuals,
    ExplainedRows,
    GradientSearch,
    Method,
    Search,
)
from .._table import (
    TASKS,
    Layout,
    Schema,
    Table,
    Target,
    as_table,
    infer_task,
    quietly,
    read_target,
    select_columns,
    typical_values,
    without_unusable,
)
from .._task import Regression, SavesErrorCosts, has_explicit_costs
from .._training import map_shards, numpy_generator, resolve_device, threads_for
from .._typing import Array, ColumnSpec, ImageShape, State, TableLike
from .._uncertainty import KINDS, Uncertainty
from ..bnn import BayesianMLPClassifier, BayesianMLPRegressor
from . import _assembly as assembly
from ._building import build_explanation
from ._explanation import Explanation
from ._guesses import guessed_cells
from ._score import column_weight, trade_off_score, warn_of_new_classes

_MAX_ROWS_RANKED = 5000
N_SETTINGS = 6


def _may_regress(explainer: "Explainer") -> bool:
    """Tell whether it explains a regressor or, before `fit`, may come to."""
    if hasattr(explainer, "estimator_"):
        return isinstance(explainer._model.task, Regression)
    # No estimator yet, or a function, leaves it to the task and the target.
    with suppress(TypeError, ValueError):
        if not is_function(unfreeze(explainer.estimator)):
            return task_of(explainer.estimator) == "regression"
    return explainer.task != "classification"


class Explainer(
    RoutesFitParams, TransformerMixin, SavesErrorCosts, TableEstimator, ABC
):
    """Base of the explainers. A subclass says how to search."""

    estimator: Any
    immutable: ColumnSpec
    uncertainty: str
    task: str
    error_costs: Any
    min_drop: float
    memory: Any
    n_jobs: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = needs_target(self.estimator)
        return tags

    def _fit_generator(self, table: Table, schema: Schema) -> Schema:
        """Fit any generative model, and return the schema in which the search works."""
        return schema

    def _fit_search(
        self, table: Table, schema: Schema, target: Target | None, data: TrainingSet
    ) -> None:
        """Fit whatever else the search needs."""

    @abstractmethod
    def _search_settings(self, names: list[Hashable]) -> Any:
        """Check the settings of the search, and return them."""

    @abstractmethod
    def _make_search(self, given: ExplainedRows, *, keep_paths: bool = False) -> Search:
        """Prepare the search for some rows."""

    def _trade_off_grid(self, given: ExplainedRows) -> tuple[str, Array]:
        """Return the parameter that sets how far rows move, and values to try."""
        uncertainty = np.mean(given.before.uncertainty(given.kind)) / given.task.unit
        return "lambda_0", uncertainty * np.geomspace(10, 0.1, N_SETTINGS)

    def fit(
        self, X: TableLike, y: Any = None, *, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Fit the models that are not frozen, and learn the training percentiles.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The training rows, unscaled. Categories and missing cells are welcome.
        y : array-like of shape (n_samples,), default=None
            The target. A frozen estimator needs none, unless it is a regressor whose
            uncertainty must be learnt from its errors. Then pass rows that it was not
            trained on. `CLUEExplainer` confirms its changes on these targets, or else
            on some drawn from the model. The name of a Series appears on the cards.
        groups : array-like of shape (n_samples,), default=None
            The patient, shop or other group of each row, as for
            `UncertaintyRegressor.fit`. skclue's networks take rows to be independent.
        **fit_params : dict
            What the estimator's own ``fit`` takes, such as ``sample_weight``. For a
            model of your own, also ``held_out``, as for `UncertaintyRegressor.fit`.

        Returns
        -------
        self : object
            The fitted explainer.
        """
        with self._fitting():
            resolve_device(self.device)
            table = as_table(X)
            self._check_trainable(table)
            self._check_settings(table.labels)
            declared, whole, shape = assembly.column_settings(
                self, self._parts(), table
            )
            drops = assembly.drops_outliers(self, self._parts())

            def infer(usable: Table) -> Schema:
                schema = Schema.infer(
                    usable, declared, whole, shape, drop_outliers=drops
                )
                self._check_trainable(table, schema)
                self._constraints(schema)
                return schema

            # Any other estimator may drop columns, which only its fit will show.
            reads_all = assembly.reads_all_columns(self.estimator)
            schema = infer(table) if reads_all else None

            target = self._read_target(y, table)
            estimator, task = self._choose_estimator(table, target)
            self._check_costs(task)
            estimator = assembly.inherit(estimator, self, table, declared, shape, drops)
            data = TrainingSet(table.native, y, groups, fit_params)
            self.estimator_, model = assembly.fit_model(
                estimator, task, self, table, data
            )
            self._check_kind(model)

            declared[declared_codes(self.estimator_, table)] = True
            unread, dropped, blank = self._unused_columns(table, declared, shape)
            declared[blank] = False
            usable = table.emptied(blank) if blank else table
            schema = schema or infer(usable)

            with quietly():
                findings = probe(model, schema, table, schema.read(table))
                if findings.codes:
                    declared[findings.codes] = True
                    schema = infer(usable)
                self._ignored, self._flat = unread, findings.flat
                self._movable_columns(schema)
                self._seed = int(numpy_generator(self.random_state).integers(2**63))
                self._references = training_references(
                    model.predict(table.thin(_MAX_ROWS_RANKED)),
                    schema.read(usable),
                    schema.categorical,
                )
                self._keep_schema(schema := self._fit_generator(usable, schema))
                self._training_facts = {
                    "target": assembly.target_facts(target, self.estimator, model),
                    "typical": typical_values(schema.read(usable)),
                    "gap_shares": usable.missing().mean(axis=0),
                    "dropped": dropped,
                }
                self._external_state = None if model.is_network else model.to_state()
                self._task_state, self._surrogate = model.task_state, None
                with threads_for():
                    if self._needs_surrogate(schema):
                        self._surrogate = self._distil(table)
                    self._fit_search(table, schema, target, data)
        return self

    def predict_uncertainty(self, X: TableLike) -> Uncertainty:
        """Say how unsure the explained model is about each row, and of which kind.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        Uncertainty
            Entropies in nats or expected costs for a classifier; standard deviations
            in the target's units for a regressor. A part that is not known is NaN.
        """
        _, table, _ = self._read_table(X)
        return self._model.predict(table).uncertainty

    @available_if(_may_regress)
    def predict_interval(self, X: TableLike, confidence_level: float = 0.9) -> Array:
        """Predict an interval for each row's target, as the explained regressor does.

        For a model that has none of its own, it is that of `UncertaintyRegressor`.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.
        confidence_level : float, default=0.9
            The share of targets that the intervals are to hold.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends.
        """
        _, table, _ = self._read_table(X)
        level = check_real("confidence_level", confidence_level, below=1)
        return self._model.stated_intervals(table, level)

    def explain(
        self,
        X: TableLike,
        *,
        top: float | None = None,
        target_class: Any = None,
        both_sides: bool = False,
        keep_paths: bool = False,
    ) -> Explanation:
        """Find, for each row, a nearby one about which the model is more certain.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows to explain. Missing cells stay missing.
        top : int or float, default=None
            A number of rows, or a fraction of them in (0, 1]. Only the most uncertain
            are then explained, and in that order. They keep their labels.
        target_class : label, default=None
            The class that a classifier must predict for the counterfactuals. A row is
            explained only if it both reaches that class and becomes more certain.
        both_sides : bool, default=False
            Whether also to find a confident case of each of a row's two leading
            classes. They are kept in `Explanation.sides`, and the cards show them.
        keep_paths : bool, default=False
            Whether to keep every step of the search in `Explanation.paths`.

        Returns
        -------
        Explanation
            The counterfactuals, with the model's predictions before and after.
        """
        given = self._explained_rows(X, top)
        bounds, targets = self._cell_bounds(given), given.targets_for(target_class)
        sides = given.side_targets() if check_flag("both_sides", both_sides) else []
        search = self._make_search(given, keep_paths=keep_paths)
        solve = partial(self._solve, search, given, bounds)
        explanation = solve(targets, keep_paths=keep_paths)
        others = [solve(side, sibling=explanation) for side in sides]
        return replace(explanation, sides=others or None)

    def transform(self, X: TableLike) -> Array:
        """Return each row's change, as `Explanation.delta`.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows to explain.

        Returns
        -------
        ndarray of shape (n_samples, n_encoded)
            Changes in standard deviations, with categories one-hot.
        """
        return self._explain_without_cards(X).delta

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input columns' names. They must match those seen in `fit`, if any.

        Returns
        -------
        ndarray of shape (n_encoded,)
            A name per numeric column, and ``<column>_<level>`` per category.
        """
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return self._schema.encoded_names(names)

    def score(self, X: TableLike, y: Any = None) -> float:
        """Rate the explanations of these rows, as ``1 - hypot(remaining, distance)``.

        ``remaining`` is the mean uncertainty after over that before, as the explained
        estimator itself reports it. The score therefore cannot see an adversarial
        change, one that only fools the estimator. ``distance`` is the mean of
        ``sum(|delta|)``, weighted by each row's uncertainty before, per non-constant
        column (counting at most 25), or per pixel.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows to explain. Scores compare only on the same rows.
        y : array-like, default=None
            It has no say in the score. A class that the model lacks gives a warning.

        Returns
        -------
        float
            0 for changing nothing, and 1 for removing all uncertainty without moving.
        """
        explanation = self._explain_without_cards(X)
        warn_of_new_classes(y, explanation.classes)
        return trade_off_score(
            getattr(explanation.uncertainty_before, explanation.kind),
            getattr(explanation.uncertainty_after, explanation.kind),
            explanation.delta,
            column_weight(self._schema),
        )

    @property
    def _model(self) -> Model:
        if self._external_state is None:
            return Model.of_network(self.estimator_, self._task_state)
        return self._kept("model", partial(Model.from_state, self._external_state))

    def _needs_surrogate(self, schema: Schema) -> bool:
        """Tell whether `fit` must give a model that has no slopes a surrogate."""
        return not self._model.is_network

    def _distil(self, table: Table) -> State:
        rng, device = np.random.default_rng(self._seed), self._run_device
        surrogate, problem = distil(
            self._model, self._schema, table, rng, device, verbose=self.verbose
        )
        if problem is not None:
            warnings.warn(
                f"{problem}, so perhaps few rows will be explained, or only by "
                "chance. A smoother model, or more rows in fit, may help.",
                UserWarning,
                stacklevel=3,
            )
        return surrogate

    def _gradient_search(self, method: Method, **options: Any) -> Search:
        schema, device = self._schema, self._run_device
        layout = self._kept(
            ("layout", device), lambda: Layout(schema, device, torch.float64)
        )
        return GradientSearch(method, layout, self._surrogate, **options)

    def _unused_columns(
        self, table: Table, declared: Array, shape: ImageShape
    ) -> tuple[list[int], list[int], list[int]]:
        """Return the columns that are never changed, never shown, and not stored."""
        is_fixed, unusable = self._check_settings(table.labels), {}
        if not assembly.reads_all_columns(self.estimator):
            unusable = without_unusable(table, declared)[1]
        if len(unusable) == table.n_columns:
            raise unusable[0]
        unfixed = {j: error for j, error in unusable.items() if not is_fixed[j]}
        advice = "Or list it in immutable, to leave it alone."
        check_unread(unfixed, self.estimator_, table, advice)
        unread = sorted({*unread_columns(self.estimator_, table), *unfixed})
        pixels = range(0 if shape is None else np.prod(shape))
        dropped = {*unread} - {*pixels} - self._named_columns(table, unread)
        blank = {*unusable, *dropped} - assembly.frozen_columns(self._parts()[:-1])
        return unread, sorted(dropped), sorted(blank)

    def _named_columns(self, table: Table, among: list[int]) -> set[int]:
        """Return those of some columns that the user's own rules need."""
        return set()

    def _check_kind(self, model: Model) -> None:
        check_kind("uncertainty", self.uncertainty, model)

    def _parts(self) -> list[Any]:
        """Return any generator, and then the estimator; None for a default one."""
        return [self.estimator]

    @property
    def _chooses_steps(self) -> bool:
        return any(part is None for part in self._parts())

    def _read_target(self, y: Any, table: Table) -> Target | None:
        try:
            return read_target(y, table, type(self).__name__)
        except ValueError:
            if needs_target(self.estimator):
                raise
            return None  # A frozen model would only have borrowed its name.

    def _choose_estimator(self, table: Table, target: Target | None) -> tuple[Any, str]:
        """Return what is to be explained, and its task."""
        check_option("task", self.task, TASKS)
        task = self.task
        if self.estimator is None and target is not None:
            task = infer_task(target) if task == "auto" else task
            is_regression = task == "regression"
            network = BayesianMLPRegressor if is_regression else BayesianMLPClassifier
            return network(), task
        task = choose_task(self.estimator, task, table, target)
        warn_of_retraining(self.estimator)
        return self.estimator, task

    def _check_costs(self, task: str) -> None:
        if has_explicit_costs(self.error_costs) and task == "regression":
            raise ValueError(
                "error_costs are for a classifier, but the estimator is a regressor. "
                "If y holds classes, pass a classifier or task='classification'."
            )

    def _check_settings(self, names: list[Hashable]) -> Array:
        """Check what `set_params` can change after a fit; return the fixed columns."""
        check_option("uncertainty", self.uncertainty, KINDS)
        check_real("min_drop", self.min_drop, below=1, allow_zero=True)
        check_n_jobs(self.n_jobs)
        self._search_settings(names)
        return select_columns(self.immutable, names, "immutable", names_first=True)

    def _movable_columns(self, schema: Schema) -> Array:
        movable = ~(self._check_settings(schema.names) | schema.constant)
        movable[self._unmoved(schema)] = False
        for j, step in self._flat if self._follows_slopes(schema) else []:
            if movable[j]:
                raise ValueError(
                    f"The pipeline step {step} has no usable gradient for column "
                    f"{schema.names[j]!r}: its output moves only in jumps. Use a "
                    "smooth step, or list the column in immutable or in "
                    "categorical_features."
                )
        return movable

    def _follows_slopes(self, schema: Schema) -> bool:
        """Tell whether the search needs the model's gradient."""
        return True

    def _unmoved(self, schema: Schema) -> list[int]:
        """Return the columns that stay as they are because the model ignores them."""
        return self._ignored

    def _constraints(self, schema: Schema) -> Constraints:
        return Constraints.parse(schema)

    def _column_costs(self, names: list[Hashable]) -> Array:
        return np.ones(len(names))

    def _explained_rows(self, X: TableLike, top: float | None = None) -> ExplainedRows:
        schema, table, values = self._read_table(X)
        self._check_settings(schema.names)
        model, kind, labels = self._model, self.uncertainty, table.index
        self._check_kind(model)
        guessed = guessed_cells(values)
        if top is not None:
            amounts = getattr(model.predict(table).uncertainty, kind)
            rows = most_uncertain(amounts, top)
            table, values = as_table(table.take(rows)), values[rows]
            labels, guessed = labels[rows], guessed[rows]
        references, facts = self._references, self._training_facts
        # A row can become familiar to the model where the noise is greater.
        must_narrow = isinstance(model.task, Regression) and kind != "epistemic"
        level = nearest_level(model.interval_levels) if must_narrow else None
        predictions, ends = model.predict_with_intervals(table, kind, level)
        before = replace(Snapshot.of(predictions, values, references), intervals=ends)
        names = self._kept("names", self.get_feature_names_out).copy()
        variants = model, schema, table, values, self._run_device
        learnt = references, facts, names, self._column_costs(schema.names)
        given = ExplainedRows(*variants, kind, labels, before, *learnt)
        return replace(given, level=level, guessed=guessed if guessed.any() else None)

    def _cell_bounds(self, given: ExplainedRows) -> CellBounds:
        movable = self._movable_columns(given.schema)
        if given.guessed is not None:
            movable = movable & ~given.guessed
        return self._constraints(given.schema).apply(given.table, given.values, movable)

    def _explain_without_cards(self, X: TableLike) -> Explanation:
        given = self._explained_rows(X)
        bounds = self._cell_bounds(given)
        return self._solve(self._make_search(given), given, bounds, for_cards=False)

    def _solve(
        self,
        search: Search,
        given: ExplainedRows,
        bounds: CellBounds,
        targets: Array | None = None,
        *,
        keep_paths: bool = False,
        **options: Any,
    ) -> Explanation:
        """Run a search, and judge what it finds; the options are the builder's."""

        def make_job(rows: Array) -> Callable[[], Counterfactuals]:
            some = given.take(rows), bounds.take(rows)
            wanted = None if targets is None else targets[rows]
            return partial(search.run, *some, wanted, keep_paths=keep_paths)

        shards = map_shards(
            make_job,
            np.arange(len(given.values)),
            search.shard_size(given),
            "Explaining",
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        found = Counterfactuals.concatenate(list(shards))
        return build_explanation(given, found, self.min_drop, targets, **options)


def most_uncertain(amounts: Array, top: Any) -> Array:
    """Return the positions of a number or a fraction of the rows, in that order."""
    is_number = isinstance(top, Real) and not isinstance(top, bool)
    if not (is_number and top > 0 and (top <= 1 or isinstance(top, Integral))):
        raise ValueError(
            "top must be a number of rows, such as 10, or a fraction of them in "
            f"(0, 1], such as 0.2; got {top!r}."
        )
    if not isinstance(top, Integral):
        top = max(1, round(top * len(amounts)))
    return np.argsort(-amounts, kind="stable")[:top]


def model_of(owner: Explainer | Explanation) -> Model:
    """Return the model that is explained, for the rest of skclue."""
    return owner._model


def trade_off_grid(explainer: Explainer, X: TableLike) -> tuple[str, list[float]]:
    """Return a parameter, and round values of it that move the rows ever further."""
    name, values = explainer._trade_off_grid(explainer._explained_rows(X))
    return name, [float(f"{value:.2g}") for value in values]
