"""A generator in single precision, which is enough to propose and to screen."""

from dataclasses import dataclass

from torch import Tensor

from ..._table import Layout
from ..._training import in_single_precision
from .._interfaces import Generator


@dataclass(frozen=True)
class SinglePrecisionGenerator:
    """Takes and returns double precision, as the search does."""

    network: Generator
    layout: Layout

    def encode(self, rows: Tensor) -> Tensor:
        return in_single_precision(self.network.encode, rows)

    def decode(self, codes: Tensor) -> Tensor:
        return in_single_precision(self.network.decode, codes)

    def energy(self, rows: Tensor) -> Tensor:
        energy = self.network.energy
        return in_single_precision(lambda flat: energy(flat)[:, None], rows)[..., 0]
