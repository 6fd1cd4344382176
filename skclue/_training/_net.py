"""The skorch training loop, counted in steps and with little overhead per step."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from ._batches import STEPS_PER_EPOCH, Batch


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
