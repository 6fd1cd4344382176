"""Judge the reasons by planted truths, and time the search.

With ``--commit``, that commit's code explains the same fitted models too.
"""

import pickle
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.sparse.csgraph import connected_components
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.common.known_rules import RULES
from benchmarks.common.options import parse_options
from benchmarks.common.release import run_at_release
from benchmarks.common.strangeness import Judge
from benchmarks.explanations._planted import plant
from skclue.datasets import make_uncertain_classification

#: Each case is a table and the family of its truth.
CASES = {
    "report": [
        *product(["telco", "credit", "OJ", "hpc_data"], ["trees"]),
        *product(["california", "weather"], ["trees"]),
        *product(["adult", "diamonds", "HMDA"], ["smooth"]),
        *product(["lending_club", "hotel_rates"], ["interactions"]),
        *product(["california", "insurance", "CPS1988"], ["flat"]),
        *product(["diamonds", "Computers"], ["gap"]),
    ],
    "tuning": [
        *product(["bank", "mlc_churn", "credit_data", "storms"], ["trees"]),
        *product(["SaratogaHouses", "nycflights"], ["trees"]),
        *product(["attrition", "wine_white", "flchain"], ["smooth"]),
        *product(["k401ksubs", "Schooling", "cells"], ["interactions"]),
        *product(["storms", "concrete", "wine_red"], ["flat"]),
        *product(["wine_white", "SaratogaHouses"], ["gap"]),
    ],
}
PROGRAM = Path(__file__).with_name("_reasons_worker.py").read_text()
#: The truth offers a change if one cell can lower it by this share.
LEAST_OFFERED = 0.2
QUANTILES = np.linspace(0.05, 0.95, 10)


def run(commit, job, *jobs):
    """Call one of the worker's functions with each list of arguments."""
    return pickle.loads(run_at_release(commit, PROGRAM, job, *jobs))


def fit_models(commit, X, y, seed):
    """Return the pickles of four models, at their defaults."""
    is_classification = y.dtype.kind == "i"
    trees, forest, linear = (
        (LGBMClassifier, RandomForestClassifier, LogisticRegression)
        if is_classification
        else (LGBMRegressor, RandomForestRegressor, Ridge)
    )

    def prepared(model):
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        columns = make_column_transformer(
            (encoder, make_column_selector(dtype_include="category")),
            remainder=make_pipeline(SimpleImputer(), StandardScaler()),
        )
        return make_pipeline(columns, model)

    models = {
        "LightGBM": trees(n_jobs=1, verbose=-1),
        "forest": prepared(forest(random_state=seed)),
        "linear": prepared(linear(max_iter=1000)),
    }
    (network,) = run(commit, "fit_network", (X, y, is_classification, seed))
    pickles = {name: pickle.dumps(model.fit(X, y)) for name, model in models.items()}
    return pickles | {"network": network}


def offers_a_change(case, rows):
    """Mark the rows whose true uncertainty one cell can lower."""
    least = case.truth(rows)
    for name, cells in case.X.items():
        is_label = cells.dtype == "category"
        for value in cells.dropna().unique() if is_label else cells.quantile(QUANTILES):
            new = pd.Series(value, rows.index, cells.dtype if is_label else float)
            moved = rows.assign(**{name: new.where(rows[name].notna())})
            least = np.minimum(least, case.truth(moved))
    return least < (1 - LEAST_OFFERED) * case.truth(rows)


def helps(case, answer):
    """Tell of each named change whether undoing it raises the true uncertainty.

    The followers that ties connect to it are undone with it.
    """
    rows, found = answer["rows"], answer["found"]
    links = np.array([rows.columns.isin(tie) for tie in answer["ties"]], float)
    links = links.reshape(-1, rows.shape[1])
    _, groups = connected_components(links.T @ links)
    after, verdicts = case.truth(found), []
    for j in np.flatnonzero(answer["named"].any(axis=0)):
        undone = answer["follows"] & (groups == groups[j])
        undone[:, j] = True
        rises = case.truth(found.mask(undone, rows)) > after * (1 + 1e-9)
        verdicts += rises[answer["named"][:, j]].tolist()
    return verdicts


def figures(table, family, case, judge, answer):
    """Judge one side's answers for one model."""
    rows, found, named = answer["rows"], answer["found"], answer["named"]
    is_explained, is_decoy = named.any(axis=1), rows.columns.str.startswith("decoy")
    strange = judge.strange_cells(found) & ~judge.strange_cells(rows)
    line = {
        "decoy": named[:, is_decoy].any(axis=1).mean(),
        "strange": strange.any(axis=1).mean(),
    }
    if rule := RULES.get(table):
        line["broken ties"] = np.mean(rule(rows, case.X) & ~rule(found, case.X))
    if family == "flat":
        return line | {"explained if flat": is_explained.mean()}
    return line | {
        "helps": pd.Series(helps(case, answer), dtype=float).mean(),
        "explained": pd.Series(is_explained[offers_a_change(case, rows)]).mean(),
        "true drop": 1 - case.truth(found).sum() / case.truth(rows).sum(),
        "changes": named.sum() / max(is_explained.sum(), 1),
    }


def measure(options, table, family, seed):
    """Return a line of figures for each model and each side."""
    warnings.simplefilter("ignore")
    case = plant(options.data, table, family, seed)
    cached = Memory(options.cache, verbose=0).cache(fit_models)
    models = cached(options.commit, case.X, case.y, seed)
    # A gap's test rows are all strange, so the judge is held to real rows instead.
    real = plant(options.data, table, "flat", seed) if family == "gap" else case
    judge, lines = Judge(real.X, real.X_test), []
    jobs = [(*named, *case[:4], seed) for named in models.items()]
    for commit in dict.fromkeys([options.commit, None]):
        for model, answer in zip(models, run(commit, "explain", *jobs), strict=True):
            key = {"side": commit or "now", "table": table}
            key |= {"truth": family, "model": model}
            key |= answer["times"] | {"same alone": answer["same alone"]}
            lines.append(key | figures(table, family, case, judge, answer))
    return lines


def summarise(lines):
    """Print every cell, and then the mean and the worst of each figure."""
    cells = pd.DataFrame(lines).groupby(["side", "table", "truth", "model"]).mean()
    print(cells.round(3).to_string(na_rep=""), "\n")
    times = ["one row", "1,000 rows", "fit"]
    figures = cells.drop(columns=times)
    is_better_high = figures.columns.isin(
        ["helps", "explained", "true drop", "same alone"]
    )
    is_gap = cells.index.get_level_values("truth") == "gap"
    for (side, gaps), frame in figures.groupby(["side", is_gap]):
        worst = frame.min().where(is_better_high, frame.max())
        table = pd.DataFrame({"mean": frame.mean(), "worst": worst}).dropna()
        print(f"{side}, {'gaps' if gaps else 'total uncertainty'}\n{table.round(3)}\n")
    seconds = cells[~is_gap][times].groupby(["side", "model"]).agg(["median", "max"])
    print(f"Seconds\n{seconds.round(3).to_string()}\n")


def scaling():
    """Print what ten times the columns, and the rows, multiply time and memory by."""
    sizes = {"base": (2000, 30), "columns": (2000, 300), "rows": (20_000, 30)}
    jobs = []
    for n_rows, n_columns in sizes.values():
        X, y, _ = make_uncertain_classification(n_rows, n_columns, random_state=0)
        model = LGBMClassifier(n_jobs=1, verbose=-1).fit(X, y)
        jobs.append((model, X, y, X[: n_rows // 4]))
    costs = pd.DataFrame(run(None, "cost", *jobs), sizes)
    print((costs[1:] / costs.loc["base"]).round(1).to_string())


def main():
    """Print the figures of each set of cases."""
    options = parse_options(
        __doc__.splitlines()[0],
        [*CASES, "scaling"],
        seeds=[0],
        commit={"help": "what to compare with"},
        jobs={"type": int, "default": 1, "help": "how many cases to run at once"},
    )
    for name in filter(CASES.__contains__, options.sets):
        cases = CASES[name][: 1 if options.quick else None]
        parts = Parallel(options.jobs)(
            delayed(measure)(options, *case, seed)
            for case, seed in product(cases, options.seeds)
        )
        summarise([line for part in parts for line in part])
    if "scaling" in options.sets:
        scaling()
