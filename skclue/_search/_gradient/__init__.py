"""The searches that follow slopes: CLUE, and its two baselines."""

from ._interfaces import Generator, Method
from ._latent import LatentSearch
from ._masking import MaskSearch
from ._running import GradientSearch, objective_for
from ._step import GradientStep, unit_step

__all__ = [
    "Generator",
    "GradientSearch",
    "GradientStep",
    "LatentSearch",
    "MaskSearch",
    "Method",
    "objective_for",
    "unit_step",
]
