"""Training utilities for all networks: the skorch loop, batches, devices and seeds."""

from ._devices import (
    available_memory,
    chunk_rows,
    fits_in_memory,
    in_single_precision,
    resolve_device,
    threads_for,
)
from ._loop import (
    STEPS_PER_EPOCH,
    Batch,
    Learner,
    endless_batches,
    gradients_enabled,
    training,
    usable_callbacks,
)
from ._seeds import normal_like, numpy_generator, torch_generator
from ._workers import map_shards, progress_bar

__all__ = [
    "STEPS_PER_EPOCH",
    "Batch",
    "Learner",
    "available_memory",
    "chunk_rows",
    "endless_batches",
    "fits_in_memory",
    "gradients_enabled",
    "in_single_precision",
    "map_shards",
    "normal_like",
    "numpy_generator",
    "progress_bar",
    "resolve_device",
    "threads_for",
    "torch_generator",
    "training",
    "usable_callbacks",
]
