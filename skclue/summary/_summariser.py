"""Group rows by the changes that explain them (Antorán, 2019, section 4.2)."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted, validate_data

from .._parameters import check_count, check_option, check_real
from .._saving import Versioned
from .._table import check_same_names
from .._training import numpy_generator
from .._typing import Array, Seed
from ..explain import Explanation
from ._summary import Summary, make_summary

_MAX_CELLS = 200_000
_MIN_ROWS = 1000
# Most entries of a sparse change are exactly zero, which would leave no variance.
_MIN_VARIANCE = 0.01
# A cosine.
_CLOSE = 0.9
_N_REFINEMENTS = 10


class CLUESummariser(ClusterMixin, Versioned, BaseEstimator):
    """Group rows by the changes that would make the model surer of them.

    A variational mixture of Gaussians is fitted to the directions of the changes, so
    that a large and a small move of one column count alike. Components that repeat a
    better supported one are dropped, and so are nearly empty ones. Each row then joins
    the group whose direction is nearest to its own.

    Parameters
    ----------
    n_components : int, default=40
        The most groups that there can be. Their weights have a Dirichlet prior of
        ``1 / n_components``, under which the unneeded ones empty.
    method : {"mixture", "kmeans"}, default="mixture"
        What finds the components.
    max_similarity : float, default=0.5
        Components repeat each other if the cosine between them is above this. 1 keeps
        them all.
    min_share : float, default=0.02
        A group with a smaller share of the changed rows is dropped.
    random_state : int, RandomState, Generator or None, default=None
        The seed. Global random generators are never used.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's group, from 0 for the largest, or -1 if the row did not change.
    directions_ : ndarray of shape (n_groups, n_features)
        The groups' directions, as unit vectors.
    n_features_in_ : int
        The number of columns of ``delta``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `fit` was given a DataFrame.

    References
    ----------
    J. Antorán (2019). Understanding Uncertainty in Bayesian Neural Networks. MPhil
    thesis, University of Cambridge. Sections 2.4 and 4.2.

    Examples
    --------
    >>> from skclue import CLUESummariser
    >>> delta = [[-1, 0], [-2, 0], [-3, 0.2], [0, 1], [0, 2], [0, 0]]
    >>> CLUESummariser(random_state=0).fit(delta).labels_.tolist()
    [0, 0, 0, 1, 1, -1]
    """

    _delta_names: list[str] | None

    def __init__(
        self,
        n_components: int = 40,
        *,
        method: str = "mixture",
        max_similarity: float = 0.5,
        min_share: float = 0.02,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.max_similarity = max_similarity
        self.min_share = min_share
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the groups.

        Parameters
        ----------
        X : Explanation, or array-like of shape (n_samples, n_encoded)
            Explanations, or their ``delta``.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted summariser.
        """
        check_count("n_components", self.n_components)
        check_option("method", self.method, ["mixture", "kmeans"])
        check_real("max_similarity", self.max_similarity, at_most=1, allow_zero=True)
        check_real("min_share", self.min_share, below=1, allow_zero=True)
        rng, units = numpy_generator(self.random_state), self._read(X, reset=True)

        moved = units[units.any(axis=1)]
        sample = rng.permutation(moved)[: max(_MIN_ROWS, _MAX_CELLS // units.shape[1])]
        directions = _mean_directions(sample, self._components(sample, rng))
        directions = _distinct(directions, sample, self.max_similarity)
        directions = _by_size(directions, moved, self.min_share)
        for _ in range(_N_REFINEMENTS):
            directions = _mean_directions(moved, _nearest(moved, directions))
        self.directions_ = _by_size(directions, moved, min_share=0)
        self.labels_ = _nearest(units, self.directions_)
        return self

    def predict(self, X: Any) -> Array:
        """Put each row in a group.

        Parameters
        ----------
        X : Explanation, or array-like of shape (n_samples, n_encoded)
            Explanations, or their ``delta``.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels, as in `labels_`. All are -1 if no row changed in `fit`.
        """
        check_is_fitted(self)
        return _nearest(self._read(X, reset=False), self.directions_)

    def summarise(self, explanation: Explanation) -> Summary:
        """Describe the groups among some explained rows, which may be new ones.

        Parameters
        ----------
        explanation : Explanation
            The result of ``explain``.

        Returns
        -------
        Summary
            The groups, ranked by the uncertainty that they account for.
        """
        if not isinstance(explanation, Explanation):
            raise TypeError(
                "summarise needs the result of explain, because delta alone does not "
                f"say what the rows are; got a {type(explanation).__name__}."
            )
        return make_summary(explanation, self.predict(explanation))

    def _read(self, X: Any, *, reset: bool) -> Array:
        """Return the changes as unit vectors."""
        names = X.delta_names.tolist() if isinstance(X, Explanation) else None
        if names is not None and not reset:
            known = getattr(self, "feature_names_in_", self._delta_names)
            if known is not None:
                check_same_names(list(known), names)
                return _units(X.delta)
        delta = X.delta if isinstance(X, Explanation) else X
        units = _units(validate_data(self, delta, reset=reset, dtype=np.float64))
        if reset:
            self._delta_names = names
        return units

    def _components(self, units: Array, rng: np.random.Generator) -> Array:
        n_components = min(self.n_components, len(np.unique(units.round(9), axis=0)))
        if n_components < 2:
            return np.zeros(len(units), dtype=int)
        seed = int(rng.integers(2**31))
        clusterer = KMeans(n_components, random_state=seed)
        if self.method == "mixture":
            clusterer = BayesianGaussianMixture(
                n_components=n_components,
                covariance_type="diag",
                reg_covar=_MIN_VARIANCE,
                covariance_prior=np.full(units.shape[1], _MIN_VARIANCE),
                mean_precision_prior=0.01,
                weight_concentration_prior_type="dirichlet_distribution",
                weight_concentration_prior=1 / self.n_components,
                random_state=seed,
            )
        with warnings.catch_warnings():
            # A slow mixture is still emptying the components that will be dropped.
            warnings.simplefilter("ignore", ConvergenceWarning)
            return clusterer.fit_predict(units)


def _units(vectors: Array) -> Array:
    return normalize(vectors) if len(vectors) else vectors


def _nearest(units: Array, directions: Array) -> Array:
    if not len(directions):
        return np.full(len(units), -1)
    return np.where(units.any(axis=1), (units @ directions.T).argmax(axis=1), -1)


def _mean_directions(units: Array, labels: Array) -> Array:
    return _units((labels == np.unique(labels)[:, None]) @ units)


def _distinct(directions: Array, units: Array, max_similarity: float) -> Array:
    """Of directions that are alike, keep the one that most rows lie close to.

    Merging them instead would let the rows with two causes chain those together.
    """
    support = (units @ directions.T > _CLOSE).sum(axis=0)
    # A blend of two causes must not displace them both.
    support = support * np.max(directions**2, axis=1, initial=0)
    kept = directions[:0]
    for direction in directions[np.argsort(-support, kind="stable")]:
        if np.all((kept @ direction).clip(max=1) <= max_similarity):
            kept = np.vstack([kept, direction])
    return kept


def _by_size(directions: Array, units: Array, min_share: float) -> Array:
    """Sort directions by the rows that they attract, and drop those with too few."""
    sizes = np.bincount(_nearest(units, directions), minlength=len(directions))
    least = min(max(min_share * len(units), 1), sizes.max(initial=0))
    return directions[np.argsort(-sizes, kind="stable")[: np.sum(sizes >= least)]]
