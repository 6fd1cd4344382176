"""The uncertainty of an estimator as a differentiable function of the raw columns."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from .._table import CategoricalColumn, Schema, Table, as_table
from .._typing import Array
from .._uncertainty import KINDS
from ..bnn._likelihoods import Predictive
from ..bnn._posterior import Posterior
from ._aim import Aim, Reading
from ._interfaces import Slope
from ._model import Model

# In standard deviations. A whole number moves by at least 1, and so stays whole.
_NUDGE = 1e-3
_MAX_PROBE_CELLS = 2**22
# The samples' disagreement takes more of them to measure than their average does.
_N_COARSE_SAMPLES = {"total": 16, "aleatoric": 16, "epistemic": 48}


@dataclass(frozen=True)
class NetworkSurface:
    """A network that encodes rows just as the search does."""

    posterior: Posterior[Any]
    aim: Aim

    def read(self, rows: Tensor, origins: Tensor) -> Reading:
        chunks, summary = self.posterior.chunks(rows), partial(self._appraise, origins)
        return Reading(*self.posterior.summarise(rows, chunks, summary).T)

    def around(self, rows: Tensor, origins: Tensor) -> Slope:
        chunks, summary = self.posterior.chunks(rows), partial(self._appraise, origins)

        def slope(rows: Tensor) -> tuple[Reading, Tensor]:
            values, gradient = self.posterior.summarise_with_gradient(
                rows, chunks, summary
            )
            return Reading(*values.T), gradient

        return slope

    def coarse(self) -> Self:
        posterior = self.posterior.coarse(_N_COARSE_SAMPLES[self.aim.kind])
        return replace(self, posterior=posterior)

    def _appraise(self, origins: Tensor, mixture: Predictive, chunk: Tensor) -> Tensor:
        uncertainty = mixture.uncertainty()[:, KINDS.index(self.aim.kind)]
        reading = self.aim.appraise(uncertainty, mixture.location(), origins[chunk])
        return torch.stack(reading, dim=1)


@dataclass(frozen=True)
class PipelineSurface:
    """A network behind transformers, or one that encodes rows in its own way.

    The network's gradient is exact. It is carried back to the raw columns by finite
    differences through ``transform``, so any step will do, the user's own too: a
    number is nudged, and a category is swapped for each of its levels in turn.
    """

    network: NetworkSurface
    model: Model
    schema: Schema
    #: The rows being explained, which lend their dtypes and their fixed cells.
    table: Table
    values: Array
    #: (rows, columns): the cells that may change.
    free: Array

    @property
    def aim(self) -> Aim:
        return self.network.aim

    def read(self, rows: Tensor, origins: Tensor) -> Reading:
        values = self._values(rows.cpu().numpy(), origins.cpu().numpy())
        inputs = self._inputs(values, origins.cpu().numpy())
        return self.network.read(rows.new_tensor(inputs), origins)

    def around(self, rows: Tensor, origins: Tensor) -> Slope:
        return partial(self._slope, origins=origins)

    def coarse(self) -> Self:
        return replace(self, network=self.network.coarse())

    def _slope(self, rows: Tensor, origins: Tensor) -> tuple[Reading, Tensor]:
        encoded, positions = rows.cpu().numpy(), origins.cpu().numpy()
        values = self._values(encoded, positions)
        inputs = self._inputs(values, positions)
        on_device = rows.new_tensor(inputs)
        reading, slope = self.network.around(on_device, origins)(on_device)
        network_slope = slope.cpu().numpy()

        gradient = np.zeros_like(encoded)
        entries = np.flatnonzero(self.free[positions].any(axis=0)[self.schema.owners])
        size = max(1, _MAX_PROBE_CELLS // max(inputs.size, values.size))
        for start in range(0, len(entries), size):
            group = entries[start : start + size]
            probes, lengths = zip(*(self._probe(values, e) for e in group), strict=True)
            moved = self._inputs(np.concatenate(probes), np.tile(positions, len(group)))
            shifts = np.nan_to_num(moved.reshape(-1, *inputs.shape) - inputs)
            rises = np.einsum("eni,ni->en", shifts, network_slope)
            gradient[:, group] = (rises / np.array(lengths)).T
        return reading, rows.new_tensor(gradient)

    def _values(self, encoded: Array, positions: Array) -> Array:
        """Decode stand-ins for these rows."""
        return self.schema.decode_changes(encoded, self.values[positions])

    def _inputs(self, values: Array, positions: Array) -> Array:
        """Return what the network gets for these values in place of these rows."""
        originals = as_table(self.table.take(positions))
        return self.model.encode(
            self.schema.write(originals, values, self.free[positions], exact=True)
        )

    def _probe(self, values: Array, entry: int) -> tuple[Array, Array]:
        """Move every row along one encoded entry; return the values and how far."""
        j = self.schema.owners[entry]
        column, probe = self.schema.columns[j], values.copy()
        if isinstance(column, CategoricalColumn):
            probe[:, j] = entry - self.schema.spans[j].start
            return probe, np.ones(len(values))
        step = _NUDGE * column.scale
        if column.whole:
            step = max(1, round(step))
        # Towards the middle, since a transformer may be undefined beyond the range.
        steps = np.where(values[:, j] > (column.low + column.high) / 2, -step, step)
        probe[:, j] += steps
        return probe, steps / column.scale


def encodes_alike(model: Model, schema: Schema) -> bool:
    """Tell whether rows encoded by ``schema`` can go straight into the network."""
    return not model.steps and schema.with_encoding_of(model.network._schema) == schema
