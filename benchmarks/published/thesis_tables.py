"""Reproduce the thesis's Tables 5.5 to 5.12, and draw drop against distance."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from matplotlib.ticker import PercentFormatter
from sklearn.frozen import FrozenEstimator

from benchmarks.common.artificial_tables import THESIS_ROWS, make_world
from benchmarks.common.options import parse_options
from benchmarks.published._baselines import UFIDO_GRID, baseline_lines
from benchmarks.published._curves import KINDS, sweep
from skclue import CLUEExplainer, VAEImputer
from skclue.explain._clue import _DECODER_VARIANCE

NAMES = [*THESIS_ROWS, "compas", "california", "concrete", "mlc_churn", "lsat"]
TUNING = ["insurance", "HMDA"]  # With seed 5 of the thesis's, these chose the settings.
METHODS = ["Sensitivity", "U-FIDO", "CLUE", "Default search"]
GRIDS = {"CLUE": ["auto", *UFIDO_GRID], "Default search": ["auto", 0.1, 0.3, 3]}
N_ROWS, N_ROWS_FOR_DEFAULTS = 60, 1000


def fit_generator(X, n_steps, seed, variance):
    """Return the dense search's own generator, but without rounding."""
    vae = VAEImputer(decoder_variance=variance, integer_features=None)
    return FrozenEstimator(vae.set_params(n_steps=n_steps, random_state=seed).fit(X))


def at_defaults(world, explainer, rows):
    """Return CLUE's line at its defaults, with the drop of the reconstruction alone."""
    (line,) = sweep(world, explainer, rows, ["auto"])
    vae, noise = explainer.generator_, world.truth.predict_uncertainty
    after = noise(vae.decode(vae.encode(rows))).total.mean()
    return line | {"reconstruction": 1 - after / noise(rows).total.mean()}


def experiment(options, name, seed):
    """Return a line for each kind, method and setting of one table and seed."""
    cache, n_steps = Memory(options.cache, verbose=0).cache, options.n_steps
    world = cache(make_world)(options.data, name, seed, n_steps)
    n_rows = 5 if options.quick else N_ROWS
    rows, _ = world.truth.sample(n_rows, random_state=200 + seed)
    many, _ = world.truth.sample(
        20 if options.quick else N_ROWS_FOR_DEFAULTS, random_state=300 + seed
    )
    baselines = cache(baseline_lines, ignore=["world", "rows"])
    lines = baselines(world, rows, (name, seed, n_rows, n_steps))

    vae = cache(fit_generator)(world.X, n_steps, seed, _DECODER_VARIANCE)
    dense = CLUEExplainer(world.network, vae, method="dense").fit(world.X)
    default = CLUEExplainer(world.network, random_state=seed).fit(world.X, world.y)
    for kind in KINDS:
        for method, explainer in zip(GRIDS, (dense, default), strict=True):
            found = sweep(
                world, explainer.set_params(uncertainty=kind), rows, GRIDS[method]
            )
            lines += [line | {"method": method} for line in found]
        lines.append(at_defaults(world, dense, many) | {"method": "CLUE's defaults"})
    return pd.DataFrame(lines).assign(table=name, seed=seed)


def means(lines, keys):
    """Average over the seeds, and take the ratios of those means."""
    table = lines.groupby(keys).mean(numeric_only=True)
    is_noise = table.index.get_level_values("kind") == "aleatoric"
    before = table["true_uncertainty_before"].where(is_noise, table["error_before"])
    return table.assign(
        removed=table["drop"] / before,
        merit=table["drop"] / table["distance"],
        log_p_gain=table["log_likelihood_after"] - table["log_likelihood_before"],
    )


def tuned(lines):
    """Keep, for each seed, the setting whose score was best with the other seeds."""
    lines = lines.query("method in @METHODS[:3] and setting != 'auto'")
    keys = ["table", "kind", "method"]
    total = lines.groupby([*keys, "setting"])["score"].transform("sum")
    elsewhere = total - lines["score"]
    return lines.loc[elsewhere.groupby([lines[k] for k in [*keys, "seed"]]).idxmax()]


def lead(curves, rival):
    """Compare CLUE's points with a rival's curve, which starts at no change."""
    ours, theirs = curves.loc["CLUE"], curves.loc[rival].sort_values("distance")
    ours = ours[ours["distance"] <= theirs["distance"].max()]
    gaps = {
        name: ours[name]
        - np.interp(ours["distance"], [0, *theirs["distance"]], [0, *theirs[name]])
        for name in ("removed", "log_p_gain")
    }
    return {
        (rival, "least lead"): gaps["removed"].min(),
        (rival, "mean lead"): gaps["removed"].mean(),
        (rival, "in log p(x)"): gaps["log_p_gain"].mean(),
    }


def draw(curves, names, kind, path):
    """Draw the true drop against the distance, in a panel for each table."""
    n_rows = -(-len(names) // 4)
    figure, axes = plt.subplots(
        n_rows, 4, figsize=(11, 2.7 * n_rows), layout="constrained"
    )
    for ax, name in zip(axes.flat, names, strict=False):
        for method in METHODS:
            points = curves.loc[name, kind, method].sort_values("distance")
            ax.plot(points["distance"], points["removed"], ".-", label=method)
        ax.set(title=name, xlim=(0, None))
        ax.margins(y=0.02)
        ax.set_ylim(bottom=max(ax.get_ylim()[0], -0.5))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    for ax in axes.flat[len(names) :]:
        ax.remove()
    figure.supxlabel("Mean change per column (standard deviations)")
    figure.supylabel("True noise removed" if kind == "aleatoric" else "Error removed")
    figure.legend(
        *axes.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=4
    )
    figure.savefig(path, dpi=80)


def main():
    """Print the tables, and write a picture for each kind of uncertainty."""
    options = parse_options(
        __doc__,
        NAMES,
        others=TUNING,
        jobs={"type": int, "default": 1},
        output={"type": Path, "default": Path(), "help": "the folder for the pictures"},
    )
    jobs = (
        delayed(experiment)(options, name, seed)
        for seed in options.seeds
        for name in options.sets
    )
    lines = pd.concat(Parallel(options.jobs)(jobs), ignore_index=True)
    keys = ["table", "kind", "method"]
    curves = means(lines, [*keys, "setting"])
    shown = ["removed", "distance", "merit", "log_p_gain"]
    defaults = curves.xs("CLUE's defaults", level="method")
    leads = {
        (name, kind): {
            key: value
            for rival in METHODS[:2]
            for key, value in lead(curves.loc[name, kind], rival).items()
        }
        for name in options.sets
        for kind in KINDS
    }
    tables = {
        "CLUE's defaults": defaults[[*shown, "reconstruction", "ms"]],
        "Tuned alike": means(tuned(lines), keys)[shown],
        "CLUE's lead at equal distance": pd.DataFrame(leads).T,
    }
    for title, table in tables.items():
        print(f"\n{title}\n{table.round(3).to_string()}")
    options.output.mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        draw(curves, options.sets, kind, options.output / f"curves_{kind}.png")
