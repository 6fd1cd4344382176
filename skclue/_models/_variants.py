"""Ask a model about many variants of some rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from .._table import Schema, Table, as_table
from .._task import Predictions
from .._typing import Array
from ..bnn import FittedNetwork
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

    @cached_property
    def n_samples(self) -> int:
        """How many posterior samples `predict_variants` can choose among, if any."""
        model = self.model
        if isinstance(model, NetworkModel) and model.encodes_as(self.schema):
            return FittedNetwork(model.network).posterior(self.device).n_samples
        return 0

    def predict_variants(
        self, values: Array, row_ids: Array, samples: range | None = None
    ) -> Predictions:
        """Predict for new values of the rows at ``row_ids``.

        Any model is asked through a table. A network that encodes rows as the schema
        does is spared that, and answers in single precision with some ``samples``.
        """
        model, schema = self.model, self.schema
        if isinstance(model, NetworkModel) and self.n_samples:
            return model.predict_encoded(schema.encode(values), self.device, samples)
        is_changed = differ(values, self.values[row_ids])
        table = schema.write(as_table(self.table.take(row_ids)), values, is_changed)
        table = schema.with_training_dtypes(as_table(table), self.values).native
        if isinstance(model, ExternalModel):
            return model.predict(table, labels=False)
        return model.predict(table)


def differ(values: Array, others: Array) -> Array:
    """Mark the cells that are not the same. Two gaps are."""
    return (values != others) & ~(np.isnan(values) & np.isnan(others))
