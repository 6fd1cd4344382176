"""Counterfactual latent uncertainty explanations."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from .._models import Model, unfreeze
from .._parameters import check_count, check_flag, check_option, check_real
from .._search import (
    Constraints,
    DenseSearch,
    Descent,
    Exemplars,
    Preferences,
    Search,
    SparseSearch,
    UsualUncertainty,
)
from .._table import Schema, Table, Tie, Ties, find_grid, find_ties, quietly
from .._task import Regression
from .._typing import Array, ColumnSpec, ImageShape, Seed, TableLike
from ..generative import VAEImputer
from . import _assembly as assembly
from ._diversity import alternatives, choose
from ._exemplars import collect_exemplars
from ._explanation import Explanation
from ._generative import GenerativeExplainer
from ._rows import ExplainedRows
from ._rules import Function, Rules, check_functions
from ._score import column_weight

_METHODS = "sparse", "dense"
_DENSE_LAMBDA = 5.0
# A classifier's entropy is flat where it is highest, so only long moves earn anything.
# Pixels have no price per change, so distance must hold them back alone.
_LAMBDA, _LAMBDA_FOR_ENTROPY, _LAMBDA_FOR_STROKES = 0.9, 0.2, 0.6
_N_ROWS_PROBED = 64
# For a table, the sparse search gains nothing from a larger or longer-trained one.
_QUICK_VAE: dict[str, Any] = {"n_steps": 400, "width": 64}


class CLUEExplainer(GenerativeExplainer):
    """Explain uncertainty by a small, plausible change that would reduce it.

    CLUE searches the latent space of a generative model for a row that is close to
    the given one, and about which the estimator is more certain. What differs
    between the two is what makes the estimator unsure. That describes the model; it
    is not a causal claim about the world.

    Parameters
    ----------
    estimator : classifier or regressor, default=None
        The model to explain, in the raw columns: a Bayesian MLP, any model that
        `UncertaintyClassifier` or `UncertaintyRegressor` takes, or a pipeline. It is
        cloned and fitted, unless wrapped in ``FrozenEstimator``. None picks a Bayesian
        MLP by `task`.
    generator : VAEImputer or VAEACImputer, default=None
        The generative model, cloned or frozen likewise. None is a ``VAEImputer``:
        for the dense method, the published one, with unit variance and 4 latents, or
        10 for images; for the sparse method on a table, a small one of 400 steps.
        Pass ``VAEImputer()`` if `generator_` is also to impute as well as it can.
    method : {"sparse", "dense"}, default="sparse"
        ``"sparse"`` changes a few cells, each of which matters, and leaves a row as
        it is if nothing plausible helps. ``"dense"`` is the published algorithm,
        which moves every column.
    lambda_0 : float or "auto", default="auto"
        The price of distance. The sparse method weighs it against the fraction of
        the uncertainty that remains, and ``"auto"`` is 0.9, but 0.2 for a classifier's
        total or aleatoric uncertainty, and 0.6 for images. The dense method weighs it
        against nats or standard deviations of the target, and ``"auto"`` is 5.
    lambda_y : float, default=0.0
        The price, as a multiple of the row's uncertainty, of moving a regressor's
        prediction by a standard deviation of the target, or of a probability of 1
        that the predicted class loses, or by which it trails another. Where there are
        costs or a threshold, probabilities are weighted by those.
    max_changes : int, default=None
        The most cells to change in a row. Only for the sparse method.
    immutable : array-like, default=None
        Names, positions or a mask of columns that must not change.
    bounds : dict, default=None
        For a numeric column, ``(low, high)`` with None for no limit; for a
        categorical one, a list of categories. They bind new values: a cell that is
        outside them may also stay as it is.
    direction : dict, default=None
        For a numeric column or an ordered category, +1 if it may only rise, or -1 if
        it may only fall.
    ties : "auto" or None, default="auto"
        Whether `fit` looks for rules among the columns, such as a total of its parts,
        which the sparse method then keeps. They are listed in `ties_`.
    derived : dict, default=None
        For a column that is worked out from others, a function that takes a table
        and returns that column. Only for the sparse method.
    valid : callable, default=None
        Takes a table, and returns a mask of the rows that are acceptable as
        counterfactuals. Only for the sparse method.
    relative : bool, default=False
        Whether to count only the part of a drop that is not owed to moving the
        prediction to where the model is always surer. The uncertainty itself must
        still fall. Only for a regressor and the sparse method.
    uncertainty : {"total", "aleatoric", "epistemic"}, default="total"
        The kind of uncertainty to explain.
    task : {"auto", "regression", "classification"}, default="auto"
        Which estimator None stands for. ``"auto"`` takes a text, bool, category or
        two-valued target for classification, and any other for regression.
    error_costs : "auto", None, dict or DataFrame, default="auto"
        What a classifier's mistakes cost: a dict with the cost of missing each class,
        or a DataFrame of true classes by decisions. The prediction is then the cheapest
        class, and the uncertainty is its expected cost. ``"auto"`` takes the costs that
        a ``FixedThresholdClassifier`` or ``TunedThresholdClassifierCV`` implies. For
        any other model, and with None, the uncertainty is the entropy.
    min_drop : float, default=0.05
        The fraction by which a row's uncertainty must fall to count as explained.
    step_size : float, default=0.1
        The dense search's step in latent space.
    max_steps : int, default=30
        The most steps that a row takes in the dense search.
    memory : str or joblib.Memory, default=None
        Where to cache fitted models, so that a search over settings trains each once.
    n_jobs : int, default=None
        The number of joblib workers among which `explain` shares the rows. None is 1,
        outside ``joblib.parallel_config``, and -1 is all cores.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Names, positions or a mask of columns to treat as categories, beside those
        that hold text, truth values or a category dtype, and those that the
        estimator or the generator treats so.
    integer_features : "auto", None or array-like, default="auto"
        The columns that are kept whole. ``"auto"`` picks those that were whole in
        training, and None turns rounding off.
    image_shape : tuple of int, default=None
        ``(height, width)`` or ``(height, width, channels)``, if each row is a flattened
        image. Pixels then share one scale, and results are shown as pictures.
    drop_outliers : bool, default=True
        Whether to treat as missing, with a warning, the slips and codes such as 999999
        that the rest of their rows do not predict. False also reaches the parts.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:<index>"``. ``"auto"`` uses CUDA when present.
    verbose : bool, default=False
        Whether to show progress bars.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the models that have none of their own, and of any surrogate. The
        search itself draws nothing.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator.
    generator_ : VAEImputer or VAEACImputer
        The fitted generator.
    ties_ : pandas.DataFrame
        A line per rule that was found: its ``kind``, its ``columns`` as a tuple, and
        the ``rule`` as a sentence.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if these are all strings.

    Notes
    -----
    The settings of the search, from `method` to `max_steps` but for `task` and
    `error_costs`, take effect through `set_params`, with no refit. The generator stays
    the one that was fitted, and ties are looked for only in `fit`.

    A fitted explainer holds up to 2,048 training rows, and new values may be copied
    from them. Share it only with those who may see the data.

    References
    ----------
    J. Antorán (2019). Understanding Uncertainty in Bayesian Neural Networks. MPhil
    thesis, University of Cambridge. Chapter 4.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skclue import BayesianMLPClassifier, CLUEExplainer
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = BayesianMLPClassifier(n_steps=1000)
    >>> explainer = CLUEExplainer(model, random_state=0).fit(X, y)
    >>> explanation = explainer.explain(X.iloc[[70]])
    >>> explanation.status.tolist()
    ['explained']
    """

    def __init__(
        self,
        estimator: Any = None,
        generator: Any = None,
        *,
        method: str = "sparse",
        lambda_0: float | str = "auto",
        lambda_y: float = 0.0,
        max_changes: int | None = None,
        immutable: ColumnSpec = None,
        bounds: Mapping[Any, Any] | None = None,
        direction: Mapping[Any, int] | None = None,
        ties: str | None = "auto",
        derived: Mapping[Any, Function] | None = None,
        valid: Function | None = None,
        relative: bool = False,
        uncertainty: str = "total",
        task: str = "auto",
        error_costs: Any = "auto",
        min_drop: float = 0.05,
        step_size: float = 0.1,
        max_steps: int = 30,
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
        self.generator = generator
        self.method = method
        self.lambda_0 = lambda_0
        self.lambda_y = lambda_y
        self.max_changes = max_changes
        self.immutable = immutable
        self.bounds = bounds
        self.direction = direction
        self.ties = ties
        self.derived = derived
        self.valid = valid
        self.relative = relative
        self.uncertainty = uncertainty
        self.task = task
        self.error_costs = error_costs
        self.min_drop = min_drop
        self.step_size = step_size
        self.max_steps = max_steps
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
    def ties_(self) -> pd.DataFrame:
        """The rules that `fit` found among the columns."""
        return self._ties.to_frame()

    def explain_diverse(
        self, X: TableLike, n_counterfactuals: int = 3, *, radius: float | None = None
    ) -> list[Explanation]:
        """Find several ways to make the model more certain about each row.

        Alternatives change different columns, or lead to different classes. The search
        is repeated with the leading change of each earlier answer ruled out and, unless
        `lambda_y` is set, once for each of the likeliest other classes.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows to explain.
        n_counterfactuals : int, default=3
            The number of explanations.
        radius : float, default=None
            The greatest Euclidean distance between a row's latent code and that of a
            counterfactual, as given by ``generator_.encode``. None sets no limit.

        Returns
        -------
        list of Explanation
            Each is aligned with ``X``, and a row's best by `score` comes first. A row
            that has run out comes back unchanged as ``"no_alternative"``, or, in the
            first, as ``"no_improvement"``.

        References
        ----------
        Ley, Bhatt and Weller (2021). δ-CLUE: Diverse Sets of Explanations for
        Uncertainty Estimates.
        """
        n_wanted = check_count("n_counterfactuals", n_counterfactuals)
        radius = None if radius is None else check_real("radius", radius)
        given, device = self._explained_rows(X), self._run_device
        solve = partial(
            self._solve, self._make_search(given.schema, device, radius), given
        )
        pool = list(
            alternatives(
                solve,
                self._cell_bounds(given),
                n_wanted,
                other_classes=not self.lambda_y,
            )
        )
        eligible = np.array([e.status == "explained" for e in pool])
        if radius is not None:
            # The dense search limits the code that it decodes, not that of the result.
            eligible &= [self._latent_distances(e) <= radius for e in pool]

        explanations = []
        for k, (found, exists) in enumerate(choose(pool, eligible, n_wanted)):
            explanation = given.to_explanation(found, self.min_drop)
            status = np.where(exists | (k == 0), explanation.status, "no_alternative")
            explanations.append(replace(explanation, status=status))
        return explanations

    def _latent_distances(self, explanation: Explanation) -> Array:
        with quietly():
            before = self.generator_.encode(explanation.original)
            after = self.generator_.encode(explanation.counterfactuals)
        return np.linalg.norm(after - before, axis=1)

    @property
    def _is_sparse(self) -> bool:
        return self.method == "sparse"

    @property
    def _prediction_weight(self) -> float:
        return self.lambda_y

    def _default_generator(self, schema: Schema) -> VAEImputer:
        if self._is_sparse:
            return VAEImputer() if schema.image_shape else VAEImputer(**_QUICK_VAE)
        return VAEImputer(
            latent_dim=4 if schema.image_shape is None else 10, decoder_variance="unit"
        )

    def _fit_search(self, table: Table, schema: Schema) -> None:
        model, imputer = self._model, unfreeze(self.generator_)
        self._exemplars = collect_exemplars(table, schema, model, imputer)
        _, whole, _ = assembly.column_settings(self, self._parts(), table)
        values = schema.read(table)
        grid = find_grid(schema, values, only_whole=not isinstance(whole, str))
        ties: list[Tie] = []
        if self.ties is not None:
            # A generator that is not frozen has just searched the same rows.
            is_frozen = imputer is not self.generator_
            ties = find_ties(schema, values) if is_frozen else imputer._ties.ties
        self._ties_state = Ties(schema, grid, ties).to_state()

    @property
    def _ties(self) -> Ties:
        return self._kept(
            "ties", lambda: Ties.from_state(self._schema, self._ties_state)
        )

    def _check_kind(self, model: Model) -> None:
        super()._check_kind(model)
        if self.relative and not isinstance(model.task, Regression):
            raise ValueError(
                "relative=True is for regressors: a classifier's uncertainty always "
                "follows from its prediction. To keep its class, use lambda_y."
            )

    def _explained_rows(self, X: TableLike, top: float | None = None) -> ExplainedRows:
        given, device = super()._explained_rows(X, top), self._run_device
        if not self._is_sparse:
            return given
        rows, raw, uncertainty = (
            self._exemplars[name] for name in ("rows", "raw", self.uncertainty)
        )
        usual = None
        if isinstance(given.task, Regression):
            fit = partial(UsualUncertainty.fit, raw, uncertainty, device)
            usual = self._kept(("usual", device), fit)
        derived = check_functions(given.schema, self.derived, self.valid)

        def build() -> Rules:
            ties = self._ties if self.ties else replace(self._ties, ties=[])
            examples = rows[:: max(1, len(rows) // _N_ROWS_PROBED)]
            return Rules.of(ties, derived, self.valid, examples)

        rules = self._kept("rules", build, source=derived)
        return replace(given, rules=rules, usual=usual, is_relative=self.relative)

    def _constraints(self, schema: Schema) -> Constraints:
        return Constraints.parse(schema, self.bounds, self.direction)

    def _search_settings(self, schema: Schema) -> tuple[float, Descent]:
        check_option("method", self.method, _METHODS)
        check_real("lambda_y", self.lambda_y, allow_zero=True)
        if self.ties is not None and str(self.ties) != "auto":
            raise ValueError(
                f"ties must be 'auto' or None; got {self.ties!r}. To add rules of your "
                "own, use derived or valid."
            )
        check_functions(schema, self.derived, self.valid)
        if self.max_changes is not None:
            check_count("max_changes", self.max_changes)
        check_flag("relative", self.relative)
        for name in ("max_changes", "derived", "valid", "relative"):
            if getattr(self, name) and not self._is_sparse:
                raise ValueError(
                    f"{name} needs method='sparse'. The dense method is the published "
                    "one, which moves every column that is not immutable."
                )
        lambda_0 = check_real("lambda_0", self.lambda_0, allow_zero=True, auto=math.nan)
        return lambda_0, Descent(
            check_real("step_size", self.step_size),
            check_count("max_steps", self.max_steps),
        )

    def _usual_lambda(self, schema: Schema) -> float:
        if not self._is_sparse:
            return _DENSE_LAMBDA
        if schema.image_shape is not None:
            return _LAMBDA_FOR_STROKES
        if isinstance(self._model.task, Regression) or self.uncertainty == "epistemic":
            return _LAMBDA
        return _LAMBDA_FOR_ENTROPY

    def _make_search(
        self, schema: Schema, device: torch.device, radius: float | None = None
    ) -> Search:
        lambda_0, descent = self._search_settings(schema)
        lambda_0 = self._usual_lambda(schema) if math.isnan(lambda_0) else lambda_0
        if not self._is_sparse:
            return DenseSearch(self._generator(device), lambda_0, descent, radius)
        preferences = Preferences(
            lambda_0 * column_weight(schema),
            self.max_changes or len(schema.columns),
            self.min_drop,
            radius,
            bool(self.bounds or self.direction or self._check_settings(schema).any()),
        )
        build = partial(Exemplars.from_state, self._exemplars, self.uncertainty, device)
        exemplars = self._kept(("exemplars", device), build)
        single = self._generator(device, torch.float32)
        return SparseSearch(self._generator(device), single, exemplars, preferences)
