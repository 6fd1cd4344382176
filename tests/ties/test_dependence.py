import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from pandas.testing import assert_frame_equal
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from skclue import VAEACImputer, VAEImputer, inspection

from ..helpers import quick_explainer, with_params
from .test_finding import N, found, learn, sentences

GRADES = np.array(list("QBZAKM"))
#: None is a sum, a product or a rule between two labels.
FORMS = {
    "maximum": lambda t: np.maximum(t.a, t.b),
    "product around zero": lambda t: (t.a - 0.5) * (t.b - 0.5),
    "wave": lambda t: np.sin(9 * t.a) + t.b,
    "switch": lambda t: t.a.where(t.kind == "x", -t.a),
    "label of a number": lambda t: GRADES[(5.999 * t.a).astype(int)],
    "logic": lambda t: ((t.kind == "x") | (t.a > 0.7)) & (t.b > 0.3),
    "gap": lambda t: t.c.mask(t.a + t.b > 1.2) + np.sin(np.arange(len(t))),
}
INPUTS = {"switch": "a kind", "label of a number": "a", "logic": "a b kind"}


def table(n_rows=N, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n_rows, 4)).round(3), columns=list("abce"))
    return X.assign(kind=rng.choice(["x", "y"], n_rows))


@pytest.mark.parametrize("form", FORMS)
def test_any_form_is_found_with_just_its_inputs(form):
    X = table().assign(d=FORMS[form])
    columns = frozenset(["d", *INPUTS.get(form, "a b").split()])
    assert ("dependence", columns) in found(X)
    assert not any("e" in names for _, names in found(X))


def test_the_sentence_names_the_column_and_its_inputs():
    X = table().assign(d=FORMS["gap"])
    assert sentences(X)[0].startswith("whether d is missing is nearly fixed by ")
    assert "d is nearly fixed by a and b." in [
        s.replace("b and a", "a and b") for s in sentences(X.assign(d=FORMS["wave"]))
    ]


@pytest.mark.parametrize("n_rows", [30, 60, 400])
def test_repeated_rows_are_no_evidence(n_rows):
    X = table(n_rows).assign(d=FORMS["wave"])
    assert sentences(pd.concat([X] * 25)) == sentences(X)
    assert sentences(pd.concat([table(n_rows)] * 25)) == []


def test_small_values_of_a_skewed_column_are_told_apart():
    logs = np.random.default_rng(0).normal(0, 2, N)
    ties = learn({"amount": np.exp(logs), "log": logs})
    old = np.array([[np.exp(-3), -3]])
    draft = ties.draft(
        old, np.add(old, [0, 2]), np.array([[True, False]]), np.zeros(1, int)
    )
    assert not ties.repair(draft).any()
    assert np.log(draft.new[0, 0]) == pytest.approx(-1, abs=0.15)


def loans(n_rows=N, seed=0):
    """A grade confines the rate, and only a joint application has a second income."""
    X, rng = table(n_rows, seed), np.random.default_rng(seed + 1)
    rank = rng.integers(6, size=n_rows)
    X["grade"] = pd.Categorical(GRADES[rank], GRADES)
    X["rate"] = (5 + 3 * rank + rng.uniform(0, 2, n_rows)).round(2)
    X["peak"] = np.maximum(X["a"], X["b"])
    X["joint"] = rng.lognormal(size=n_rows).round(2) + np.where(
        X.kind == "x", 0, np.nan
    )
    risk = X["rate"] / 3 + 4 * X["peak"] + X["joint"].fillna(0) - 8
    return X.astype({"kind": "category"}), rng.logistic(risk) > 0


def misfits(X):
    lowest = 5 + 3 * X["grade"].cat.codes
    rate = (abs(X["rate"] - lowest - 1) - 1).clip(lower=0) / 3
    return pd.DataFrame(
        {"rate": rate, "peak": abs(X["peak"] - X[["a", "b"]].max(axis=1))}
    )


@pytest.fixture(scope="module")
def explainer():
    model = LGBMClassifier(n_estimators=40, n_jobs=1, verbose=-1)
    return quick_explainer(model).fit(*loans())


ROWS = loans(300, seed=5)[0]


def test_followers_keep_it(explainer):
    e = explainer.explain(ROWS, top=60)
    new = e.counterfactuals
    assert np.mean(e.status == "explained") > 0.95
    assert e.follows.any(axis=1).mean() > 0.5
    assert misfits(new).max(axis=None) < 0.1
    assert (new["joint"].isna() == (new["kind"] == "y")).all()
    loose = with_params(explainer, ties=None).explain(ROWS, top=60)
    assert np.mean(misfits(loose.counterfactuals).max(axis=1) > 0.1) > 0.3


@pytest.mark.parametrize(
    ("limits", "holds"),
    [
        ({"immutable": ["grade"]}, lambda old, new: new["grade"] == old["grade"]),
        ({"direction": {"rate": 1}}, lambda old, new: new["rate"] >= old["rate"]),
        (
            {"bounds": {"grade": ["B", "K"]}},
            lambda old, new: (
                new["grade"].isin(["B", "K"]) | (new["grade"] == old["grade"])
            ),
        ),
    ],
)
def test_followers_keep_to_the_constraints(explainer, limits, holds):
    e = with_params(explainer, **limits).explain(ROWS, top=60)
    assert np.mean(e.status == "explained") > 0.9
    assert holds(e.original, e.counterfactuals).all()
    assert misfits(e.counterfactuals).max(axis=None) < 0.1


def test_an_odd_row_is_not_made_odder(explainer):
    odd = ROWS.assign(rate=ROWS["rate"].to_numpy()[::-1])
    e = explainer.explain(odd, top=60)
    assert np.mean(e.status == "explained") > 0.9
    assert (misfits(e.counterfactuals) <= misfits(e.original).clip(0.1)).all(axis=None)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [VAEImputer, VAEACImputer])
def test_a_cell_that_cannot_exist_is_left_on_request(kind):
    imputer = kind(n_steps=100, width=16, keep_impossible=True, random_state=0)
    imputer.fit(*loans())
    rows = ROWS.assign(joint=np.nan, grade=ROWS["grade"].mask(ROWS.index < 100))
    for filled in [imputer.transform(rows), *imputer.sample_imputations(rows, 1, 0)]:
        assert (filled["joint"].isna() == (rows["kind"] == "y")).all()
        assert np.mean(filled["grade"] == ROWS["grade"]) > 0.97
    assert imputer.sample(50, random_state=0).notna().all(axis=None)


@pytest.mark.parametrize("has_y", [False, True])
def test_by_default_every_gap_is_filled(has_y):
    X, y = loans()
    X = X.assign(kind=X["kind"].cat.codes).drop(columns="grade")
    last = Ridge() if has_y else KMeans(2, random_state=0)
    model = make_pipeline(VAEImputer(n_steps=50, width=16, random_state=0), last)
    imputer = model.fit(X, y if has_y else None)[0]
    for filled in [imputer.transform(X), *imputer.sample_imputations(X, 1, 0)]:
        assert not filled.isna().any(axis=None)
        assert_frame_equal(filled.mask(X.isna()), X)


def test_nor_is_it_asked_for(explainer):
    rows = ROWS[:40].assign(joint=np.nan)
    gains = inspection.value_of_measuring(explainer, rows)["joint"]
    assert (gains[rows["kind"] == "y"] == 0).all()
    assert gains[rows["kind"] == "x"].mean() > 0.005
    unknown = rows.assign(kind=rows["kind"].mask(rows.index >= 0))
    assert inspection.value_of_measuring(explainer, unknown)["joint"].notna().all()
