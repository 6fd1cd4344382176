"""Run the manual's examples, most of them with short fits."""

import warnings

import pytest
import torch

from skclue.explain._clue import _QUICK_VAE


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leave the pages, and the docstrings' examples, to the slow run."""
    for item in items:
        if isinstance(item, pytest.DoctestItem):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _short_fits(request, monkeypatch, tmp_path):
    torch.set_num_threads(1)
    monkeypatch.chdir(tmp_path)
    if request.path.stem == "getting_started":  # It shows the defaults' whole output.
        return
    warnings.filterwarnings("ignore", "The chains have hardly moved")
    monkeypatch.setattr("skclue.bnn._base.default_steps", lambda *_: 100)
    monkeypatch.setattr("skclue.generative._base._MAX_STEPS", 30)
    monkeypatch.setitem(_QUICK_VAE, "n_steps", 30)
    monkeypatch.setattr("skclue.generative._base._N_INNER_ROWS", 300)
