"""What ``reasons`` runs with each side's code, by the public interface."""

import pickle
import sys
import time
import tracemalloc
import warnings

import numpy as np
from sklearn.frozen import FrozenEstimator
from threadpoolctl import threadpool_limits

import skclue

N_JUDGED, N_TIMED, N_SINGLE = 100, 1000, 10


def timed(function, *arguments):
    """Return a call's result, and its processor time."""
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def fit_network(X, y, is_classification, seed):
    """Return a network's pickle, which any later commit opens."""
    kind = "Classifier" if is_classification else "Regressor"
    network = getattr(skclue, f"BayesianMLP{kind}")(device="cpu", random_state=seed)
    return pickle.dumps(network.fit(X, y))


def explain(name, model, X, y, X_test, kind, seed):
    """Return the answers for the most uncertain rows, and the times."""
    model = FrozenEstimator(pickle.loads(model))
    if kind == "epistemic" and name in {"LightGBM", "linear"}:
        model = skclue.UncertaintyRegressor(model, n_refits=10)
    explainer = skclue.CLUEExplainer(
        model, uncertainty=kind, device="cpu", random_state=seed
    )
    _, fit = timed(explainer.fit, X, y)
    amounts = getattr(explainer.predict_uncertainty(X_test), kind)
    rows = X_test.iloc[np.argsort(-amounts, kind="stable")[:N_TIMED]]
    explainer.explain(rows[:1])
    batch, many = timed(explainer.explain, rows)
    n_judged = min(N_JUDGED, len(X_test) // 5)
    some = range(0, n_judged, -(-n_judged // N_SINGLE))
    alone = [timed(explainer.explain, rows[i : i + 1]) for i in some]
    judged = batch[:n_judged]
    return {
        "rows": judged.original,
        "found": judged.counterfactuals,
        "named": judged.changed & ~judged.follows,
        "follows": judged.follows,
        "ties": explainer.ties_["columns"].tolist(),
        "times": {
            "one row": np.median([seconds for _, seconds in alone]),
            "1,000 rows": many,
            "fit": fit,
        },
        "same alone": np.mean(
            [
                np.allclose(e.delta, batch.delta[i], atol=1e-6)
                for i, (e, _) in zip(some, alone, strict=True)
            ]
        ),
    }


def cost(model, X, y, rows):
    """Return the seconds and the peak bytes of a fit, and of explaining some rows."""
    explainer = skclue.CLUEExplainer(FrozenEstimator(model), random_state=0)
    figures = {}
    for name, *call in [
        ("fit", explainer.fit, X, y),
        ("explain", explainer.explain, rows),
    ]:
        figures[f"{name}, time"] = timed(*call)[1]
        tracemalloc.start()
        timed(*call)
        figures[f"{name}, memory"] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return figures


warnings.simplefilter("ignore")
threadpool_limits(1)
skclue.VAEImputer(n_steps=5).fit(np.eye(30))  # Loads modules.
job, *jobs = pickle.load(sys.stdin.buffer)
pickle.dump([globals()[job](*arguments) for arguments in jobs], sys.stdout.buffer)
