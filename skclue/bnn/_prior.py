"""The hierarchical prior on the weights (Antorán, 2019, section 5.2)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_SHAPE = _RATE = 10.0


class GaussianGammaPrior:
    """Gaussian weights, with a Gamma(10, 10) precision per chain and tensor."""

    def __init__(
        self, weights: Tensor, sizes: Sequence[int], rng: np.random.Generator
    ) -> None:
        self._weights = weights.detach()
        self._sizes = list(sizes)
        self._rng = rng
        #: The current precision of each weight; `resample` changes it in place.
        self.precision = torch.ones_like(self._weights)

    def resample(self) -> None:
        """Draw each precision from its conditional: one Gibbs sweep."""
        shapes = _SHAPE + np.array(self._sizes)[:, None, None] / 2
        # torch has no public Gamma sampler that takes a generator.
        draws = self._rng.gamma(shapes, size=(len(shapes), len(self._weights), 1))
        for draw, weights, precision in zip(
            torch.from_numpy(draws).to(self._weights, non_blocking=True),
            self._weights.split_with_sizes(self._sizes, dim=1),
            self.precision.split_with_sizes(self._sizes, dim=1),
            strict=True,
        ):
            precision.copy_(draw / (_RATE + weights.square().sum(1, keepdim=True) / 2))
