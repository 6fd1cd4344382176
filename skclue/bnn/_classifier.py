"""The Bayesian classifier."""

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from .._table import Target, listing
from .._task import Classification
from .._typing import Array, TableLike
from ._base import BayesianMLP
from ._likelihoods import Categorical, ClassProbabilities

_MAX_CLASSES_FOR_JUMPS = 8


class BayesianMLPClassifier(ClassifierMixin, BayesianMLP[ClassProbabilities]):
    """A Bayesian neural network that predicts a class and its uncertainty.

    Each posterior sample is a network that gives every row class probabilities.
    It takes a raw table: unscaled numbers, categories and missing cells.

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
    device : str, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:<index>"``. ``"auto"`` uses CUDA when present.
    verbose : bool, default=False
        Whether to show a progress bar, in a terminal or a notebook.
    random_state : int, RandomState, Generator or None, default=None
        The seed. Global random generators are never used.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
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
    >>> from sklearn.datasets import load_iris
    >>> from skclue import BayesianMLPClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BayesianMLPClassifier(n_steps=1000, random_state=0).fit(X, y)
    >>> clear, borderline = model.predict_uncertainty(X[[0, 70]]).total
    >>> bool(clear < 0.2 < borderline)
    True
    """

    def predict(self, X: TableLike) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: TableLike) -> Array:
        """Predict class probabilities, averaged over the posterior samples.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: TableLike) -> Array:
        """Predict the logarithm of `predict_proba`, without underflow.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Log-probabilities, in the order of `classes_`.
        """
        return self._predict(X, ClassProbabilities.log_proba)

    def predict_samples(self, X: TableLike) -> Array:
        """Predict class probabilities with each posterior sample.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_posterior_samples, n_samples, n_classes)
            Each network's probabilities.
        """
        return self._predict_by_sample(X, lambda m: m.log_probs.exp())

    @property
    def _task(self) -> Classification:
        return Classification(self.classes_)

    @property
    def _likelihood(self) -> Categorical:
        return Categorical(len(self.classes_))

    def _learn_target(
        self, rows: Array, target: Target, rng: np.random.Generator
    ) -> Array:
        self.classes_ = target.classes()
        return np.arange(len(rows))

    def _target_for_jumps(self, target: Target) -> Array:
        positions = self._encode_target(target)
        commonest = np.argsort(-np.bincount(positions))[:_MAX_CLASSES_FOR_JUMPS]
        return (positions[:, None] == commonest[: len(self.classes_) - 1]).astype(float)

    def _encode_target(self, target: Target) -> Array:
        positions = pd.Index(self.classes_).get_indexer(target.values)
        if (unknown := pd.unique(target.values[positions < 0])).size:
            raise ValueError(
                f"y has labels unseen in training: {listing(unknown)}. The classes are "
                f"{listing(self.classes_)}."
            )
        return positions.astype(np.int64)
