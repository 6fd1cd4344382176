"""Report on a finished run, and warn about what the user should change."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from scipy import signal, special, stats
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from .._training import STEPS_PER_EPOCH
from .._typing import Array
from ._chains import Run, probe
from ._inference import Inference
from ._likelihoods import NumericLikelihood

# A fall in the loss counts only if it passes all of these. The middle two are in nats.
_MIN_SHARE_OF_PROGRESS = 0.05
_MIN_GAIN_PER_ROW = 0.05
_MIN_TOTAL_GAIN = 10.0
_MIN_STANDARD_ERRORS = 3
# Far above what different modes explain: it means that the chains have not moved.
_MAX_R_HAT = 2.5

_MIN_DRAWS = 4

_LEVELS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
# How far the share of targets below a quantile may be from its level, as Cohen's h: 60%
# for a half, or 5% for a tenth. This many standard errors are added for chance.
_MAX_COHENS_H, _STANDARD_ERRORS = 0.2, 3.5
# The predicted probability allowed outside the targets' range: a share, plus this many
# rows' worth.
_MAX_OUT_OF_RANGE, _OUT_OF_RANGE_ROWS = 0.08, 15
# In standard deviations of the target. Noise this small has no shape that matters.
_NEGLIGIBLE_STD = 0.01
_N_NETWORKS = 8


def diagnose(chains: Inference, run: Run) -> dict[str, Any]:
    """Return what ``diagnostics_`` holds."""
    outputs, targets = probe(chains, chains.samples)
    # Weights can differ and still be the same network, so predictions are compared.
    draws = chains.problem.likelihood.prediction(outputs, targets).cpu().numpy()
    epochs = np.split(
        run.losses, range(STEPS_PER_EPOCH, len(run.losses), STEPS_PER_EPOCH)
    )
    return {
        "loss": np.stack([epoch.mean(0) for epoch in epochs]),
        "recoveries": run.recoveries,
        "step_size": chains.step_sizes,
        "clamped_share": chains.clamped_share().cpu().numpy(),
        "r_hat": _median(r_hat(draws)),
        "ess": _median(effective_sample_size(draws)),
    }


def warn_of_convergence(
    chains: Inference, run: Run, diagnostics: dict[str, Any]
) -> bool:
    """Warn of unstable or unconverged chains; return whether the run converged."""
    if n_recovered := np.count_nonzero(run.recoveries):
        warnings.warn(
            f"{n_recovered} of {chains.plan.n_chains} chains became unstable, and went "
            "back and continued with a smaller step. Set "
            f"step_size={chains.step_sizes.min():.3g} to avoid this.",
            ConvergenceWarning,
            stacklevel=3,
        )
    if gain := late_gain(run.losses, chains.n_rows):
        n_steps = chains.plan.n_steps
        warnings.warn(
            f"The networks were still improving after n_steps={n_steps}: the loss fell "
            f"by {gain:.2f} nats per row towards the end. Raise n_steps, for example "
            f"to {max(4 * n_steps, 1000)}.",
            ConvergenceWarning,
            stacklevel=3,
        )
    elif diagnostics["r_hat"] > _MAX_R_HAT:
        warnings.warn(
            f"The chains have hardly moved: R-hat is {diagnostics['r_hat']:.1f}, and "
            "should be near 1. Raise n_steps, and leave step_size='auto'.",
            ConvergenceWarning,
            stacklevel=3,
        )
    else:
        return True
    return False


def late_gain(losses: Array, n_rows: int) -> float:
    """Return the fall in loss from a run's fifth sixth to its last; 0 if slight.

    Until then the burn-in cools, which lowers any loss. A few steps cannot show that
    the loss has settled, so short runs compare longer parts, up to halves.
    """
    span = min(len(losses) // 2, max(len(losses) // 6, STEPS_PER_EPOCH))
    if not span:
        return 0.0
    earlier, later = losses[-2 * span : -span], losses[-span:]
    gain = earlier.mean() - later.mean()
    # Differences between steps show the batches' noise without the trend.
    noise = np.diff(losses[-2 * span :], axis=0).std() / np.sqrt(later.size)
    threshold = max(
        _MIN_SHARE_OF_PROGRESS * (losses[0].mean() - later.mean()),
        _MIN_GAIN_PER_ROW,
        _MIN_TOTAL_GAIN / n_rows,
        _MIN_STANDARD_ERRORS * noise,
    )
    return float(gain) if gain > threshold else 0.0


def _median(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


def r_hat(draws: Array) -> Array:
    """Compare the spread of all draws with that inside half a chain; 1 is ideal.

    This and `effective_sample_size` are the rank-normalised versions of Vehtari,
    Gelman, Simpson, Carpenter and Bürkner (2021), Bayesian Analysis 16(2). They take
    draws of shape (draws, chains, quantities), and give NaN for a quantity that never
    varies or has under four draws.
    """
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


def warn_if_miscalibrated(
    likelihood: NumericLikelihood, outputs: Tensor, targets: Tensor
) -> None:
    """Check the last few networks, given outputs of shape (networks, n, outputs).

    Each is checked alone. Their mixture is rightly too wide for rows that it has seen.
    """
    networks = [likelihood.pool(one[None, None]) for one in outputs[-_N_NETWORKS:]]
    if torch.cat([network.std for network in networks]).quantile(0.9) < _NEGLIGIBLE_STD:
        return

    def cdfs(values: Tensor, side: int) -> Tensor:
        edges = (values + side * likelihood.target_spacing / 2).expand_as(targets)
        return torch.stack([network.cdf(edges) for network in networks])

    outside = cdfs(targets.min(), -1) + 1 - cdfs(targets.max(), 1)
    if fault := _bad_range(outside) or _bad_coverage(
        cdfs(targets, -1), cdfs(targets, 1)
    ):
        warnings.warn(
            f"The {likelihood.name!r} likelihood does not describe the training "
            f"targets: {fault}. Do not trust the intervals. Use likelihood='auto' or, "
            "if you did, raise n_steps or transform y.",
            UserWarning,
            stacklevel=4,
        )


def _bad_range(outside: Tensor) -> str | None:
    """Describe the problem, if too much probability is outside the targets' range."""
    share, n_rows = float(outside.mean()), outside.shape[1]
    if share < _MAX_OUT_OF_RANGE + _OUT_OF_RANGE_ROWS / n_rows:
        return None
    return f"it expects {share:.0%} of them outside the range that they really have"


def _bad_coverage(lower: Tensor, upper: Tensor) -> str | None:
    """Describe the problem, if a quantile has too many or too few targets below it."""
    # At a point mass the CDF jumps, so such a target is spread over that interval.
    spans = (upper - lower).clamp_min(1e-12)
    shares = {p: float(((p - lower) / spans).clamp(0, 1).mean()) for p in _LEVELS}
    errors = {p: abs(math.asin(s**0.5) - math.asin(p**0.5)) for p, s in shares.items()}
    worst = max(errors, key=errors.__getitem__)
    if 2 * errors[worst] < _MAX_COHENS_H + _STANDARD_ERRORS / math.sqrt(lower.shape[1]):
        return None
    return f"{shares[worst]:.0%} of them lie below their predicted {worst:.0%} quantile"
