"""The parts of an uncertainty, and how a model's members give them."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._typing import Array


class Parts(NamedTuple):
    """As in `Uncertainty`, with None for what a model does not say."""

    total: Array | None = None
    epistemic: Array | None = None
    #: None too if it is just what the others leave.
    aleatoric: Array | None = None
    #: As `disagreement` takes them.
    members: Array | None = None


def entropy(proba: Array) -> Array:
    """Return the entropy, in nats, over the last axis."""
    return special.entr(proba).sum(axis=-1)


def disagreement(members: Array, weights: Array | None = None) -> Array:
    """Return the epistemic uncertainty among the members, which are the first axis.

    For probabilities, (members, rows, classes), that is their mutual information with
    the class. For numbers, (members, rows), it is their standard deviation.
    """
    mean = np.average(members, axis=0, weights=weights)
    if members.ndim == 2:
        return np.sqrt(np.average((members - mean) ** 2, axis=0, weights=weights))
    own = np.average(entropy(members), axis=0, weights=weights)
    return (entropy(mean) - own).clip(min=0)


def by_member(members: Array, noise: Array) -> tuple[Array, Array, Array]:
    """Return each member's part, (members, rows), of each kind's entropy or variance.

    Members that give only a number share the ``noise``, a standard deviation.
    """
    mean = members.mean(axis=0)
    if members.ndim == 2:
        dissent = (members - mean) ** 2
        return noise**2 + dissent, np.broadcast_to(noise**2, dissent.shape), dissent
    own, dissent = entropy(members), special.rel_entr(members, mean).sum(axis=-1)
    return own + dissent, own, dissent
