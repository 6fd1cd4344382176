"""What `skclue.inspection` may borrow from a fitted explainer."""

from dataclasses import dataclass

from .._base import fitted_schema
from .._models import Model, unfreeze
from .._table import Ties
from .._typing import Array
from ..generative import Imputer
from ._base import Explainer
from ._clue import CLUEExplainer
from ._generative import GenerativeExplainer


@dataclass(frozen=True)
class ExplainerParts:
    """An explainer's model, and what else it has learnt; None for what it lacks."""

    model: Model
    #: The positions of the columns that the model's pipeline drops.
    ignored: list[int]
    imputer: Imputer | None
    ties: Ties | None
    #: Up to 2,048 training rows.
    training_values: Array | None


def parts_of(explainer: Explainer) -> ExplainerParts:
    """Take a fitted explainer apart."""
    schema, imputer, ties, values = fitted_schema(explainer), None, None, None
    if isinstance(explainer, GenerativeExplainer):
        imputer = unfreeze(explainer.generator_)
    if isinstance(explainer, CLUEExplainer):
        ties, values = explainer._ties, explainer._exemplars["sample"]
        if values is None:  # Format 1 has only distinct, completed rows.
            values = schema.decode(explainer._exemplars["rows"])
    return ExplainerParts(explainer._model, explainer._ignored, imputer, ties, values)
