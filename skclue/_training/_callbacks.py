"""Refuse the skorch callbacks that assume an optimiser and a validation set."""

import copy
from typing import Any

from skorch import callbacks as skorch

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
