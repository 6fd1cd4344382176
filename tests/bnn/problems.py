"""Posteriors that are known exactly."""

import numpy as np
import torch
from numpy.testing import assert_allclose

from skclue._training import resolve_device
from skclue.bnn._chains import run_chains
from skclue.bnn._inference import METHODS, Problem
from skclue.bnn._prior import Block, Prior

NOISE = 0.5
#: Strong enough that leaving it out, or scaling it, would move the posterior.
PRECISION = 100.0


class KnownNoise:
    has_bounded_gradient = False
    tolerance = 1

    @staticmethod
    def loss(outputs, targets):
        return ((outputs[..., 0] - targets) / NOISE).square() / 2

    @staticmethod
    def loss_and_gradient(outputs, targets):
        slope = (outputs - targets[..., None]) / NOISE**2
        return KnownNoise.loss(outputs, targets), slope


class LinearRegression:
    """Two correlated inputs and a bias, with known noise and a fixed Gaussian prior."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.X = rng.multivariate_normal([0, 0.5], [[1, 0.6], [0.6, 1]], 100)
        self.y = self.X @ [1.0, -0.5] + 0.3 + rng.normal(0, NOISE, 100)
        self.design = np.column_stack([self.X, np.ones(100)])
        self.precision = self.design.T @ self.design / NOISE**2 + PRECISION * np.eye(3)
        self.pull = self.design.T @ self.y / NOISE**2
        self.mean = np.linalg.solve(self.precision, self.pull)

    def sample(self, method, plan):
        device = resolve_device("auto")
        tensors = (torch.tensor(a, device=device).float() for a in (self.X, self.y))
        prior = Prior([2, 1], [Block(PRECISION**-0.5, shape=1e9)] * 2)
        problem = Problem(*tensors, KnownNoise, prior)
        chains = METHODS[method](problem, plan, np.random.default_rng(0))
        assert not run_chains(chains).recoveries.any()
        return torch.cat(chains.samples).cpu().numpy()


def assert_same_gaussian(draws, mean, covariance, tolerance):
    """Whitened by the truth, the draws must have mean 0 and identity covariance.

    The tolerances are about three Monte Carlo errors. Averaging over four chains, or
    not scaling a minibatch of a fifth, would be wrong by 3 or more.
    """
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert_allclose(white.mean(axis=1), 0, atol=tolerance)
    assert_allclose(np.cov(white), np.eye(len(mean)), atol=tolerance)
