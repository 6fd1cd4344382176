"""Judge the rules of a card's outcomes by planted truths, and time them."""

import pickle
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import stats
from sklearn.frozen import FrozenEstimator

from benchmarks.common.options import parse_options
from benchmarks.explanations._planted import MAX_TRAINING_ROWS, Planted, plant
from benchmarks.explanations.reasons import CASES, fit_models
from skclue import CLUEExplainer, datasets
from skclue.explain import details_of

MODELS = "LightGBM", "forest", "network"
N_EXPLAINED, N_HELD_OUT, N_DRAWS = 200, 2000, 5


def synthetic(task, seed):
    """Return skclue's own synthetic table, with its truth."""
    make = getattr(datasets, f"make_uncertain_{task}")
    X, y, truth = make(MAX_TRAINING_ROWS + N_HELD_OUT, mixed=True, random_state=seed)
    return Planted(
        X[:-N_HELD_OUT],
        y[:-N_HELD_OUT],
        X[-N_HELD_OUT:],
        "total",
        lambda rows: truth.predict_uncertainty(rows).aleatoric,
        truth.predict if task == "regression" else truth.predict_proba,
    )


def explain(explainer, X):
    """Explain rows from all over the most uncertain fifth."""
    amounts = explainer.predict_uncertainty(X).total
    places = np.linspace(0, len(amounts) // 5 - 1, N_EXPLAINED).astype(int)
    rows = np.argsort(-amounts, kind="stable")[places]
    return explainer.explain(X.iloc[rows])


def draw_classes(proba, rng):
    """Draw a class for each row of probabilities."""
    return (proba.cumsum(axis=1)[:, :-1] < rng.random((len(proba), 1))).sum(axis=1)


def mean_error(case, model, rows):
    """Return a regressor's true mean absolute error in each row."""
    noise = case.truth(rows)
    bias = abs(case.expected(rows) - model.predict(rows))
    return stats.foldnorm.mean(bias / noise, scale=noise)


def accuracy(case, model, explanation, rng):
    """Return the figures of the rules, with targets drawn from the truth."""
    X, is_classifier = case.X_test, explanation.classes is not None
    if is_classifier:
        y = draw_classes(case.expected(X), rng)
    else:
        y = rng.normal(case.expected(X), case.truth(X))
    start = time.process_time()
    explanation = explanation.with_outcomes(X, y, held_out=True)
    line = {"ms a row": 1000 * (time.process_time() - start) / len(explanation)}
    start = time.process_time()
    explanation[:0].with_outcomes(X, y)
    line["check, s"] = time.process_time() - start
    explanation = explanation[explanation.status == "explained"]
    has_rules = explanation.outcomes["rule_before"].notna().to_numpy()
    line["rules"] = has_rules.mean() if len(has_rules) else np.nan
    if not has_rules.any():
        return line
    e = explanation[has_rules]
    tables = X, e.original, e.counterfactuals
    held, *own = (
        case.expected(rows) if is_classifier else mean_error(case, model, rows)
        for rows in tables
    )
    errors = None if is_classifier else abs(y - model.predict(X))
    gaps, is_exact = np.empty((len(e), 2)), []
    for i, (label, found) in enumerate(e.outcomes.iterrows()):
        k = e.prediction_after[i]
        for s, side in enumerate(["before", "after"]):
            mask = X.index.isin(X.query(found[f"rule_{side}"]).index)
            observed = np.mean(y[mask] == k if is_classifier else errors[mask])
            is_exact.append(
                mask.sum() == found[f"n_{side}"]
                and np.isclose(observed, found[f"observed_{side}"], 1e-6)
            )
            # The row is among the held-out ones, and must not vouch for itself.
            mean = held[mask & (X.index != label)].mean(axis=0)
            gaps[i, s] = (
                mean[k] - own[s][i, k] if is_classifier else mean / own[s][i] - 1
            )
    line |= {"exact": np.mean(is_exact), "signed gap": gaps[:, 0].mean()}
    line["gap"], line["gap after"] = abs(gaps).mean(axis=0)
    if is_classifier:
        at = np.arange(len(e)), e.prediction_after
        line["model's gap"] = abs(e.proba_before[at] - own[0][at]).mean()
    return line | {"contradicted": contradicted(e).mean()}


def contradicted(explanation):
    """Mark the rows with rules whose cards say that the outcomes belie the model."""
    found = details_of(explanation).outcomes
    return found["contradicts"][found["rule_before"] != ""]


def alarms(X, model, explainer, explanation, rng):
    """Return how often cards contradict a model that is right, and one that is not."""

    def with_targets_of(rows):
        """Draw the classes, or the errors, from what the model says of these rows."""
        if explanation.classes is None:
            ends = explainer.predict_interval(rows, 0.9) - model.predict(rows)[:, None]
            z = rng.normal(size=len(X)) / stats.norm.ppf(0.95)
            y = model.predict(X) + abs(z) * np.where(z < 0, *ends.T)
        else:
            y = draw_classes(model.predict_proba(rows), rng)
        return explanation.with_outcomes(X, y, held_out=True)

    found = [contradicted(with_targets_of(X)) for _ in range(N_DRAWS)]
    if not np.size(found):
        return {}
    line = {"false alarms": np.mean(found), "any false": np.any(found, axis=1).mean()}
    mains = details_of(with_targets_of(X)).outcomes["main"]
    order = rng.permutation(len(X))
    if explanation.classes is None:  # No column tells the size of the errors.
        return line | {"caught": contradicted(with_targets_of(X.iloc[order])).mean()}
    # The commonest main column has lost its effect.
    name = pd.Series(mains[mains != ""]).mode()[0]
    changed = with_targets_of(X.assign(**{name: X[name].array[order]}))
    return line | {"caught": contradicted(changed[mains == name]).mean()}


def measure(options, table, family, seed):
    """Yield a line of figures for each model."""
    rng = np.random.default_rng(seed + 1)
    if table == "synthetic":
        case = synthetic(family, seed)
    else:
        case = plant(options.data, table, family, seed)
    if len(case.X_test) < N_HELD_OUT:
        return
    cached = Memory(options.cache, verbose=0).cache(fit_models)
    pickles = cached(None, case.X, case.y, seed)
    for name in MODELS:
        model = pickle.loads(pickles[name])
        explainer = CLUEExplainer(
            FrozenEstimator(model), device="cpu", random_state=seed
        )
        explanation = explain(explainer.fit(case.X, case.y), case.X_test)
        task = "regression" if explanation.classes is None else "classification"
        line = {"task": task, "table": table, "model": name}
        figures = accuracy(case, model, explanation, rng)
        yield line | figures | alarms(case.X_test, model, explainer, explanation, rng)
    if task == "classification":
        # A model that makes no error shows what the form of the rules costs.
        explainer = CLUEExplainer(case.expected, task=task, random_state=seed)
        explanation = explain(explainer.fit(case.X, case.y), case.X_test)
        yield line | {"model": "the truth"} | accuracy(case, None, explanation, rng)


def main():
    """Print the figures of each case, and their means."""
    options = parse_options(__doc__.splitlines()[0], list(CASES), seeds=[0])
    warnings.simplefilter("ignore")
    for name in options.sets:
        cases = [case for case in CASES[name] if case[1] not in {"flat", "gap"}]
        cases = [*product(["synthetic"], ["classification", "regression"]), *cases]
        lines = pd.DataFrame(
            line
            for case, seed in product(
                cases[: 1 if options.quick else None], options.seeds
            )
            for line in measure(options, *case, seed)
        )
        for keys in ["task", "table", "model"], ["task", "model"]:
            means = lines.groupby(keys).mean(numeric_only=True)
            print(means.round(4).to_string(na_rep=""), "\n")
