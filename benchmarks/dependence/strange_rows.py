"""Measure whether counterfactuals could exist, and what keeping them so costs."""

import numpy as np
import pandas as pd

from benchmarks.common.boosters import booster_for
from benchmarks.common.data import split
from benchmarks.common.greedy import copy_greedily, encode
from benchmarks.common.known_rules import RULES
from benchmarks.common.options import parse_options
from benchmarks.common.strangeness import Judge
from benchmarks.common.timing import seconds
from skclue import CLUEExplainer
from skclue._table import Schema, as_table, find_ties, quietly
from skclue._table._ties._dependence_search import find_dependences

#: Settings were chosen on another split of the first four, and the other ten were run
#: only afterwards.
TABLES = ["lending_club", "weather", "hotel_rates", "loans_full_schema", "storms"]
TABLES += ["attrition", "OJ", "email", "SaratogaHouses", "k401ksubs", "nycflights"]
TABLES += ["check_times", "Schooling", "flchain"]
RACES = ["credit", "telco", "adult"]
MAX_ROWS, MAX_EXPLAINED, MAX_RACED = 8000, 300, 100
CHANCE_ROWS, TIMED_SHAPES = (200, 5000), ((10_000, 50), (10_000, 500))
#: The prices of distance: three of the search's, and those that trace greedy's curve.
LAMBDAS, GREEDY_LAMBDAS = ("auto", 0.6, 1.5), (0.05, 0.6, 1.2, 2.5, 5)


def fit_explainers(X, y, k):
    """Return an explainer of LightGBM, and one of the network."""
    models = {"LightGBM": booster_for(y), "network": None}
    return {n: CLUEExplainer(m, random_state=k).fit(X, y) for n, m in models.items()}


def drop(e):
    """Return the share of the model's own uncertainty that an explanation removes."""
    return 1 - e.uncertainty_after.total.mean() / e.uncertainty_before.total.mean()


def describe(e):
    """Return what is reported for any explanation."""
    explained = e[e.status == "explained"]
    return {
        "explained": len(explained) / len(e),
        "drop": drop(e),
        "changes": (explained.changed & ~explained.follows).sum(axis=1).mean(),
        "followers": explained.follows.sum(axis=1).mean(),
    }


def strange(data, name, k):
    """Count the rows with a newly strange cell."""
    X, X_test, y, _ = data
    judge = Judge(X, X_test)
    for model, explainer in fit_explainers(X, y, k).items():
        e = explainer.explain(X_test[: 5 * MAX_EXPLAINED], top=0.2)
        before, after = map(judge.strange_cells, (e.original, e.counterfactuals))
        is_strange = (after & ~before).any(axis=1)[e.status == "explained"]
        yield model, {"strange": is_strange.mean(), **describe(e)}


def impossible(data, name, k):
    """Count the counterfactuals that break a known rule, of rows that kept them."""
    X, X_test, y, _ = data
    for model, explainer in fit_explainers(X, y, k).items():
        e = explainer.explain(X_test[:5000], top=0.2)
        counted = (e.status == "explained") & RULES[name](e.original, X)
        is_kept = RULES[name](e.counterfactuals, X)[counted]
        yield model, {"impossible": 1 - is_kept.mean(), **describe(e)}


def race(data, name, k):
    """Return the other model's drop, over greedy's best at the same distance."""
    X, X_test, y, _ = data
    explainers = fit_explainers(X, y, k)
    pairs = zip(explainers.items(), reversed(explainers.values()), strict=True)
    for (model, explainer), judge in pairs:
        rows = explainer.explain(X_test[: 5 * MAX_RACED], top=0.2).original

        def total(table, of=explainer):
            return of.predict_uncertainty(table).total

        def point(found, rows=rows, judge=judge):
            distance = np.abs(encode(found, X) - encode(rows, X)).sum(axis=1).mean()
            return distance, 1 - total(found, judge).sum() / total(rows, judge).sum()

        curves = [
            sorted(
                point(copy_greedily(total, X[:MAX_ROWS], rows, share, price))
                for price in GREEDY_LAMBDAS
            )
            for share in (0.2, 0.5)
        ]
        for price in LAMBDAS:
            e = explainer.set_params(lambda_0=price).explain(rows)
            distance, ours = point(e.counterfactuals)
            theirs = max(
                np.interp(distance, *np.transpose([(0, 0), *c])) for c in curves
            )
            yield (
                f"{model}, {price}",
                {"distance": distance, "drop": ours, "over greedy's": ours / theirs},
            )


def read(X):
    """Return a table's schema and values."""
    with quietly():
        schema = Schema.infer(table := as_table(X))
    return schema, schema.read(table)


def ties_in(X):
    """Return the ties that an explainer would find, without fitting any model."""
    return find_ties(*read(X))


def dependences_in(X):
    """Return the dependences alone."""
    return list(find_dependences(*read(X), np.eye(X.shape[1], dtype=bool)))


def random_table(n_rows, n_columns, correlation, seed):
    """Return numbers, amounts, counts, flags and labels with one common factor."""
    rng = np.random.default_rng(seed)
    common, own = rng.normal(size=(n_rows, 1)), rng.normal(size=(n_rows, n_columns))
    scores = correlation**0.5 * common + (1 - correlation) ** 0.5 * own
    kinds = [
        lambda z: 10 * z + rng.uniform(0, 50),
        lambda z: np.exp(z + rng.uniform(0, 3)).round(2),
        lambda z: rng.poisson(np.exp(1 + z / 2)),
        lambda z: z > 0,
        lambda z: np.array(list("abc"))[np.digitize(z, [-0.6, 0.6])],
    ]
    return pd.DataFrame({f"c{j}": kinds[j % 5](z) for j, z in enumerate(scores.T)})


def artificial():
    """Print the ties that are found by chance, and the time that finding all takes."""
    for n_rows in CHANCE_ROWS:
        n = sum(bool(ties_in(random_table(n_rows, 20, 0, k))) for k in range(100, 120))
        print(f"Independent columns, {n_rows} rows: a tie in {n} of 20 tables")
    for correlation in (0, 0.5, 0.9):
        tables = [random_table(*shape, correlation, 0) for shape in TIMED_SHAPES]
        for search in (dependences_in, ties_in):
            few, many = (seconds(search, X) for X in tables)
            print(
                f"{search.__name__}, correlation {correlation}: {few:.1f} s for "
                f"{TIMED_SHAPES[0]}, and {many / few:.1f} times that for "
                f"{TIMED_SHAPES[1]}"
            )


def main():
    """Print a table of means over the splits for each part."""
    parts = {
        "strange": (strange, TABLES),
        "impossible": (impossible, RULES),
        "race": (race, RACES),
    }
    names = [*parts, "artificial"]
    choice = {"nargs": "+", "choices": names, "default": names}
    sets = sorted({*TABLES, *RULES, *RACES})
    options = parse_options(__doc__, sets, seeds=[0], parts=choice)
    for part in options.parts:
        if part == "artificial":
            artificial()
            continue
        measure, tables = parts[part]
        lines = [
            {"table": name, "model": model, **figures}
            for name in tables
            if name in options.sets
            for k in options.seeds
            for model, figures in measure(split(options.data, name, k), name, k)
        ]
        means = pd.DataFrame(lines).groupby(["table", "model"], sort=False).mean()
        print(means.round(3).to_string(), end="\n\n", flush=True)
