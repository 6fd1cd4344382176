"""Ways to approximate the posterior. Each ends as a stack of weight samples."""

from ._base import Checkpoint, Inference, Problem
from ._dropout import MCDropout
from ._markov import MarkovChains
from ._psgld import PSGLDChains
from ._sghmc import SGHMCChains
from ._sgvi import SGVI

METHODS: dict[str, type[Inference]] = {
    "sghmc": SGHMCChains,
    "psgld": PSGLDChains,
    "sgvi": SGVI,
    "mc_dropout": MCDropout,
}

__all__ = ["METHODS", "Checkpoint", "Inference", "MarkovChains", "Problem"]
