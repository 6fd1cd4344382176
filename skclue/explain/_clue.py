"""Counterfactual latent uncertainty explanations."""

from typing import Any

import torch

from .._parameters import check_count, check_option, check_real
from .._table import Schema
from .._typing import ColumnSpec, Seed
from ..generative import VAEImputer
from ._dense import DenseSearch
from ._generative import GenerativeExplainer
from ._search import Descent


class CLUEExplainer(GenerativeExplainer):
    """Explain uncertainty by a small, plausible change that would reduce it.

    CLUE searches the latent space of a generative model for a row that is close to
    the given one, and about which the estimator is more certain. What differs
    between the two is what makes the estimator unsure. That describes the model; it
    is not a causal claim about the world.

    Parameters
    ----------
    estimator : Bayesian MLP or Pipeline that ends in one, default=None
        The model to explain, in the raw columns. It is cloned and fitted, unless
        wrapped in ``FrozenEstimator``. None picks a Bayesian MLP by `task`.
    generator : VAEImputer or VAEACImputer, default=None
        The generative model, cloned or frozen likewise. None is the published one,
        with 4 latents and unit variance.
    method : {"dense"}, default="dense"
        The search. ``"dense"`` is the published algorithm, which moves every column.
    lambda_0 : float or "auto", default="auto"
        The weight of distance against uncertainty. ``"auto"`` is 5.
    immutable : array-like, default=None
        Names, positions or a mask of columns that must not change.
    uncertainty : {"total", "aleatoric", "epistemic"}, default="total"
        The kind of uncertainty to explain.
    task : {"auto", "regression", "classification"}, default="auto"
        Which estimator None stands for. ``"auto"`` takes a text, bool, category or
        two-valued target for classification, and any other for regression.
    min_drop : float, default=0.05
        The fraction by which a row's uncertainty must fall to count as explained.
    step_size : float, default=0.1
        The search's step in latent space.
    max_steps : int, default=30
        The most steps that a row takes.
    memory : str or joblib.Memory, default=None
        Where to cache fitted models, so that a search over settings trains each once.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Names, positions or a mask of columns to treat as categories, beside those
        that hold text, truth values or a category dtype, and those that the
        estimator or the generator treats so.
    integer_features : "auto", None or array-like, default="auto"
        The columns that are kept whole. ``"auto"`` picks those that were whole in
        training, and None turns rounding off.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:<index>"``. ``"auto"`` uses CUDA when present.
    verbose : bool, default=False
        Whether to show progress bars.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the models that have none of their own. The search itself
        draws nothing.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator.
    generator_ : VAEImputer or VAEACImputer
        The fitted generator.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if these are all strings.

    Notes
    -----
    The settings of the search (`lambda_0`, `immutable`, `uncertainty`, `min_drop`,
    `step_size` and `max_steps`) take effect through `set_params`, with no refit.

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
    >>> explainer = CLUEExplainer(model, lambda_0=1, random_state=0).fit(X, y)
    >>> explanation = explainer.explain(X.iloc[[70]])
    >>> explanation.status.tolist()
    ['explained']
    """

    def __init__(
        self,
        estimator: Any = None,
        generator: Any = None,
        *,
        method: str = "dense",
        lambda_0: float | str = "auto",
        immutable: ColumnSpec = None,
        uncertainty: str = "total",
        task: str = "auto",
        min_drop: float = 0.05,
        step_size: float = 0.1,
        max_steps: int = 30,
        memory: Any = None,
        categorical_features: ColumnSpec = "from_dtype",
        integer_features: ColumnSpec = "auto",
        device: str | torch.device = "auto",
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.generator = generator
        self.method = method
        self.lambda_0 = lambda_0
        self.immutable = immutable
        self.uncertainty = uncertainty
        self.task = task
        self.min_drop = min_drop
        self.step_size = step_size
        self.max_steps = max_steps
        self.memory = memory
        self.categorical_features = categorical_features
        self.integer_features = integer_features
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def _default_generator(self) -> VAEImputer:
        return VAEImputer(latent_dim=4, decoder_variance="unit")

    def _search_settings(self) -> tuple[float, Descent]:
        check_option("method", self.method, ["dense"])
        lambda_0 = check_real("lambda_0", self.lambda_0, allow_zero=True, auto=5.0)
        return lambda_0, Descent(
            check_real("step_size", self.step_size),
            check_count("max_steps", self.max_steps),
        )

    def _make_search(self, schema: Schema, device: torch.device) -> DenseSearch:
        return DenseSearch(self._generator(device), *self._search_settings())
