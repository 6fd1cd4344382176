"""A skorch net that counts in steps and adds little to each."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback
from torch import Tensor, nn
from torch.utils.data import TensorDataset
from tqdm.auto import tqdm

from ._batches import STEPS_PER_EPOCH, Batches

Batch = tuple[Tensor, ...]


class _Net(NeuralNet):
    """skorch's loop, without what is slow or unsafe for thousands of small steps."""

    def get_default_callbacks(self) -> list[Callback]:
        return []

    def train_step(self, batch: Batch) -> dict[str, Tensor]:
        inputs, targets = batch
        self.optimizer_.zero_grad()
        outputs = self.module_(inputs)
        loss = self.criterion_(outputs, targets)
        loss.backward()
        parameters = list(self.module_.named_parameters())
        self.notify(
            "on_grad_computed", named_parameters=parameters, batch=batch, training=True
        )
        self.optimizer_.step()
        return {"loss": loss.detach(), "y_pred": outputs.detach()}

    def run_single_epoch(
        self,
        iterator: Iterable[Batch] | None,
        training: bool,
        prefix: str,
        step_fn: Callable[[Batch], dict[str, Tensor]],
    ) -> None:
        if iterator is None:
            return
        losses = []
        for batch in iterator:
            self.notify("on_batch_begin", batch=batch, training=training)
            step = step_fn(batch)
            losses.append(step["loss"])
            self.notify("on_batch_end", batch=batch, training=training, **step)
        # Reading a loss makes a GPU wait, so it is done once for the whole epoch.
        numbers = torch.stack(losses).tolist()
        for record, loss in zip(self.history[-1]["batches"], numbers, strict=True):
            record[f"{prefix}_loss"] = loss
        self.history.record(f"{prefix}_loss", sum(numbers) / len(numbers))
        self.history.record(f"{prefix}_batch_count", len(numbers))


class _Advance(Callback):
    """Moves a progress bar."""

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar.update(net.history[-1, "train_batch_count"])


@contextmanager
def gradients_enabled() -> Iterator[None]:
    """Record gradients, even if the caller has switched them off."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


def train(
    module: nn.Module,
    criterion: nn.Module,
    optimiser: torch.optim.Optimizer,
    inputs: Tensor,
    targets: Tensor,
    *,
    n_steps: int,
    batch_size: int,
    generator: torch.Generator,
    bar: tqdm,
    stack: tuple[int, ...] = (),
    callbacks: Sequence[Any] = (),
) -> None:
    """Take ``n_steps`` steps on ``criterion(module(inputs), targets)``, in place."""
    net = _Net(
        module,
        criterion,
        optimizer=lambda *_, **__: optimiser,
        lr=optimiser.defaults["lr"],
        max_epochs=math.ceil(n_steps / STEPS_PER_EPOCH),
        batch_size=batch_size,
        iterator_train=Batches,
        iterator_train__n_steps=n_steps,
        iterator_train__stack=stack,
        iterator_train__generator=generator,
        train_split=None,
        callbacks=[*callbacks, _Advance(bar)],
        device=inputs.device,
    ).initialize()
    dataset = TensorDataset(inputs, targets)
    # Not net.fit: it swallows Ctrl-C, and half a chain would pass for a model.
    net.notify("on_train_begin", X=dataset, y=None)
    net.fit_loop(dataset)
    net.notify("on_train_end", X=dataset, y=None)
