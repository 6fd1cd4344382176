"""What holds for every explanation, on generated tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from .helpers import (
    KINDS,
    quick_classifier,
    quick_dense,
    quick_explainer,
    quick_regressor,
    quick_sensitivity,
    quick_ufido,
)

N_ROWS = 24
COLUMNS = {
    "real": lambda rng: rng.normal(size=N_ROWS) * 10.0 ** rng.integers(-6, 7),
    "narrow": lambda rng: rng.normal(50, 1, N_ROWS).astype("float32"),
    "whole": lambda rng: pd.array(rng.integers(-3, 40, N_ROWS), dtype="Int64"),
    "tail": lambda rng: (
        np.round(rng.lognormal(0, 3, N_ROWS)) * (rng.random(N_ROWS) < 0.4)
    ),
    "text": lambda rng: rng.choice(["a", "b", "ç"], N_ROWS),
    "flag": lambda rng: pd.array(rng.random(N_ROWS) < 0.5, dtype="boolean"),
    "constant": lambda rng: np.full(N_ROWS, 0.1),
}


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=5))
    X = pd.DataFrame({f"{kind}{j}": COLUMNS[kind](rng) for j, kind in enumerate(kinds)})
    X = X.mask(rng.random(X.shape) < draw(st.sampled_from([0.2, 0])))
    first = X.iloc[:, 0].rank(pct=True).fillna(0.5).to_numpy(float)
    y = first + rng.normal(0, first)
    network, y = draw(
        st.sampled_from([(quick_regressor, y), (quick_classifier, y > np.median(y))])
    )
    return (
        X,
        y,
        network(n_steps=20),
        draw(st.sampled_from([pd.DataFrame, pl.from_pandas])),
    )


def unconfirmed(*args, **params):
    return quick_explainer(*args, confirm=False, **params)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make", [quick_explainer, unconfirmed, quick_dense, quick_ufido, quick_sensitivity]
)
def test_the_three_invariants(make):
    moved = []

    @settings(max_examples=12)
    @given(problems(), st.sampled_from(KINDS))
    def check(problem, kind):
        moved.append(check_invariants(make, problem, kind))

    check()
    # They all hold of a search that changes nothing. So few rows confirm little.
    assert np.mean(moved) > (0 if make is quick_explainer else 0.4)


def check_invariants(make, problem, kind):
    X, y, network, frame = problem
    explainer = make(network, n_steps=10, uncertainty=kind, min_drop=0).fit(frame(X), y)
    e = explainer.explain(frame(X))

    own = explainer.estimator_.predict_uncertainty(e.counterfactuals)
    assert_allclose(getattr(e.uncertainty_after, kind), getattr(own, kind), 1e-9, 1e-14)

    assert_allclose(
        explainer.transform(frame(X.iloc[[5, 2]])), e.delta[[5, 2]], 1e-6, 1e-9
    )

    new = e.counterfactuals if frame is pd.DataFrame else e.counterfactuals.to_pandas()
    assert_array_equal(new.isna(), X.isna())
    assert not e.changed[X.isna()].any()
    assert not e.changed[:, X.columns.str.startswith("constant")].any()
    return e.changed.any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_sparse", "confirm"), [(True, True), (True, False), (False, False)]
)
def test_constraints(is_sparse, confirm):
    moved = []

    @settings(max_examples=12)
    @given(problems(), st.integers(1, 2), st.sampled_from([-1, 1]))
    def check(problem, max_changes, sign):
        moved.append(check_constraints(problem, max_changes, sign, is_sparse, confirm))

    check()
    assert np.mean(moved) > (0 if confirm else 0.4)


def check_constraints(problem, max_changes, sign, is_sparse, confirm):
    X, y, network, _ = problem
    numbers = [name for name in X.select_dtypes("number") if X[name].notna().any()]
    bounds = {name: tuple(X[name].quantile([0.3, 0.8])) for name in numbers[:2]}
    explainer = quick_dense(
        network,
        n_steps=10,
        lambda_0=0,
        min_drop=0,
        confirm=confirm,
        bounds=bounds,
        direction=dict.fromkeys(numbers[1:], sign),
        immutable=list(X)[3:4],
        **{"method": "sparse", "max_changes": max_changes} if is_sparse else {},
    )
    e = explainer.fit(X, y).explain(X)
    assert not e.changed[:, 3:4].any()
    assert not is_sparse or e.changed.sum(axis=1).max() <= max_changes
    for change in e.to_frame(shares=False).itertuples():
        if change.feature in bounds:
            assert (
                bounds[change.feature][0]
                <= change.new_value
                <= bounds[change.feature][1]
            )
        if change.feature in numbers[1:]:
            assert sign * (change.new_value - change.value) > 0
    return e.changed.any()
