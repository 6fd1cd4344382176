"""The interface of likelihoods, and what they know of the training targets alone."""

import math
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
from scipy import special
from torch import Tensor

from ..._table import centre_and_scale
from ..._task import Members
from ..._typing import Array, State
from .._prior import Output
from ._distributions import PredictiveMixture

# A constant target has no scale of its own, so it gets this share of its size.
_SCALE_OF_A_CONSTANT = 1e-9

# Beyond this, a float is whole because it has no digits left.
_LARGEST_WHOLE = 2.0**48
# A point mass has at least this many rows, this share of all rows, and this many times
# the rows of the values next to it.
_MIN_MASS_ROWS, _MIN_MASS_SHARE, _MIN_MASS_RATIO = 20, 0.01, 3
# In a small table, this share will do in place of that number of rows.
_OBVIOUS_MASS_SHARE = 0.1
_N_NEIGHBOURS = 5
# Zero is a limit if no target is negative, though a normal would give this many.
_MIN_ABSENT_NEGATIVES = 5


class Predictive(Protocol):
    """The distribution of some rows' targets: an equal mixture over the networks."""

    @property
    def members(self) -> Members:
        """Each network's prediction, for a `Measure` to pool and to split."""

    def log_prob(self, targets: Tensor) -> Tensor:
        """Return the log-likelihood of each row's encoded target, (n,)."""


P = TypeVar("P", bound=Predictive)


class Likelihood(ABC, Generic[P]):
    """A family of distributions over the target."""

    #: Whether no row can pull hard on the outputs, so that long steps are safe.
    has_bounded_gradient: ClassVar[bool] = False
    #: How small a gain shows that the loss has settled; see `Plan.given`.
    tolerance: ClassVar[float] = 1.0

    @property
    @abstractmethod
    def outputs(self) -> list[Output]:
        """The prior of each of the network's outputs."""

    @property
    def n_located(self) -> int:
        """How many of the first outputs locate the target. The rest shape its noise."""
        return 1

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the negative log-likelihood of each output, (networks, n)."""

    @abstractmethod
    def loss_and_gradient(
        self, outputs: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return `loss`, and its gradient with respect to the outputs."""

    @abstractmethod
    def pool(self, outputs: Tensor) -> P:
        """Make the predictive distribution from (networks, draws, n, outputs).

        The draws are imputations of a row's missing cells. They are merged within each
        network, so that their spread counts as aleatoric.
        """

    @abstractmethod
    def prediction(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return one number per network and row, by which to compare networks."""


@dataclass(frozen=True)
class NumericLikelihood(Likelihood[PredictiveMixture]):
    """A likelihood for regression.

    Means and standard deviations are those of ``(y - centre) / unit``. Densities and
    quantiles are those of ``encode(y)``, which is the same unless overridden.
    """

    name: ClassVar[str]
    centre: float
    unit: float

    @classmethod
    def fit(cls, y: Array) -> Self:
        """Adapt the family to the training targets."""
        return cls(*standard_units(y))

    def to_state(self) -> State:
        """Return the name and the fields."""
        return {"name": self.name, **asdict(self)}

    @property
    def target_spacing(self) -> float:
        """The spacing of encoded targets, below which nothing is modelled."""
        return 1e-9

    def calibrated(self, outputs: Tensor, targets: Tensor, n_chains: int) -> Self:
        """Return a copy calibrated on the training outputs, (networks, n, outputs)."""
        return self

    def encode(self, y: Array) -> Array:
        return (y - self.centre) / self.unit

    def decode(self, encoded: Array) -> Array:
        return encoded * self.unit + self.centre

    def log_jacobian(self, y: Array) -> Array:
        """Return the log-Jacobian of `encode`, to add to an encoded log-density."""
        return np.full(len(y), -np.log(self.unit))

    def prediction(self, outputs: Tensor, targets: Tensor) -> Tensor:
        means = self.pool(outputs.flatten(0, -3)[:, None]).mean
        return means.view(outputs.shape[:-1])


def standard_units(y: Array) -> tuple[float, float]:
    """Return the mean, and a standard deviation that is never zero."""
    centre, scale = centre_and_scale(y)
    return centre, scale or _SCALE_OF_A_CONSTANT * (abs(centre) or 1)


def is_whole(y: Array) -> bool:
    """Tell whether all targets are whole numbers."""
    return bool(np.all(y % 1 == 0) and np.abs(y).max() < _LARGEST_WHOLE)


def resolution(y: Array) -> float:
    """Return the distance from the typical target to the nearest different one."""
    values, positions = np.unique(y, return_inverse=True)
    if len(values) < 2:
        return 0.0
    spacings = np.diff(values, prepend=-np.inf, append=np.inf)
    # Values that do not repeat were not rounded, however far apart they are.
    nearest = np.minimum(spacings[:-1], spacings[1:]) * (np.bincount(positions) > 1)
    return float(np.median(nearest[positions]))


def find_limits(y: Array) -> tuple[float, float]:
    """Return the least and the greatest possible target; infinite if there is none."""
    values, counts = np.unique(y, return_counts=True)
    low = 0.0 if _stops_at_zero(y) else -math.inf
    return (
        float(values[0]) if _is_point_mass(counts) else low,
        float(values[-1])
        if len(values) > 2 and _is_point_mass(counts[::-1])
        else math.inf,
    )


def _is_point_mass(counts: Array) -> bool:
    """Tell from the counts of some sorted values whether the first is a point mass."""
    if len(counts) < 2:
        return False
    n_rows = counts.sum()
    enough = max(
        min(_MIN_MASS_ROWS, _OBVIOUS_MASS_SHARE * n_rows), _MIN_MASS_SHARE * n_rows, 5
    )
    usual = counts[1 : 1 + _N_NEIGHBOURS].max()
    return bool(counts[0] >= max(enough, _MIN_MASS_RATIO * usual))


def _stops_at_zero(y: Array) -> bool:
    """Tell whether the lack of negative targets is more than chance."""
    centre, scale = centre_and_scale(y)
    if y.min() < 0 or not scale:
        return False
    n_expected = len(y) * special.ndtr(-centre / scale)
    return bool(y.min() == 0 or n_expected >= _MIN_ABSENT_NEGATIVES)
