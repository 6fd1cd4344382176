"""Carry a network's slopes back through transformers, to the raw columns."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from torch import Tensor

from .._table import CategoricalColumn
from .._typing import Array
from ._interface import Loss, Model, Originals, Outputs, UncertaintyFunction, WithSlopes

# In standard deviations. A whole number moves by at least 1, and so stays whole.
_NUDGE = 1e-3
_MAX_PROBE_CELLS = 2**22


@dataclass(frozen=True)
class TransformedFunction:
    """A network behind transformers, or one that encodes rows in its own way.

    The network's gradient is exact. It is carried back to the raw columns by finite
    differences through ``transform``, so any step will do, the user's own too: a
    number is nudged, and a category is swapped for each of its levels in turn.
    """

    network: UncertaintyFunction
    model: Model
    originals: Originals

    def __call__(self, rows: Tensor, row_ids: Tensor) -> Outputs:
        positions = row_ids.cpu().numpy()
        values = self.originals.decode(rows.cpu().numpy(), positions)
        inputs = rows.new_tensor(self._inputs(values, positions))
        return self.network(inputs, row_ids)

    def with_slopes(self, rows: Tensor, row_ids: Tensor, loss: Loss) -> WithSlopes:
        return partial(self._slopes, row_ids=row_ids, loss=loss)

    def coarse(self) -> Self:
        return replace(self, network=self.network.coarse())

    def independent(self) -> Self:
        return replace(self, network=self.network.independent())

    def _slopes(
        self, rows: Tensor, row_ids: Tensor, loss: Loss
    ) -> tuple[Outputs, Tensor]:
        encoded, positions = rows.cpu().numpy(), row_ids.cpu().numpy()
        values = self.originals.decode(encoded, positions)
        inputs = self._inputs(values, positions)
        on_device = rows.new_tensor(inputs)
        slopes_at = self.network.with_slopes(on_device, row_ids, loss)
        outputs, slope = slopes_at(on_device)
        network_slope = slope.cpu().numpy()

        gradient = np.zeros_like(encoded)
        is_free = self.originals.free[positions].any(axis=0)
        entries = np.flatnonzero(is_free[self.originals.schema.owners])
        size = max(1, _MAX_PROBE_CELLS // max(inputs.size, values.size))
        for start in range(0, len(entries), size):
            group = entries[start : start + size]
            probes, lengths = zip(*(self._probe(values, e) for e in group), strict=True)
            moved = self._inputs(np.concatenate(probes), np.tile(positions, len(group)))
            shifts = np.nan_to_num(moved.reshape(-1, *inputs.shape) - inputs)
            rises = np.einsum("eni,ni->en", shifts, network_slope)
            gradient[:, group] = (rises / np.array(lengths)).T
        return outputs, rows.new_tensor(gradient)

    def _inputs(self, values: Array, positions: Array) -> Array:
        """Return what the network gets for these values in place of these rows."""
        return self.model.inputs(self.originals.write(values, positions, exact=True))

    def _probe(self, values: Array, entry: int) -> tuple[Array, Array]:
        """Move every row along one encoded entry; return the values and how far."""
        schema = self.originals.schema
        j = schema.owners[entry]
        column, probe = schema.columns[j], values.copy()
        if isinstance(column, CategoricalColumn):
            probe[:, j] = entry - schema.spans[j].start
            return probe, np.ones(len(values))
        step = _NUDGE * column.scale
        if column.whole:
            step = max(1, round(step))
        # Towards the middle, since a transformer may be undefined beyond the range.
        steps = np.where(values[:, j] > (column.low + column.high) / 2, -step, step)
        probe[:, j] += steps
        return probe, steps / column.scale
