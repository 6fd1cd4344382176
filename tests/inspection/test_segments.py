import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.frozen import FrozenEstimator

from skclue import UncertaintyRegressor, inspection, plot
from skclue.inspection._segments import p_value

from .formulas import Classifier, Regressor, normals

N = 3000


def model_of(X):
    return Classifier(lambda rows: 3 * np.asarray(rows)[:, 0].astype(float)).fit(X)


def labels(X, flipped=False, seed=0):
    """Draw from the model's own probabilities, and flip 40% in some rows."""
    rng = np.random.default_rng(seed)
    is_yes = rng.random(len(X)) < special.expit(3 * X.iloc[:, 0].to_numpy())
    return np.where(is_yes ^ (flipped & (rng.random(len(X)) < 0.4)), "yes", "no")


def overlap(a, b):
    return np.sum(a & b) / np.sum(a | b)


@pytest.mark.slow
def test_a_calibrated_model_seldom_has_a_segment():
    X = normals(600)
    found = [
        len(inspection.find_segments(model_of(X), X, labels(X, seed=k), alpha=0.2))
        for k in range(40)
    ]
    assert np.count_nonzero(found) <= 8
    empty = inspection.find_segments(model_of(X), X, labels(X), alpha=1e-9)
    assert list(empty) == [
        *["rule", "n_rows", "share", "uncertainty"],
        *["error", "expected_error", "p_value"],
    ]
    assert "No segment" in plot.plot_segments(empty).texts[0].get_text()


def test_planted_segments_are_a_line_each_with_true_figures():
    X = normals(2 * N, "abcde").eval("twin = b + 0.01 * e")
    X["e"] = X["e"].mask(X["d"].abs() < 0.05)
    planted = [((X["b"] > 0.5) & (X["c"] <= -0.5)).to_numpy(), X["e"].isna().to_numpy()]
    y, model = labels(X, planted[0] | planted[1]), model_of(X)
    found = inspection.find_segments(model, X, y)
    assert len(found) == 2
    assert found["rule"][1] == "e.isna()"
    for line, truth in zip(found.itertuples(), planted, strict=True):
        mask = X.eval(line.rule).to_numpy()
        proba = model.predict_proba(X[mask])
        assert overlap(mask, truth) > 0.7
        assert (line.n_rows, line.share) == (mask.sum(), mask.mean())
        assert line.error == np.mean(model.predict(X[mask]) != y[mask])
        assert_allclose(line.expected_error, proba.min(axis=1).mean())
        assert_allclose(line.uncertainty, stats.entropy(proba, axis=1).mean())
        assert line.p_value < 0.05
    bars = plot.plot_segments(found).patches
    assert_allclose([bar.get_width() for bar in bars], found["error"])


def test_the_p_value_bounds_the_exact_one():
    chances = np.random.default_rng(0).uniform(0, 0.5, 40)
    exact = np.ones(1)
    for chance in chances:
        exact = np.convolve(exact, [1 - chance, chance])
    for count in range(41):
        bound = p_value(np.arange(40) < count, chances)
        assert bound >= exact[count:].sum() * (1 - 1e-9)
    assert p_value(np.ones(3), np.full(3, 0.1)) == pytest.approx(1e-3)


GROUP = np.arange(1200) % 8 == 0
CELLS = {
    "text": np.where(GROUP, 'it\'s "a" & @b', "c"),
    "category": pd.Categorical(np.where(GROUP, 7, 2)),
    "interval": pd.cut(GROUP * 1.0, 2),
    "truth": GROUP,
    "nullable": pd.array(np.where(GROUP, 5, None), "Int64"),
    "single": np.where(GROUP, 0.1, np.linspace(1, 2, 1200)).astype("float32"),
    "two dates": pd.to_datetime(np.where(GROUP, "2023-01-01", "2024-01-01")),
    "infinite": np.where(GROUP, np.inf, np.arange(1200)),
    "tiny": np.where(GROUP, 1e-9, np.linspace(2e-9, 3e-9, 1200)),
    "date": pd.to_datetime("2020-01-01")
    + pd.to_timedelta(~GROUP * np.arange(1200), "D"),
}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(("b", kind) for kind in CELLS),
        *(
            (name, "text")
            for name in ["a b", "class", "inf", "1st", "µg", "a\nb", "a+a"]
        ),
    ],
)
def test_a_rule_is_a_query(name, kind):
    X = normals(1200, "a").assign(**{name: CELLS[kind]})
    (line, *_) = inspection.find_segments(model_of(X), X, labels(X, GROUP)).itertuples()
    assert len(X.query(line.rule)) == line.n_rows
    assert overlap(X.index.isin(X.query(line.rule).index), GROUP) > 0.7


@pytest.mark.parametrize("container", [np.asarray, pl.from_pandas])
def test_other_containers(container):
    X = normals(N, ["x0", "x1"])
    y, rows = labels(X, (X["x1"] > 1.28).to_numpy()), container(X)
    found = inspection.find_segments(model_of(rows), rows, y)
    assert found.equals(inspection.find_segments(model_of(X), X, y))
    assert found["rule"][0].startswith("x1 > 1.")


def regressor(X, noise):
    return UncertaintyRegressor(FrozenEstimator(Regressor(noise=noise).fit(X))).fit(X)


def test_without_targets_they_are_where_the_model_is_unsure():
    X = normals(N)
    model = regressor(X, lambda t: 1 + 2 * ((t.b > 0) & (t.c > 0.85)))
    found = inspection.find_segments(model, X)
    assert list(found) == ["rule", "n_rows", "share", "uncertainty"]
    assert overlap(X.eval(found["rule"][0]), X.eval("b > 0 and c > 0.85")) > 0.85
    assert inspection.find_segments(regressor(X, lambda t: 0 * t.a + 1), X).empty


def test_a_regressor_errs_outside_its_interval_and_groups_are_listed():
    X = normals(N).assign(kind=np.resize(["p", "q", "r", None], N))
    y = np.random.default_rng(1).normal(0, np.where(X["kind"] == "q", 2, 1))
    model = regressor(X, lambda t: 0 * t.a + 1)
    (line,) = inspection.find_segments(model, X, y).itertuples()
    assert line.rule == "kind == 'q'"
    assert line.error == np.mean(abs(y[1::4]) > stats.norm.ppf(0.95))
    assert line.expected_error == pytest.approx(0.1)

    groups = inspection.find_segments(model, X, y, by=["kind", "b"])
    assert groups["rule"][0] == "kind == 'q'"
    assert "kind.isna()" in groups["rule"].tolist()
    assert_allclose(groups["share"], np.full(8, 0.25), atol=0.01)
    assert groups["error"].is_monotonic_decreasing
    assert [len(X.query(rule)) for rule in groups["rule"]] == groups["n_rows"].tolist()
    assert len(inspection.find_segments(model, X, by="kind")) == 4
    apart = inspection.find_segments(model, X, y, by=X[["kind", "b"]][::-1])
    assert (
        apart.sort_values("rule")["error"].tolist()
        == groups.sort_values("rule")["error"].tolist()
    )


def test_bad_arguments():
    X = normals(300).assign(name=np.arange(300).astype(str))
    for arguments, message in [
        ({"by": "nope"}, "by lists 'nope'"),
        ({"by": "name"}, "300 groups"),
        ({"alpha": 1}, "alpha must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            inspection.find_segments(model_of(X), X, **arguments)
    assert inspection.find_segments(model_of(X), X[:1], ["no"]).empty
