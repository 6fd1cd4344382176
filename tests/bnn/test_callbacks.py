import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skorch import callbacks

from ..helpers import numbers, quick_classifier, quick_regressor

X, Y = numbers()


@pytest.mark.parametrize(
    "callback",
    [
        callbacks.EpochScoring("r2"),
        callbacks.BatchScoring("r2", on_train=True),
        callbacks.Checkpoint(),
        callbacks.EarlyStopping("train_loss", patience=1),
        callbacks.GradientNormClipping(1),
        callbacks.LRScheduler(),
        callbacks.Freezer("*"),
    ],
)
@pytest.mark.parametrize("entry", [lambda c: c, lambda c: ("mine", c), type])
def test_what_would_crash_or_ruin_the_sampler_is_refused(callback, entry):
    with pytest.raises(ValueError, match=f"Remove {type(callback).__name__} from"):
        quick_classifier(callbacks=[entry(callback)]).fit(X, Y > 6)


class Writer:
    """Like TensorBoard's, it cannot be copied."""

    def __init__(self):
        self.lock, self.scalars = threading.Lock(), {}

    def add_scalar(self, tag, scalar_value, global_step):
        self.scalars.setdefault(tag, []).append(scalar_value)

    def close(self):
        self.scalars["is closed"] = True


@pytest.mark.slow
def test_loggers_see_the_loss_and_change_nothing(capsys):
    writer = Writer()
    logging = [
        callbacks.PassthroughScoring("train_loss", on_train=True),
        callbacks.TensorBoard(writer),
        ("table", callbacks.PrintLog()),
        callbacks.ProgressBar(100),
    ]
    model = quick_regressor(n_steps=300, callbacks=logging).fit(X, Y)
    assert_allclose(
        writer.scalars["Loss/train_loss"], model.diagnostics_["loss"].mean(1), 1e-5
    )
    assert writer.scalars["is closed"]
    assert "train_loss" in capsys.readouterr().out
    assert np.array_equal(
        model.predict(X), quick_regressor(n_steps=300).fit(X, Y).predict(X)
    )
