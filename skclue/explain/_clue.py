"""Counterfactual latent uncertainty explanations."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from .._evidence import Clusters
from .._models import Model, Outputs, TrainingSet
from .._parameters import check_count, check_flag, check_option, check_real
from .._search import (
    Constraints,
    Examples,
    ExplainedRows,
    Function,
    LabelledRows,
    LatentSearch,
    ModelAsWitness,
    Rules,
    Search,
    SelectionSearch,
    UncertaintyTrend,
    Witnesses,
    check_functions,
    fit_witnesses,
    read_change_costs,
    reads,
)
from .._table import (
    Schema,
    Table,
    Target,
    Tie,
    Ties,
    as_table,
    find_grid,
    find_ties,
    quietly,
    select_columns,
)
from .._task import Regression
from .._training import threads_for
from .._typing import Array, ColumnSpec, ImageShape, Seed, State, TableLike
from ..generative import Imputer, VAEImputer, fit_to_values
from . import _assembly as assembly
from ._base import N_SETTINGS
from ._diversity import alternatives, choose
from ._exemplars import collect_exemplars, idle_columns
from ._explanation import Explanation
from ._generative import GenerativeExplainer
from ._score import column_weight

_METHODS = "sparse", "dense"
# A classifier's entropy is flat where it is highest, so only long moves earn anything.
_LAMBDA, _LAMBDA_FOR_ENTROPY = 0.9, 0.5
# The latent search has no price per change, and most pixels are background.
_LATENT_LAMBDA, _LAMBDA_FOR_IMAGES = 0.25, 2.0
# A learnt variance would leave to noise whatever a column does not share with others.
_DECODER_VARIANCE = 0.2
_MAX_SHARE_OF_PIXELS = 0.25
_N_ROWS_PROBED = 64
# Enough for paths, a radius and the value of measuring.
_QUICK_VAE: dict[str, Any] = {"n_steps": 400, "width": 64}


class CLUEExplainer(GenerativeExplainer):
    """Explain uncertainty by a small, plausible change that would reduce it.

    It looks for a row that is close to the given one, and about which the estimator is
    more certain. What differs between the two is what makes the estimator unsure.

    On a table it selects up to four cells. It names a change only if small models that
    are fitted to other samples of the rows confirm it, and says so if none holds up.
    That shows a pattern in the data, not a cause in the world. For images, and with
    ``method="dense"``, it searches the latent space of a generative model.

    Parameters
    ----------
    estimator : classifier, regressor or callable, default=None
        The model to explain, in the raw columns: a Bayesian MLP, any model that
        `UncertaintyClassifier` or `UncertaintyRegressor` takes, or a pipeline. It is
        cloned and fitted, unless wrapped in ``FrozenEstimator``. None picks a Bayesian
        MLP by `task`. A function from a table to probabilities or predictions is a
        fitted model.
    generator : VAEImputer or VAEACImputer, default=None
        The generative model, cloned or frozen likewise. None is
        ``VAEImputer(decoder_variance=0.2)`` for images and the dense method. The
        sparse method on a table needs none, so there a small one is fitted to the
        stored rows when `generator_`, a path or a radius asks for it. Pass
        ``VAEImputer()`` if `generator_` is also to impute as well as it can.
    method : {"sparse", "dense"}, default="sparse"
        ``"sparse"`` changes a few cells, or a few strokes of an image, and leaves a row
        as it is if nothing plausible helps. ``"dense"`` is the published algorithm,
        which moves every column.
    confirm : bool, default=True
        Whether a change must also hold for eight small models, each fitted to half of
        the rows given to `fit`. Your own model is not refitted. False explains this
        one fitted model, quirks included, as for debugging it. Only the sparse method
        on a table confirms.
    lambda_0 : float or "auto", default="auto"
        The price of distance. The sparse method weighs it against the fraction of
        the uncertainty that remains, and ``"auto"`` is 0.9, but 0.5 for a classifier's
        total or aleatoric uncertainty, and 2 for images. The dense method weighs a
        number against nats or standard deviations of the target. Its ``"auto"`` is a
        quarter of the row's uncertainty, or of the training rows' mean if that is
        greater. Beyond 25 columns it grows with them, and for images it is twice
        that uncertainty.
    lambda_y : float, default=0.0
        The price, as a multiple of the row's uncertainty, of moving a regressor's
        prediction by a standard deviation of the target, or of a probability of 1
        that the predicted class loses, or by which it trails another. Where there are
        costs or a threshold, probabilities are weighted by those.
    max_changes : int, default=None
        The most cells to change in a row, with those that follow. Only for the sparse
        method.
    immutable : array-like, default=None
        Names, positions or a mask of columns that must not change.
    bounds : dict, default=None
        For a numeric column, ``(low, high)`` with None for no limit; for a
        categorical one, a list of categories. They bind new values: a cell that is
        outside them may also stay as it is.
    direction : dict, default=None
        For a numeric column or an ordered category, +1 if it may only rise, or -1 if
        it may only fall.
    change_costs : dict, default=None
        For a column, how many times dearer it is to move than one that is not listed.
        It multiplies that column's distance, so cheaper changes are preferred where
        they help about as much. To rule a column out, use `immutable`.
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
        prediction to where the model is usually surer. The uncertainty itself must
        still fall. Only for a regressor and the sparse method.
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
        estimator or the generator treats so.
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
        The seed of the models that have none of their own, and of those that confirm.
        The search itself draws nothing.

    Other Parameters
    ----------------
    step_size : float, default=0.3
        Only for the latent search, which images and the dense method use: Adam's first
        step. The steps then shrink evenly to nothing.
    max_steps : int, default=40
        Only for the latent search: the number of those steps.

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
    The settings of the search, from `method` to `uncertainty`, `min_drop` and those of
    the latent search, take effect through `set_params`, with no refit. The generator
    stays the one that was fitted, and ties are looked for only in `fit`. Targets are
    not stored, so if `confirm` is turned on after the fit, they are drawn from the
    model.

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
        confirm: bool = True,
        lambda_0: float | str = "auto",
        lambda_y: float = 0.0,
        max_changes: int | None = None,
        immutable: ColumnSpec = None,
        bounds: Mapping[Any, Any] | None = None,
        direction: Mapping[Any, int] | None = None,
        change_costs: Mapping[Any, float] | None = None,
        ties: str | None = "auto",
        derived: Mapping[Any, Function] | None = None,
        valid: Function | None = None,
        relative: bool = False,
        uncertainty: str = "total",
        task: str = "auto",
        error_costs: Any = "auto",
        min_drop: float = 0.05,
        step_size: float = 0.3,
        max_steps: int = 40,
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
        self.confirm = confirm
        self.lambda_0 = lambda_0
        self.lambda_y = lambda_y
        self.max_changes = max_changes
        self.immutable = immutable
        self.bounds = bounds
        self.direction = direction
        self.change_costs = change_costs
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

    def __dir__(self) -> list[str]:
        # Or the generator would be trained whenever a notebook shows the explainer.
        # scikit-learn's own method would train it too, as it tries every attribute.
        names = {*object.__dir__(self)} - {"generator_"} | {*vars(self)}
        return [name for name in names if hasattr(self, name)]

    @cached_property
    def generator_(self) -> Any:
        """The generator. If `fit` had no use for one, it is fitted now."""
        imputer = VAEImputer(
            **_QUICK_VAE,
            categorical_features=np.flatnonzero(self._schema.categorical).tolist(),
            integer_features=self.integer_features,
            device=self.device,
            verbose=self.verbose,
            random_state=self._seed % 2**32,
        )
        fit_to_values(imputer, self._ties, self._training_values)
        return imputer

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
            Each is aligned with ``X``, and a row's best by `score`, with any
            `change_costs`, comes first. A row that has run out comes back unchanged as
            ``"no_alternative"``, or, in the first, as ``"no_improvement"``.

        References
        ----------
        Ley, Bhatt and Weller (2021). δ-CLUE: Diverse Sets of Explanations for
        Uncertainty Estimates.
        """
        n_wanted = check_count("n_counterfactuals", n_counterfactuals)
        radius = None if radius is None else check_real("radius", radius)
        given = self._explained_rows(X)
        search = self._make_search(given, radius)
        solve = partial(self._solve, search, given, for_cards=False)
        pool = list(
            alternatives(
                solve,
                self._cell_bounds(given),
                n_wanted,
                other_classes=not self.lambda_y,
            )
        )
        eligible = np.array([e.status == "explained" for e in pool])
        if radius is not None and self._follows_slopes(given.schema):
            # The latent search limits the code that it decodes, not that of the result.
            eligible &= [self._latent_distances(e) <= radius for e in pool]
        chosen = choose(given, pool, eligible, n_wanted, self.min_drop)
        return list(map(self._with_witnesses, chosen))

    def _solve(self, *arguments: Any, **options: Any) -> Explanation:
        return self._with_witnesses(super()._solve(*arguments, **options))

    def _with_witnesses(self, explanation: Explanation) -> Explanation:
        """Let an explanation get them when it needs them, even after another fit."""
        if self._schema.image_shape is not None:
            return explanation

        def as_now() -> Callable[[], Witnesses]:
            twin: Any = object.__new__(type(self))
            vars(twin).update(vars(self))
            return lambda: twin._witnesses

        return replace(explanation, _get_witnesses=self._kept("as now", as_now))

    def _latent_distances(self, explanation: Explanation) -> Array:
        with quietly():
            before = self.generator_.encode(explanation.original)
            after = self.generator_.encode(explanation.counterfactuals)
        return np.linalg.norm(after - before, axis=1)

    @property
    def _is_sparse(self) -> bool:
        return self.method == "sparse"

    def _follows_slopes(self, schema: Schema) -> bool:
        return not self._is_sparse or schema.image_shape is not None

    def _needs_surrogate(self, schema: Schema) -> bool:
        # The stored rows will do later, if they have all that the model reads.
        empty = {j for j, c in enumerate(schema.columns) if getattr(c, "empty", False)}
        can_wait = empty <= {*self._training_facts["dropped"]}
        is_due = self._follows_slopes(schema) or not can_wait
        return is_due and super()._needs_surrogate(schema)

    def _default_generator(self, schema: Schema) -> VAEImputer:
        return VAEImputer(decoder_variance=_DECODER_VARIANCE)

    def _fit_generator(self, table: Table, schema: Schema) -> Schema:
        if self.generator is not None or self._follows_slopes(schema):
            return super()._fit_generator(table, schema)
        self.__dict__.pop("generator_", None)
        return schema

    def _fit_search(
        self, table: Table, schema: Schema, target: Target | None, data: TrainingSet
    ) -> None:
        generator, model = vars(self).get("generator_"), self._model
        self._exemplars = collect_exemplars(table, schema, model)

        _, whole, _ = assembly.column_settings(self, self._parts(), table)
        values = schema.read(table)
        grid = find_grid(schema, values, only_whole=not isinstance(whole, str))
        ties: list[Tie] = []
        if self.ties is not None:
            # A generator that is not frozen has just searched the same rows.
            if isinstance(generator, Imputer):
                ties = generator._ties.ties
            else:
                ties = find_ties(schema, values)
        self._ties_state = Ties(schema, grid, ties).to_state()

        self._witnesses_state = None
        if self.confirm and not self._follows_slopes(schema):
            rows = None
            if (targets := _read_targets(model, target)) is not None:
                clusters = Clusters.of(data.X, data.y, data.groups, self._ignored)
                weights = data.weights(self.estimator_)
                rows = LabelledRows(values, targets, weights, clusters)
            idle = idle_columns(model, table, values, self._examples, self._run_device)
            self._witnesses_state = self._fit_witnesses(rows, idle)

    def _fit_witnesses(
        self, rows: LabelledRows | None = None, idle: Sequence[int] = ()
    ) -> State:
        """Without labelled rows, draw targets from the model for the stored ones."""
        task, rng = self._model.task, np.random.default_rng(self._seed)
        if rows is None:
            values, stored = self._training_values, self._exemplars
            own = self._examples.squared_distances(self._schema.encode(values)).argmin(
                1
            )
            raw, total = stored["raw"][own], stored["total"][own]
            rows = LabelledRows.drawn(values, raw, total, task, rng)
        # A column that the model ignores must take no credit from one that it reads.
        is_ignored = np.isin(np.arange(self.n_features_in_), [*self._ignored, *idle])
        rows = rows._replace(
            values=np.where(is_ignored | self._schema.constant, 0, rows.values)
        )
        with threads_for():
            return fit_witnesses(task, self._examples, rows, rng)

    @property
    def _training_values(self) -> Array:
        """Up to 2,048 training rows."""
        return self._exemplars["sample"]

    @property
    def _examples(self) -> Examples:
        stored = self._exemplars
        outputs = Outputs(stored[self.uncertainty], stored["raw"])
        return self._kept(
            "examples", partial(Examples, self._schema, stored["rows"], outputs)
        )

    @property
    def _witnesses(self) -> Witnesses:
        if self._witnesses_state is None:
            self.__dict__["_witnesses_state"] = self._fit_witnesses()
        state: Any = self._witnesses_state
        build = partial(Witnesses.from_state, state, self._examples)
        return self._kept("witnesses", build)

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
        given = replace(super()._explained_rows(X, top), lambda_y=self.lambda_y)
        if not self._is_sparse:
            return given
        rows, (uncertainty, raw, _) = self._examples.encoded, self._examples.outputs
        trend = None
        if isinstance(given.task, Regression):
            trend = self._kept("trend", partial(UncertaintyTrend.fit, raw, uncertainty))
        derived = check_functions(given.schema.names, self.derived, self.valid)

        def build() -> Rules:
            ties = self._ties if self.ties else replace(self._ties, ties=[])
            examples = rows[:: max(1, len(rows) // _N_ROWS_PROBED)]
            return Rules.of(ties, derived, self.valid, examples)

        return replace(
            given,
            rules=self._kept("rules", build, source=derived),
            trend=trend,
            is_relative=self.relative,
            is_confirmed=self.confirm and given.schema.image_shape is None,
        )

    def _named_columns(self, table: Table, among: list[int]) -> set[int]:
        derived = check_functions(table.labels, self.derived, self.valid)
        named = set(derived)
        for name in ("bounds", "direction"):
            if isinstance(setting := getattr(self, name), Mapping):
                mask = select_columns(
                    list(setting), table.labels, name, names_first=True
                )
                named.update(mask.nonzero()[0].tolist())
        return named | {
            j for j in among for f in derived.values() if reads(f, table, j)
        }

    def _unmoved(self, schema: Schema) -> list[int]:
        derived = check_functions(schema.names, self.derived, self.valid)
        return [j for j in self._ignored if j not in derived]

    def _constraints(self, schema: Schema) -> Constraints:
        return Constraints.parse(schema, self.bounds, self.direction)

    def _column_costs(self, names: list[Hashable]) -> Array:
        return read_change_costs(self.change_costs, names)

    def _search_settings(self, names: list[Hashable]) -> tuple[float, float, int]:
        check_option("method", self.method, _METHODS)
        check_real("lambda_y", self.lambda_y, allow_zero=True)
        if self.ties is not None and str(self.ties) != "auto":
            raise ValueError(
                f"ties must be 'auto' or None; got {self.ties!r}. To add rules of your "
                "own, use derived or valid."
            )
        check_functions(names, self.derived, self.valid)
        self._column_costs(names)
        if self.max_changes is not None:
            check_count("max_changes", self.max_changes)
        check_flag("confirm", self.confirm)
        check_flag("relative", self.relative)
        for name in ("max_changes", "derived", "valid", "relative"):
            if getattr(self, name) and not self._is_sparse:
                raise ValueError(
                    f"{name} needs method='sparse'. The dense method is the published "
                    "one, which moves every column that is not immutable."
                )
        lambda_0 = check_real("lambda_0", self.lambda_0, allow_zero=True, auto=math.nan)
        return (
            lambda_0,
            check_real("step_size", self.step_size),
            check_count("max_steps", self.max_steps),
        )

    def _usual_lambda(self, schema: Schema) -> float:
        if self._follows_slopes(schema):
            return _LAMBDA_FOR_IMAGES if schema.image_shape else _LATENT_LAMBDA
        if isinstance(self._model.task, Regression) or self.uncertainty == "epistemic":
            return _LAMBDA
        return _LAMBDA_FOR_ENTROPY

    def _trade_off_grid(self, given: ExplainedRows) -> tuple[str, Array]:
        if not self._is_sparse:
            return super()._trade_off_grid(given)
        usual = self._usual_lambda(given.schema)
        return "lambda_0", usual * np.geomspace(8, 0.25, N_SETTINGS)

    def _make_search(
        self,
        given: ExplainedRows,
        radius: float | None = None,
        *,
        keep_paths: bool = False,
    ) -> Search:
        schema, device = given.schema, given.device
        lambda_0, step_size, n_steps = self._search_settings(schema.names)
        is_auto, n_columns = math.isnan(lambda_0), len(schema.columns)
        lambda_0 = self._usual_lambda(schema) if is_auto else lambda_0
        weight, most = lambda_0 * column_weight(schema), self.max_changes or n_columns
        if not self._follows_slopes(schema):
            witnesses = self._witnesses if self.confirm else ModelAsWitness()
            generator = self.generator_ if keep_paths or radius else None
            prices = weight, most, self.min_drop
            return SelectionSearch(
                self._examples, witnesses, *prices, generator, radius
            )

        if self._surrogate is None and not given.model.is_network:
            with quietly(), threads_for():
                table = as_table(schema.build(self._training_values))
                self.__dict__["_surrogate"] = self._distil(table)
        costs = given.change_costs[schema.owners]
        search = LatentSearch(
            self._generator(device), weight, costs, True, step_size, n_steps, radius
        )
        if self._is_sparse:
            max_pixels = min(most, math.ceil(_MAX_SHARE_OF_PIXELS * n_columns))
            search = replace(search, max_pixels=max_pixels)
        elif not is_auto:
            search = replace(search, weight=lambda_0 / n_columns, is_relative=False)
        return self._gradient_search(search, max_changes=most)


def _read_targets(model: Model, target: Target | None) -> Array | None:
    """Return a target in a model's terms, unless it is none that the model predicts."""
    if target is None:
        return None
    if model.task.classes is None:
        try:
            return target.numbers()
        except ValueError:
            return None
    positions = model.task.to_decisions(target.values)
    return (
        np.where(positions < 0, np.nan, positions)
        if np.mean(positions < 0) < 0.5
        else None
    )
