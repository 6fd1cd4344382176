"""Count the counterfactuals that could not exist, by rules that are stated here."""

import numpy as np
import pandas as pd
from data import split
from joblib import Memory
from options import parse_options
from worlds import fit_generator, fit_network

from skclue import CLUEExplainer

MAX_ROWS = 500


def within(figure, rows, X, share):
    """Mark the rows whose figure is within the range of that share of ``X``."""
    low, high = (
        figure(X)
        .replace([np.inf, -np.inf], np.nan)
        .quantile([(1 - share) / 2, (1 + share) / 2])
    )
    return figure(rows).between(low, high) | figure(rows).isna()


def telco(rows, X):
    """Require a bill that suits the tenure, and services that suit their parents."""
    offline, no_phone = rows["InternetService"] == "No", rows["PhoneService"] == "No"
    extras = rows.loc[:, "OnlineSecurity":"StreamingMovies"] == "No internet service"
    return (
        within(
            lambda t: t["TotalCharges"] / t["tenure"] / t["MonthlyCharges"], rows, X, 1
        )
        & extras.eq(offline, axis=0).all(axis=1)
        & ((rows["MultipleLines"] == "No phone service") == no_phone)
    )


def diamonds(rows, X):
    """Require a depth and a weight that suit the three lengths."""
    depth = within(lambda t: t["depth"] - 200 * t.z / (t.x + t.y), rows, X, 0.995)
    return depth & within(lambda t: t["carat"] / (t.x * t.y * t.z), rows, X, 0.995)


def ames(rows, X):
    """Require areas that are the sums of their parts."""
    totals = {
        "Gr Liv Area": ["1st Flr SF", "2nd Flr SF", "Low Qual Fin SF"],
        "Total Bsmt SF": ["BsmtFin SF 1", "BsmtFin SF 2", "Bsmt Unf SF"],
    }
    errors = [rows[parts].sum(axis=1) - rows[total] for total, parts in totals.items()]
    return pd.concat(errors, axis=1).fillna(0).eq(0).all(axis=1)


def adult(rows, X):
    """Require years that suit the education, married spouses, and gain or loss."""
    years = X.groupby("education", observed=True)["education-num"].first()
    is_married = rows["marital-status"].isin(
        ["Married-civ-spouse", "Married-AF-spouse"]
    )
    return (
        (rows["education"].astype(str).map(years) == rows["education-num"])
        & (is_married | ~rows["relationship"].isin(["Husband", "Wife"]))
        & ((rows["capital-gain"] == 0) | (rows["capital-loss"] == 0))
    )


def lsat(rows, X):
    """Require one 1 in each group of dummies."""
    race, sex = rows.loc[:, "amerind":"white"], rows[["female", "male"]]
    return (race.sum(axis=1) == 1) & (sex.sum(axis=1) == 1)


RULES = {rule.__name__: rule for rule in (telco, diamonds, ames, adult, lsat)}


def measure(data, network, generator, is_possible):
    """Return the figures with ties and, of what is impossible, without them too."""
    X, explainer = data.X_train, CLUEExplainer(network, generator).fit(data.X_train)
    total = explainer.predict_uncertainty(data.X_test).total
    order = np.argsort(-total, kind="stable")[: len(total) // 5]
    rows = data.X_test.iloc[order[:: -(-len(order) // MAX_ROWS)]]

    def impossible(e):
        counted = (e.status == "explained") & is_possible(rows, X)
        return 1 - is_possible(e.counterfactuals, X)[counted].mean()

    e = explainer.explain(rows)
    explained = e[e.status == "explained"]
    return {
        "impossible": impossible(e),
        "rows explained": len(explained) / len(e),
        "drop": 1
        - e.uncertainty_after.total.mean() / e.uncertainty_before.total.mean(),
        "changes": (explained.changed & ~explained.follows).sum(axis=1).mean(),
        "followers": explained.follows.sum(axis=1).mean(),
        "support": explained.support.mean(),
        "impossible, ties=None": impossible(
            explainer.set_params(ties=None).explain(rows)
        ),
    }


def main():
    """Print means over the splits."""
    options = parse_options(__doc__, list(RULES))
    cache, folder = Memory(options.cache, verbose=0).cache, options.data
    for name in options.sets:
        lines = [
            measure(
                split(folder, name, k),
                cache(fit_network)(folder, name, k, k),
                cache(fit_generator)(folder, name, k, k),
                RULES[name],
            )
            for k in options.seeds
        ]
        print(
            f"\n{name}\n{pd.DataFrame(lines).mean().round(3).to_string()}", flush=True
        )


if __name__ == "__main__":
    main()
