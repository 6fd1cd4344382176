"""Measure, as ratios within one run, the cost of a fit and of skorch."""

import argparse
import itertools
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from data import split
from peers import REGRESSORS
from sklearn.exceptions import ConvergenceWarning

from skclue._training import STEPS_PER_EPOCH, endless_batches, training
from skclue.bnn._inference import METHODS, Problem
from skclue.bnn._likelihoods import Gaussian
from skclue.bnn._plan import Plan
from skclue.bnn._prior import Prior


def timed(function, *arguments):
    """Return the seconds that a call takes."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def step_seconds(data, n_epochs):
    """Time epochs through skorch and in a bare loop, in turn, on twin chains."""
    tensors = [
        torch.tensor((values - values.mean(0)) / values.std(0)).float()
        for values in (data.X_train.to_numpy(), data.y_train)
    ]
    likelihood = Gaussian(centre=0.0, unit=1.0)
    widths = [tensors[0].shape[1], 48, 48, 2]
    prior = Prior.for_inputs(tensors[0], widths, likelihood.outputs)
    plan = Plan(n_epochs * STEPS_PER_EPOCH, n_chains=4, n_samples=100, batch_size=128)
    rng = np.random.default_rng(0)
    problem = Problem(*tensors, likelihood, prior)
    wrapped, bare = (METHODS["sghmc"](problem, plan, rng) for _ in range(2))
    batches = endless_batches(tensors, plan.batch_size, rng, (plan.n_chains,))

    def run_bare_epoch():
        for batch in itertools.islice(batches, STEPS_PER_EPOCH):
            bare.backpropagate(batch)
            bare.optimiser.step()
            bare.after_step()

    with training(wrapped, tensors, batches, plan.n_steps) as run_epoch:
        seconds = [
            (timed(run_epoch, wrapped.n_done), timed(run_bare_epoch))
            for _ in range(n_epochs)
        ]
    return np.sum(seconds, axis=0) / plan.n_steps


def main():
    """Print the ratios."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of CSVs")
    parser.add_argument("--quick", action="store_true", help="one split, not three")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # The Gaussian process's.

    n_splits = 1 if options.quick else 3
    splits = [split(options.data, "boston", k) for k in range(n_splits)]
    wrapped, bare = 1000 * step_seconds(splits[0], n_epochs=60)
    print(f"A step: {wrapped:.2f} ms through skorch, {bare:.2f} ms bare")
    print(f"  skorch / bare: {wrapped / bare:.2f}")

    models = ["skclue", "gp", "bde"] if find_spec("bde") else ["skclue", "gp"]
    times = [[timed(REGRESSORS[m], data, 0) for m in models] for data in splits]
    seconds = dict(zip(models, np.mean(times, axis=0), strict=True))
    print("A Boston fit:", ", ".join(f"{m} {s:.1f} s" for m, s in seconds.items()))
    for peer in models[1:]:
        print(f"  skclue / {peer}: {seconds['skclue'] / seconds[peer]:.2f}")


if __name__ == "__main__":
    main()
