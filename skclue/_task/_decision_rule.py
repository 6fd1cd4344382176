"""How class probabilities become a decision."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from .._typing import Array

# A probability right on the threshold is positive, as in scikit-learn.
_TIE_BREAK = 1e-12


@dataclass(frozen=True)
class DecisionRule:
    """Decide for the class with the least expected cost, or else for the likeliest."""

    #: True classes by decisions.
    costs: list[list[float]] | None = None
    #: Of two classes, the position of the one whose probability is spoken of.
    positive: int = 1
    #: Whether it replaces the model's own ``predict``, rather than describing it.
    overrides: bool = False

    @classmethod
    def of_threshold(cls, threshold: float, positive: int) -> Self:
        """Return the rule of a threshold t: a miss costs 1 - t, and a false alarm t."""
        costs = np.zeros((2, 2))
        costs[positive, 1 - positive] = 1 - np.clip(threshold, 0, 1)
        costs[1 - positive, positive] = np.clip(threshold, 0, 1)
        return cls(costs.tolist(), positive)

    @classmethod
    def of_costs(cls, costs: Array) -> Self:
        """Return the rule of the user's costs. The class dearer to miss is positive."""
        regrets = costs.max(axis=1) - costs.diagonal()
        return cls(costs.tolist(), int(regrets[0] <= regrets[-1]), overrides=True)

    @property
    def threshold(self) -> float | None:
        """The probability from which the positive class is decided, if there is one."""
        if self.costs is None or len(self.costs) != 2:
            return None
        savings = self._savings.diagonal()
        if self._savings.sum() > savings.sum() or not savings.any():
            return None
        return float(savings[1 - self.positive] / savings.sum())

    def agrees_with(self, other: "DecisionRule") -> bool:
        """Tell whether two rules with costs decide alike, to within 1% of the odds."""
        own, theirs = (
            rule._savings / (rule._savings.sum() or 1) for rule in (self, other)
        )
        return np.allclose(own, theirs, rtol=0.01, atol=0)

    def scores(self, log_proba: Tensor) -> Tensor:
        """Return log-probabilities weighted by the costs, so that the greatest wins."""
        if self.costs is None:
            return log_proba
        is_positive = np.arange(len(self.costs)) == self.positive
        weights = self._savings * (1 + _TIE_BREAK * is_positive)
        savings = log_proba.exp() @ log_proba.new_tensor(weights)
        return savings.clamp_min(torch.finfo(savings.dtype).tiny).log().log_softmax(-1)

    @cached_property
    def _savings(self) -> Array:
        """What each decision saves against the worst one, for each true class."""
        costs = np.array(self.costs)
        return costs.max(axis=1, keepdims=True) - costs
