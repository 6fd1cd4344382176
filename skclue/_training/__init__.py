"""What every network needs in order to train: a skorch net, batches, devices, seeds."""

from ._batches import STEPS_PER_EPOCH
from ._devices import chunk_rows, resolve_device
from ._net import gradients_enabled, train
from ._progress import progress_bar
from ._seeds import numpy_generator, torch_generator

__all__ = [
    "STEPS_PER_EPOCH",
    "chunk_rows",
    "gradients_enabled",
    "numpy_generator",
    "progress_bar",
    "resolve_device",
    "torch_generator",
    "train",
]
