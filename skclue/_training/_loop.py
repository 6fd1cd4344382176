"""The skorch training loop, with its minibatches and the callbacks that it takes."""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet, callbacks as skorch
from skorch.callbacks import Callback
from torch import Tensor, nn
from torch.utils.data import TensorDataset

#: An "epoch" is a block of steps, however many rows there are.
STEPS_PER_EPOCH = 100

Batch = tuple[Tensor, ...]

_REFUSED = {
    "changes the sampler's moves, after which its draws are no posterior": (
        skorch.GradientNormClipping,
        skorch.LRScheduler,
        skorch.ParamMapper,
        skorch.InputShapeSetter,
        skorch.LoadInitState,
    ),
    "stops the chains midway, and part of a chain is no posterior. Set n_steps": (
        skorch.EarlyStopping,
    ),
    "needs one network that predicts, but there are many. See diagnostics_": (
        skorch.EpochScoring,
        skorch.BatchScoring,
    ),
    "keeps one best network, but a posterior is many. Save the fitted estimator": (
        skorch.Checkpoint,
    ),
}


def endless_batches(
    tensors: Sequence[Tensor],
    batch_size: int,
    rng: np.random.Generator,
    stack: tuple[int, ...] = (),
) -> Iterator[Batch]:
    """Yield batches from one shuffle of the rows after another.

    Every row comes up once per shuffle, so the errors of successive gradients cancel
    rather than add up. ``stack`` is the leading shape of a batch: stacked networks
    each get their own shuffles. If ``batch_size`` covers all rows, every batch is the
    whole, unshuffled data.
    """
    n_rows, shape = len(tensors[0]), (*stack, batch_size)
    if batch_size >= n_rows:
        yield from itertools.repeat(tuple(t.expand(*stack, *t.shape) for t in tensors))

    per_epoch = STEPS_PER_EPOCH * batch_size
    queue = np.empty((math.prod(stack), 0), dtype=np.int64)
    while True:
        if (n_short := per_epoch - queue.shape[1]) > 0:
            rows = np.tile(np.arange(n_rows), (len(queue), -(-n_short // n_rows), 1))
            queue = np.hstack(
                [queue, rng.permuted(rows, axis=2).reshape(len(queue), -1)]
            )
        due, queue = queue[:, :per_epoch], queue[:, per_epoch:]
        by_step = due.reshape(len(due), STEPS_PER_EPOCH, batch_size).swapaxes(0, 1)
        positions = torch.from_numpy(by_step.reshape(STEPS_PER_EPOCH, -1))
        for chosen in positions.to(tensors[0].device, non_blocking=True):
            yield tuple(
                t.index_select(0, chosen).view(*shape, *t.shape[1:]) for t in tensors
            )


class Learner(nn.Module):
    """A module that maps a batch to its loss, or to one for each stacked network."""

    optimiser: torch.optim.Optimizer

    def backpropagate(self, batch: Batch) -> Tensor:
        """Return the loss, and leave its gradient with the parameters."""
        self.optimiser.zero_grad()
        losses = self(*batch)
        # Each network gets its own loss's gradient; a mean would shrink it.
        losses.sum().backward()
        return losses.detach()

    def after_step(self) -> None:
        """Run after each optimiser step, for example to update a schedule."""


class Trainer(NeuralNet):
    """skorch's loop, without what is slow or unsafe for thousands of small steps."""

    #: The batches of the coming epoch.
    batches_: Iterable[Batch]
    #: The losses of the last epoch, a row per step.
    losses_: Tensor

    def get_default_callbacks(self) -> list[Callback]:
        return []

    def get_iterator(self, dataset: Any, training: bool = False) -> Iterable[Batch]:
        return self.batches_

    def train_step(self, batch: Batch) -> Tensor:
        losses = self.module_.backpropagate(batch)
        if self.callbacks_:
            self.notify(
                "on_grad_computed",
                named_parameters=list(self.module_.named_parameters()),
                batch=batch,
                training=True,
            )
        self.optimizer_.step()
        return losses

    def run_single_epoch(
        self,
        iterator: Iterable[Batch] | None,
        training: bool,
        prefix: str,
        step_fn: Callable[[Batch], Tensor],
    ) -> None:
        if iterator is None:
            return
        losses = []
        for batch in iterator:
            self.notify("on_batch_begin", batch=batch, training=training)
            self.history.record_batch(f"{prefix}_batch_size", batch[0].shape[-2])
            losses.append(step_fn(batch))
            self.module_.after_step()
            self.notify("on_batch_end", batch=batch, training=training, loss=losses[-1])
        self.losses_ = torch.stack(losses)
        # Reading a loss makes a GPU wait, so it is done once for the whole epoch.
        numbers = self.losses_.view(len(losses), -1).mean(1).tolist()
        for record, loss in zip(self.history[-1]["batches"], numbers, strict=True):
            record[f"{prefix}_loss"] = loss
        self.history.record(f"{prefix}_loss", sum(numbers) / len(numbers))
        self.history.record(f"{prefix}_batch_count", len(numbers))


@contextmanager
def gradients_enabled() -> Iterator[None]:
    """Record gradients, even if the caller has switched them off."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


@contextmanager
def training(
    learner: Learner,
    tensors: Sequence[Tensor],
    batches: Iterator[Batch],
    n_steps: int,
    callbacks: Sequence[Any] = (),
) -> Iterator[Callable[[int], Tensor]]:
    """Yield a function that trains one epoch, and returns each step's loss.

    That function takes the number of steps done so far, so an epoch can be repeated.
    """
    net = Trainer(
        learner,
        criterion=nn.Identity,
        optimizer=lambda *_, **__: learner.optimiser,
        max_epochs=math.ceil(n_steps / STEPS_PER_EPOCH),
        train_split=None,
        callbacks=list(callbacks),
        device=tensors[0].device,
    ).initialize()
    dataset = TensorDataset(*tensors)

    def run_epoch(n_done: int) -> Tensor:
        net.batches_ = itertools.islice(batches, min(STEPS_PER_EPOCH, n_steps - n_done))
        return net.fit_loop(dataset, epochs=1).losses_

    # Not net.fit: it swallows Ctrl-C, and half a chain would pass for a model.
    net.notify("on_train_begin", X=dataset, y=None)
    yield run_epoch
    net.notify("on_train_end", X=dataset, y=None)


def usable_callbacks(callbacks: Any) -> list[Any]:
    """Check the ``callbacks`` parameter, and return copies for skorch to write to."""
    if not isinstance(callbacks, list | tuple | None):
        raise ValueError(
            f"callbacks must be None or a list of skorch callbacks; got {callbacks!r}."
        )
    copies = []
    for entry in callbacks or ():
        callback = entry[-1] if isinstance(entry, tuple | list) else entry
        kind = callback if isinstance(callback, type) else type(callback)
        for reason, kinds in _REFUSED.items():
            if issubclass(kind, kinds):
                raise ValueError(f"Remove {kind.__name__} from callbacks: it {reason}.")
        # A logger's connection cannot be copied, and is meant to be written to.
        is_logger = hasattr(callback, "keys_ignored")
        copied = copy.copy(callback) if is_logger else copy.deepcopy(callback)
        copies.append(copied if callback is entry else (entry[0], copied))
    return copies
