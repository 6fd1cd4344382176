"""Uncertainty sensitivity analysis."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._models import TrainingSet
from .._parameters import check_real
from .._search import ExplainedRows, GradientStep, Search, objective_for, unit_step
from .._table import Layout, Schema, Table, Target, as_table
from .._training import gradients_enabled
from .._typing import Array, ColumnSpec, ImageShape, Seed, TableLike
from ._base import N_SETTINGS, Explainer

_GRID = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.75, 1.0)
_MAX_GRID_ROWS = 256


class SensitivityExplainer(Explainer):
    """Explain uncertainty by its gradient.

    Each row takes one step in the direction in which its uncertainty falls fastest.
    That is cheap, but nothing keeps the result plausible, and it often only fools the
    estimator. It is a baseline for `CLUEExplainer`.

    Parameters
    ----------
    estimator : classifier, regressor or callable, default=None
        The model to explain, in the raw columns: a Bayesian MLP, any model that
        `UncertaintyClassifier` or `UncertaintyRegressor` takes, or a pipeline. It is
        cloned and fitted, unless wrapped in ``FrozenEstimator``. None picks a Bayesian
        MLP by `task`. A function from a table to probabilities or predictions is a
        fitted model.
    delta_0 : float or "auto", default="auto"
        The mean step per column, in standard deviations. ``"auto"`` is the one, of
        twelve from 0.01 to 1, that leaves the training rows least uncertain.
    immutable : array-like, default=None
        Names, positions or a mask of columns that must not change.
    uncertainty : {"total", "aleatoric", "epistemic"}, default="total"
        The kind of uncertainty to explain.
    task : {"auto", "regression", "classification"}, default="auto"
        Which estimator None stands for. ``"auto"`` takes a text, bool, category or
        two-valued target for classification, and any other for regression. Also what
        a function predicts, where its answers and ``y`` leave that in doubt.
    error_costs : "auto", None, dict or DataFrame, default="auto"
        What a classifier's mistakes cost: a dict with the cost of missing each class,
        or a DataFrame of true classes by decisions. The prediction is then the cheapest
        class, and the uncertainty is its expected cost. ``"auto"`` takes the costs that
        a ``FixedThresholdClassifier`` or ``TunedThresholdClassifierCV`` implies. For
        any other model, and with None, the uncertainty is the entropy.
    min_drop : float, default=0.05
        The fraction by which a row's uncertainty must fall to count as explained.
    memory : str or joblib.Memory, default=None
        Where to cache fitted models, so that a search over settings trains each once.
    n_jobs : int, default=None
        The number of joblib workers among which `explain` shares the rows. None is 1,
        outside ``joblib.parallel_config``, and -1 is all cores.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Names, positions or a mask of columns to treat as categories, beside those
        that hold text, truth values or a category dtype, and those that the
        estimator treats so.
    integer_features : "auto", None or array-like, default="auto"
        The columns that are kept whole. ``"auto"`` picks those that were whole in
        training, and None turns rounding off.
    image_shape : tuple of int, default=None
        ``(height, width)`` or ``(height, width, channels)``, if each row is a flattened
        image. Pixels then share one scale, and results are shown as pictures.
    drop_outliers : bool, default=True
        Whether to treat as missing, with a warning, lone slips and codes such as -999.
        False also reaches the parts.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:<index>"``. ``"auto"`` uses CUDA when present.
    verbose : bool, default=False
        Whether to show progress bars, in a terminal or a notebook.
    random_state : int, RandomState, Generator or None, default=None
        The seed of an estimator that has none of its own.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator.
    delta_0_ : float
        The step in use. `fit` settles ``"auto"`` for every kind of uncertainty.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if these are all strings.

    Notes
    -----
    New numbers may leave the training range, if the estimator is a bare Bayesian MLP.
    Any other could be undefined there.

    References
    ----------
    J. Antorán (2019). Understanding Uncertainty in Bayesian Neural Networks. MPhil
    thesis, University of Cambridge. Sections 3.3.1 and 5.1.2.

    Depeweg, Hernández-Lobato, Udluft and Runkler (2017). Sensitivity Analysis for
    Predictive Uncertainty in Bayesian Neural Networks. arXiv:1712.03605.

    Examples
    --------
    >>> from skclue import BayesianMLPRegressor, SensitivityExplainer
    >>> from skclue.datasets import make_uncertain_regression
    >>> X, y, truth = make_uncertain_regression(n_features=4, random_state=0)
    >>> model = BayesianMLPRegressor(n_steps=1000)
    >>> explainer = SensitivityExplainer(model, random_state=0).fit(X, y)
    >>> explainer.global_sensitivity(X).idxmax(), truth.aleatoric_causes
    ('x0', ['x0'])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        delta_0: float | str = "auto",
        immutable: ColumnSpec = None,
        uncertainty: str = "total",
        task: str = "auto",
        error_costs: Any = "auto",
        min_drop: float = 0.05,
        memory: Any = None,
        n_jobs: int | None = None,
        categorical_features: ColumnSpec = "from_dtype",
        integer_features: ColumnSpec = "auto",
        image_shape: ImageShape = None,
        drop_outliers: bool = True,
        device: str | torch.device = "auto",
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.delta_0 = delta_0
        self.immutable = immutable
        self.uncertainty = uncertainty
        self.task = task
        self.error_costs = error_costs
        self.min_drop = min_drop
        self.memory = memory
        self.n_jobs = n_jobs
        self.categorical_features = categorical_features
        self.integer_features = integer_features
        self.image_shape = image_shape
        self.drop_outliers = drop_outliers
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    @property
    def delta_0_(self) -> float:
        """The step in use."""
        best = self._best_steps[self.uncertainty]
        return check_real("delta_0", self.delta_0, allow_zero=True, auto=best)

    def global_sensitivity(self, X: TableLike) -> pd.Series:
        """Say how strongly each column bears on the uncertainty of these rows.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        pandas.Series
            For each column, the mean absolute slope of the uncertainty, per standard
            deviation, over the rows where the column is known. A category's slope is
            the mean deviation among those of its levels.
        """
        given = self._explained_rows(X)
        schema, known = given.schema, ~np.isnan(given.values)
        free = known & ~schema.constant
        layout = Layout(schema, self._run_device, torch.float64)
        slopes = self._slopes(given, free)
        sizes = schema.sum_by_column(layout.centre(slopes).abs().cpu().numpy()) * free
        n_levels = np.array([column.width for column in schema.columns])
        means = sizes.sum(axis=0) / np.maximum(known.sum(axis=0) * n_levels, 1)
        return pd.Series(
            means * given.task.unit, index=schema.names, name=self.uncertainty
        )

    def _fit_search(
        self, table: Table, schema: Schema, target: Target | None, data: TrainingSet
    ) -> None:
        sample = as_table(table.thin(_MAX_GRID_ROWS))
        given = self._explained_rows(sample.native)
        self._best_steps = {
            k: self._best_step(replace(given, kind=k)) for k in given.model.kinds
        }

    def _best_step(self, given: ExplainedRows) -> float:
        """Try the whole grid in one call of the estimator."""
        schema, table, values = given.schema, given.table, given.values
        free = self._cell_bounds(given).free
        slopes = self._slopes(given, free)
        direction = unit_step(
            Layout(schema, slopes.device, slopes.dtype),
            slopes,
            torch.tensor(free[:, schema.owners], device=slopes.device),
        )
        moved = schema.encode(values) + np.multiply.outer(
            _GRID, direction.cpu().numpy()
        )
        copies = np.tile(np.arange(table.n_rows), len(_GRID))
        trials = schema.write(
            as_table(table.take(copies)),
            schema.decode(np.concatenate(moved), clip=self._clips),
            free[copies],
        )
        left = getattr(given.model.predict(trials).uncertainty, given.kind)
        return _GRID[left.reshape(len(_GRID), -1).mean(axis=1).argmin()]

    def _slopes(self, given: ExplainedRows, free: Array) -> Tensor:
        device = self._run_device
        rows = torch.tensor(given.schema.encode(given.values), device=device)
        positions = torch.arange(len(rows), device=device)
        with gradients_enabled():
            objective = objective_for(given, self._surrogate, free)
            return objective.with_slopes(rows, positions)(rows)[1]

    def _trade_off_grid(self, given: ExplainedRows) -> tuple[str, Array]:
        return "delta_0", np.geomspace(0.02, 0.6, N_SETTINGS)

    def _search_settings(self, names: list[Hashable]) -> None:
        check_real("delta_0", self.delta_0, allow_zero=True, auto=0.0)

    def _make_search(self, given: ExplainedRows, *, keep_paths: bool = False) -> Search:
        return self._gradient_search(GradientStep(self.delta_0_), clips=self._clips)

    @property
    def _clips(self) -> bool:
        # Other people's code may be undefined beyond the training range.
        return bool(self._model.steps) or self._external_state is not None
