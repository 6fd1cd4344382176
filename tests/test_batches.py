"""The stream of minibatches."""

from itertools import islice

import numpy as np
import pytest
import torch

from skclue._training import endless_batches


@pytest.mark.parametrize(("n_rows", "batch_size"), [(10, 3), (1000, 7)])
def test_each_network_sees_every_row_once_per_shuffle(n_rows, batch_size):
    rows = torch.arange(n_rows)
    tensors = [torch.column_stack([rows, rows]), -rows]
    stream = endless_batches(tensors, batch_size, np.random.default_rng(0), (2,))
    inputs, targets = (
        torch.cat(t, 1) for t in zip(*islice(stream, n_rows), strict=True)
    )
    assert torch.equal(inputs[..., 1], -targets)
    shuffles = inputs[..., 0].reshape(2 * batch_size, n_rows)
    assert torch.all(shuffles.sort().values == rows)
    assert len(shuffles.unique(dim=0)) == len(shuffles)


def test_a_batch_as_large_as_the_data_is_the_data():
    rows = torch.arange(5)
    for (batch,) in islice(endless_batches([rows], 9, np.random.default_rng(0)), 3):
        assert torch.equal(batch, rows)
