import os
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from _pytest.capture import CaptureIO
from hypothesis import settings

from .helpers import DENSE, customers, quick_explainer, with_params

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")
# The networks are tiny, and parallel workers would only fight over the cores.
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def repeatable_entropy(monkeypatch):
    """Make ``random_state=None`` differ from call to call, but not from run to run."""
    entropy, default_rng = np.random.SeedSequence(0), np.random.default_rng
    monkeypatch.setattr(
        np.random,
        "default_rng",
        lambda seed=None: default_rng(entropy.spawn(1)[0] if seed is None else seed),
    )


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def terminal(monkeypatch, capsys):
    """Make the captured standard error pass for a terminal."""
    monkeypatch.setattr(CaptureIO, "isatty", lambda _: True)


@pytest.fixture(scope="session")
def data_dir():
    default = Path(__file__).parents[2] / "shared" / "data"
    path = Path(os.environ.get("SKCLUE_DATA", default))
    if not path.is_dir():
        pytest.skip("set SKCLUE_DATA to a folder with the benchmark data")
    return path


@pytest.fixture(scope="session")
def sparse():
    """An explainer of `customers`. It is shared: change only a copy."""
    return quick_explainer(n_steps=600).fit(*customers(400))


@pytest.fixture(scope="session")
def dense(sparse):
    """The same, with the published search."""
    return with_params(sparse, **DENSE)
