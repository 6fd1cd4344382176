"""Counterfactual latent uncertainty explanations."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sklearn.utils import Bunch

from .._parameters import check_count, check_option, check_real
from .._table import Schema, Table, listing, select_columns
from .._training import chunk_rows, progress_bar
from .._typing import Array, ColumnSpec, Seed
from ..generative import VAEImputer
from . import _assembly as assembly
from ._base import Explainer
from ._dense import DenseSearch
from ._model import Model, unfreeze
from ._search import Descent, Trace

# About what the decoder and the trace hold for each row in the search.
_ELEMENTS_PER_ROW = 1024


class CLUEExplainer(Explainer):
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
    generator : VAEImputer, default=None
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
    generator_ : VAEImputer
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

    def _parts(self) -> list[Any]:
        if not isinstance(unfreeze(self.generator), VAEImputer | None):
            raise TypeError(f"generator must be a VAEImputer; got {self.generator!r}.")
        return [self.generator, self.estimator]

    def _fit_search(self, table: Table, schema: Schema) -> Schema:
        generator = self.generator
        if generator is None:
            generator = VAEImputer(latent_dim=4, decoder_variance="unit")
        generator = assembly.inherit(generator, self, table, schema.categorical)
        self.generator_ = assembly.fit_once(generator, table.native, None, self.memory)

        theirs = unfreeze(self.generator_)._schema
        if (clashes := np.flatnonzero(schema.categorical != theirs.categorical)).size:
            names = listing(schema.names[j] for j in clashes)
            raise ValueError(
                f"The frozen generator reads {names} as numbers, but the explainer or "
                "its estimator as categories. Fit the generator with these in its "
                "categorical_features."
            )
        return schema.with_encoding_of(theirs)

    def _held_columns(self, schema: Schema) -> Array:
        self._search_settings()
        return select_columns(
            self.immutable, schema.names, "immutable", names_first=True
        )

    def _search_settings(self) -> tuple[float, Descent]:
        check_option("method", self.method, ["dense"])
        lambda_0 = check_real("lambda_0", self.lambda_0, allow_zero=True, auto=5.0)
        return lambda_0, Descent(
            check_real("step_size", self.step_size),
            check_count("max_steps", self.max_steps),
        )

    def _search(
        self, schema: Schema, table: Table, values: Array, free: Array, keep_paths: bool
    ) -> tuple[Array, list[Bunch] | None]:
        device = self._run_device
        search = DenseSearch(
            unfreeze(self.generator_)._vae(device), *self._search_settings()
        )
        surface = self._surface(schema, table, free, device)
        rows = torch.tensor(schema.encode(values), device=device)
        movable = torch.tensor(free[:, schema.owners], device=device)
        size = chunk_rows(max(rows.shape[1], _ELEMENTS_PER_ROW), device)

        found: list[torch.Tensor] = []
        paths: list[Bunch] = []
        with progress_bar(len(rows), "Explaining", "row", verbose=self.verbose) as bar:
            for positions in torch.arange(len(rows), device=device).split(size):
                counterfactuals, trace = search.run(surface, rows, movable, positions)
                found.append(counterfactuals)
                if keep_paths:
                    paths.extend(self._paths(trace))
                bar.update(len(positions))
        return schema.decode(
            torch.cat(found).cpu().numpy()
        ), paths if keep_paths else None

    def _paths(self, trace: Trace) -> Iterator[Bunch]:
        unit = Model.of(self.estimator_).network._uncertainty_unit
        by_row = (tensor.cpu().numpy().swapaxes(0, 1) for tensor in trace)
        for points, loss, uncertainty in zip(*by_row, strict=True):
            taken = np.isfinite(loss)
            yield Bunch(
                latent=points[taken],
                uncertainty=uncertainty[taken] * unit,
                loss=loss[taken],
            )
