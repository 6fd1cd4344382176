import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skclue._table import Schema, Ties, as_table, find_grid, find_ties, quietly

from .tables import SEGMENTS, orders

N = 1500
PLANTED = {
    ("product", frozenset(["total", "price", "quantity"])),
    ("sum", frozenset(["cost", "goods", "postage"])),
    ("ordering", frozenset(["returned", "quantity"])),
    ("lookup", frozenset(["fee", "plan"])),
    ("exclusion", frozenset(["online", "support"])),
    ("dummies", frozenset(SEGMENTS)),
}


def learn(X, whole="auto"):
    with quietly():
        schema = Schema.infer(
            table := as_table(pd.DataFrame(X)), integer_features=whole
        )
    values = schema.read(table)
    return Ties(
        schema,
        find_grid(schema, values, only_whole=whole != "auto"),
        find_ties(schema, values),
    )


def found(X):
    rules = learn(X).to_frame()
    return set(zip(rules["kind"], map(frozenset, rules["columns"]), strict=True))


def sentences(X):
    return learn(X).to_frame()["rule"].tolist()


def test_each_kind_is_stated():
    assert sorted(sentences(orders()[0])) == [
        "Exactly one of 'segment_a', 'segment_b', 'segment_c' is 1.",
        "Where online is 'cable' or 'fibre', support is never 'offline'; where online "
        "is 'no', support is 'offline'.",
        "cost is goods + postage.",
        "fee is a number that depends on plan.",
        "returned is at most quantity.",
        "total is price * quantity.",
    ]


@pytest.mark.parametrize("seed", range(5))
def test_they_survive_gaps_and_dirty_rows(seed):
    X, rng = orders(N, seed)[0], np.random.default_rng(seed)
    dirty = X.mask(rng.random(X.shape) < 0.005, orders(N, seed + 100)[0])
    dirty.loc[[3, 70], ["price", "cost"]] *= 100
    assert found(dirty.mask(rng.random(X.shape) < 0.03)) == PLANTED


def test_they_are_found_in_single_precision_and_in_few_rows():
    X = orders(250)[0]
    assert found(X.astype({"price": "float32", "total": "float32"})) == PLANTED


@pytest.mark.parametrize(
    ("formula", "sentence"),
    [
        (lambda a, b, c, _: a - b, "a is b + d."),
        (lambda a, b, c, _: 2 * a + 0.5 * b - 3, "d is 2 * a + 0.5 * b - 3."),
        (lambda a, b, c, _: (1.8 * a + 32).round(1), "d is 1.8 * a + 32."),
        (lambda a, b, c, _: a, "d is a."),
        (lambda a, b, c, _: a / b, "d is a / b."),
        (lambda a, b, c, _: 1e4 * a / b**2, "d is 10000 * a / b^2."),
        (lambda a, b, c, _: a * b * c, "d is a * b * c."),
        (lambda a, b, c, u: a * b * (0.95 + u / 10), "d is a * b, to within 5%."),
    ],
)
def test_formulas(formula, sentence):
    rng = np.random.default_rng(0)
    a, b, c = rng.uniform([[20], [10], [1]], [[90], [40], [5]], (3, N)).round(2)
    X = {"a": a, "b": b, "c": c, "d": formula(a, b, c, rng.random(N))}
    assert [s for s in sentences(X) if "at most" not in s] == [sentence]


def test_a_sum_has_all_its_parts_and_no_bystander():
    rng = np.random.default_rng(0)
    parts = pd.DataFrame(rng.integers(0, 500, (N, 12))).add_prefix("p")
    parts["rare"] = rng.integers(1, 90, N) * (rng.random(N) < 0.01)
    total = parts.sum(axis=1)
    X = parts.assign(total=total, bystander=total + rng.normal(0, 100, N))
    assert {t for t in found(X) if t[0] == "sum"} == {
        ("sum", frozenset([*parts, "total"]))
    }


def test_a_bystander_that_is_mostly_missing_does_not_hide_a_sum():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 500, (N, 3)), columns=list("abc"))
    X["total"] = X.sum(axis=1)
    # The few rows that have this label are the ones whose total is wrong.
    X["total"] += np.repeat([300, -300, 0], [11, 11, N - 22])
    X["note"] = np.repeat(
        ["high", "low", *"stuvwxyz", None], [11, 11, *[3] * 8, N - 46]
    )
    assert "total is a + b + c." in sentences(X)


def test_dummies_may_be_truth_values_and_lack_a_level():
    rng = np.random.default_rng(0)
    shares = {"a": 0.5, "b": 0.3, "c": 0.19, "d": 0.01}
    labels = pd.DataFrame(rng.choice(list(shares), (4000, 2), p=list(shares.values())))
    X = (
        pd.get_dummies(labels)
        .drop(columns="1_b")
        .sample(frac=1, axis=1, random_state=0)
        .assign(other=rng.random(4000))
    )
    assert {(kind, "".join(sorted(names))) for kind, names in found(X)} == {
        ("dummies", "0_a0_b0_c0_d"),
        ("dummies", "1_a1_c1_d"),
    }
    assert sorted(s.split()[0] for s in sentences(X)) == ["At", "Exactly"]


def test_levels_that_exclude_or_determine_each_other():
    rng = np.random.default_rng(0)
    city, plan, desk = rng.integers(0, [[9], [3], [3]], (3, N))
    has_garage, is_gain = rng.random((2, N)) < [[0.8], [0.2]]
    X = pd.DataFrame({"city": city, "land": city // 3, "plan": plan, "desk": desk})
    X = X.map(lambda code: "abcdefghi"[code]).assign(
        area=rng.uniform(10, 50, N) * has_garage,
        door=np.where(has_garage, rng.choice(["up", "side"], N), None),
        gain=rng.uniform(1, 9, N) * is_gain,
        loss=rng.uniform(1, 9, N) * (~is_gain & (rng.random(N) < 0.2)),
    )
    assert sentences(X[(plan > 0) | (desk < 2)]) == [
        "city determines land.",
        "Where plan is 'a', desk is never 'c'.",
        "Where area is other than 0, door is never missing; where area is 0, door is "
        "missing.",
        "Where gain is other than 0, loss is 0.",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_no_exact_rule_is_found_in_columns_that_are_merely_correlated(seed):
    rng = np.random.default_rng(seed)
    n_rows, correlation = (
        [100, 500, 3000, 20_000][seed % 4],
        [0, 0.5, 0.8, 0.9, 0.97][seed % 5],
    )
    common, own = rng.normal(size=(n_rows, 1)), rng.normal(size=(n_rows, 14))
    z = correlation**0.5 * common + (1 - correlation) ** 0.5 * own
    columns = [
        *(z[:, :4] * [1, 1, 5, 20] + [0, 1, 40, 100]).T,
        *np.exp(z[:, 4:7] + [0, 1, 3]).round(2).T,
        *rng.poisson(np.exp(z[:, 7:9] / 2 + [1, 2])).T,
        *(z[:, 9:11] > 0).T,
        *np.array(list("abc"))[np.digitize(z[:, 11:13] + own[:, :2], [-0.6, 0.6])].T,
        rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.5),
    ]
    kinds = {kind for kind, _ in found(dict(enumerate(columns)))}
    assert kinds <= ({"dependence"} if correlation > 0.5 else set())


def test_a_count_that_thins_out_excludes_nothing_but_one_that_stops_does():
    rng = np.random.default_rng(0)
    count, other = rng.integers(0, 10, 5000), rng.random(5000)
    fading = rng.random(5000) < 0.8 * 0.5**count * (count < 7)
    assert sentences({"count": count, "flag": fading, "other": other}) == []
    stopping = rng.random(5000) < 0.5 * (count < 7)
    assert len(sentences({"count": count, "flag": stopping, "other": other})) == 1


@pytest.mark.parametrize(
    ("cells", "rounded"),
    [
        (np.arange(400) / 100, [1.27, 1.26, 1.27]),
        ((np.arange(400) / 100).astype("float32"), [1.27, 1.26, 1.27]),
        (np.arange(400) / 4, [1.25, 1.25, 1.5]),
        (np.arange(400) - 0.01, [0.99, 0.99, 1.99]),
        (np.append(np.arange(-200, 200) * 50, 7), [0, 0, 50]),
        (np.resize([-3, 0.5, 4], 400), [0.5, 0.5, 4]),
        (np.arange(400) ** 0.5, [1.267] * 3),
    ],
)
def test_steps(cells, rounded):
    grid, value = learn({"a": cells}).grid, np.array([[1.267]])
    results = [f(value).item() for f in (grid.nearest, grid.at_most, grid.at_least)]
    assert results == rounded


def test_integer_features_none_turns_all_rounding_off():
    X = orders()[0][["price", "term", "quantity"]]
    values = np.array([[7.123, 20.5, 3.3]])
    assert_array_equal(learn(X, None).grid.nearest(values), values)
    assert_array_equal(learn(X, ["term"]).grid.nearest(values), [[7.123, 24, 3.3]])


def test_the_powers_of_related_inputs_are_rounded_together():
    size, shape, noise = np.random.default_rng(0).normal(size=(3, N))
    X = {"a": np.exp(0.3 * size), "b": np.exp(0.3 * size + 0.1 * shape)}
    X["weight"] = X["a"] ** 1.8 * X["b"] ** 1.3 * np.exp(0.015 * noise)
    assert any(rule.startswith("weight is") for rule in sentences(X))


def test_columns_that_differ_only_in_their_gaps_have_no_ties():
    assert (
        found(np.where(np.random.default_rng(0).random((200, 8)) < 0.5, np.nan, 1))
        == set()
    )


@pytest.mark.parametrize("seed", range(15))
def test_degenerate_columns_break_nothing(seed):
    rng = np.random.default_rng(seed)
    base = rng.normal(size=(rng.choice([45, 300]), 1))
    kinds = [
        1 + 0 * base,
        base,
        base.round(),
        base > 1.5,
        np.exp(9 * base),
        base.clip(0),
    ]
    cells = np.hstack(kinds)[:, rng.integers(1 + seed % 6, size=8)]
    cells[rng.random(cells.shape) < rng.choice([0, 0.05, 0.5, 0.97], 8)] = np.nan
    ties = learn(cells)
    values = ties.schema.read(as_table(pd.DataFrame(cells)))
    filled = ties.complete(values, np.ones(cells.shape), keeps_gaps=False)
    assert not np.isnan(filled).any()
    assert_array_equal(filled[~np.isnan(values)], values[~np.isnan(values)])
    assert len(ties.to_frame()) == len(ties.ties)


@pytest.mark.parametrize("first", [1, 1000, 10**6, 10**9])
def test_a_counter_beside_epoch_seconds_warns_of_nothing(first):
    rng, counter = np.random.default_rng(0), np.arange(300)
    for seconds in (
        3600 * counter,
        counter // 100,
        np.sort(rng.integers(0, 10**7, 300)),
    ):
        table = as_table(np.column_stack([first + counter, 1.7e9 + seconds]))
        schema = Schema.infer(table)
        with warnings.catch_warnings(record=True, action="always") as caught:
            find_ties(schema, schema.read(table))
        assert not caught
