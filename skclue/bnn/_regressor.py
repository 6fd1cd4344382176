"""The Bayesian regressor."""

import torch
from sklearn.base import RegressorMixin

from .._parameters import check_real
from .._table import Target, centre_and_scale
from .._typing import Array, TableLike
from .._uncertainty import Uncertainty
from ._base import BayesianMLP
from ._likelihoods import Gaussian

# A constant target has no scale of its own, so it gets this share of its size.
_SCALE_OF_A_CONSTANT = 1e-9


class BayesianMLPRegressor(RegressorMixin, BayesianMLP[Gaussian]):
    """A Bayesian neural network that predicts a number and its uncertainty.

    Each posterior sample is a network that gives every row a mean and a noise
    level. It takes a raw table: unscaled numbers, categories and missing cells.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(48, 48)
        The width of each hidden layer. Empty gives a linear model.
    inference : {"sghmc", "psgld", "sgvi", "mc_dropout"}, default="sghmc"
        How the posterior is approximated: stochastic gradient Hamiltonian Monte
        Carlo, preconditioned Langevin dynamics, Bayes by backprop, or dropout.
    n_posterior_samples : int, default=100
        The number of networks kept, over all chains.
    n_chains : int, default=4
        The number of independent chains, which run as one batch.
    n_steps : int or "auto", default="auto"
        Gradient steps per chain; a sampler spends the first half on burn-in.
        ``"auto"`` grows with the number of rows.
    batch_size : int or "auto", default="auto"
        Rows per step and chain. ``"auto"`` grows with the number of rows.
    step_size : float or "auto", default="auto"
        The sampler's step after burn-in, or Adam's learning rate. ``"auto"`` suits
        the method and the number of rows. A chain that blows up goes back, continues
        with a smaller step, and warns.
    callbacks : list of skorch callbacks, default=None
        They are copied before use. An epoch is a block of 100 steps.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Names, positions or a mask of columns to treat as categories, beside those
        that hold text, truth values or a category dtype.
    integer_features : "auto", None or array-like, default="auto"
        The columns that hold whole numbers. It does not affect predictions; an
        explainer of this model keeps them whole.
    image_shape : tuple of int, default=None
        ``(height, width)`` or ``(height, width, channels)``, if each row is a flattened
        image. Pixels then share one scale.
    device : str, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:<index>"``. ``"auto"`` uses CUDA when present.
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        The seed. Global random generators are never used.

    Attributes
    ----------
    diagnostics_ : dict
        Per chain: the mean ``"loss"`` of each 100 steps, its ``"recoveries"``, its
        final ``"step_size"``, and the ``"clamped_share"`` of weights that get too much
        noise from minibatches. Over all chains: the median ``"r_hat"`` and effective
        sample size, ``"ess"``, of the predictions for some training rows.
    n_steps_ : int
        The number of steps that each chain took.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if these are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from skclue import BayesianMLPRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 1, size=(300, 1))
    >>> y = rng.normal(loc=3 * X[:, 0], scale=0.05 + X[:, 0])
    >>> model = BayesianMLPRegressor(n_steps=1000, random_state=0).fit(X, y)
    >>> quiet, noisy = model.predict_uncertainty([[0.1], [0.9]]).aleatoric
    >>> bool(noisy > 3 * quiet)
    True
    """

    _likelihood = Gaussian

    def predict(
        self, X: TableLike, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict the posterior mean.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.
        return_std : bool, default=False
            Whether to return the total uncertainty too.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictions.
        std : ndarray of shape (n_samples,)
            Their standard deviations, if ``return_std``.
        """
        mean, uncertainty = self._predict_with_uncertainty(X)
        return (mean, uncertainty.total) if return_std else mean

    def predict_samples(
        self, X: TableLike, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict with each posterior sample.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.
        return_std : bool, default=False
            Whether to return each sample's noise level too.

        Returns
        -------
        mean : ndarray of shape (n_posterior_samples, n_samples)
            Each network's predictions.
        std : ndarray of shape (n_posterior_samples, n_samples)
            Each network's standard deviations, if ``return_std``.
        """
        mean, std = self._predict(
            X, lambda m: torch.stack([m.mean.T, m.std.T], dim=2)
        ).T
        mean = self._decode_target(mean)
        return (mean, std * self._uncertainty_unit) if return_std else mean

    def predict_interval(self, X: TableLike, confidence_level: float = 0.9) -> Array:
        """Predict a central interval, from the quantiles of the posterior mixture.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.
        confidence_level : float, default=0.9
            The probability that the interval holds the target.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper ends.
        """
        tail = (1 - check_real("confidence_level", confidence_level, below=1)) / 2
        ends = self._predict(
            X, lambda m: torch.column_stack([m.quantile(tail), m.quantile(1 - tail)])
        )
        return self._decode_target(ends)

    def _learn_target(self, target: Target) -> int:
        self._centre, scale = centre_and_scale(target.numbers())
        self._uncertainty_unit = scale or _SCALE_OF_A_CONSTANT * (
            abs(self._centre) or 1
        )
        return 2

    def _encode_target(self, target: Target) -> Array:
        return (target.numbers() - self._centre) / self._uncertainty_unit

    def _decode_target(self, encoded: Array) -> Array:
        return encoded * self._uncertainty_unit + self._centre

    def _predict_with_uncertainty(self, X: TableLike) -> tuple[Array, Uncertainty]:
        mean, *parts = self._predict(
            X, lambda m: torch.column_stack([m.location(), m.uncertainty()])
        ).T
        uncertainty = Uncertainty(*(part * self._uncertainty_unit for part in parts))
        return self._decode_target(mean), uncertainty
