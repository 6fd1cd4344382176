"""A VAEAC over inputs and target, for the true conditional (Antorán, 2019, 5.4)."""

import torch
from torch import Tensor

from ._autoencoder import N_DRAWS
from ._likelihood import Normal
from ._vaeac import VAEAC

_TARGET_SHARE = 0.25
_N_HELD_OUT_DRAWS = 8
# In nats. No single held-out row should decide when training stops.
_MAX_ROW_LOSS = 10.0


class TargetVAEAC(VAEAC):
    """Its last column is a target, which it is often asked for given all the others.

    It is held back harder than an imputer. A network that has memorised the targets
    reports a noise level that is both too low and erratic.
    """

    learning_rate = 1e-2
    weight_decay = 1.0
    batch_size = 128
    default_width = 96
    bounded_share, blank_share = 1.0, 0.0
    weight_of_the_guess = 5.0
    n_ramps = 0

    def predict(self, rows: Tensor, n_draws: int = N_DRAWS) -> Normal:
        """Return the moments of the missing entries. A level's mean is its chance."""
        outputs, _ = self.conditional(rows, self.noise[:n_draws])
        locations, stds = self.likelihood.numbers(outputs)
        means = self.layout.expectation(locations)
        variance = stds.square().mean(0) + means.var(0, correction=0)
        return Normal(means.mean(0), variance.sqrt())

    def held_out_loss(self, rows: Tensor) -> Tensor:
        """Return the negative log-likelihood of the targets alone."""
        inputs, targets = self._separate(rows)
        predicted = self.predict(inputs, _N_HELD_OUT_DRAWS)
        entries = torch.where(
            self.layout.categorical,
            targets.xlogy(predicted.mean),
            predicted.log_prob(targets),
        )
        return -entries.nansum(1).clamp_min(-_MAX_ROW_LOSS).mean()

    def _divide(
        self, rows: Tensor, n_bounded: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        shown, hidden = super()._divide(rows, n_bounded, generator)
        chosen = slice(round(len(rows) * _TARGET_SHARE))
        shown[chosen], hidden[chosen] = self._separate(rows[chosen])
        return shown, hidden

    def _separate(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows without their targets, and with nothing else."""
        is_target = self.layout.owners == self.layout.n_columns - 1
        return rows.masked_fill(is_target, torch.nan), rows.where(is_target, torch.nan)
