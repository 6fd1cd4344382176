"""How long and how fast the chains run, and the defaults for a table's size."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._typing import Array

_BURN_IN_SHARE = 2 / 3
#: The last share of the burn-in, in which the step size decays to its final value.
DECAY_SHARE = 1 / 3
# A loss cannot be seen to settle in fewer steps, or in fewer passes over the rows.
_MIN_STEPS, _MIN_PASSES = 800, 10


def default_steps(n_rows: int, max_steps: int) -> int:
    """Return the most steps by default. Mixing time hardly depends on the rows."""
    return min(max(12 * n_rows, 2400), max_steps)


def default_batch_size(n_rows: int) -> int:
    """Return a size that grows with the rows, as a minibatch gradient's noise does."""
    return min(max(n_rows // 16, 128), 256)


@dataclass(frozen=True)
class Plan:
    """The settings of a run, and the steps at which it is sampled."""

    n_steps: int
    n_chains: int
    n_samples: int
    batch_size: int
    #: None stands for the inference method's default.
    step_size: float | None = None
    #: Whether ``n_steps`` is only a limit.
    stops_early: bool = False

    def __post_init__(self) -> None:
        if self.n_steps < self.samples_per_chain:
            raise ValueError(
                f"n_steps={self.n_steps} is too few to draw n_posterior_samples="
                f"{self.n_samples} from n_chains={self.n_chains}. Raise n_steps."
            )

    @property
    def samples_per_chain(self) -> int:
        return math.ceil(self.n_samples / self.n_chains)

    @property
    def n_burn_in_steps(self) -> int:
        return math.ceil(self.n_steps * _BURN_IN_SHARE)

    @property
    def sampled_steps(self) -> range:
        """The steps after which weights are kept: evenly spaced, up to the last."""
        stride = max(1, (self.n_steps - self.n_burn_in_steps) // self.samples_per_chain)
        first = self.n_steps - stride * (self.samples_per_chain - 1)
        return range(first, self.n_steps + 1, stride)

    def given(self, losses: Array, n_rows: int, tolerance: float = 1.0) -> "Plan":
        """Return a plan whose steps start to decay now, if the losses have settled.

        They have, once doubling the steps gained less than ``tolerance`` over the root
        of the rows. With 1, that is about the standard error of their mean loss.
        """
        n_done = len(losses)
        least = max(_MIN_STEPS, _MIN_PASSES * n_rows / self.batch_size)
        if not self.stops_early or n_done < least:
            return self
        earlier, later = losses[n_done // 4 : n_done // 2], losses[n_done // 2 :]
        if np.median(earlier) - np.median(later) > tolerance * n_rows**-0.5:
            return self
        n_steps = round(n_done / (_BURN_IN_SHARE * (1 - DECAY_SHARE)))
        n_steps = min(max(n_steps, self.samples_per_chain), self.n_steps)
        return replace(self, n_steps=n_steps, stops_early=False)
