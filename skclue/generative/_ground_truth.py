"""A generative model of inputs and target, whose true uncertainty is known."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from scipy import stats
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from torch import Tensor

from .._parameters import check_option
from .._table import (
    TASKS,
    CategoricalColumn,
    NumericColumn,
    Schema,
    as_table,
    centre_and_scale,
    infer_task,
    quietly,
    read_target,
)
from .._training import numpy_generator
from .._typing import Array, ColumnSpec, ImageShape, Seed, TableLike
from .._uncertainty import Uncertainty, pure_noise
from ._autoencoder import N_DRAWS
from ._base import GenerativeEstimator
from ._likelihood import Normal
from ._vae_imputer import VAEImputer
from ._vaeac import VAEAC

_TARGET_SHARE = 0.25
_N_HELD_OUT_DRAWS = 8
# In nats. No single held-out row should decide when training stops.
_MAX_ROW_LOSS = 10.0


class TargetVAEAC(VAEAC):
    """A VAEAC whose last column is the target, often the only cell that is hidden.

    It is regularised more than an imputer. A network that has memorised the targets
    reports a noise level that is both too low and erratic.
    """

    learning_rate = 1e-2
    weight_decay = 1.0
    batch_size = 128
    default_width = 96
    elbo_share, all_hidden_share = 1.0, 0.0
    guess_weight = 5.0
    n_ramps = 0

    def predict(self, rows: Tensor, n_draws: int = N_DRAWS) -> Normal:
        """Return the missing entries' moments. A level's mean is its probability."""
        outputs, _ = self.conditional(rows, self.noise[:n_draws])
        locations, stds = self.likelihood.numbers(outputs)
        means = self.layout.expectation(locations)
        variance = stds.square().mean(0) + means.var(0, correction=0)
        return Normal(means.mean(0), variance.sqrt())

    def held_out_loss(self, rows: Tensor) -> Tensor:
        """Return the negative log-likelihood of the targets alone."""
        inputs, targets = self._separate(rows)
        predicted = self.predict(inputs, _N_HELD_OUT_DRAWS)
        entries = torch.where(
            self.layout.categorical,
            targets.xlogy(predicted.mean),
            predicted.log_prob(targets),
        )
        return -entries.nansum(1).clamp_min(-_MAX_ROW_LOSS).mean()

    def _split_cells(
        self, rows: Tensor, n_elbo: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        shown, hidden = super()._split_cells(rows, n_elbo, generator)
        chosen = slice(round(len(rows) * _TARGET_SHARE))
        shown[chosen], hidden[chosen] = self._separate(rows[chosen])
        return shown, hidden

    def _separate(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows with the target masked, and with all else masked."""
        is_target = self.layout.owners == self.layout.n_columns - 1
        return rows.masked_fill(is_target, torch.nan), rows.where(is_target, torch.nan)


def _may_have_classes(truth: "GroundTruth") -> bool:
    is_fitted = hasattr(truth, "task_")
    return (truth.task_ if is_fitted else truth.task) != "regression"


class GroundTruth(GenerativeEstimator):
    """Learn a look-alike of a data set, in which the true uncertainty is known.

    Nobody knows the true noise of real rows, so nothing can tell whether an
    explanation of it is right. Here a two-level VAE generates artificial rows, and a
    VAEAC over inputs and target draws their targets, so for those its conditional is
    the truth. Fit the explainer on them, and judge it with `skclue.metrics`.

    Parameters
    ----------
    task : {"auto", "regression", "classification"}, default="auto"
        ``"auto"`` takes a text, bool, category or two-valued target for
        classification, and any other for regression.
    latent_dim : int or "auto", default="auto"
        The size of the latent space. ``"auto"`` is the number of columns, up to 32.
    n_steps : int or "auto", default="auto"
        Gradient steps. ``"auto"`` goes on while that helps rows that are held out, up
        to 3,000 steps, and finishes on all rows.
    width : int or "auto", default="auto"
        The width of the networks. ``"auto"`` is 128 for the rows, and 96 for the
        target.
    depth : int, default=2
        The number of residual layers in each.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Names, positions or a mask of columns to treat as categories, beside those
        that hold text, truth values or a category dtype.
    integer_features : "auto", None or array-like, default="auto"
        The columns whose new cells are rounded. ``"auto"`` picks those that were
        whole in training, and None turns rounding off.
    image_shape : tuple of int, default=None
        ``(height, width)`` or ``(height, width, channels)``, if each row is a flattened
        image. Pixels then share one scale, and are Bernoulli variables.
    drop_outliers : bool, default=True
        Whether to treat as missing, with a warning, lone slips and codes such as -999.
        Such a target costs its row.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:<index>"``. ``"auto"`` uses CUDA when present.
    verbose : bool, default=False
        Whether to show a progress bar, in a terminal or a notebook.
    random_state : int, RandomState, Generator or None, default=None
        The seed. Global random generators are never used.

    Attributes
    ----------
    task_ : {"regression", "classification"}
        The task.
    classes_ : ndarray of shape (n_classes,)
        The labels, in classification.
    latent_dim_ : int
        The size of the VAEAC's latent space.
    n_steps_ : int
        The number of steps taken for the target.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if these are all strings.

    References
    ----------
    J. Antorán (2019). Understanding Uncertainty in Bayesian Neural Networks. MPhil
    thesis, University of Cambridge. Section 5.3.1.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skclue import GroundTruth
    >>> truth = GroundTruth(task="classification", n_steps=200, random_state=0)
    >>> X, y = truth.fit(*load_iris(return_X_y=True)).sample(500, random_state=0)
    >>> bool((truth.predict(X) == y).mean() > 0.9)
    True
    """

    _network_class = TargetVAEAC

    def __init__(
        self,
        *,
        task: str = "auto",
        latent_dim: int | str = "auto",
        n_steps: int | str = "auto",
        width: int | str = "auto",
        depth: int = 2,
        categorical_features: ColumnSpec = "from_dtype",
        integer_features: ColumnSpec = "auto",
        image_shape: ImageShape = None,
        drop_outliers: bool = True,
        device: str | torch.device = "auto",
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.task = task
        self.latent_dim = latent_dim
        self.n_steps = n_steps
        self.width = width
        self.depth = depth
        self.categorical_features = categorical_features
        self.integer_features = integer_features
        self.image_shape = image_shape
        self.drop_outliers = drop_outliers
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: TableLike, y: Any) -> Self:
        """Learn the joint distribution of the rows and the target.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The training rows, unscaled. Categories and missing cells are welcome.
        y : array-like of shape (n_samples,)
            The target.

        Returns
        -------
        self : object
            The fitted model.
        """
        with self._fitting():
            check_option("task", self.task, TASKS)
            table = as_table(X)
            target = read_target(y, X, type(self).__name__)
            _, encoded = self._learn_table(table, target)
            self.task_ = infer_task(target) if self.task == "auto" else self.task
            self.__dict__.pop("classes_", None)
            if self.task_ == "regression":
                kept = self._inlier_rows(encoded, target)
                encoded, values = encoded[kept], target.numbers()[kept]
                self._centre, self._scale = centre_and_scale(values)
            else:
                self.classes_ = target.classes()
                values = np.searchsorted(self.classes_, target.values)
            self._fit_network(
                np.hstack([encoded, self._target_column.encode(values)]),
                variance=None,
                two_level=False,
            )
            # The targets are memorised long before the inputs have been learnt, so
            # no one network can serve for both.
            settings = {k: v for k, v in self.get_params().items() if k != "task"}
            with quietly():
                self._inputs = VAEImputer(two_level=True, **settings).fit(X)
        return self

    def sample(
        self, n_samples: int, random_state: Seed = None
    ) -> tuple[TableLike, Array]:
        """Draw an artificial data set.

        Parameters
        ----------
        n_samples : int
            The number of rows.
        random_state : int, RandomState, Generator or None, default=None
            The seed of the draws. None gives new ones in every call.

        Returns
        -------
        X : array or DataFrame of shape (n_samples, n_features)
            Complete rows within the training range, in the container and dtypes of
            the training table.
        y : ndarray of shape (n_samples,)
            Targets, drawn given those rows from the distribution that the prediction
            methods describe. Numbers are therefore neither rounded nor clipped.
        """
        schema, rng = self._schema, numpy_generator(random_state)
        values = schema.decode(self._input_model._draw_rows(n_samples, rng))
        rows = self._network_schema.encode(_without_target(values))
        drawn = self._draw_missing(rows, rng)[:, self._network_schema.spans[-1]]
        y = self._target_column.decode(drawn, clip=False)
        if self.task_ == "classification":
            y = self.classes_[y.astype(int)]
        return schema.build(values), y

    def predict(self, X: TableLike) -> Array:
        """Return the true mean of the target, or its most probable class.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        means, _ = self._conditional(X)
        if self.task_ == "regression":
            return self._centre + self._scale * means[:, 0]
        return self.classes_[means.argmax(axis=1)]

    @available_if(_may_have_classes)
    def predict_proba(self, X: TableLike) -> Array:
        """Return the true probabilities of the classes.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return self._conditional(X)[0]

    def predict_uncertainty(self, X: TableLike) -> Uncertainty:
        """Return the true uncertainty of the target, which is all aleatoric.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        Uncertainty
            Entropies in nats, or standard deviations in the target's units.
        """
        means, stds = self._conditional(X)
        if self.task_ == "regression":
            return pure_noise(self._scale * stds[:, 0])
        return pure_noise(stats.entropy(means, axis=1))

    def score_samples(self, X: TableLike) -> Array:
        """Estimate log p(x), without the target, by importance sampling.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-density of each row's known cells, in the columns' own units.
        """
        values = self._read_table(X)[2]
        return self._input_model._log_density(values)

    @property
    def _input_model(self) -> VAEImputer:
        return copy.copy(self._inputs).set_params(device=self.device)

    @property
    def _target_column(self) -> NumericColumn | CategoricalColumn:
        if self.task_ == "regression":
            return NumericColumn.unbounded("y", self._centre, self._scale)
        return CategoricalColumn("y", list(range(len(self.classes_))))

    @property
    def _network_schema(self) -> Schema:
        schema = self._schema
        return replace(schema, columns=[*schema.columns, self._target_column])

    def _conditional(self, X: TableLike) -> tuple[Array, Array]:
        """Return the means and standard deviations of the target's entries."""
        values, schema = _without_target(self._read_table(X)[2]), self._network_schema

        def moments(network: TargetVAEAC, rows: Tensor) -> Tensor:
            return torch.stack(network.predict(rows), dim=1)[..., schema.spans[-1]]

        both = self._apply(moments, schema.encode(values), N_DRAWS)
        return both[:, 0], both[:, 1]


def _without_target(values: Array) -> Array:
    """Append the target's column, with every cell missing."""
    return np.column_stack([values, np.full(len(values), np.nan)])
