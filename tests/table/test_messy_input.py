"""Tables as users bring them, through every estimator."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from ..helpers import (
    customers,
    quick_classifier,
    quick_dense,
    quick_explainer,
    quick_imputer,
    quick_regressor,
    quick_sensitivity,
    quick_truth,
    quick_ufido,
    quick_vaeac,
)

pytestmark = pytest.mark.slow

X, Y = customers(60)
Y = (Y.median() < Y).to_numpy()
N = len(X)


@pytest.fixture(
    params=[
        quick_regressor,
        quick_classifier,
        quick_imputer,
        quick_vaeac,
        quick_truth,
        quick_dense,
        quick_explainer,
        quick_ufido,
        quick_sensitivity,
    ]
)
def make(request):
    return lambda **params: request.param(n_steps=20, **params)


def use(estimator, table):
    """Return numbers that depend on how the table was read."""
    if hasattr(estimator, "predict_uncertainty"):
        return estimator.predict_uncertainty(table).total
    if hasattr(estimator, "explain"):
        return estimator.explain(table).uncertainty_after.total
    return estimator.encode(table)


def cycle(*cells):
    return [cells[i % len(cells)] for i in range(N)]


ACCEPTED = {
    "nullable": X.convert_dtypes().mask(np.eye(*X.shape, dtype=bool)),
    "objects": X.astype(object),
    "unused levels": X.astype(
        {"plan": pd.CategoricalDtype(["Pro", "Plus", "Basic", "X"])}
    ),
    "all categorical": X[["plan", "owner"]],
    "one column": X[["debt"]],
    "integer names": X.set_axis([4, 3, 2, 1, 0], axis=1),
    "mixed names": X.set_axis(["收入", "dettes é", 7, ("a", 1), "$x^2$"], axis=1),
    "duplicate index": X.set_axis(cycle("a", "b")),
    "date index": X.set_axis(pd.date_range("2020", periods=N)),
    "empty row": X.convert_dtypes().mask(X.index.to_series() == 0, axis=0),
    "constant": X.assign(n=0.1, c="same", flag=cycle(1, None)),
    "all constant": pd.DataFrame({"n": cycle(3), "c": cycle("x")}),
    "empty columns": X.assign(
        n=np.nan, o=None, s=pd.Series(index=X.index, dtype="str")
    ),
    "duplicates": X.assign(again=X["debt"]).iloc[cycle(0, 1, 2, 3)],
    "long tail": X.assign(claims=[0.0] * (N - 2) + [3.0, 90_000.0]),
    "sparse dtype": X.assign(
        s=pd.arrays.SparseArray(cycle(0.0, 0.0, 1.5), fill_value=0.0)
    ),
    "labels with digits": X.assign(c=cycle("1st", "2nd", "3rd"), d=cycle("4G", "5G")),
    "polars": pl.from_pandas(X.astype({"plan": "category"})),
    "float32": X[["income", "debt"]].to_numpy("float32"),
    "lists": X.to_numpy().tolist(),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted(make, name):
    table = ACCEPTED[name]
    result = use(make().fit(table, Y), table)
    assert len(result) == N
    assert np.isfinite(result).all()


@pytest.mark.parametrize(
    "name", [n for n, t in ACCEPTED.items() if isinstance(t, pd.DataFrame)]
)
@pytest.mark.parametrize("explainer", [quick_dense, quick_explainer, quick_ufido])
def test_outputs_keep_the_index_the_columns_and_the_dtypes(name, explainer):
    table = ACCEPTED[name]
    copy = table.copy()
    explainer = explainer(n_steps=20).fit(table, Y)
    explanation = explainer.explain(table)
    for result in [explanation.counterfactuals, explainer.generator_.transform(table)]:
        pd.testing.assert_index_equal(result.index, table.index)
        pd.testing.assert_series_equal(result.dtypes, table.dtypes)
    pd.testing.assert_frame_equal(explanation.original, copy)
    pd.testing.assert_frame_equal(table, copy)
    assert not explanation.changed[:, table.nunique() < 2].any()
    assert len(explanation.to_frame()) == explanation.changed.sum()
    assert str(explanation).startswith(f"Row {table.index[0]}")


REFUSED = [
    (cycle("1,234.5", "17.0"), ValueError, "stored as text.*'1,234.5'"),
    (cycle("3,5", "4,0"), ValueError, "stored as text.*'3,5'"),
    (cycle("12%", "7%"), ValueError, "stored as text.*'12%'"),
    (cycle("$12", "$1 300"), ValueError, "stored as text"),
    (cycle("1.5", "2.5", "?"), ValueError, r"stored as text.*'\?'"),
    (cycle(1.5, 2.5, "?"), ValueError, r"stored as text.*'\?'"),
    (cycle("?", "?", "?", "?", "1", "2"), ValueError, r"stored as text.*'\?'"),
    (cycle(*(f"{i} kg" for i in range(30))), ValueError, "stored as text.* kg"),
    ([f"{7000 + i}-QX{'AB'[i % 2]}" for i in range(N)], ValueError, "identifier"),
    ([f"{i}_a" for i in range(N)], ValueError, "identifier"),
    ([f"user{i}" for i in range(N)], ValueError, "'user0'.*identifier"),
    (pd.date_range("2020", periods=N), ValueError, "dates.*2020-01-01"),
    (pd.date_range("2020", periods=N, tz="UTC"), ValueError, "dates.*2020-01-01"),
    (pd.to_timedelta(range(N), "D"), ValueError, "dates or times"),
    (cycle(datetime.date(2020, 1, 2)), ValueError, "dates.*2020-01-02"),
    (cycle("2020-01-02", "2020-01-03"), ValueError, "dates.*2020-01-02"),
    (cycle("2 Jan 2020", "3/1/2020"), ValueError, "dates"),
    (cycle([1, 2], [3]), TypeError, r"\[1, 2\]"),
    (cycle((1, 2), (3,)), TypeError, r"\(1, 2\)"),
    (cycle(1j, 2), ValueError, "1j"),
    (cycle(1, -np.inf), ValueError, r"infinity \(-inf\)"),
    (pd.Series(cycle(1, np.inf), dtype=object), ValueError, "infinity"),
]


@pytest.mark.parametrize(("cells", "error", "message"), REFUSED)
def test_refused_with_the_column_and_a_value(make, cells, error, message):
    # An imputer passes dates through, unless there is nothing else.
    is_passed = "dates" in message and hasattr(make(), "sample_imputations")
    table = pd.DataFrame({"bad": cells}) if is_passed else X.assign(bad=cells)
    with pytest.raises(error, match=f"'bad'.*{message}"):
        make().fit(table, Y)


@pytest.mark.parametrize(
    "cells", [cycle(datetime.date(2020, 1, 2)), cycle([1, 2], [3, 4])]
)
def test_polars_columns_are_refused_likewise(cells):
    with pytest.raises((ValueError, TypeError), match="Column 'bad' holds"):
        quick_imputer().fit(pl.DataFrame({"bad": cells}))


@pytest.mark.parametrize("is_explained", [False, True])
@pytest.mark.parametrize(
    ("encoder", "advice"),
    [
        (OneHotEncoder(), {"sparse_output": False}),
        (make_column_transformer((OneHotEncoder(), ["town"])), {"sparse_threshold": 0}),
    ],
)
def test_the_advice_for_a_sparse_encoder_works(encoder, advice, is_explained):
    def fit(encoder):
        model = make_pipeline(encoder, quick_classifier(n_steps=300))
        if is_explained:
            return quick_explainer(model).fit(table, y).estimator_
        return model.fit(table, y)

    table = pd.DataFrame({"town": cycle(*"abcdef")})
    y, ((name, value),) = table["town"] < "d", advice.items()
    with pytest.raises(
        TypeError, match=f"{name}={value} on .*{type(encoder).__name__}"
    ):
        fit(clone(encoder))
    assert fit(clone(encoder).set_params(**advice)).score(table, y) == 1


def test_over_a_thousand_levels_are_refused():
    table = pd.DataFrame({"town": [f"town{i % 1001}" for i in range(4000)]})
    with pytest.raises(ValueError, match="'town' has 1,001 different values"):
        quick_imputer().fit(table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (sparse.csr_array(np.eye(N)), "sparse_output=False"),
        (pl.from_pandas(X).lazy(), r"collect\(\)"),
        (X.iloc[:0], "0 sample"),
        (X["debt"], "Reshape"),
        (X.set_axis(list("abcab"), axis=1), "duplicate column names: 'a', 'b'"),
        (np.full((N, 2), np.nan), "Every cell"),
    ],
)
def test_what_is_not_a_table_is_refused(make, table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make().fit(table, Y)


@pytest.mark.parametrize(
    "spec", [["zip", "id"], [5, 6], np.arange(7) > 4, pd.Index(["zip", "id"])]
)
def test_declaring_a_column_categorical_lifts_the_refusal(make, spec):
    table = X.assign(zip=cycle("01234", "99501"), id=[f"user{i}" for i in range(N)])
    schema = make(categorical_features=spec).fit(table, Y)._schema
    assert schema.categorical.tolist() == [False] * 3 + [True] * 4


@pytest.mark.parametrize(
    "names", [list(X), [10, 11, 12, 13, 14]], ids=["text", "integers"]
)
def test_wrong_columns_are_named(make, names):
    table = X.set_axis(names, axis=1)
    estimator = make().fit(table, Y)
    for wrong, message in [
        (table.iloc[:, [1, 0, 2, 3, 4]], f"Out of place: {names[1]!r}, {names[0]!r}"),
        (table.iloc[:, 1:], f"now missing:\n- {names[0]}"),
        (table.assign(extra=1), "unseen at fit time:\n- extra"),
    ]:
        with pytest.raises(ValueError, match=message):
            use(estimator, wrong)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"debt": cycle("0.5", "n/a")}, "'debt' held numbers.*'n/a'"),
        ({"debt": np.inf}, "'debt' holds infinity"),
        ({"plan": pd.Timestamp("2020")}, "'plan' holds dates"),
    ],
)
def test_new_rows_are_checked_too(make, change, message):
    with pytest.raises(ValueError, match=message):
        use(make().fit(X, Y), X.assign(**change))


def test_other_spellings_of_a_level_are_that_level(make):
    table = X.assign(grade=cycle(1, 2, 3))
    estimator = make(categorical_features=["grade"]).fit(table, Y)
    for respelt in [
        table.assign(plan=" " + table["plan"].str.upper(), grade=cycle(1.0, 2.0, 3.0)),
        table.assign(owner=table["owner"].astype(str), grade=cycle("1", "2.0", " 3")),
    ]:
        assert_array_equal(use(estimator, respelt), use(estimator, table))


@pytest.mark.parametrize("spelling", ["Cafe\u0301", "\uff23afé", "café."])
def test_unicode_forms_and_a_full_stop_are_only_spellings(spelling):
    imputer = quick_imputer().fit(X.assign(place=cycle("Café", "Bar")))
    assert_array_equal(*(imputer.encode(X.assign(place=s)) for s in (spelling, "Café")))


def test_two_spellings_in_training_give_one_warning(make):
    table = X.assign(ok=cycle("Yes", "yes ", "No"))
    with pytest.warns(UserWarning, match="'ok'.*'Yes', 'yes '") as caught:
        estimator = make().fit(table, Y)
    assert [warning.category for warning in caught].count(UserWarning) == 1
    with pytest.warns(UserWarning, match="unseen.*'YES'"):  # It matches both.
        use(estimator, table.assign(ok="YES"))


def test_an_unseen_category_gives_one_warning_and_counts_as_missing(make):
    estimator = make().fit(X, Y)
    with pytest.warns(UserWarning, match="'Gold' in column 'plan'") as caught:
        result = use(estimator, X.assign(plan=cycle("Gold", "Pro")))
    assert len(caught) == 1
    assert_array_equal(result, use(estimator, X.assign(plan=cycle(None, "Pro"))))


@pytest.mark.filterwarnings("ignore:X has categories unseen")
def test_an_unseen_category_is_handed_back_as_it_came():
    explainer, table = quick_explainer().fit(X, Y), X.assign(plan="Gold")
    assert set(explainer.explain(table).counterfactuals["plan"]) == {"Gold"}
    assert set(explainer.generator_.transform(table)["plan"]) == {"Gold"}


def test_columns_that_never_varied_do_not_sway_a_model(make):
    estimator = make().fit(X.assign(n=1e6, empty=np.nan), Y)
    assert_array_equal(
        use(estimator, X.assign(n=-3.0, empty="text")),
        use(estimator, X.assign(n=1e6, empty=np.nan)),
    )


def test_names_on_one_side_only_give_scikit_learns_warnings():
    frame = X[["income", "debt"]]
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        quick_imputer().fit(frame).transform(frame.to_numpy())
    with pytest.warns(UserWarning, match="fitted without feature names"):
        quick_imputer().fit(frame.to_numpy()).transform(frame)
