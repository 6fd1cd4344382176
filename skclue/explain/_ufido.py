"""FIDO, adapted to explain uncertainty."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch

from .._parameters import check_count, check_real
from .._search import ExplainedRows, MaskSearch, Search
from .._table import Schema
from .._typing import ColumnSpec, ImageShape, Seed
from ..generative import VAEACImputer
from ._generative import GenerativeExplainer


class UFIDOExplainer(GenerativeExplainer):
    """Explain uncertainty by the cells that are better replaced by an imputation.

    U-FIDO looks for a small set of cells which, when hidden and filled in from the
    others, leave the estimator more certain. It can only make a row more typical of
    itself. It is a baseline for `CLUEExplainer`, and much slower.

    Parameters
    ----------
    estimator : classifier, regressor or callable, default=None
        The model to explain, in the raw columns: a Bayesian MLP, any model that
        `UncertaintyClassifier` or `UncertaintyRegressor` takes, or a pipeline. It is
        cloned and fitted, unless wrapped in ``FrozenEstimator``. None picks a Bayesian
        MLP by `task`. A function from a table to probabilities or predictions is a
        fitted model.
    generator : VAEACImputer or VAEImputer, default=None
        What fills in, cloned or frozen likewise. None is a ``VAEACImputer``.
    lambda_0 : float, default=0.5
        The price of replacing every column, in nats or in standard deviations of the
        target.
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
    step_size : float, default=0.3
        Adam's step on the log-odds of replacing each cell.
    max_steps : int, default=30
        The number of steps.
    n_draws : int, default=20
        The number of masks tried in each.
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
        The seed of the masks, and of the models that have none of their own. The
        masks' noise is fixed in `fit`, and is the same for every row.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator.
    generator_ : VAEACImputer or VAEImputer
        The fitted generator.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if these are all strings.

    References
    ----------
    J. Antorán (2019). Understanding Uncertainty in Bayesian Neural Networks. MPhil
    thesis, University of Cambridge. Section 5.1.2.

    Chang, Creager, Goldenberg and Duvenaud (2019). Explaining Image Classifiers by
    Counterfactual Generation. ICLR.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skclue import BayesianMLPClassifier, UFIDOExplainer, VAEACImputer
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> models = BayesianMLPClassifier(n_steps=1000), VAEACImputer(n_steps=200)
    >>> explainer = UFIDOExplainer(*models, random_state=0).fit(X, y)
    >>> explainer.explain(X.iloc[[70]]).status.tolist()
    ['explained']
    """

    def __init__(
        self,
        estimator: Any = None,
        generator: Any = None,
        *,
        lambda_0: float = 0.5,
        immutable: ColumnSpec = None,
        uncertainty: str = "total",
        task: str = "auto",
        error_costs: Any = "auto",
        min_drop: float = 0.05,
        step_size: float = 0.3,
        max_steps: int = 30,
        n_draws: int = 20,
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
        self.lambda_0 = lambda_0
        self.immutable = immutable
        self.uncertainty = uncertainty
        self.task = task
        self.error_costs = error_costs
        self.min_drop = min_drop
        self.step_size = step_size
        self.max_steps = max_steps
        self.n_draws = n_draws
        self.memory = memory
        self.n_jobs = n_jobs
        self.categorical_features = categorical_features
        self.integer_features = integer_features
        self.image_shape = image_shape
        self.drop_outliers = drop_outliers
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def _default_generator(self, schema: Schema) -> VAEACImputer:
        return VAEACImputer()

    def _search_settings(self, names: list[Hashable]) -> tuple[float, float, int, int]:
        return (
            check_real("lambda_0", self.lambda_0, allow_zero=True),
            check_real("step_size", self.step_size),
            check_count("max_steps", self.max_steps),
            check_count("n_draws", self.n_draws),
        )

    def _make_search(self, given: ExplainedRows, *, keep_paths: bool = False) -> Search:
        lambda_0, step_size, *shape = self._search_settings(given.schema.names)
        rng = np.random.default_rng(self._seed)
        draws = rng.logistic(size=(*shape, len(given.schema.columns)))
        noise = torch.tensor(draws, device=given.device)
        return self._gradient_search(
            MaskSearch(self._generator(given.device), lambda_0, step_size, noise)
        )
