"""What the rest of skclue may know of a fitted `CLUEExplainer`."""

from dataclasses import dataclass

import numpy as np
import torch

from .._base import fitted_schema, read_like
from .._models import Model, unfreeze
from .._table import Schema, Table, Ties
from .._training import resolve_device
from .._typing import Array, TableLike
from ..generative import Imputer
from ._clue import CLUEExplainer


@dataclass(frozen=True)
class FittedExplainer:
    """A view of an explainer's parts."""

    explainer: CLUEExplainer

    @property
    def schema(self) -> Schema:
        return fitted_schema(self.explainer)

    @property
    def model(self) -> Model:
        return self.explainer._model

    @property
    def imputer(self) -> Imputer:
        return unfreeze(self.explainer.generator_)

    @property
    def device(self) -> torch.device:
        return resolve_device(self.explainer.device, fall_back=True)

    @property
    def is_read(self) -> Array:
        """The mask of columns that can be varied, and that the model may react to."""
        mask = np.array([not getattr(c, "empty", False) for c in self.schema.columns])
        mask[self.explainer._ignored] = False
        return mask

    @property
    def training_values(self) -> Array:
        """Up to 2,048 training rows. Format 1 has only distinct, completed ones."""
        exemplars = self.explainer._exemplars
        if exemplars["sample"] is None:
            return self.schema.decode(exemplars["rows"])
        return exemplars["sample"]

    @property
    def ties(self) -> Ties:
        return self.explainer._ties

    def read(self, X: TableLike) -> tuple[Table, Array]:
        """Check a table against the fit, and return it with its values."""
        return read_like(self.explainer, X)[1:]
