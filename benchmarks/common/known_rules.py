"""The rules of six tables, stated apart from the code that finds ties."""

import numpy as np
import pandas as pd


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


def orange_juice(rows, X):
    """Require sale prices that are list prices less discounts, and differences."""
    errors = [
        rows["PriceCH"] - rows["DiscCH"] - rows["SalePriceCH"],
        rows["PriceMM"] - rows["DiscMM"] - rows["SalePriceMM"],
        rows["SalePriceMM"] - rows["SalePriceCH"] - rows["PriceDiff"],
        rows["PriceMM"] - rows["PriceCH"] - rows["ListPriceDiff"],
    ]
    is_seventh = (rows["StoreID"] == 7) == (rows["Store7"] == "Yes")
    return (pd.concat(errors, axis=1).abs() < 0.006).all(axis=1) & is_seventh


RULES = {rule.__name__: rule for rule in (telco, diamonds, ames, adult, lsat)}
RULES["OJ"] = orange_juice
