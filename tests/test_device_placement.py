"""Steps of training, prediction and search on the meta device, which any machine has.

Its tensors can be neither read nor mixed with the CPU's. A step that runs there
therefore stays on its device, and would never make the host wait for a GPU.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch

from skclue._models import Outputs
from skclue._models._slopes import NetworkFunction
from skclue._search._base import Goal
from skclue._search._gradient import Objective, SearchBatch
from skclue._search._latent import LatentSearch
from skclue._search._sensitivity import GradientStep
from skclue._search._ufido import MaskSearch
from skclue._table import Layout, Schema, as_table
from skclue._task._measures import like
from skclue._training import endless_batches
from skclue.bnn._features import InputRoles
from skclue.bnn._inference import METHODS, MarkovChains, Problem
from skclue.bnn._inference._base import Plan
from skclue.bnn._likelihoods import LIKELIHOODS, Categorical
from skclue.bnn._posterior import Chunk, Posterior
from skclue.bnn._prior import Gains, Prior
from skclue.generative._autoencoder import Shape
from skclue.generative._base import AutoencoderLearner
from skclue.generative._ground_truth import TargetVAEAC
from skclue.generative._likelihood import RowLikelihood
from skclue.generative._vae import VAE
from skclue.generative._vaeac import VAEAC

from .helpers import (
    customers,
    quick_classifier,
    quick_dense,
    quick_explainer,
    quick_regressor,
    quick_sensitivity,
    quick_ufido,
)

pytestmark = pytest.mark.slow

META = torch.device("meta")


def zeros(*shape, dtype=None):
    return torch.zeros(shape, dtype=dtype, device=META)


@pytest.fixture
def meta_training(monkeypatch):
    """Stand in for what the meta device lacks: a generator and fused Adam."""
    generator = torch.Generator()
    # A class, since the modules that torch loads on first use name it in annotations.
    stand_in = type("Generator", (), {"__new__": lambda _, device=None: generator})
    monkeypatch.setattr(torch, "Generator", stand_in)
    for name in ("Adam", "AdamW"):
        adam = getattr(torch.optim, name)
        monkeypatch.setattr(
            torch.optim, name, lambda *a, fused, adam=adam, **k: adam(*a, **k)
        )


@pytest.mark.usefixtures("meta_training")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", [*LIKELIHOODS, "classes"])
def test_inference_steps(method, name):
    likelihood, dtype = Categorical(2), torch.long
    if name in LIKELIHOODS:  # With piles at both ends.
        likelihood, dtype = (
            LIKELIHOODS[name].fit(np.arange(-40.0, 60).clip(0, 20)),
            None,
        )
    rng, data = np.random.default_rng(0), [zeros(50, 3), zeros(50, dtype=dtype)]
    widths = [3, 5, len(likelihood.outputs)]
    prior = Prior.for_inputs(torch.ones(50, 3), widths, likelihood.outputs)
    if issubclass(METHODS[method], MarkovChains):
        roles = InputRoles(np.arange(3), np.zeros(3, bool), np.zeros(3))
        gains = Gains.for_inputs(roles, widths[-1], likelihood.n_located)
        prior = replace(prior, gains=gains)
    plan = Plan(n_steps=200, n_chains=4, n_samples=8, batch_size=8)
    chains = METHODS[method](Problem(*data, likelihood, prior), plan, rng)
    batches = endless_batches(data, 8, rng, (4,))
    # The steps at which something falls due.
    for chains.n_done in (0, 99, *(step - 1 for step in plan.sampled_steps)):
        chains.backpropagate(next(batches))
        chains.optimiser.step()
        chains.after_step()
    assert [sample.device for sample in chains.samples] == [META] * 2


@pytest.mark.usefixtures("meta_training")
@pytest.mark.parametrize("variance", [0.2, None])
@pytest.mark.parametrize("network_class", [VAE, VAEAC, TargetVAEAC])
def test_autoencoder_steps(network_class, variance):
    layout = Layout(Schema.infer(as_table(customers()[0])), META, torch.float32)
    network = network_class(RowLikelihood(layout, variance), Shape(2, 8, 1))
    rows, generator = zeros(10, layout.width), torch.Generator()
    AutoencoderLearner(network, generator).backpropagate((rows,))
    assert {weights.grad.device for weights in network.parameters()} == {META}
    results = [
        network.decode(network.encode(rows)),
        network.energy(rows),
        network.fill_in(rows),
        network.impute(rows, generator),
        network.sample(zeros(10, 2), generator),
        network.log_density(rows),
    ]
    assert {result.device for result in results} == {META}


@pytest.mark.parametrize("make", [quick_regressor, quick_classifier])
def test_prediction_and_search_steps(make, monkeypatch):
    X, y = customers()
    explainer = quick_dense(make()).fit(X, y > 6)
    posterior, vae = (
        explainer.estimator_._posterior(META),
        explainer.generator_._network(META),
    )
    rows, positions = (
        zeros(10, vae.layout.width).double(),
        torch.arange(10, device=META),
    )
    # Dividing the rows is the one read, and comes before the steps.
    chunks = [Chunk(positions[:4], 0, False), Chunk(positions[4:], 2, True)]
    monkeypatch.setattr(Posterior, "chunks", lambda self, rows: chunks)

    task = explainer._model.task
    found = posterior.summarise(rows, chunks, lambda m, _: posterior.measure(m, task))
    assert (found["total"].device, found["total"].shape) == (META, (10,))
    start = Outputs(found["total"], found["raw"])
    for search in [
        LatentSearch(vae, 1.0, [1.0], True, 0.3, 9),
        GradientStep(0.1),
        MaskSearch(vae, 0.5, 0.3, zeros(2, 1, vae.layout.n_columns).double()),
    ]:
        goal = Goal(task, start, rows[:, 0], 1.0)
        batch = SearchBatch(vae.layout, rows, positions, rows == 0, rows, rows)
        found, _ = search.run(
            Objective(NetworkFunction(posterior, task, "total"), goal), batch
        )
        assert (found.device, found.shape) == (META, rows.shape)


@pytest.mark.parametrize(
    "make", [quick_explainer, quick_dense, quick_sensitivity, quick_ufido]
)
def test_no_tensor_is_left_to_the_default_device(make):
    X, y = customers()
    X.loc[::7, "income"] = np.nan
    expected = make(device="cpu").fit(X, y).transform(X)
    with META:
        found = make(device="cpu").fit(X, y).transform(X)
    assert np.array_equal(found, expected)


def test_constants_are_copied_to_a_device_once():
    with torch.inference_mode():
        first = like(torch.zeros(2), [[1.0, 2.0], [3.0, 4.5]])
    again = like(weights := torch.ones(2, requires_grad=True), np.array([1, 2, 3, 4.5]))
    assert again.data_ptr() == first.data_ptr()
    (weights @ again.view(2, 2)).sum().backward()
    assert weights.grad.tolist() == [3, 7.5]
