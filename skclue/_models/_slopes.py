"""A model's uncertainty with its slopes, for the searches that follow a gradient.

They ask about *candidates*: changed copies of the rows being explained, encoded, with
NaN in their missing cells. Each comes with a *row id*, the position of its original.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from .._table import CategoricalColumn
from .._task import Numbers, Task
from .._typing import Array, State
from ..bnn import FittedNetwork, Posterior
from ._model import Variants
from ._surrogate import Surrogate

# The samples' disagreement takes more of them to measure than their average does.
_N_COARSE_SAMPLES = {"total": 8, "aleatoric": 8, "epistemic": 32}
# In standard deviations. A whole number moves by at least 1, and so stays whole.
_NUDGE = 1e-3
_MAX_PROBE_CELLS = 2**22


class Outputs(NamedTuple):
    """Uncertainty and predictions at candidate rows, as arrays or as tensors."""

    #: Of one kind, in multiples of `Task.unit`.
    uncertainty: Numbers
    raw: Numbers
    #: A classifier's own, where they could differ from those of the task's rule.
    decisions: Numbers = None


#: Takes the outputs and the row ids of some candidates, and returns a number for each.
Loss = Callable[[Outputs, Tensor], Tensor]
#: Takes candidates, and returns their outputs and the gradient of a `Loss`.
WithSlopes = Callable[[Tensor], tuple[Outputs, Tensor]]


class UncertaintyFunction(Protocol):
    """One kind of a model's uncertainty, and its prediction, at candidates."""

    def __call__(self, rows: Tensor, row_ids: Tensor) -> Outputs:
        """Ask the model."""

    def with_slopes(self, rows: Tensor, row_ids: Tensor, loss: Loss) -> WithSlopes:
        """Prepare to differentiate a loss, at rows with the same gaps as these."""

    def coarse(self) -> "UncertaintyFunction":
        """Return a cheaper and smoother approximation."""


def differentiable(
    rows: Variants,
    surrogate: State | None,
    kind: str,
    free: Array,
    *,
    needs_decisions: bool = False,
) -> UncertaintyFunction:
    """Return one kind of uncertainty, for changes of the rows' ``free`` cells.

    A network has slopes of its own. Any other model borrows those of a ``surrogate``
    from `distil`, and with ``needs_decisions`` gives `Outputs.decisions` too.
    """
    model = rows.model
    if not model.is_network:
        assert surrogate is not None
        guide = SurrogateFunction(Surrogate(surrogate, model.task, rows.device), kind)
        return ExternalFunction(guide, rows, free, needs_decisions)
    posterior = FittedNetwork(model.predictor).posterior(rows.device)
    network = NetworkFunction(posterior, model.task, kind)
    return network if rows.needs_no_table else TransformedFunction(network, rows, free)


@dataclass(frozen=True)
class NetworkFunction:
    """A network that encodes rows just as the search does."""

    posterior: Posterior[Any]
    task: Task
    kind: str

    def __call__(self, rows: Tensor, row_ids: Tensor) -> Outputs:
        posterior = self.posterior
        found = posterior.summarise(
            rows,
            posterior.chunks(rows),
            lambda predictive, _: posterior.measure(predictive, self.task),
        )
        return self._outputs(found)

    def with_slopes(self, rows: Tensor, row_ids: Tensor, loss: Loss) -> WithSlopes:
        posterior, chunks = self.posterior, self.posterior.chunks(rows)

        def summary(predictive: Any, positions: Tensor) -> dict[str, Tensor]:
            found = posterior.measure(predictive, self.task)
            return found | {"loss": loss(self._outputs(found), row_ids[positions])}

        def evaluate(rows: Tensor) -> tuple[Outputs, Tensor]:
            found = posterior.summarise_with_gradient(rows, chunks, summary)
            return self._outputs(found), found["gradient"]

        return evaluate

    def coarse(self) -> Self:
        posterior = self.posterior.coarse(_N_COARSE_SAMPLES[self.kind])
        return replace(self, posterior=posterior)

    def _outputs(self, found: dict[str, Tensor]) -> Outputs:
        return Outputs(found[self.kind], found["raw"])


@dataclass(frozen=True)
class TransformedFunction:
    """A network behind transformers, or one that encodes rows in its own way.

    The network's gradient is exact. It is carried back to the raw columns by finite
    differences through ``transform``, so any step will do, the user's own too: a
    number is nudged, and a category is swapped for each of its levels in turn.
    """

    network: UncertaintyFunction
    originals: Variants
    #: (rows, columns): the cells that may change.
    free: Array

    def __call__(self, rows: Tensor, row_ids: Tensor) -> Outputs:
        positions = row_ids.cpu().numpy()
        values = _decode(self.originals, rows.cpu().numpy(), positions)
        inputs = rows.new_tensor(self._inputs(values, positions))
        return self.network(inputs, row_ids)

    def with_slopes(self, rows: Tensor, row_ids: Tensor, loss: Loss) -> WithSlopes:
        return partial(self._slopes, row_ids=row_ids, loss=loss)

    def coarse(self) -> Self:
        return replace(self, network=self.network.coarse())

    def _slopes(
        self, rows: Tensor, row_ids: Tensor, loss: Loss
    ) -> tuple[Outputs, Tensor]:
        encoded, positions = rows.cpu().numpy(), row_ids.cpu().numpy()
        values = _decode(self.originals, encoded, positions)
        inputs = self._inputs(values, positions)
        on_device = rows.new_tensor(inputs)
        slopes_at = self.network.with_slopes(on_device, row_ids, loss)
        outputs, slope = slopes_at(on_device)
        network_slope = slope.cpu().numpy()

        gradient = np.zeros_like(encoded)
        is_free = self.free[positions].any(axis=0)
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
        # Probes are compared with each other, so all get the same dtypes.
        X = self.originals.write(values, positions, self.free[positions], exact=True)
        return self.originals.model.inputs(X, copy=False)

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


@dataclass(frozen=True)
class SurrogateFunction:
    """One kind of uncertainty, as the surrogate predicts it."""

    surrogate: Surrogate
    kind: str

    def __call__(self, rows: Tensor, row_ids: Tensor) -> Outputs:
        return Outputs(*self.surrogate.predict(rows, self.kind))

    def with_slopes(self, rows: Tensor, row_ids: Tensor, loss: Loss) -> WithSlopes:
        def evaluate(rows: Tensor) -> tuple[Outputs, Tensor]:
            outputs = self(rows := rows.detach().requires_grad_(), row_ids)
            (gradient,) = torch.autograd.grad(loss(outputs, row_ids).sum(), rows)
            return Outputs(outputs.uncertainty.detach(), outputs.raw.detach()), gradient

        return evaluate

    def coarse(self) -> Self:
        return self


@dataclass(frozen=True)
class ExternalFunction:
    """The model's own outputs, with the surrogate's slopes."""

    guide: SurrogateFunction
    originals: Variants
    free: Array
    #: Whether to spend a call on a classifier's own ``predict``.
    needs_decisions: bool

    def __call__(self, rows: Tensor, row_ids: Tensor) -> Outputs:
        model, positions = self.originals.model, row_ids.cpu().numpy()
        task, kind = model.task, self.guide.kind
        values = _decode(self.originals, rows.cpu().numpy(), positions)
        where = self.free[positions] & (values != self.originals.values[positions])
        X = self.originals.write(values, positions, where)
        found = model.predict(
            X, labels=self.needs_decisions, split=kind != "total", copy=False
        )
        return Outputs(
            rows.new_tensor(getattr(found.uncertainty, kind) / task.unit),
            rows.new_tensor(task.to_raw(found.output)),
            rows.new_tensor(task.to_decisions(found.prediction))
            if self.needs_decisions
            else None,
        )

    def with_slopes(self, rows: Tensor, row_ids: Tensor, loss: Loss) -> WithSlopes:
        imitate = self.guide.with_slopes(rows, row_ids, loss)
        return lambda rows: (self(rows, row_ids), imitate(rows)[1])

    def coarse(self) -> SurrogateFunction:
        return self.guide


def _decode(originals: Variants, encoded: Array, row_ids: Array) -> Array:
    return originals.schema.decode_changes(encoded, originals.values[row_ids])
