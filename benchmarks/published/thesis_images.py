"""Judge the explainers on a look-alike of MNIST (thesis Tables 5.7 and 5.11)."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.frozen import FrozenEstimator

from benchmarks.common.artificial_tables import World
from benchmarks.networks.images import fit_model, mnist_options, mnist_split
from benchmarks.published._curves import KINDS, sweep
from skclue import (
    BayesianMLPClassifier,
    CLUEExplainer,
    GroundTruth,
    SensitivityExplainer,
    UFIDOExplainer,
    VAEACImputer,
    VAEImputer,
)
from skclue.explain._clue import _DECODER_VARIANCE

UFIDO_GRID, DELTAS = [0.3, 1, 3], [0.01, 0.02, 0.05, 0.1, 0.2]
MEASURES = "_before|_after|distance|merit|ms"


def make_world(options, seed):
    """Return a world, and a function that fits further models to its images."""
    real, cache = mnist_split(options), Memory(options.cache, verbose=0).cache
    fit = partial(cache(fit_model), n_steps=options.n_steps, seed=seed)
    truth = fit(GroundTruth(task="classification"), real.X_train, real.y_train)
    X, y = truth.sample(len(real.y_train), random_state=seed)

    def frozen(model):
        return FrozenEstimator(fit(model, X, y))

    return World(truth, X, y, frozen(BayesianMLPClassifier()), None), frozen


def contestants(world, frozen, with_baselines):
    """Yield each method's name, explainer and grid."""
    vae = frozen(VAEImputer(decoder_variance=_DECODER_VARIANCE))
    yield "Default", CLUEExplainer(world.network, vae), ["auto"]
    yield "Dense", CLUEExplainer(world.network, vae, method="dense"), ["auto"]
    if with_baselines:
        ufido = UFIDOExplainer(world.network, frozen(VAEACImputer()), random_state=0)
        yield "U-FIDO", ufido, UFIDO_GRID
        yield "Sensitivity", SensitivityExplainer(world.network), DELTAS


def uncertain(network, images, kind, quick):
    """Pick evenly through the most uncertain fifth."""
    order = np.argsort(-getattr(network.predict_uncertainty(images), kind))
    return images[order[: len(order) // 5 : 50 if quick else 5]]


def draw_real_digits(options, path):
    """Explain real test digits, with every default."""
    real, fit = mnist_split(options), Memory(options.cache, verbose=0).cache(fit_model)
    models = (
        FrozenEstimator(fit(model, real.X_train, real.y_train, options.n_steps))
        for model in (
            BayesianMLPClassifier(),
            VAEImputer(decoder_variance=_DECODER_VARIANCE),
        )
    )
    explanation = CLUEExplainer(*models).fit(real.X_train).explain(real.X_test, top=8)
    figure, axes = plt.subplots(1, 2, figsize=(11.5, 5.2), layout="constrained")
    for k, ax in enumerate(axes):
        explanation[4 * k : 4 * k + 4].plot(ax=ax)
    figure.savefig(path, dpi=80)


def main():
    """Print every method at its best setting for the first seed, and CLUE for all."""
    options, lines = mnist_options(__doc__), []
    for seed in options.seeds:
        world, frozen = make_world(options, seed)
        new, _ = world.truth.sample(2000, random_state=1 + seed)
        is_first = seed == options.seeds[0]
        for method, explainer, grid in contestants(world, frozen, is_first):
            explainer.fit(world.X)
            for kind in KINDS:
                images = uncertain(world.network, new, kind, options.quick)
                found = sweep(
                    world, explainer.set_params(uncertainty=kind), images, grid
                )
                best = max(found, key=lambda line: line["score"])
                lines.append(best | {"method": method, "seed": seed})
    table = pd.DataFrame(lines).set_index(["seed", "kind", "method"])
    table = table.filter(regex=MEASURES)
    print(table.loc[options.seeds[0]].sort_index().T.round(3).to_string())
    ours = table.query("method in ['Default', 'Dense']").groupby(["kind", "method"])
    print(f"\nMeans over the seeds\n{ours.mean().T.round(3).to_string()}", flush=True)
    draw_real_digits(options, options.output / "mnist.png")
