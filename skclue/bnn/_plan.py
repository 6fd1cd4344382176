"""How long and how fast the chains run, and the defaults for a table's size."""

import math
from dataclasses import dataclass

_BURN_IN_SHARE = 0.5
# Of the burn-in. The rest lets the chain settle under the final scales.
_ADAPTING_SHARE = 0.8


def default_steps(n_rows: int) -> int:
    """Count steps, not epochs: the time to mix hardly depends on the rows."""
    return min(max(20 * n_rows, 2000), 8000)


def default_batch_size(n_rows: int) -> int:
    """Grow with the table, as the noise in a minibatch's gradient does."""
    return min(max(n_rows // 16, 64), 256)


def default_step_size(
    n_rows: int, batch_size: int, n_steps: int, ample_rows: int
) -> float:
    """Return the published step, adjusted for small tables, short chains and noise."""
    step_size = 0.01 * math.sqrt(min(1, n_rows / ample_rows))
    # A chain travels as step_size**2 * n_steps, and a short one must still get there.
    step_size *= math.sqrt(max(1, 800 / n_steps))
    # Minibatch noise heats a chain unless it is well below 1 / step_size**2.
    noise = n_rows / math.sqrt(batch_size)
    return min(step_size, 0.02, 0.5 / math.sqrt(noise))


@dataclass(frozen=True)
class Plan:
    """The settings of a run, and the steps at which it is sampled."""

    n_steps: int
    n_chains: int
    n_samples: int
    batch_size: int
    step_size: float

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
    def sampled_steps(self) -> range:
        """The steps after which weights are kept: evenly spaced, up to the last."""
        gap = max(1, int(self.n_steps * (1 - _BURN_IN_SHARE)) // self.samples_per_chain)
        first = self.n_steps - gap * (self.samples_per_chain - 1)
        return range(first, self.n_steps + 1, gap)

    @property
    def last_adapting_step(self) -> int:
        return math.ceil(self.n_steps * _BURN_IN_SHARE * _ADAPTING_SHARE)
