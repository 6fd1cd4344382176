"""What all explainers share: owning an estimator, and judging counterfactuals by it."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, Self

import torch
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from .._base import TableEstimator
from .._models import (
    ExternalModel,
    Model,
    NetworkModel,
    RoutesFitParams,
    TrainingSet,
    check_kind,
    check_unread,
    distil,
    needs_target,
    probe,
    task_of,
    warn_of_retraining,
)
from .._parameters import check_flag, check_n_jobs, check_option, check_real
from .._search import CellBounds, Constraints, Search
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
)
from .._task import SavesErrorCosts, has_explicit_costs
from .._training import numpy_generator, resolve_device, threads_for
from .._typing import Array, ColumnSpec, TableLike
from .._uncertainty import KINDS, Uncertainty
from ..bnn import BayesianMLPClassifier, BayesianMLPRegressor
from . import _assembly as assembly
from ._explanation import Explanation
from ._rows import ExplainedRows, most_uncertain
from ._running import Runner
from ._score import column_weight, trade_off_score, warn_of_new_classes
from ._snapshot import Snapshot, training_references

_MAX_ROWS_RANKED = 5000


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

    @abstractmethod
    def _fit_search(self, table: Table, schema: Schema) -> None:
        """Fit whatever else the search needs."""

    @abstractmethod
    def _search_settings(self, schema: Schema) -> Any:
        """Check the settings of the search, and return them."""

    @abstractmethod
    def _make_search(self, schema: Schema, device: torch.device) -> Search:
        """Prepare the search on a device."""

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
            trained on. The name of a Series appears on the cards.
        groups : array-like of shape (n_samples,), default=None
            The patient, shop or other group of each row, as for
            `UncertaintyRegressor.fit`. skclue's networks take rows to be independent.
        **fit_params : dict
            What the estimator's own ``fit`` takes, such as ``sample_weight``.

        Returns
        -------
        self : object
            The fitted explainer.
        """
        with self._fitting():
            resolve_device(self.device)
            table = as_table(X)
            self._check_trainable(table)
            declared, whole, shape = assembly.column_settings(
                self, self._parts(), table
            )
            usable, refusals = assembly.usable_part(self.estimator, table, declared)
            drops = assembly.drops_outliers(self, self._parts())
            infer = partial(
                Schema.infer, usable, declared, whole, shape, drop_outliers=drops
            )
            schema = infer()
            self._check_trainable(table, schema)
            is_fixed = self._check_settings(schema)

            target = self._read_target(y, table)
            estimator = self._choose_estimator(target)
            self._check_costs(estimator)
            estimator = assembly.inherit(estimator, self, table, declared, shape, drops)
            data = TrainingSet(table.native, y, groups, fit_params)
            self.estimator_, model = assembly.fit_model(estimator, self, table, data)
            self._check_kind(model)
            with quietly():
                unfixed = {j: e for j, e in refusals.items() if not is_fixed[j]}
                check_unread(
                    unfixed, model, table, "Or list it in immutable, to leave it alone."
                )
                findings = probe(model, schema, table, schema.read(table))
                self._ignored, self._flat = findings.ignored, findings.flat
                if findings.codes:
                    declared[findings.codes] = True
                    schema = infer()
                self._movable_columns(schema)
                self._references = training_references(
                    model.predict(table.thin(_MAX_ROWS_RANKED)),
                    schema.read(table),
                    schema.categorical,
                )
                self._keep_schema(schema := self._fit_generator(usable, schema))
                self._training_facts = {
                    "target": assembly.target_facts(target, self.estimator, model),
                    "typical": typical_values(schema.read(table)),
                    "gap_shares": table.missing().mean(axis=0),
                }
                with threads_for():
                    self._keep_model(model, schema, table)
                    self._fit_search(table, schema)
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
        search = self._make_search(given.schema, self._run_device)
        solve = partial(self._solve, search, given, bounds)
        explanation = solve(targets, keep_paths=keep_paths)
        return replace(explanation, sides=list(map(solve, sides)) or None)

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
        return self.explain(X).delta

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
        explanation = self.explain(X)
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
            return NetworkModel.of(self.estimator_, self._task_state)
        return self._kept("model", partial(ExternalModel, **self._external_state))

    def _keep_model(self, model: Model, schema: Schema, table: Table) -> None:
        """Give a model that has no slopes a surrogate, and store the two."""
        self._external_state = None
        self._task_state = model.task_state if isinstance(model, NetworkModel) else None
        if isinstance(model, ExternalModel):
            rng, device = numpy_generator(self.random_state), self._run_device
            model, problem = distil(
                model, schema, table, rng, device, verbose=self.verbose
            )
            self._external_state = model.to_state()
            if problem is not None:
                warnings.warn(
                    f"{problem}, so perhaps few rows will be explained, or only by "
                    "chance. A smoother model, or more rows in fit, may help.",
                    UserWarning,
                    stacklevel=3,
                )

    def _check_kind(self, model: Model) -> None:
        check_kind("uncertainty", self.uncertainty, model)

    def _parts(self) -> list[Any]:
        """Return the estimators given as parameters, or None for a default one."""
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

    def _choose_estimator(self, target: Target | None) -> Any:
        check_option("task", self.task, TASKS)
        task = self.task
        if self.estimator is None and target is not None:
            task = infer_task(target) if task == "auto" else task
            is_regression = task == "regression"
            return BayesianMLPRegressor() if is_regression else BayesianMLPClassifier()
        own = task_of(self.estimator)
        if task not in {"auto", own}:
            raise ValueError(
                f"task={task!r} contradicts the estimator, which is for {own}. Leave "
                "task='auto'."
            )
        warn_of_retraining(self.estimator)
        return self.estimator

    def _check_costs(self, estimator: Any) -> None:
        if has_explicit_costs(self.error_costs) and task_of(estimator) == "regression":
            raise ValueError(
                "error_costs are for a classifier, but the estimator is a regressor. "
                "If y holds classes, pass a classifier or task='classification'."
            )

    def _check_settings(self, schema: Schema) -> Array:
        """Check what `set_params` can change after a fit; return the fixed columns."""
        check_option("uncertainty", self.uncertainty, KINDS)
        check_real("min_drop", self.min_drop, below=1, allow_zero=True)
        check_n_jobs(self.n_jobs)
        self._search_settings(schema)
        self._constraints(schema)
        return select_columns(
            self.immutable, schema.names, "immutable", names_first=True
        )

    def _movable_columns(self, schema: Schema) -> Array:
        movable = ~(self._check_settings(schema) | schema.constant)
        movable[self._ignored] = False
        for j, step in self._flat:
            if movable[j]:
                raise ValueError(
                    f"The pipeline step {step} has no usable gradient for column "
                    f"{schema.names[j]!r}: its output moves only in jumps. Use a "
                    "smooth step, or list the column in immutable or in "
                    "categorical_features."
                )
        return movable

    def _constraints(self, schema: Schema) -> Constraints:
        return Constraints.parse(schema)

    def _explained_rows(self, X: TableLike, top: float | None = None) -> ExplainedRows:
        schema, table, values = self._read_table(X)
        self._check_settings(schema)
        model, kind, labels = self._model, self.uncertainty, table.index
        self._check_kind(model)
        if top is not None:
            amounts = getattr(model.predict(table).uncertainty, kind)
            rows = most_uncertain(amounts, top)
            table, values = as_table(table.take(rows)), values[rows]
            labels = labels[rows]
        references, facts = self._references, self._training_facts
        before = Snapshot.of(model.predict(table, kind), values, references)
        names = self._kept("names", self.get_feature_names_out).copy()
        return ExplainedRows(
            model, kind, schema, table, labels, before, references, facts, names
        )

    def _cell_bounds(self, given: ExplainedRows) -> CellBounds:
        movable = self._movable_columns(given.schema)
        return self._constraints(given.schema).apply(given.table, given.values, movable)

    def _solve(
        self,
        search: Search,
        given: ExplainedRows,
        bounds: CellBounds,
        targets: Array | None = None,
        *,
        keep_paths: bool = False,
    ) -> Explanation:
        """Run a search, and judge what it finds."""
        device = self._run_device
        layout = self._kept(
            ("layout", device), lambda: Layout(given.schema, device, torch.float64)
        )
        runner = Runner(
            search, layout, self._prediction_weight, self._clips, keep_paths
        )
        changes, paths = runner.run(given, bounds, targets, self.n_jobs, self.verbose)
        explanation = given.to_explanation(changes, self.min_drop, targets)
        return replace(explanation, paths=paths if keep_paths else None)

    @property
    def _prediction_weight(self) -> float:
        return 0.0

    @property
    def _clips(self) -> bool:
        """Whether new numbers are kept within the training range."""
        return True


def model_of(explainer: Explainer) -> Model:
    """Return the model that a fitted explainer explains, for the rest of skclue."""
    return explainer._model
