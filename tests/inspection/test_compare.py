import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression

from skclue._table import CategoricalColumn, quietly
from skclue.inspection import compare
from skclue.inspection._compare import (
    _LEAST_RIDGE,
    Cells,
    find_drift,
    find_misfits,
    misfits,
)

from ..helpers import customers, quick_explainer
from .formulas import Regressor, explainer_of, normals

OLD, NEW = (customers(300, seed)[0] for seed in (1, 2))
EVERY_FIFTH = NEW.index % 5 == 0


@pytest.mark.parametrize(
    ("name", "cells", "words"),
    [
        ("income", NEW["income"] / 1000, "above"),
        ("age", NEW["age"].mask(EVERY_FIFTH), "missing: 0% → 20%"),
        ("debt", np.nan, "missing: 0% → 100%"),
        ("plan", NEW["plan"].mask(EVERY_FIFTH, "Max"), "'Max': 0% → 20%"),
        ("debt", NEW["debt"].to_numpy()[::-1], "no longer fits"),
    ],
)
def test_the_corrupted_column_alone_is_flagged(sparse, name, cells, words):
    found = compare(sparse, OLD, new := NEW.assign(**{name: cells}))
    assert found.index[0] == name
    assert found["flagged"].tolist() == [True, False, False, False, False]
    assert words in found.attrs["findings"][name]
    assert_allclose(found["missing_new"], new.isna().mean()[found.index])
    with quietly():
        before, after = (sparse.predict_uncertainty(X).total.mean() for X in (OLD, new))
    assert found["contribution"].sum() == pytest.approx(after - before)


@pytest.mark.parametrize("new", [NEW, OLD, NEW[:1]])
def test_nothing_is_flagged_where_nothing_changed(sparse, new):
    found = compare(sparse, OLD, new)
    assert " ".join(found) == "flagged shift missing_old missing_new contribution"
    assert not found["flagged"].any()


def test_contributions_to_a_linear_noise():
    model = Regressor(noise=lambda X: 20 + 2 * X.a - X.b)
    old, new = normals(200), normals(200, seed=1) + np.array([1, 3, 5])
    found = compare(explainer_of(model, old), old, new)["contribution"].sort_index()
    assert_allclose(found, (new.mean() - old.mean()) * [2, -1, 0], atol=1e-9)


def test_a_model_that_refuses_the_new_rows_still_gets_its_drift():
    X = normals(200)
    explainer = quick_explainer(LogisticRegression()).fit(X, X.a > 0)
    with pytest.warns(UserWarning, match="contributions are NaN"):
        found = compare(explainer, X, X.assign(b=np.nan))
    assert found.query("flagged").index.tolist() == ["b"]
    assert found["contribution"].isna().all()


def test_a_level_gets_fishers_p_value():
    def cells(n_first, n_second):
        values = np.repeat([0.0, 1.0], [n_first, n_second])
        return Cells(values, values, np.isnan(values))

    found = find_drift(CategoricalColumn("c", ["x", "y"]), cells(30, 10), cells(20, 60))
    exact = stats.fisher_exact([[30, 10], [20, 60]], alternative="greater").pvalue
    # Two sides of three events: a gap, and each level.
    assert np.exp(found.log_p) == pytest.approx(6 * exact)
    assert found.shift == pytest.approx(0.5)


def test_a_new_rows_misfit_is_a_ratio_of_normal_densities():
    features = normals(60).to_numpy() @ np.triu(np.ones((3, 3)))
    old, new = features[:50], features[50:]
    covariance = old.T @ old / 50 + (_LEAST_RIDGE + 3 / 50) * np.eye(3)

    def log_p(part):
        return stats.multivariate_normal(cov=covariance[part, part]).logpdf(
            new[:, part]
        )

    found = misfits([features[:, :1], features[:, 1:]], 50)
    assert_allclose(
        found[50:, 0], log_p(slice(1)) + log_p(slice(1, 3)) - log_p(slice(3))
    )


def test_false_misfits_are_no_commoner_than_their_level():
    n_alarms, kinds = 0, np.zeros(6, dtype=bool)
    for seed in range(100):
        values = normals(600, "abcdef", seed).to_numpy().cumsum(axis=1)
        found = find_misfits(*np.split(values, 2), kinds, ~kinds, np.log(0.05 / 6))
        n_alarms += any(finding.log_p < np.log(0.05 / 6) for _, finding in found)
    assert n_alarms <= stats.binom.ppf(0.95, 100, 0.05)


def test_tables_must_have_the_training_columns(sparse):
    with pytest.raises(ValueError, match="debt"):
        compare(sparse, OLD, pd.DataFrame(NEW).drop(columns="debt"))


def test_two_unseen_levels_that_swap_their_shares_are_flagged(sparse):
    old, new = (
        rows.assign(
            plan=rows["plan"].mask(rows.index < 120, b).mask(rows.index < 100, a)
        )
        for rows, a, b in [(OLD, "Max", "Mini"), (NEW, "Mini", "Max")]
    )
    assert compare(sparse, old, new).query("flagged").index.tolist() == ["plan"]


def test_in_large_tables_unchanged_columns_shift_least():
    old, new = (normals(60_000, "abcdefgh", seed) for seed in (1, 2))
    model = Regressor(noise=lambda X: 1 + X.a**2).fit(old)
    shifts = compare(model, old, new.assign(c=new.c + 0.045))["shift"]
    assert shifts.index[0] == shifts.idxmax() == "c"
    assert shifts.drop("c").max() < 0.01
