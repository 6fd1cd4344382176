"""A judge of rows that knows no rules: LightGBM predicts each column from the others.

It looks only at columns that it predicts well, on real rows that it was not fitted on.
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor

MIN_EXPLAINED, QUANTILE = 0.9, 0.998
#: A number is strange if it misses by this many times that quantile of real misses,
#: and a level if it is this many times less likely.
NUMBER_FACTOR, LEVEL_FACTOR = 1.5, 10
#: Nor is a level strange unless its probability is below this.
MAX_PROBABILITY = 0.02
MAX_LEVELS = 40
SETTINGS = {"n_jobs": 1, "verbose": -1, "random_state": 0}


class Judge:
    """Fitted on ``X``, with its limits set on the rows ``held_out``."""

    def __init__(self, X, held_out):
        self.models, self.limits = {}, {}
        for name in X.columns[X.nunique() > 1]:
            known, real = X.dropna(subset=name), held_out.dropna(subset=name)
            y, rest = known[name], known.drop(columns=name)
            is_label = y.dtype == "category" or y.nunique() == 2
            if len(real) < 100 or (is_label and y.nunique() > MAX_LEVELS):
                continue
            if is_label:
                model = LGBMClassifier(n_estimators=50, reg_lambda=1, **SETTINGS)
                self.models[name] = model.fit(rest, y.to_numpy())
                misses = self.misses(name, real)
                shares = (
                    y.value_counts(normalize=True).reindex(real[name]).clip(lower=1e-6)
                )
                unexplained = misses.mean() / -np.log(shares).mean()
                limit = misses.quantile(QUANTILE) + np.log(LEVEL_FACTOR)
                limit = max(limit, -np.log(MAX_PROBABILITY))
            else:
                self.models[name] = LGBMRegressor(**SETTINGS).fit(rest, y)
                misses = self.misses(name, real)
                unexplained = np.mean(misses**2) / max(real[name].var(), 1e-12)
                limit = NUMBER_FACTOR * misses.quantile(QUANTILE)
            if unexplained <= 1 - MIN_EXPLAINED:
                self.limits[name] = limit

    def misses(self, name, rows):
        """Return a number's absolute errors, or a level's log losses."""
        model, rest, own = self.models[name], rows.drop(columns=name), rows[name]
        if isinstance(model, LGBMRegressor):
            return (own - model.predict(rest)).abs()
        is_own = own.to_numpy()[:, None] == model.classes_
        proba = (model.predict_proba(rest) * is_own).sum(axis=1).clip(1e-6)
        return pd.Series(-np.log(proba), rows.index).where(own.notna())

    def strange_cells(self, rows):
        """Return a mask, with a column for each of those that are judged."""
        cells = {n: self.misses(n, rows) > limit for n, limit in self.limits.items()}
        return pd.DataFrame(cells, rows.index)
