"""The result of `predict_uncertainty`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ._typing import Array

KINDS = ("total", "aleatoric", "epistemic")


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """How unsure a model is about each row, and of which kind.

    In classification these are entropies in nats or, with ``error_costs``, expected
    costs, and ``total = aleatoric + epistemic``. In regression they are standard
    deviations in the target's units, and ``total**2 = aleatoric**2 + epistemic**2``.
    A part that a model does not know is NaN.

    Attributes
    ----------
    total : ndarray of shape (n_samples,)
        All the uncertainty of the prediction.
    aleatoric : ndarray of shape (n_samples,)
        The part that more training rows would not remove: noise, overlapping
        classes, and cells that are missing from the row.
    epistemic : ndarray of shape (n_samples,)
        The part that comes from plausible models disagreeing, as they do far
        from the training data.
    """

    total: Array
    aleatoric: Array
    epistemic: Array

    def to_frame(self) -> pd.DataFrame:
        """Put the three parts side by side.

        Returns
        -------
        pandas.DataFrame of shape (n_samples, 3)
            The columns ``total``, ``aleatoric`` and ``epistemic``, indexed by position.
        """
        return pd.DataFrame({kind: getattr(self, kind) for kind in KINDS})


def pure_noise(amount: Array) -> Uncertainty:
    """Return the uncertainty of a ground truth, which has nothing left to learn."""
    return Uncertainty(amount, amount.copy(), np.zeros_like(amount))


class StatedUncertainty(NamedTuple):
    """As in `Uncertainty`, with None for what a model does not say."""

    total: Array | None = None
    epistemic: Array | None = None
    #: None too if it is just what the others leave.
    aleatoric: Array | None = None
    #: The outputs of an ensemble's members, on the first axis.
    members: Array | None = None
    #: Whether the total is only a stand-in, for want of the model's errors.
    is_rough: bool = False
    #: Whether even that stand-in is known to be too low.
    is_understated: bool = False
    #: The model's own output, if the source found it on the way.
    output: Array | None = None
