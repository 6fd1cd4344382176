"""Check that the causes which are reported are real, and hold up."""

import numpy as np
import pandas as pd
from joblib import Memory

from benchmarks.common.artificial_tables import fit_explainer
from benchmarks.common.data import split
from benchmarks.common.options import parse_options
from benchmarks.common.real_tables import most_uncertain
from skclue import CLUEExplainer, VAEACImputer

MAX_ROWS = 300
REFITTED = ["credit", "telco", "insurance"]


def leaders(explanation):
    """Return the column of the main change, for each row that has one."""
    return explanation.to_frame().sort_values("share").groupby("row")["feature"].last()


def noise_apart_from_level(options, cache):
    """Return how often the planted column leads, among the uncertain noisy rows."""
    lines = []
    for seed in options.seeds:
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(6000, 8))).add_prefix("x")
        noise = np.where(X["x5"] > 0.5, 0.2, 0.1) * rng.normal(size=len(X))
        y = np.exp(0.8 * X["x0"] + 0.4 * X["x1"]) * (1 + noise)
        explainer = CLUEExplainer(random_state=seed).fit(X[:4000], y[:4000])
        rows = most_uncertain(explainer, X[4000:], "total", 400).query("x5 > 0.5")
        for relative in (False, True):
            e = explainer.set_params(relative=relative).explain(rows)
            lines.append({f"{relative=}": (leaders(e) == "x5").sum() / len(rows)})
    return pd.DataFrame(lines).mean()


def _explainer(options, cache, name, k, seed):
    explainer, data = fit_explainer(cache, options.data, name, k, seed)
    return explainer, data, most_uncertain(explainer, data.X_test, "total", MAX_ROWS)


def far_cells(options, cache):
    """Multiply a number in each row by 100, and count the cards that name it."""
    figures = {}
    for name in REFITTED:
        explainer, data, rows = _explainer(options, cache, name, *options.seeds[:1] * 2)
        rng, numbers = np.random.default_rng(0), rows.select_dtypes("number")
        # Zero would stay as it is.
        picked = (rng.random(numbers.shape) * (numbers.abs() > 0)).idxmax(axis=1)
        is_picked = pd.get_dummies(picked).reindex_like(numbers).eq(True)
        rows = rows.assign(**numbers.mask(is_picked, 100 * numbers))
        cards = map(str, explainer.explain(rows))
        is_named = np.array([c in s for c, s in zip(picked, cards, strict=True)])
        known = data.X_train[numbers.columns]
        is_outside = (rows[known.columns] > known.max()) | (
            rows[known.columns] < known.min()
        )
        is_outside = (is_outside & is_picked).any(axis=1)
        figures |= {
            (name, "named"): is_named.mean(),
            (name, "outside the range"): is_outside.mean(),
            (name, "named, if outside"): is_named[is_outside].mean(),
        }
    return figures


def after_a_refit(options, cache):
    """Fit both models again with another seed, and ask them about the first answers."""
    lines = []
    for name in REFITTED:
        for k in options.seeds:
            first, _, rows = _explainer(options, cache, name, k, k)
            second = _explainer(options, cache, name, k, k + 100)[0]
            e = first.explain(rows)
            claimed, confirmed = (
                np.mean(
                    model.predict_uncertainty(rows).total
                    - model.predict_uncertainty(e.counterfactuals).total
                )
                / model.predict_uncertainty(rows).total.mean()
                for model in (first, second)
            )
            ours, theirs = leaders(e), leaders(second.explain(rows))
            lines.append(
                {
                    (name, "claimed drop"): claimed,
                    (name, "share that remains"): confirmed / claimed,
                    (name, "same main column"): ours.eq(theirs)[ours.index].mean(),
                }
            )
    return pd.DataFrame(lines).mean()


def imputed_zeros(options, cache):
    """Compare the zeros in real and drawn rows, in the column nearest to half zeros."""
    data = split(options.data, "ames", options.seeds[0])
    imputer = VAEACImputer(random_state=0).fit(data.X_train)
    zeros = (data.X_train.select_dtypes("number") == 0).mean()
    name = (zeros - 0.48).abs().idxmin()
    (filled,) = imputer.sample_imputations(data.X_test.assign(**{name: np.nan}), 1, 0)
    tables = {"real": data.X_train, "drawn": imputer.sample(2000, 0), "filled": filled}
    return {(name, label): (X[name] == 0).mean() for label, X in tables.items()}


CHECKS = {
    "relative": noise_apart_from_level,
    "far": far_cells,
    "refit": after_a_refit,
    "zeros": imputed_zeros,
}


def main():
    """Print each check's figures."""
    options = parse_options(__doc__, list(CHECKS))
    for name in options.sets:
        figures = pd.Series(
            CHECKS[name](options, Memory(options.cache, verbose=0).cache)
        )
        print(f"\n{name}\n{figures.round(3).to_string()}", flush=True)
