"""Report on a finished run, and warn about what the user should change."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._training import STEPS_PER_EPOCH
from .._typing import Array
from ._chains import Run
from ._health import probe
from ._inference import Inference
from ._mixing import effective_sample_size, r_hat

# A fall in the loss counts only if it passes all of these. The middle two are in nats.
_MIN_SHARE_OF_PROGRESS = 0.05
_MIN_GAIN_PER_ROW = 0.05
_MIN_TOTAL_GAIN = 10.0
_MIN_STANDARD_ERRORS = 3
# Far above what different modes explain: it means that the chains have not moved.
_MAX_R_HAT = 2.5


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
