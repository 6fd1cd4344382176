"""Choose where to observe a Gaussian process, so that most of its variance goes."""

from collections.abc import Iterator

import numpy as np

from .._typing import Array


def greedy_design(covariance: Array, weights: Array, noise: float) -> Iterator[int]:
    """Yield each point once: always the one that removes the most weighted variance.

    This is the criterion of Cohn, Ghahramani and Jordan (1996). What is observed is
    kept as the rows of a Cholesky factor, so that a step is one product with the prior.
    """
    variances = covariance.diagonal().copy()
    reductions = np.einsum("ij,ij,j->i", covariance, covariance, weights)
    factor, is_taken = np.empty_like(covariance), np.zeros(len(weights), dtype=bool)
    for n_taken in range(len(weights)):
        best = int(
            np.where(is_taken, -np.inf, reductions / (variances + noise)).argmax()
        )
        yield best
        is_taken[best], known = True, factor[:n_taken]
        posterior = covariance[best] - known[:, best] @ known
        factor[n_taken] = update = posterior / np.sqrt(variances[best] + noise)
        weighted = weights * update
        overlaps = covariance @ weighted - (known @ weighted) @ known
        reductions += update * (update * (update @ weighted) - 2 * overlaps)
        variances -= update**2
