"""Training rows, as places to start from and as a measure of what is plausible."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..._table import Schema, Table, as_table
from ..._typing import State
from ..._uncertainty import KINDS
from ...generative._imputer import Imputer
from .._model import Model
from .._outcome import Outcome

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 1024, 2048, 2**19
_N_NEIGHBOURS = 5
_N_ROWS_FOR_MEDIAN = 128
# A squared distance below this is rounding error.
_SAME = 1e-9


def collect_exemplars(
    table: Table, schema: Schema, model: Model, imputer: Imputer
) -> State:
    """Keep some distinct training rows, completed, with the model's verdict on them."""
    most = min(max(_MAX_CELLS // table.n_columns, _MIN_ROWS), _MAX_ROWS)
    sample = as_table(table.thin(most))
    filled = schema.read(as_table(imputer.transform(sample.native)))
    encoded = schema.encode(np.where(sample.missing(), filled, schema.read(sample)))
    # A frozen imputer has never seen some categories, and leaves them as they are.
    rows, first = np.unique(np.nan_to_num(encoded), axis=0, return_index=True)
    outcome = Outcome.of(model, sample.take(first))
    return {
        "rows": rows,
        "locations": model.locations(outcome.prediction, outcome.proba),
        **{kind: getattr(outcome.uncertainty, kind) / model.unit for kind in KINDS},
    }


@dataclass(frozen=True)
class Exemplars:
    """The result of `collect_exemplars`, on a device."""

    rows: Tensor
    uncertainty: Tensor
    locations: Tensor

    @classmethod
    def from_state(cls, state: State, kind: str, device: torch.device) -> Self:
        names = "rows", kind, "locations"
        return cls(*(torch.tensor(state[name], device=device) for name in names))

    def squared_distances(self, rows: Tensor) -> Tensor:
        """Measure from each row to each exemplar, over the row's known entries."""
        known = rows.nan_to_num()
        own = known.square().sum(-1, keepdim=True)
        return torch.cat([known, ~rows.isnan(), own], dim=-1) @ self._factors

    def twins(self, rows: Tensor) -> Tensor:
        """Return the position of the exemplar that each row is, or else -1."""
        distances, nearest = self.squared_distances(rows).min(-1)
        return nearest.where(distances < _SAME, -1)

    def remoteness(self, rows: Tensor, twins: Tensor) -> Tensor:
        """Return the mean distance to the nearest exemplars, leaving out the twins."""
        n_found = min(_N_NEIGHBOURS + 1, len(self.rows))
        squares, found = self.squared_distances(rows).topk(n_found, largest=False)
        squares = squares.masked_fill(found == twins[:, None], torch.inf).sort().values
        nearest = squares[..., : max(1, n_found - 1)]
        return nearest.nan_to_num().clamp_min(_SAME).sqrt().mean(-1)

    @cached_property
    def usual_remoteness(self) -> Tensor:
        """The median among the exemplars themselves."""
        positions = torch.arange(len(self.rows), device=self.rows.device)
        positions = positions[:: max(1, len(positions) // _N_ROWS_FOR_MEDIAN)]
        return self.remoteness(self.rows[positions], positions).median()

    @cached_property
    def _factors(self) -> Tensor:
        ones = torch.ones_like(self.rows[:, :1])
        return torch.cat([-2 * self.rows, self.rows.square(), ones], dim=1).T
