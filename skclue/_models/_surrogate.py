"""A small smooth network that imitates a model, so that a search has slopes.

It also ignores much of the trees' own noise, so the drops that it finds are more often
real than those that a search of the model itself would find.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.stats import rankdata
from torch import Tensor, nn

from .._table import Schema, Table
from .._task import Classification, ConcaveMeasure, Predictions, Task
from .._training import (
    STEPS_PER_EPOCH,
    Batch,
    Learner,
    endless_batches,
    progress_bar,
    training,
)
from .._typing import Array, State
from .._uncertainty import KINDS
from ..bnn import (
    Backpropagation,
    Features,
    StackedMLP,
    count_weights,
    fit_features,
    split_layers,
)
from ._model import Model, Variants


@dataclass(frozen=True)
class DistillationSettings:
    """How a surrogate is trained."""

    #: The examples: so many for each training row, within limits on rows and cells.
    examples_per_row: int = 20
    max_examples: int = 20_000
    max_cells: int = 2**23
    #: An example is a training row with up to this share of its cells from another.
    max_swapped: float = 0.4
    hidden_widths: tuple[int, ...] = (64, 64)
    #: The number of steps grows with the examples, up to this.
    max_steps: int = 600
    batch_size: int = 256
    learning_rate: float = 0.01
    #: Of a kind's mean, what is added before the logarithm is taken.
    floor: float = 0.1
    #: Examples that training leaves out, and the `_agreement` below which it warns.
    held_out_share: float = 0.1
    least_agreement: float = 0.4


_SETTINGS = DistillationSettings()


class Surrogate:
    """Maps encoded rows to each of the state's ``kinds``, and then to raw predictions.

    It learns an uncertainty as ``log(uncertainty + floor)``, standardised.
    """

    def __init__(self, state: State, task: Task, device: torch.device) -> None:
        weights, self.gappy, scaling = (
            torch.tensor(state[name], device=device)
            for name in ("weights", "gappy", "scaling")
        )
        self.task, self.kinds = task, state["kinds"]
        self.network = StackedMLP(state["widths"], weights.double())
        self.features = Features(state["features"], device).blurred()
        self.floor, self.centre, self.scale = scaling
        #: Whether the model's total is the measure of its probabilities. It is then
        #: computed from the surrogate's, which keeps any kink in its place.
        self.total_from_proba: bool = state["total_from_proba"]

    def inputs(self, rows: Tensor) -> Tensor:
        """Return what the network reads: the features, and which cells are missing."""
        gaps = rows[:, self.gappy].isnan()
        return torch.column_stack([self.features(rows.nan_to_num()), gaps])

    def predict(self, rows: Tensor, kind: str) -> tuple[Tensor, Tensor]:
        """Return one kind of uncertainty, and the raw predictions."""
        outputs, measure = self.network(self.inputs(rows))[0], self.task.measure
        raw, k = outputs[:, len(self.kinds) :], self.kinds.index(kind)
        if isinstance(measure, ConcaveMeasure):
            raw = raw.log_softmax(1)
            if kind == "total" and self.total_from_proba:
                return measure.value(raw) / self.task.unit, raw
        logarithm = self.centre[k] + self.scale[k] * outputs[:, k]
        return (logarithm.exp() - self.floor[k]).relu(), raw


def distil(
    model: Model,
    schema: Schema,
    table: Table,
    rng: np.random.Generator,
    device: torch.device,
    *,
    verbose: bool,
) -> tuple[State, str | None]:
    """Return a `Surrogate`'s state, and why it would guide a search badly, if so."""
    originals = Variants(model, schema, table, schema.read(table), device)
    task, (rows, found) = model.task, _ask_about_examples(originals, rng)
    known = [np.nan_to_num(getattr(found.uncertainty, kind)) for kind in KINDS]
    uncertainty, total = np.column_stack(known) / task.unit, found.uncertainty.total
    floor = np.maximum(_SETTINGS.floor * uncertainty.mean(axis=0), np.finfo(float).eps)
    logs = np.log(uncertainty + floor)
    centre, scale = logs.mean(axis=0), logs.std(axis=0).clip(min=1e-9)
    logs = (logs - centre) / scale
    targets, total_from_proba = task.to_raw(found.output), False
    if isinstance(task, Classification):
        targets = found.output
        total_from_proba = np.allclose(
            task.total(targets), total, atol=1e-5 * task.unit
        )

    real = schema.encode(originals.values)
    entries = schema.starts[~schema.constant]
    # A frozen generator's schema may come from other rows.
    varying = [j for j in schema.measurements if pd.Series(real[:, j]).nunique() > 1]
    state = {
        "features": fit_features(real, np.array(varying, dtype=np.int64)),
        "gappy": entries[np.isnan(real[:, entries]).any(axis=0)],
        "scaling": np.array([floor, centre, scale]),
        "kinds": list(KINDS),
        "total_from_proba": bool(total_from_proba),
        "widths": [],
        "weights": np.zeros(0),
    }
    n_held_out = math.ceil(_SETTINGS.held_out_share * len(rows))
    encoded = torch.tensor(rows, device=device)
    inputs = Surrogate(state, task, device).inputs(encoded[n_held_out:]).float()
    answers = inputs.new_tensor(np.column_stack([logs, targets])[n_held_out:])
    widths = [inputs.shape[1], *_SETTINGS.hidden_widths, answers.shape[1]]
    weights = _train(widths, [inputs, answers], rng, verbose=verbose)
    state |= {"widths": widths, "weights": weights}

    imitated, _ = Surrogate(state, task, device).predict(encoded[:n_held_out], "total")
    problem = _problem(total[:n_held_out] / task.unit, imitated.cpu().numpy())
    return state, problem


def _ask_about_examples(
    originals: Variants, rng: np.random.Generator
) -> tuple[Array, Predictions]:
    """Return encoded mixtures of training rows, with the model's predictions."""
    schema, table, values = originals.schema, originals.table, originals.values
    n_examples = min(
        _SETTINGS.examples_per_row * table.n_rows,
        _SETTINGS.max_examples,
        _SETTINGS.max_cells // len(schema.owners),
    )
    row_ids, donors = rng.integers(table.n_rows, size=(2, n_examples))
    # Half take the donor's cells as they are, and half go part of the way to them.
    way = rng.uniform(0, 2, (n_examples, 1)).clip(max=1)
    own, given = (schema.encode(values[at]) for at in (row_ids, donors))
    mixed = schema.decode(own + way * (given - own))
    rates = rng.uniform(0, _SETTINGS.max_swapped, (n_examples, 1))
    is_swapped = (rng.random(mixed.shape) < rates) & ~np.isnan(mixed)
    mixed = np.where(is_swapped, mixed, values[row_ids])

    free = ~np.isnan(values) & ~schema.constant
    examples = originals.write(
        mixed, row_ids, free[row_ids] & (mixed != values[row_ids])
    )
    found = originals.model.predict(examples, labels=False, copy=False)
    return schema.encode(mixed), found


class _SurrogateLearner(Learner):
    """Adam on the squared error, or for probabilities on the cross-entropy."""

    def __init__(self, widths: list[int], weights: Tensor) -> None:
        super().__init__()
        self.weights = nn.Parameter(weights)
        self._network = Backpropagation(widths, self.weights)
        self.weights.grad = self._network.gradient
        self.optimiser = torch.optim.Adam([self.weights], fused=True)

    def backpropagate(self, batch: Batch) -> Tensor:
        inputs, targets = batch
        outputs = self._network.forward(inputs[None])
        if targets.shape[1] > len(KINDS) + 1:  # A classifier's.
            logits = outputs.mT[:, len(KINDS) :]
            logits.copy_(logits.softmax(1))
        # For probabilities too, the error is the slope: that of the cross-entropy.
        slope = outputs - targets
        self._network.backward(slope / len(inputs))
        return slope.square().mean()


def _train(
    widths: list[int], tensors: list[Tensor], rng: np.random.Generator, *, verbose: bool
) -> Array:
    weights = tensors[0].new_tensor(rng.standard_normal((1, count_weights(widths))))
    for weight, bias in split_layers(weights, widths):
        weight /= math.sqrt(2 * weight.shape[1])
        bias.zero_()
    n_steps = min(_SETTINGS.max_steps, len(tensors[0]) // 8 + 1)
    learner = _SurrogateLearner(widths, weights)
    batches = endless_batches(tensors, _SETTINGS.batch_size, rng)
    with (
        training(learner, tensors, batches, n_steps) as run_epoch,
        progress_bar(n_steps, "Imitating the model", "step", verbose=verbose) as bar,
    ):
        for n_done in range(0, n_steps, STEPS_PER_EPOCH):
            rate = _SETTINGS.learning_rate * (1 - n_done / n_steps) ** 2
            learner.optimiser.param_groups[0]["lr"] = rate
            bar.update(len(run_epoch(n_done)))
    return learner.weights.detach().cpu().numpy()


def _problem(true: Array, imitated: Array) -> str | None:
    if np.allclose(true, true[0], rtol=1e-6, atol=1e-12):
        return "The model is equally unsure of every row"
    if (agreement := _agreement(true, imitated)) < _SETTINGS.least_agreement:
        return (
            "The model's uncertainty is too erratic for the smooth surrogate that "
            f"guides the search (rank correlation {max(agreement, 0):.2f})"
        )
    return None


def _agreement(true: Array, imitated: Array) -> float:
    """Return Spearman's correlation, scaled so that ties in ``true`` leave room for 1.

    A search needs only the order. The sizes are far off for any confident classifier,
    as smoothing its probabilities raises their entropy.
    """
    covariances = np.cov(rankdata(true), rankdata(imitated))
    return float(covariances[0, 1] / covariances[0, 0])
