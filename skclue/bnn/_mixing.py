"""How well chains have mixed: split R-hat and the effective sample size.

Both are the rank-normalised versions of Vehtari, Gelman, Simpson, Carpenter and
Bürkner (2021), Bayesian Analysis 16(2). They take draws of shape (draws, chains,
quantities), and give NaN for a quantity that never varies or has under four draws.
"""

import numpy as np
from scipy import signal, special, stats

from .._typing import Array

_MIN_DRAWS = 4


def r_hat(draws: Array) -> Array:
    """Compare the spread of all draws with that inside half a chain; 1 is ideal."""
    if len(draws) < _MIN_DRAWS:
        return np.full(draws.shape[2], np.nan)
    # Folding about the median turns a difference in spread into one in location.
    both = draws, np.abs(draws - np.median(draws, axis=(0, 1)))
    within, overall = np.stack([_variances(_normal_halves(d)) for d in both], axis=1)
    return np.sqrt(np.fmax(*(overall / within)))


def effective_sample_size(draws: Array) -> Array:
    """Return how many independent draws would estimate a mean as well."""
    if len(draws) < _MIN_DRAWS:
        return np.full(draws.shape[2], np.nan)
    halves = _normal_halves(draws)
    length, size = len(halves), len(halves) * halves.shape[1]
    within, overall = _variances(halves)
    centred = halves - halves.mean(0)
    products = signal.fftconvolve(centred, centred[::-1], axes=0)[length - 1 :]
    correlation = 1 - (within - products.mean(1) / length) / overall
    correlation[0] = 1
    # Geyer's rule: true sums of two neighbouring lags are positive and never rise.
    pairs = correlation[: length - 1 : 2] + correlation[1::2]
    time = 2 * np.minimum.accumulate(pairs).clip(min=0).sum(0) - 1
    return size / np.maximum(time, 1 / np.log10(size))


def _normal_halves(draws: Array) -> Array:
    """Cut each chain in two, and replace the values by their normal scores."""
    length = len(draws) // 2
    halves = np.concatenate([draws[:length], draws[-length:]], axis=1)
    ranks = stats.rankdata(halves.reshape(-1, draws.shape[2]), axis=0)
    return special.ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(halves.shape)


def _variances(halves: Array) -> tuple[Array, Array]:
    """Return the mean variance within a half, and the estimate of the whole."""
    within = halves.var(0, ddof=1).mean(0)
    overall = halves.var(0).mean(0) + halves.mean(0).var(0, ddof=1)
    return np.where(within > 0, within, np.nan), np.where(overall > 0, overall, np.nan)
