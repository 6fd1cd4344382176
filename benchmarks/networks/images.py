"""Networks and generators on MNIST (thesis Figs. 2.2, 2.6, 2.8 and 5.1 to 5.3)."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from joblib import Memory
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from benchmarks.common.data import Split, load_images
from benchmarks.common.options import parse_options
from benchmarks.common.sources import FASHION_MNIST, FOLDER
from skclue import BayesianMLPClassifier, VAEACImputer, VAEImputer
from skclue._base import read_like
from skclue.bnn import FittedNetwork

SHAPE = (28, 28)
METHODS = ["sghmc", "psgld", "sgvi", "mc_dropout"]
NETWORK_STEPS = 4000


def mnist_options(description, **further):
    """Read the command line."""
    output = {"type": Path, "default": Path(), "help": "the folder for the pictures"}
    options = parse_options(description, ["mnist"], output=output, **further)
    options.output.mkdir(parents=True, exist_ok=True)
    return options


def mnist_split(options):
    """Train on the first 8,000 images, and test on the last 2,000."""
    X, y = load_images(options.data)
    train, test = (
        (slice(500), slice(-200, None))
        if options.quick
        else (slice(8000), slice(8000, None))
    )
    return Split(X[train], X[test], y[train], y[test])


def fit_model(model, X, y, n_steps, seed=0):
    """Fit any of the estimators on images."""
    if isinstance(model, BayesianMLPClassifier) and n_steps == "auto":
        n_steps = NETWORK_STEPS
    model.set_params(image_shape=SHAPE, n_steps=n_steps, random_state=seed)
    return model.fit(X, y)


def measure(model, X, y):
    """Return the error and the two mean entropies."""
    uncertainty = model.predict_uncertainty(X)
    return {
        "error": 1 - model.score(X, y),
        "aleatoric": uncertainty.aleatoric.mean(),
        "epistemic": uncertainty.epistemic.mean(),
    }


def rotated(X, degrees):
    """Turn each image about its centre."""
    images = ndimage.rotate(
        X.reshape(-1, *SHAPE), degrees, (1, 2), reshape=False, order=1
    )
    return images.reshape(X.shape)


def gradient_signs(model, X, y):
    """Return the direction in which FGSM lowers the whole mixture's likelihood."""
    schema, _, values = read_like(model, X)
    rows, targets = torch.tensor(schema.encode(values)), torch.tensor(y.astype(int))
    posterior = FittedNetwork(model).posterior(rows.device)
    found = posterior.summarise_with_gradient(
        rows, posterior.chunks(rows), lambda m, at: {"loss": -m.log_prob(targets[at])}
    )
    return found["gradient"].sign().numpy()


def report_curves(name, curves, options):
    """Print and draw each measure against the size of a disturbance."""
    table = pd.DataFrame(curves).T.unstack(0)
    print(f"\n{name}\n{table.round(3).to_string()}", flush=True)
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
    for ax, quantity in zip(axes, ["error", "aleatoric", "epistemic"], strict=True):
        table[quantity].plot(ax=ax, marker="o", xlabel=name, ylabel=quantity)
    figure.savefig(options.output / f"{name.split()[0]}.png")


def networks(options, real, fit):
    """Compare the inference methods on test, rotated, attacked and foreign images."""
    foreign = load_images(options.fashion, FASHION_MNIST)[0][: len(real.y_test)]
    X, y = real.X_test[:1000], real.y_test[:1000]
    lines, rotation, attack = {}, {}, {}
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
    for method in METHODS:
        model = fit(BayesianMLPClassifier(inference=method), real.X_train, real.y_train)
        own, other = (
            model.predict_uncertainty(images) for images in (real.X_test, foreign)
        )
        lines[method] = measure(model, real.X_test, real.y_test) | {
            "log-likelihood": model.log_likelihood(real.X_test, real.y_test).mean(),
            "foreign aleatoric": other.aleatoric.mean(),
            "foreign epistemic": other.epistemic.mean(),
            "AUC of epistemic": roc_auc_score(
                np.repeat([0, 1], len(foreign)), np.r_[own.epistemic, other.epistemic]
            ),
        }
        for ax, kind in zip(axes, ["total", "epistemic"], strict=True):
            ax.ecdf(getattr(other, kind), label=method)
            ax.set_xlabel(f"{kind} entropy on Fashion-MNIST")
        for degrees in range(0, 181, 30):
            rotation[method, degrees] = measure(model, rotated(X, degrees), y)
        signs = gradient_signs(model, X, y)
        for step in (0, 0.025, 0.05, 0.1, 0.2):
            attack[method, step] = measure(model, (X + step * signs).clip(0, 1), y)
    axes[0].legend()
    figure.savefig(options.output / "foreign.png")
    print(pd.DataFrame(lines).round(4).to_string())
    report_curves("rotation in degrees", rotation, options)
    report_curves("FGSM step", attack, options)


def label_noise(options, real, fit):
    """Withhold 80% of the nines, and shuffle 30% of the labels of threes and eights."""
    rng, y = np.random.default_rng(0), real.y_train.copy()
    luck = rng.random(len(y))
    shuffled, kept = np.isin(y, [3, 8]) & (luck < 0.3), (y != 9) | (luck > 0.8)
    y[shuffled] = rng.permutation(y[shuffled])
    entropies = {}
    for method in ("sghmc", "sgvi"):
        model = fit(
            BayesianMLPClassifier(inference=method), real.X_train[kept], y[kept]
        )
        uncertainty = model.predict_uncertainty(real.X_test)
        for kind in ("aleatoric", "epistemic"):
            entropies[method, kind] = (
                pd.Series(getattr(uncertainty, kind)).groupby(real.y_test).mean()
            )
    table = pd.DataFrame(entropies).rename_axis("digit")
    print(f"\n{table.T.round(3).to_string()}", flush=True)
    table.plot.bar(rot=0, ylabel="entropy").figure.savefig(
        options.output / "label_noise.png"
    )


def generators(options, real, fit):
    """Compare samples from one level and from two, and fill in hidden pixels."""
    judge = fit(BayesianMLPClassifier(), real.X_train, real.y_train)
    strips = {}
    for name, two_level in [("one level", False), ("two levels", True)]:
        vae = fit(VAEImputer(two_level=two_level), real.X_train, None)
        strips[name] = vae.sample(1000, random_state=0)
        entropy = judge.predict_uncertainty(strips[name]).total.mean()
        density = vae.score_samples(real.X_test[:500]).mean()
        print(f"{name}: samples' entropy {entropy:.3f}, test log p(x) {density:.1f}")

    hidden = np.random.default_rng(0).random(real.X_test.shape) < 0.7
    gappy = np.where(hidden, np.nan, real.X_test)
    inpainted = fit(VAEACImputer(), real.X_train, None).transform(gappy)
    strips |= {"original": real.X_test, "70% hidden": gappy, "VAEAC": inpainted}
    means = np.where(hidden, real.X_train.mean(axis=0), real.X_test)
    for name, filled in [("pixel means", means), ("VAEAC", inpainted)]:
        rmse = np.sqrt(np.mean((filled - real.X_test)[hidden] ** 2))
        error = 1 - judge.score(filled, real.y_test)
        print(f"inpainting by {name}: RMSE {rmse:.3f}, then test error {error:.3f}")

    figure, axes = plt.subplots(len(strips), figsize=(12, 5), layout="constrained")
    for ax, (name, images) in zip(axes, strips.items(), strict=True):
        shades = plt.colormaps["gray_r"].with_extremes(bad="wheat")
        ax.imshow(np.hstack(images[:14].reshape(-1, *SHAPE)), cmap=shades)
        ax.set(xticks=[], yticks=[], ylabel=name)
    figure.savefig(options.output / "generators.png")


def main():
    """Print the figures, and write the pictures."""
    parts = {part.__name__: part for part in (networks, label_noise, generators)}
    options = mnist_options(
        __doc__,
        parts={"nargs": "+", "choices": parts, "default": list(parts)},
        fashion={"default": FOLDER / "fashion", "help": "Fashion-MNIST's folder"},
    )
    cached = Memory(options.cache, verbose=0).cache(fit_model)
    for name in options.parts:
        parts[name](
            options, mnist_split(options), lambda *data: cached(*data, options.n_steps)
        )
