"""Judge the explainers on a look-alike of MNIST (thesis Tables 5.7 and 5.11)."""

import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from joblib import Memory
from scipy import ndimage
from sklearn.frozen import FrozenEstimator

from benchmarks.networks.images import SHAPE, fit_model, mnist_options, mnist_split
from skclue import (
    BayesianMLPClassifier,
    CLUEExplainer,
    GroundTruth,
    SensitivityExplainer,
    UFIDOExplainer,
    VAEACImputer,
    VAEImputer,
)
from skclue.metrics import ground_truth_report

# lambda_0, as multiples of the images' mean uncertainty.
DENSE_GRID, UFIDO_GRID = [0, 1, 3, 10], [0.3, 1, 3]
DELTAS = [0.01, 0.02, 0.05, 0.1, 0.2]


def make_world(options):
    """Return a ground truth, its artificial images, and explainers with their grids."""
    real, fit = mnist_split(options), Memory(options.cache, verbose=0).cache(fit_model)
    truth = fit(
        GroundTruth(task="classification"), real.X_train, real.y_train, options.n_steps
    )
    X, y = truth.sample(len(real.y_train), random_state=0)
    models = [
        BayesianMLPClassifier(),
        VAEImputer(),
        VAEImputer(latent_dim=10, decoder_variance="unit"),
        VAEACImputer(),
    ]
    network, vae, small, vaeac = (
        FrozenEstimator(fit(model, X, y, options.n_steps)) for model in models
    )
    explainers = {
        "sparse": (CLUEExplainer(network, vae), "lambda_0", ["auto"]),
        "dense": (
            CLUEExplainer(network, small, method="dense"),
            "lambda_0",
            DENSE_GRID,
        ),
        "U-FIDO": (
            UFIDOExplainer(network, vaeac, random_state=0),
            "lambda_0",
            UFIDO_GRID,
        ),
        "sensitivity": (SensitivityExplainer(network), "delta_0", DELTAS),
    }
    return truth, X, network, explainers


def share_in_strokes(explanation):
    """Return the share of the visible change that lies in patches of 5 or more pixels.

    A pixel counts if it moves by a tenth of the range, and a patch moves one way.
    """
    change = explanation.counterfactuals - explanation.original
    inside = total = 0
    for image in np.concatenate([change, -change]).reshape(-1, *SHAPE):
        patches = ndimage.label(image > 0.1, np.ones((3, 3)))[0].ravel()
        sizes, amounts = (np.bincount(patches, w)[1:] for w in (None, image.ravel()))
        inside, total = inside + amounts[sizes >= 5].sum(), total + amounts.sum()
    return inside / total if total else np.nan


def at_best_setting(truth, explainer, parameter, grid, images):
    """Return the figures and the explanation of the setting with the highest score."""
    results = []
    for setting in grid:
        start = time.perf_counter()
        explanation = explainer.set_params(**{parameter: setting}).explain(images)
        milliseconds = 1000 * (time.perf_counter() - start) / len(images)
        report = ground_truth_report(truth, explanation)
        report["share in strokes"] = share_in_strokes(explanation)
        report["ms per image"] = milliseconds
        results.append((report, explanation))
    return max(results, key=lambda result: result[0]["score"])


def main():
    """Print a table, and write a picture, for each kind of uncertainty."""
    options = mnist_options(__doc__)
    truth, X, network, explainers = make_world(options)
    new, _ = truth.sample(2000, random_state=1)
    for explainer, *_ in explainers.values():
        explainer.fit(X)
    for kind in ("aleatoric", "epistemic"):
        amounts = getattr(network.predict_uncertainty(new), kind)
        # Evenly through the most uncertain fifth.
        chosen = np.argsort(-amounts)[: 400 : 50 if options.quick else 5]
        figure, axes = plt.subplots(
            1, len(explainers), figsize=(24, 12), layout="constrained"
        )
        reports = {}
        for ax, (method, (explainer, parameter, grid)) in zip(
            axes, explainers.items(), strict=True
        ):
            if method in {"dense", "U-FIDO"}:
                grid = [value * amounts[chosen].mean() for value in grid]
            explainer.set_params(uncertainty=kind)
            reports[method], e = at_best_setting(
                truth, explainer, parameter, grid, new[chosen]
            )
            e[:8].plot(ax=ax).set_title(method)
        figure.savefig(options.output / f"explanations_{kind}.png", dpi=70)
        print(f"\n{kind}\n{pd.DataFrame(reports).round(3).to_string()}", flush=True)
