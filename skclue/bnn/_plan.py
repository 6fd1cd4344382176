"""How long and how fast the chains run, and the defaults for a table's size."""

import math
from dataclasses import dataclass

_BURN_IN_SHARE = 0.5


def default_steps(n_rows: int, max_steps: int) -> int:
    """Return the default number of steps. Mixing time hardly depends on the rows."""
    return min(max(15 * n_rows, 3000), max_steps)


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
