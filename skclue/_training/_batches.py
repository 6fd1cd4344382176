"""Minibatches, cut from tensors that already lie on the device."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.data import TensorDataset

#: An "epoch" is a block of steps, however many rows there are.
STEPS_PER_EPOCH = 100


@dataclass
class Batches:
    """Yields the next block of steps each time that skorch iterates over it.

    Rows are drawn with replacement, which makes the gradient noise independent
    from step to step, as SG-HMC assumes. A batch as large as the data is the data.
    """

    dataset: TensorDataset
    batch_size: int
    n_steps: int
    #: The leading shape of a batch: stacked networks each get their own rows.
    stack: tuple[int, ...]
    generator: torch.Generator

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        n_steps = min(self.n_steps, STEPS_PER_EPOCH)
        self.n_steps -= n_steps
        tensors, n_rows = self.dataset.tensors, len(self.dataset)
        if self.batch_size >= n_rows:
            yield from [
                tuple(t.expand(*self.stack, *t.shape) for t in tensors)
            ] * n_steps
            return
        shape = (*self.stack, self.batch_size)
        draws = torch.randint(
            n_rows,
            (n_steps, *shape),
            generator=self.generator,
            device=tensors[0].device,
        )
        for rows in draws.flatten(1):
            yield tuple(t.index_select(0, rows).unflatten(0, shape) for t in tensors)
