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
    """A VAEAC whose last column is the target, often the only cell that is hidden.

    It is regularised more than an imputer. A network that has memorised the targets
    reports a noise level that is both too low and erratic.
    """

    learning_rate = 1e-2
    weight_decay = 1.0
    batch_size = 128
    default_width = 96
    elbo_share, all_hidden_share = 1.0, 0.0
    guess_weight = 5.0
    n_ramps = 0

    def predict(self, rows: Tensor, n_draws: int = N_DRAWS) -> Normal:
        """Return the missing entries' moments. A level's mean is its probability."""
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

    def _split_cells(
        self, rows: Tensor, n_elbo: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        shown, hidden = super()._split_cells(rows, n_elbo, generator)
        chosen = slice(round(len(rows) * _TARGET_SHARE))
        shown[chosen], hidden[chosen] = self._separate(rows[chosen])
        return shown, hidden

    def _separate(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows with the target masked, and with all else masked."""
        is_target = self.layout.owners == self.layout.n_columns - 1
        return rows.masked_fill(is_target, torch.nan), rows.where(is_target, torch.nan)
