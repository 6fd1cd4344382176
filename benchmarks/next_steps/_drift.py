"""`compare`, against a test of each column on its own."""

from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor

from skclue.inspection import compare

TABLES = ["telco", "adult", "credit", "california"]
N_ROWS, N_TRIALS = 1000, 10


def new_category(column, rng):
    """Give a tenth of the rows a level that training never saw."""
    return column.cat.add_categories("new").mask(rng.random(len(column)) < 0.1, "new")


WAYS = {
    "units": lambda column, rng: column * rng.choice([0.01, 1 / 2.2, 1.61, 100]),
    "missing": lambda column, rng: column.mask(rng.random(len(column)) < 0.3),
    "category": new_category,
    "shuffled": lambda column, rng: column.iloc[rng.permutation(len(column))].array,
}


def related_columns(X):
    """Return the columns of which boosted trees explain a tenth, given the others."""
    related = []
    for name, column in X.items():
        is_number = pd.api.types.is_numeric_dtype(column)
        y = column.rank().fillna(0) if is_number else column == column.mode()[0]
        rest, trees = X.drop(columns=name), HistGradientBoostingRegressor(max_iter=30)
        if trees.fit(rest[::2], y[::2]).score(rest[1::2], y[1::2]) > 0.1:
            related.append(name)
    return related


def one_by_one(old, new):
    """Return the p-values of Kolmogorov-Smirnov and chi-squared tests, sorted."""
    found, sides = {}, np.repeat([0, 1], [len(old), len(new)])
    for name, column in old.items():
        if pd.api.types.is_numeric_dtype(column):
            found[name] = stats.ks_2samp(column.fillna(-1e9), new[name].fillna(-1e9))
        else:
            cells = [str(cell) for cell in (*column, *new[name])]
            found[name] = stats.chi2_contingency(pd.crosstab(np.array(cells), sides))
    return pd.Series({name: test.pvalue for name, test in found.items()}).sort_values()


def _trials(explainer, X, rng):
    labels = X.select_dtypes("category").columns
    numbers = [name for name in X.columns.difference(labels) if X[name].nunique() > 2]
    # Nobody can see that a column which is unrelated to the rest has been shuffled.
    victims = {"units": numbers, "missing": X.columns, "category": labels}
    victims |= {"shuffled": related_columns(X[:5000])}
    for _ in range(N_TRIALS):
        rows = X.sample(2 * N_ROWS, random_state=rng)
        old, new = rows[:N_ROWS], rows[N_ROWS:]
        ours, theirs = compare(explainer, old, new), one_by_one(old, new)
        yield (
            "clean: any flagged",
            ours["flagged"].any(),
            theirs.min() < 0.05 / len(theirs),
        )
        for way, corrupt in WAYS.items():
            if len(victims[way]):
                name = rng.choice(victims[way])
                bad = new.assign(**{name: corrupt(new[name], rng)})
                ours, theirs = compare(explainer, old, bad), one_by_one(old, bad)
                yield f"{way}: first", ours.index[0] == name, theirs.index[0] == name


def corruptions(fit, options):
    """Yield how often the corrupted column is first, and how often alarms are false."""
    for name, seed in product(TABLES, options.seeds):
        explainer, data = fit(name, seed, seed)
        X, rng = pd.concat([data.X_train, data.X_test]), np.random.default_rng(seed)
        # The contributions take most of the time, and have no say in the ranking.
        with mock.patch("skclue.inspection._compare._contributions", return_value=0):
            for trial, ours, theirs in _trials(explainer, X, rng):
                figures = {"ours": float(ours), "one by one": float(theirs)}
                yield f"{trial}, {name}", figures
                yield f"{trial}, all", figures
