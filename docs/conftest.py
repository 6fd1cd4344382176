"""Run the manual's examples on a small table, with short fits."""

import numpy as np
import pandas as pd
import pytest
import torch


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leave the pages, and the docstrings' examples, to the slow run."""
    for item in items:
        if isinstance(item, pytest.DoctestItem):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _names_and_short_fits(doctest_namespace, monkeypatch, tmp_path):
    torch.set_num_threads(1)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("skclue.bnn._base.default_steps", lambda *_: 100)
    monkeypatch.setattr("skclue.generative._base._MAX_STEPS", 30)
    monkeypatch.setattr("skclue.generative._base._N_INNER_ROWS", 300)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, 120),
            "debt": rng.uniform(0, 2, 120),
            "plan": rng.choice(["Basic", "Plus", "Pro"], 120),
            "region": rng.choice(["north", "south"], 120),
        }
    )
    y = X["age"] / 40 + rng.normal(0, X["debt"])
    doctest_namespace.update(
        X_train=X[:100], y_train=y[:100], X_test=X[100:], y_test=y[100:]
    )
