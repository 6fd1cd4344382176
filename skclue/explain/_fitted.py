"""What `skclue.inspection` may borrow from a fitted explainer."""

from dataclasses import dataclass

from .._models import Model
from .._table import Ties
from .._typing import Array, State
from ._base import Explainer
from ._clue import CLUEExplainer


@dataclass(frozen=True)
class FittedExplainer:
    """An explainer's model, and what else it has learnt; None for what it lacks."""

    model: Model
    #: The positions of the columns that the model's pipeline drops.
    ignored: list[int]
    ties: Ties | None
    #: Up to 2,048 training rows.
    training_values: Array | None
    surrogate: State | None = None
    #: The share of each column's training cells that were missing.
    gap_shares: Array | None = None


def fitted_explainer(explainer: Explainer) -> FittedExplainer:
    """Take a fitted explainer apart."""
    ties, values = None, None
    if isinstance(explainer, CLUEExplainer):
        ties, values = explainer._ties, explainer._training_values
    learnt = explainer._surrogate, explainer._training_facts["gap_shares"]
    return FittedExplainer(explainer._model, explainer._ignored, ties, values, *learnt)
