"""The Bayesian regressor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import stats
from sklearn.base import RegressorMixin

from .._parameters import check_option, check_real
from .._table import Target
from .._task import Regression
from .._typing import Array, ColumnSpec, ImageShape, Seed, TableLike
from ._base import BayesianMLP
from ._chains import probe, probed_rows
from ._diagnostics import warn_if_miscalibrated
from ._inference import Inference
from ._likelihoods import (
    LIKELIHOODS,
    NumericLikelihood,
    PredictiveMixture,
    fit_likelihood,
    likelihood_from_state,
)

_MAX_ROWS_CHECKED = 2000


class BayesianMLPRegressor(RegressorMixin, BayesianMLP[PredictiveMixture]):
    """A Bayesian neural network that predicts a number and its uncertainty.

    Each posterior sample is a network that gives every row a distribution over the
    target. It takes a raw table: unscaled numbers, categories and missing cells.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(48, 48)
        The width of each hidden layer. Empty gives a linear model.
    likelihood : str, default="auto"
        The family of those distributions. ``"auto"`` chooses from the training rows:
        ``"count"`` (negative binomials), ``"score"`` (a few whole numbers),
        ``"amount"`` (log-normals, perhaps often zero) or else ``"mixture"`` (normals).
        ``"gaussian"`` is the single normal of Antorán (2019).
    inference : {"sghmc", "psgld", "sgvi", "mc_dropout"}, default="sghmc"
        How the posterior is approximated: stochastic gradient Hamiltonian Monte
        Carlo, preconditioned Langevin dynamics, Bayes by backprop, or dropout.
    n_posterior_samples : int, default=100
        The number of networks kept, over all chains.
    n_chains : int, default=4
        The number of independent chains, which run as one batch.
    n_steps : int or "auto", default="auto"
        Gradient steps per chain; a sampler spends two thirds on burn-in. With
        ``"auto"`` it takes at most 6,000, and fewer if its loss settles early.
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
    diagnostics_ : dict
        Per chain: the mean ``"loss"`` of each 100 steps, its ``"recoveries"``, its
        final ``"step_size"``, and the ``"clamped_share"`` of weights that get too much
        noise from minibatches. Over all chains: the median ``"r_hat"`` and effective
        sample size, ``"ess"``, of the predictions for some training rows.
    likelihood_ : str
        The name of the likelihood in use.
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

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (48, 48),
        *,
        likelihood: str = "auto",
        inference: str = "sghmc",
        n_posterior_samples: int = 100,
        n_chains: int = 4,
        n_steps: int | str = "auto",
        batch_size: int | str = "auto",
        step_size: float | str = "auto",
        callbacks: Sequence[Any] | None = None,
        categorical_features: ColumnSpec = "from_dtype",
        integer_features: ColumnSpec = "auto",
        image_shape: ImageShape = None,
        drop_outliers: bool = True,
        device: str | torch.device = "auto",
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        super().__init__(
            hidden_layer_sizes,
            inference=inference,
            n_posterior_samples=n_posterior_samples,
            n_chains=n_chains,
            n_steps=n_steps,
            batch_size=batch_size,
            step_size=step_size,
            callbacks=callbacks,
            categorical_features=categorical_features,
            integer_features=integer_features,
            image_shape=image_shape,
            drop_outliers=drop_outliers,
            device=device,
            verbose=verbose,
            random_state=random_state,
        )
        self.likelihood = likelihood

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
        found = self._predict_with_uncertainty(X)
        return (found.output, found.uncertainty.total) if return_std else found.output

    def predict_samples(
        self, X: TableLike, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict with each posterior sample.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.
        return_std : bool, default=False
            Whether to return each sample's standard deviation too.

        Returns
        -------
        mean : ndarray of shape (n_posterior_samples, n_samples)
            Each network's predictions.
        std : ndarray of shape (n_posterior_samples, n_samples)
            Each network's standard deviations, if ``return_std``.
        """
        both = self._predict_by_sample(X, lambda m: torch.stack([m.mean, m.std], dim=2))
        mean, std = both.transpose(2, 0, 1)
        mean = self._task.from_raw(mean[..., None])
        return (mean, std * self._task.unit) if return_std else mean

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
        return self.predict_quantiles(X, [tail, 1 - tail])

    def predict_quantiles(self, X: TableLike, quantiles: Sequence[float]) -> Array:
        """Predict quantiles of the posterior mixture.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.
        quantiles : array-like of shape (n_quantiles,)
            Probabilities, each above 0 and below 1.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles)
            The least target at which each probability is reached. It is a whole
            number if `likelihood_` is ``"count"`` or ``"score"``.
        """
        if np.ndim(quantiles) != 1 or not len(quantiles):
            raise ValueError(
                "quantiles must be a list of probabilities, such as [0.1, 0.9]; got "
                f"{quantiles!r}."
            )
        levels = [check_real("Each of quantiles", q, below=1) for q in quantiles]
        # Two at a time, to bound the memory.
        pairs = [levels[i : i + 2] for i in range(0, len(levels), 2)]
        encoded = self._predict(X, lambda m: torch.cat([*map(m.quantiles, pairs)]).T)
        return self._likelihood.decode(encoded)

    @property
    def _likelihood(self) -> NumericLikelihood:
        return likelihood_from_state(self._likelihood_state)

    @property
    def _task(self) -> Regression:
        return Regression(self._likelihood.centre, self._likelihood.unit)

    def _learn_target(
        self, rows: Array, target: Target, rng: np.random.Generator
    ) -> Array:
        check_option("likelihood", self.likelihood, ["auto", *LIKELIHOODS])
        kept = self._inlier_rows(rows, target)
        y = target.numbers()[kept]
        likelihood = fit_likelihood(self.likelihood, rows[kept], y, rng)
        self._likelihood_state = likelihood.to_state()
        self.likelihood_ = likelihood.name
        return kept

    def _target_for_jumps(self, target: Target) -> Array:
        return stats.rankdata(target.numbers())[:, None]

    def _calibrate(
        self, chains: Inference, target: Target, *, has_converged: bool
    ) -> None:
        rows = probed_rows(chains.n_rows, _MAX_ROWS_CHECKED)
        outputs = probe(chains, chains.samples, rows)[0].flatten(0, 1).double()
        targets = outputs.new_tensor(self._encode_target(target.take(rows)))
        likelihood = self._likelihood
        if has_converged and np.ptp(target.numbers()):
            warn_if_miscalibrated(likelihood, outputs, targets)
        calibrated = likelihood.calibrated(outputs, targets, chains.plan.n_chains)
        self._likelihood_state = calibrated.to_state()

    def _log_jacobian(self, target: Target) -> Array:
        return self._likelihood.log_jacobian(target.numbers())

    def _encode_target(self, target: Target) -> Array:
        return self._likelihood.encode(target.numbers())
