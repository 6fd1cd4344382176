import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from skclue import VAEACImputer, VAEImputer

from ..helpers import (
    DENSE,
    customers,
    quick_explainer,
    quick_imputer,
    with_params,
)
from .tables import FEES, kept, orders

X, Y = orders()
NEW = orders(60, seed=1)[0]
NUMBERS = X.select_dtypes("number").columns.tolist()


@pytest.fixture(scope="module")
def fitted():
    # It takes so many rows to confirm each of the causes of the noise.
    return quick_explainer(n_steps=1000, lambda_0=0.2).fit(*orders(4000))


@pytest.fixture(scope="module", params=[True, False], ids=["confirmed", "unconfirmed"])
def explainer(fitted, request):
    return with_params(fitted, confirm=request.param)


@pytest.fixture(scope="module")
def explanation(explainer):
    return explainer.explain(NEW)


def test_counterfactuals_keep_every_tie_and_step(explainer, explanation):
    assert np.mean(explanation.status == "explained") > 0.9
    assert kept(explanation.counterfactuals).all(axis=None)
    followers = set(X.columns[explanation.follows.any(axis=0)])
    assert followers >= {"total", "cost", "fee", "returned", "segment_b"}

    loose = with_params(explainer, ties=None).explain(NEW)
    assert not loose.follows.any()
    broken = kept(loose.counterfactuals).pipe(lambda k: set(k.columns[~k.all()]))
    assert broken >= {"product", "sum", "lookup"}
    assert not broken & {"cents", "quarters", "terms"}


def test_so_do_those_of_another_model():
    table = X.astype(dict.fromkeys(["plan", "online", "support"], "category"))
    model = LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1)
    explainer = quick_explainer(model).fit(table, X["total"] + 3 * X["cost"] > 1400)
    e = explainer.explain(table, top=40)
    assert np.mean(e.status == "explained") > 0.9
    assert e.follows.any(axis=1).mean() > 0.9
    assert kept(e.counterfactuals.astype({"plan": str})).all(axis=None)


def test_a_follower_is_shown_as_one_and_has_no_share(explanation):
    changes = explanation.to_frame()
    assert_array_equal(changes["follows"], explanation.follows[explanation.changed])
    assert (changes.loc[changes["follows"], "share"] == 0).all()
    assert_allclose(changes.groupby("row")["share"].sum(), 1)
    is_short = explanation.follows.sum(axis=1) <= 2
    row = explanation[is_short & explanation.follows[:, X.columns.get_loc("total")]][0]
    lines = row.to_string(table=True).splitlines()
    (line,) = [line for line in lines if line.startswith("  total")]
    assert line.endswith("follows")
    assert "<td>follows</td>" in row._repr_html_()


def test_many_followers_share_one_line(explanation):
    row = explanation[explanation.follows.sum(axis=1) > 2][0]
    lines = row.to_string(table=True).splitlines()
    (line,) = [line for line in lines if "these follow" in line]
    for name in X.columns[row.follows[0]]:
        assert f" {name} " in line
        assert not any(other.startswith(f"  {name} ") for other in lines)
    assert row._repr_html_().count("these follow") == 1
    assert "<td>follows</td>" not in row._repr_html_()


def test_a_share_is_that_of_the_change_with_its_followers(explainer):
    fixed = X.columns.difference(["goods", "cost", "plan", "fee"])
    e = with_params(explainer, immutable=fixed).explain(NEW)
    e = e[e.changed.sum(axis=1) == 4]
    old, new = e.original, e.counterfactuals
    goods, plan = (
        explainer.predict_uncertainty(old.assign(**new[list(pair)])).total
        for pair in [("goods", "cost"), ("plan", "fee")]
    )
    before, after = e.uncertainty_before.total, e.uncertainty_after.total
    shares = e.to_frame().query("feature == 'goods'")["share"]
    assert len(shares) > 3
    assert_allclose(shares, (before - goods + plan - after) / 2 / (before - after))


@st.composite
def constraints(draw):
    def some(names):
        return draw(st.lists(st.sampled_from(names), max_size=3, unique=True))

    quantiles = st.tuples(st.floats(0, 0.4), st.floats(0.6, 1))
    bounds = {name: tuple(X[name].quantile(draw(quantiles))) for name in some(NUMBERS)}
    if draw(st.booleans()):
        bounds["support"] = some(["offline", "no"]) or ["yes"]
    return {
        "immutable": some(X.columns.tolist()),
        "bounds": bounds,
        "direction": {name: draw(st.sampled_from([-1, 1])) for name in some(NUMBERS)},
        "max_changes": draw(st.sampled_from([None, 2, 3, 5])),
    }


@pytest.mark.slow
def test_ties_and_constraints_hold_together(explainer):
    explained = []

    @settings(max_examples=40)
    @given(constraints())
    def check(limits):
        e = with_params(explainer, **limits).explain(NEW[:20])
        old, new = e.original, e.counterfactuals
        changed = pd.DataFrame(e.changed, columns=X.columns)
        assert kept(new).all(axis=None)
        assert not changed[limits["immutable"]].any(axis=None)
        assert changed.sum(axis=1).max() <= (limits["max_changes"] or 99)
        for name, sign in limits["direction"].items():
            assert (sign * (new[name] - old[name]) >= 0).all()
        for name, limit in limits["bounds"].items():
            cells = new.loc[changed[name], name]
            assert (
                cells.between(*limit) if name in NUMBERS else cells.isin(limit)
            ).all()
        explained.append(np.mean(e.status == "explained"))

    check()
    assert np.mean(explained) > 0.8


def test_a_change_that_a_fixed_cell_would_have_to_follow_is_not_made(explainer):
    e = with_params(explainer, immutable=["total", "fee", "online"]).explain(NEW)
    assert np.mean(e.status == "explained") > 0.8
    names = ["price", "quantity", "plan"]
    assert_frame_equal(e.counterfactuals[names], NEW[names])


def test_a_row_that_breaks_a_rule_is_not_made_worse(explainer):
    dirty = NEW.assign(
        cost=NEW["cost"] + 25, total=NEW["total"] * 1.3, returned=NEW["quantity"] + 2
    )
    e = explainer.explain(dirty)
    assert np.mean(e.status == "explained") > 0.9
    for excess in [
        lambda t: (t["cost"] - t["goods"] - t["postage"]).abs(),
        lambda t: (t["total"] - t["price"] * t["quantity"]).abs(),
        lambda t: (t["total"] / t["price"] / t["quantity"] - 1).abs(),
        lambda t: t["returned"] - t["quantity"],
    ]:
        assert (excess(e.counterfactuals) <= excess(dirty) + 1e-9).all()


@pytest.mark.slow
def test_a_total_follows_its_known_parts_past_a_gap(explainer):
    rows = NEW.assign(postage=np.nan)
    new = explainer.explain(rows).counterfactuals
    assert (new["goods"] != rows["goods"]).any()
    assert_array_equal(new["cost"] - rows["cost"], new["goods"] - rows["goods"])


def test_ties_chain():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1, 60, (500, 3)), columns=["a", "b", "rate"])
    table = table.eval("both = a + b").eval("bill = both * rate")
    table["cap"] = table["bill"] + rng.exponential(1500, 500).round()
    explainer = quick_explainer(n_steps=600, immutable=["rate"], lambda_0=0.2)
    e = explainer.fit(table, rng.normal(0, 0.1 + table["bill"])).explain(table, top=30)
    new = e.counterfactuals
    assert e.follows[:, [3, 4]].all(axis=1).mean() > 0.9
    assert new.eval("both == a + b and bill == both * rate and bill <= cap").all()


def test_answers_do_not_depend_on_the_batch(explainer, explanation):
    for rows in (slice(7, 8), slice(20, 53)):
        alone = explainer.explain(NEW[rows])
        assert_frame_equal(alone.counterfactuals, explanation.counterfactuals[rows])


def test_alternatives_keep_the_ties_too(explainer):
    for e in explainer.explain_diverse(NEW[:15], 3):
        assert kept(e.counterfactuals).all(axis=None)
        assert e.follows.any()


def test_ties_and_shares_survive_saving(explainer, explanation):
    loaded, result = pickle.loads(pickle.dumps((explainer, explanation)))
    assert_frame_equal(loaded.ties_, explainer.ties_)
    assert_frame_equal(loaded.explain(NEW).to_frame(), explanation.to_frame())
    assert_frame_equal(result.to_frame(), explanation.to_frame())


def test_ties_none_looks_for_nothing():
    explainer = quick_explainer(ties=None).fit(X, Y)
    assert explainer.ties_.empty
    assert explainer.ties_.columns.tolist() == ["kind", "columns", "rule"]


def burden(table):
    return np.hypot(table["debt"] * 30, table["age"] - 18)


@pytest.mark.slow
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_derived_columns_follow_and_valid_rows_are_returned(container):
    table, y = customers(400)
    table, sizes = container(table.assign(burden=burden)), []

    def is_valid(rows):
        assert type(rows) is type(table)
        sizes.append(len(rows))
        return rows["debt"] > 0.8

    derived = {"burden": lambda rows: burden(rows)}
    explainer = quick_explainer(
        n_steps=600, derived=derived, valid=is_valid, lambda_0=0.1
    )
    e = explainer.fit(table, y).explain(table, top=30)
    new = e.counterfactuals
    assert np.mean(e.status == "explained") > 0.9
    assert_allclose(new["burden"], burden(new))
    assert_array_equal(e.follows[:, -1], e.changed[:, 1:3].any(axis=1))
    assert e.follows.any()
    assert new["debt"].min() > 0.8
    assert np.median(sizes) >= 30
    assert (
        explainer.set_params(valid=None)
        .explain(table, top=30)
        .counterfactuals["debt"]
        .min()
        < 0.8
    )
    # The lambda is not saved with the result.
    assert_frame_equal(pickle.loads(pickle.dumps(e))[3:].to_frame(), e[3:].to_frame())


def test_a_derived_column_overrules_a_formula_that_runs_the_other_way(explainer):
    derived = {"goods": lambda rows: rows["cost"] - rows["postage"]}
    e = with_params(explainer, derived=derived).explain(NEW)
    assert kept(e.counterfactuals).all(axis=None)
    assert e.follows[:, 2].any()
    assert not e.follows[:, X.columns.get_loc("cost")].any()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"confirm": "yes"}, "confirm must be True or False"),
        ({"ties": "all"}, "ties must be 'auto' or None"),
        ({"derived": ["total"]}, "derived must be a dict"),
        ({"derived": {"totl": len}}, "derived.*'totl'"),
        ({"derived": {"total": len}}, r"derived\['total'\] must return one item"),
        ({"valid": "price > 3"}, "valid must be a function"),
        ({"valid": lambda rows: rows["price"]}, "True or False for each row"),
        ({"valid": lambda rows: rows > rows}, "valid must return one item"),
        ({"valid": len} | DENSE, "valid needs method='sparse'"),
        ({"relative": True} | DENSE, "relative needs method='sparse'"),
        ({"relative": "yes"}, "relative must be True or False"),
    ],
)
def test_bad_settings(fitted, params, message):
    with pytest.raises(ValueError, match=message):
        with_params(fitted, **params).explain(NEW[:2])


def test_an_error_in_a_function_names_it(explainer):
    with pytest.raises(KeyError, match="Raised by valid"):
        with_params(explainer, valid=lambda rows: rows["nope"]).explain(NEW[:2])


@pytest.mark.slow
@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("polars", [False, True])
def test_direction_follows_the_order_of_categories(sign, polars):
    levels, rng = ["low", "mid", "high", "top"], np.random.default_rng(0)
    ranks, other = rng.integers(4, size=400), rng.normal(size=400)
    grade = np.array(levels)[ranks]
    table = pd.DataFrame({"grade": pd.Categorical(grade, levels, True), "x": other})
    if polars:
        table = pl.DataFrame(
            {"grade": pl.Series(grade, dtype=pl.Enum(levels)), "x": other}
        )
    explainer = quick_explainer(n_steps=400, direction={"grade": sign}, lambda_0=0.1)
    explainer.fit(table, rng.normal(0, np.array([0.2, 2, 2, 0.2])[ranks]))
    new = explainer.explain(table[:60]).counterfactuals["grade"]
    moves = sign * (np.array([levels.index(cell) for cell in new]) - ranks[:60])
    assert moves.min() == 0
    assert np.mean(moves[np.isin(ranks[:60], [1, 2])] > 0) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("kind", [VAEImputer, VAEACImputer])
def test_filled_and_drawn_rows_keep_them(kind):
    imputer = kind(n_steps=400, width=32, random_state=0).fit(X)
    rows = orders(300, seed=1)[0]
    gappy = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1)
    for filled in [imputer.transform(gappy), *imputer.sample_imputations(gappy, 2, 0)]:
        assert_frame_equal(filled.mask(gappy.isna()), gappy)
        assert kept(filled).mean().min() > 0.98
    assert kept(imputer.sample(500, random_state=0)).mean().min() > 0.99
    # The others leave no doubt about one missing cell.
    for name in ["price", "postage", "total", "plan", "segment_b"]:
        filled = imputer.transform(
            rows.assign(**{name: rows[name].mask(rows.index >= 0)})
        )
        assert (filled[name] == rows[name]).all(), name


@pytest.mark.slow
@pytest.mark.parametrize("kind", [VAEImputer, VAEACImputer])
def test_a_spike_is_drawn_as_often_as_it_was_seen(kind):
    rng = np.random.default_rng(0)
    size, luck = rng.normal(size=(2, 2000))
    table = pd.DataFrame(
        {"size": size, "deck": (size + luck > -0.07) * rng.gamma(3, size=2000)}
    )
    imputer = kind(n_steps=400, width=32, random_state=0).fit(table)
    (filled,) = imputer.sample_imputations(table.assign(deck=np.nan), 1, 0)
    for drawn in (imputer.sample(2000, random_state=0), filled):
        is_zero = drawn["deck"] == 0
        assert is_zero.mean() == pytest.approx(np.mean(table["deck"] == 0), abs=0.05)
        assert is_zero[drawn["size"] < -1].mean() > 0.7


def test_what_calls_keep_is_dropped_by_a_refit():
    imputer = quick_imputer().fit(X)
    twin, before = copy.copy(imputer), imputer.encode(NEW)
    imputer.fit(X.assign(fee=X["plan"].map(FEES) * 2)[:400])
    assert not np.allclose(imputer.encode(NEW), before)
    assert_array_equal(twin.encode(NEW), before)


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [1, 30])
def test_a_series_from_a_rule_is_paired_by_label(n_rows):
    table, y = customers(400)
    table = table.assign(burden=burden).sample(frac=1, random_state=0)
    explainer = quick_explainer(n_steps=300, lambda_0=0.1).fit(table, y[table.index])

    def found(arrange, finish=lambda cells: cells):
        explainer.set_params(
            derived={"burden": lambda rows: finish(burden(arrange(rows)))},
            valid=lambda rows: finish(arrange(rows)["debt"] > 0.7),
        )
        return explainer.explain(table, top=n_rows).counterfactuals

    expected = found(lambda rows: rows)
    assert (expected["burden"] != table.loc[expected.index, "burden"]).any()
    assert_frame_equal(found(lambda rows: rows.sort_values("debt")), expected)
    assert_frame_equal(found(pd.DataFrame.sort_index), expected)
    assert_frame_equal(found(lambda r: r, lambda s: pd.Series(s.to_numpy())), expected)


@pytest.mark.parametrize("kind", [VAEImputer, VAEACImputer])
def test_a_sum_holds_where_the_known_cells_force_it_out_of_range(kind):
    parts = pd.DataFrame(np.random.default_rng(0).integers(0, 50, (300, 3)) * 1.0)
    table = parts.add_prefix("p").assign(total=parts.sum(axis=1))
    imputer = kind(n_steps=30, width=16, random_state=0).fit(table)
    cells = [[400, 1, 2, np.nan], [1, 2, np.nan, 400], [np.nan, np.nan, 1, 400]]
    gappy = pd.DataFrame(cells, columns=table.columns)
    for rows in (imputer.transform(gappy), *imputer.sample_imputations(gappy, 2)):
        assert_allclose(rows.iloc[:, :3].sum(axis=1), rows["total"])
