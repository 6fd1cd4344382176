"""Ask a model about many variants of some rows."""

from dataclasses import dataclass

import numpy as np
import torch

from .._table import Schema, Table, as_table
from .._typing import Array
from ._external import ExternalModel
from ._interface import Model
from ._network import NetworkModel


@dataclass(frozen=True)
class Variants:
    """Some rows, whose variants keep their dtypes and the cells that do not differ."""

    model: Model
    schema: Schema
    table: Table
    values: Array
    device: torch.device

    def figures(self, values: Array, origins: Array, most_samples: int | None) -> Array:
        """Return `Outcome.figures` for variants of the rows at ``origins``.

        Any model is asked through a table. A network that encodes rows as the schema
        does is spared that, and answers in single precision with ``most_samples``.
        """
        model = self.model
        if isinstance(model, NetworkModel) and model.encodes_as(self.schema):
            return model.estimate(self.schema.encode(values), self.device, most_samples)
        is_changed = differ(values, self.values[origins])
        table = self.schema.write(
            as_table(self.table.take(origins)), values, is_changed
        )
        if isinstance(model, ExternalModel):
            return model.predict_without_labels(table).figures()
        return model.predict(table).figures()


def differ(values: Array, others: Array) -> Array:
    """Mark the cells that are not the same. Two gaps are."""
    return (values != others) & ~(np.isnan(values) & np.isnan(others))
