"""Replay a training step as a CUDA graph.

A step of a small network is a hundred tiny kernels, and a GPU spends nearly all
its time waiting for Python to launch them. A graph launches them as one.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Batch = tuple[Tensor, ...]
Step = Callable[[Batch], dict[str, Tensor]]

# Ordinary steps first, so that optimisers and libraries allocate what they keep.
_WARM_UP_STEPS = 3


class GraphedStep:
    """Behaves as ``step``, which must have fixed shapes and never read from the GPU."""

    def __init__(
        self, step: Step, optimiser: torch.optim.Optimizer, generator: torch.Generator
    ) -> None:
        self._step = step
        self._optimiser = optimiser
        self._generator = generator
        self._n_calls = 0
        self._recorded_settings: list[Any] | None = None

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        self._n_calls += 1
        if self._n_calls <= _WARM_UP_STEPS:
            return self._step(batch)
        # A graph reads tensors afresh, but Python's numbers are baked into it.
        settings = [
            value
            for group in self._optimiser.param_groups
            for value in group.values()
            if isinstance(value, int | float | tuple)
        ]
        if settings != self._recorded_settings:
            self._record(batch)
            self._recorded_settings = settings
        for slot, tensor in zip(self._batch, batch, strict=True):
            slot.copy_(tensor)
        self._graph.replay()
        return {name: tensor.clone() for name, tensor in self._results.items()}

    def _record(self, batch: Batch) -> None:
        self._batch = tuple(tensor.clone() for tensor in batch)
        with torch.cuda.device(batch[0].device):
            self._graph = torch.cuda.CUDAGraph()
            self._graph.register_generator_state(self._generator)
            with torch.cuda.graph(
                self._graph,
                stream=torch.cuda.Stream(),
                capture_error_mode="thread_local",
            ):
                self._results = self._step(self._batch)
