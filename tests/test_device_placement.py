"""Training steps on the meta device, which any machine has.

Its tensors can be neither read nor mixed with the CPU's. A step that runs there
therefore stays on its device, and would never make the host wait for a GPU.
"""

import numpy as np
import pytest
import torch
from torch.utils.data import TensorDataset

from skclue._table import Layout, Schema, as_table
from skclue._training._batches import Batches
from skclue.bnn._chains import Energy
from skclue.bnn._likelihoods import Categorical, Gaussian
from skclue.bnn._network import StackedMLP, tensor_sizes
from skclue.bnn._prior import GaussianGammaPrior
from skclue.bnn._sghmc import SGHMC
from skclue.generative._fitting import _Bound
from skclue.generative._likelihood import RowLikelihood
from skclue.generative._vae import VAE

from .helpers import customers

META = torch.device("meta")


def zeros(*shape, dtype=None):
    return torch.zeros(shape, dtype=dtype, device=META)


@pytest.mark.parametrize(
    ("likelihood", "dtype"), [(Gaussian, None), (Categorical, torch.long)]
)
def test_sampling_steps(likelihood, dtype):
    widths, generator = [3, 5, 2], torch.Generator()
    network = StackedMLP(widths, zeros(4, sum(tensor_sizes(widths))))
    prior = GaussianGammaPrior(network.weights, network.sizes, np.random.default_rng(0))
    sampler = SGHMC(
        network.parameters(), 0.01, generator=generator, precision=prior.precision
    )
    energy = Energy(likelihood, 50, zeros(4))
    data = TensorDataset(zeros(50, 3), zeros(50, dtype=dtype))
    for inputs, targets in Batches(data, 8, 2, (4,), generator):
        energy(network(inputs), targets).backward()
        sampler.step()
        sampler.resample_momentum()
        prior.resample()
    assert {tensor.device for tensor in sampler.state[network.weights].values()} == {
        META
    }


@pytest.mark.parametrize("learns_variance", [False, True])
def test_vae_steps(learns_variance):
    layout = Layout(Schema.infer(as_table(customers()[0])), META, torch.float32)
    vae = VAE(RowLikelihood(layout, learns_variance), latent_dim=2, width=8, depth=1)
    rows = zeros(10, layout.width)
    _Bound(vae, torch.Generator())(rows).sum().backward()
    assert {weights.grad.device for weights in vae.parameters()} == {META}
    assert layout.straight_through(vae.decode(vae.encode(rows))).device == META
    assert vae.fill_in(rows, zeros(3, 2)).device == META
