"""Minibatches, cut from tensors that already lie on the device."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

#: An "epoch" is a block of steps, however many rows there are.
STEPS_PER_EPOCH = 100

Batch = tuple[Tensor, ...]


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
