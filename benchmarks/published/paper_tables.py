"""Score the sparse search, with defaults, against each baseline at its best setting."""

import pandas as pd
from joblib import Memory
from sklearn.frozen import FrozenEstimator

from benchmarks.common.artificial_tables import NAMES, make_world
from benchmarks.common.data import CLASSIFICATIONS
from benchmarks.common.options import parse_options
from benchmarks.common.real_tables import most_uncertain
from skclue import CLUEExplainer, SensitivityExplainer, UFIDOExplainer, VAEImputer
from skclue.metrics import ground_truth_report

KINDS = ["aleatoric", "epistemic"]
# lambda_0, as multiples of the rows' mean uncertainty.
DENSE_GRID, UFIDO_GRID = [0, 0.3, 1, 3, 10, 30], [0.1, 0.3, 1, 3]
DELTAS = [0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.5]


def fit_vae(X, **params):
    """Return a frozen generator."""
    return FrozenEstimator(VAEImputer(integer_features=None, **params).fit(X))


def contestants(world, fit):
    """Yield each method, its variant, its explainer, and a setting with its grid."""
    yield "sparse", "", CLUEExplainer(world.network, fit()), "lambda_0", ["auto"]
    for latent_dim in (4, 8, 16):
        vae = fit(latent_dim=latent_dim, decoder_variance="unit")
        dense = CLUEExplainer(world.network, vae, method="dense")
        yield "dense", f"{latent_dim} latents, ", dense, "lambda_0", DENSE_GRID
    ufido = UFIDOExplainer(world.network, world.vaeac, random_state=0)
    yield "U-FIDO", "", ufido, "lambda_0", UFIDO_GRID
    yield "sensitivity", "", SensitivityExplainer(world.network), "delta_0", DELTAS


def experiment(options, name, seed):
    """Yield a line for each kind of uncertainty, method and setting."""
    cache, n_steps = Memory(options.cache, verbose=0).cache, options.n_steps
    world = cache(make_world)(options.data, name, seed, n_steps)
    X, _ = world.truth.sample(2000, random_state=300 + seed)
    unit = 1 if name in CLASSIFICATIONS else world.y.std()

    def fit(**params):
        return cache(fit_vae)(world.X, n_steps=n_steps, random_state=seed, **params)

    for method, variant, explainer, parameter, grid in contestants(world, fit):
        if method not in options.methods:
            continue
        explainer.fit(world.X)
        for kind in KINDS:
            rows = most_uncertain(world.network, X, kind, 15 if options.quick else 150)
            level = getattr(world.network.predict_uncertainty(rows), kind).mean() / unit
            for value in grid:
                setting = value * level if method in {"dense", "U-FIDO"} else value
                explainer.set_params(uncertainty=kind, **{parameter: setting})
                report = ground_truth_report(world.truth, explainer.explain(rows))
                gain = report["log_likelihood_after"] - report["log_likelihood_before"]
                yield {
                    "kind": kind,
                    "method": method,
                    "setting": f"{variant}{value}",
                    "score": report["score"],
                    "distance": report["distance"],
                    "change in log p(x)": gain,
                }


def main():
    """Print each method's best setting, by its mean score over the seeds."""
    methods = ["sparse", "dense", "U-FIDO", "sensitivity"]
    options = parse_options(
        __doc__,
        [*NAMES, "lsat", "compas"],
        methods={"nargs": "+", "choices": methods, "default": methods},
    )
    for name in options.sets:
        lines = [
            line for seed in options.seeds for line in experiment(options, name, seed)
        ]
        means = pd.DataFrame(lines).groupby(["kind", "method", "setting"]).mean()
        best = means.loc[means["score"].groupby(["kind", "method"]).idxmax()]
        print(f"\n{name}\n{best.round(3).to_string()}", flush=True)
