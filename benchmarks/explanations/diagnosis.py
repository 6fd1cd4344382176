"""Plant each cause of uncertainty, and count the rows that are given the right one."""

import pickle
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import special, stats
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from benchmarks.common.data import split
from benchmarks.common.options import parse_options
from benchmarks.explanations.reasons import fit_models
from skclue import CLUEExplainer

TABLES = {
    "report": ["synthetic", "credit", "california", "weather", "lending_club"],
    "tuning": ["synthetic", "wine_white", "concrete", "mlc_churn"],
}
MODELS = ["LightGBM", "forest", "network"]
MAX_TRAINING_ROWS, N_ROWS, GAP_SHARE = 3000, 100, 0.1


def rows_of(folder, table, seed):
    """Return training and test rows, each with a shuffled column named ``decoy``."""
    rng = np.random.default_rng(seed)
    if table == "synthetic":
        rows = pd.DataFrame(rng.normal(size=(6000, 8))).add_prefix("x")
    else:
        data = split(folder, table, seed)
        rows = pd.concat([data.X_train, data.X_test], ignore_index=True)[:6000]
    rows = rows.rename(columns=lambda name: name.replace(" ", "_"))
    rows["decoy"] = rng.permutation(rows[rows.nunique().idxmax()].astype(float))
    n_training = min(MAX_TRAINING_ROWS, 2 * len(rows) // 3)
    return rows[:n_training], rows[n_training:]


def plant(X, X_test, is_classification, rng):
    """Return training rows and targets, and test rows for each kind of case.

    Two columns add up to the log-odds or the mean. Where a third is high, classes are
    a coin's toss, and numbers four times as noisy.
    """
    numbers = X.drop(columns="decoy").select_dtypes("number").dropna(axis=1)
    ranks = numbers.loc[
        :, numbers.apply(lambda c: c.value_counts().max()) < len(X) / 10
    ]
    # Knowing a cell is worth little if another column all but gives it away.
    twins = (numbers.corr("spearman").abs() - np.eye(numbers.shape[1])).max()
    names = a, b, _ = list(twins[ranks.columns].nsmallest(3).index)

    def scores(rows):
        shares = [stats.percentileofscore(X[n], rows[n], "mean") / 100 for n in names]
        return stats.norm.ppf(np.clip(shares, 0.01, 0.99))

    za, zb, zc = scores(X)
    if is_classification:
        y = (rng.random(len(X)) < special.expit(2.5 * (za + zb) * (zc < 0.85))) * 1
    else:
        y = rng.normal(2 * (za + zb), np.where(zc < 0.85, 1, 4))
    hidden = {n: X[n].mask(rng.random(len(X)) < GAP_SHARE) for n in (a, "decoy")}

    X_test = X_test.astype({a: float, b: float})
    za, zb, zc = scores(X_test)
    plain, is_even = zc < 0.6, abs(za + zb) < 0.3
    beyond = X[b].max() + 3 * X[b].std()
    cases = {
        "missing": X_test[plain & (abs(zb) < 0.5)].assign(**{a: np.nan}),
        "unfamiliar": X_test.assign(**{b: beyond}),
        "none": X_test[plain & (abs(za + zb) > 2)],
        "a gap in noise": X_test[is_even].assign(decoy=np.nan),
    }
    if is_classification:
        cases["conflict"] = X_test[plain & is_even & (np.fmin(abs(za), abs(zb)) > 0.6)]
        cases["weak_evidence"] = X_test[plain & (np.fmax(abs(za), abs(zb)) < 0.2)]
        cases["weak_evidence, in a segment"] = X_test[zc > 1]
    else:
        cases["noise"] = X_test[zc > 1]
    cases = {name: rows[:N_ROWS] for name, rows in cases.items()}
    return X.astype({b: float}).assign(**hidden), y, cases, names, scores


def measure(options, table, is_classification, seed):
    """Yield each model's share of right answers for each kind of case."""
    rng, rows = np.random.default_rng(seed), rows_of(options.data, table, seed)
    X, y, cases, (a, b, c), scores = plant(*rows, is_classification, rng)
    models = Memory(options.cache, verbose=0).cache(fit_models)(None, X, y, seed)
    columns = {"missing": a, "unfamiliar": b, "noise": c}
    for name in MODELS:
        model = FrozenEstimator(pickle.loads(models[name]))
        if not is_classification and name != "network":
            model = clone(model.estimator)
        explainer = CLUEExplainer(model, random_state=seed).fit(X, y)
        line = {"table": table, "classes": is_classification, "model": name}
        seconds = 0
        for case, rows in cases.items():
            e, start = explainer.explain(rows), time.process_time()
            found = e.diagnosis
            seconds += time.process_time() - start
            if case == "a gap in noise":
                line[case] = np.mean(["decoy" in own for own in found["columns"]])
                continue
            is_right = found["cause"] == case.split(",")[0]
            if case in columns:
                is_right &= found["columns"].str[0] == columns[case]
            line[case] = is_right.mean()
            if options.verbose and line[case] < 0.85:
                print(
                    line["table"], name, case, found["cause"].value_counts().to_dict()
                )
            if case == "conflict":
                is_for = (scores(rows)[0] > 0) == (e.prediction_before == 1)
                sides = zip(np.where(is_for, a, b), np.where(is_for, b, a), strict=True)
                line["both sides"] = np.mean(
                    [
                        pro in own.supporting and con in own.opposing
                        for (pro, con), own in zip(
                            sides, found.itertuples(), strict=True
                        )
                    ]
                )
        yield line | {"ms per row": 1000 * seconds / sum(map(len, cases.values()))}


def main():
    """Print every cell, and each model's mean and worst."""
    options = parse_options(
        __doc__.splitlines()[0],
        list(TABLES),
        seeds=[0],
        verbose={"action": "store_true", "help": "show the wrong causes"},
    )
    warnings.simplefilter("ignore")
    for name in options.sets:
        tables = TABLES[name][: 1 if options.quick else None]
        lines = [
            line
            for case in product(tables, [True, False], options.seeds)
            for line in measure(options, *case)
        ]
        cells = pd.DataFrame(lines).groupby(["model", "classes", "table"]).mean()
        print(cells.round(2).to_string(na_rep=""), "\n")
        print(cells.groupby("model").agg(["mean", "min"]).T.round(2).to_string())
