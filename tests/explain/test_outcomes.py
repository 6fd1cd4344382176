import pickle
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

from skclue import CLUEExplainer
from skclue._display._phrasing import phrasing_for
from skclue._display._row_card import outcome_sentence
from skclue.explain import details_of

from ..helpers import quick_classifier, quick_explainer, quick_imputer

SIDES = "before", "after"


def shoppers(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "plan": rng.choice(["monthly", "yearly", "it's `free`"], n_rows),
            "tenure": rng.integers(0, 72, n_rows),
            "bill": rng.normal(0.5, 0.4, n_rows).round(1),
            "online": rng.random(n_rows) < 0.5,
            "noise": rng.normal(size=n_rows),
        }
    )
    X.loc[rng.random(n_rows) < 0.15, "bill"] = np.nan
    return X.assign(proxy=X["tenure"] + rng.normal(0, 2, n_rows))


def chance(X, plan_effect=2.5):
    """It reads columns by position, from any container, and never the last two."""
    cells = pd.DataFrame(X.to_pandas() if isinstance(X, pl.DataFrame) else X)
    plan, tenure, bill, online = (cells.iloc[:, j].astype(object) for j in range(4))
    odds = plan_effect * (plan == "monthly") - tenure.astype(float) / 20
    odds += 1.5 * bill.to_numpy(float, na_value=1.5) + online.astype(float) - 1
    return special.expit(odds.to_numpy())


def proba(X):
    return np.column_stack([1 - chance(X), chance(X)])


def draw(chances, seed=0):
    return (np.random.default_rng(seed).random(len(chances)) < chances).astype(int)


def explain(convert=lambda X: X, model=proba, n_rows=30, **params):
    explainer = CLUEExplainer(
        model, quick_imputer(), task="classification", random_state=0, **params
    )
    return explainer.fit(convert(TRAIN)).explain(convert(shoppers(150, 2)), top=n_rows)


def sentences(e, target_name=None):
    details = details_of(e)
    words = phrasing_for(details.task, target_name)
    return [outcome_sentence(details, i, words) for i in range(len(e))]


def contradicts(e):
    return details_of(e).outcomes["contradicts"]


def as_pandas(X):
    if isinstance(X, np.ndarray):
        return pd.DataFrame(X).add_prefix("x").infer_objects()
    return X.to_pandas() if isinstance(X, pl.DataFrame) else X


def query(X, rule):
    X = X.reset_index(drop=True)  # A rule may name it.
    return X.query(rule).index


TRAIN, HELD = shoppers(500, 0), shoppers(1500, 1)
Y = draw(chance(HELD))


@pytest.fixture(scope="module")
def explanation():
    return explain()


@pytest.fixture(scope="module")
def by_plan():
    return explain(immutable=["tenure", "bill", "online", "noise", "proxy"], n_rows=60)


CONTAINERS = {
    "plain": lambda X: X,
    "names": lambda X: X.set_axis(
        ["a `b`", "it's", "x\ny", "class", "é #", "@"], axis=1
    ),
    "numbered": lambda X: X.set_axis(range(6), axis=1),
    "float32": lambda X: X.astype({"bill": "float32", "plan": "category"}),
    "nullable": lambda X: X.convert_dtypes().astype({"bill": "Float32"}),
    "arrow": lambda X: X.astype({"bill": "float32"}).convert_dtypes(
        dtype_backend="pyarrow"
    ),
    "decimal": lambda X: X.assign(
        bill=[None if x != x else Decimal(str(x)) for x in X["bill"]]
    ),
    "array": lambda X: X.to_numpy(object),
    "polars": pl.from_pandas,
}


@pytest.mark.slow
@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_figures_are_those_of_a_query(convert):
    e = explain(convert).with_outcomes(convert(HELD), Y)
    X, has_rules = as_pandas(convert(HELD)), e.outcomes["rule_before"].notna()
    assert has_rules.mean() > 0.8
    own = as_pandas(e.original), as_pandas(e.counterfactuals)
    for i in np.flatnonzero(has_rules):
        line = e.outcomes.iloc[i]
        groups = [query(X, line[f"rule_{side}"]) for side in SIDES]
        assert groups[0].intersection(groups[1]).empty
        for side, group, rows in zip(SIDES, groups, own, strict=True):
            assert len(group) == line[f"n_{side}"] >= 30
            assert line[f"observed_{side}"] == np.mean(
                Y[group] == e.prediction_after[i]
            )
            assert i in query(rows, line[f"rule_{side}"])


def test_rules_differ_in_the_main_column_and_match_the_row(explanation):
    e = explanation.with_outcomes(HELD, Y)
    changes = e.to_frame().sort_values("share").groupby("row")["feature"].last()
    lines, gaps = e.outcomes.dropna(), []
    for label, line in lines.iterrows():
        old, new = (set(line[f"rule_{side}"].split(" and ")) for side in SIDES)
        assert {term.split()[0] for term in old ^ new} == {changes[label]}
        own = chance(e.original.loc[[label]])
        gaps.append(chance(HELD.query(line["rule_before"])).mean() - own)
    assert np.abs(gaps).mean() < 0.05
    assert np.mean(lines["observed_after"] > lines["observed_before"]) > 0.9


@pytest.mark.filterwarnings("ignore:X has categories unseen")
def test_only_a_real_gap_is_matched_with_gaps():
    explainer = CLUEExplainer(
        proba, quick_imputer(), task="classification", random_state=0
    ).fit(TRAIN)
    rows = HELD[HELD["bill"].isna() & (HELD["tenure"] > 40)][:20].assign(plan="new")
    X = HELD.assign(plan=HELD["plan"].mask(HELD["plan"] == "yearly"))
    rules = explainer.explain(rows).with_outcomes(X, Y).outcomes["rule_before"].dropna()
    assert rules.str.contains("bill.isna()", regex=False).any()
    assert not rules.str.contains("plan").any()


def test_no_rule_names_a_column_that_the_model_ignores(explanation):
    X = HELD.assign(proxy=chance(HELD))  # It would be the best of all.
    rules = explanation.with_outcomes(X, Y, held_out=True).outcomes["rule_before"]
    assert not rules.str.contains("proxy|noise").any()


def test_rules_depend_on_neither_the_targets_nor_the_batch(explanation):
    names = ["rule_before", "rule_after", "n_before", "n_after"]
    rules = explanation.with_outcomes(HELD, Y).outcomes[names]
    other = explanation.with_outcomes(HELD, draw(chance(HELD), 1)).outcomes[names]
    pd.testing.assert_frame_equal(other, rules)
    alone = explanation[7].with_outcomes(HELD, Y).outcomes[names]
    pd.testing.assert_frame_equal(alone, rules[7:8])


@pytest.mark.slow
def test_copies_and_groups_count_once(explanation):
    assert (
        explanation.with_outcomes(HELD[:400], Y[:400]).outcomes.notna().any(axis=None)
    )
    copies = np.arange(50).repeat(20)
    for e in (
        explanation.with_outcomes(HELD.iloc[copies], Y[copies]),
        explanation.with_outcomes(HELD, Y, groups=np.arange(len(Y)) % 29),
    ):
        assert e.outcomes.isna().all(axis=None)
        assert not any(sentences(e))
    groups = np.arange(len(Y)) // 10
    lines = explanation.with_outcomes(HELD, Y, groups=groups).outcomes.dropna()
    assert len(lines) > 20
    for rule in [*lines["rule_before"], *lines["rule_after"]]:
        assert len({*groups[query(HELD, rule)]}) >= 30


def test_a_follower_does_not_empty_the_second_group():
    def tied(X):
        return X.assign(proxy=X["tenure"] * 30)

    def model(X):
        return proba(X.assign(tenure=X["tenure"] / 2 + X["proxy"] / 60))

    e = explain(tied, model, immutable=["plan", "bill", "online"])
    e = e[e.follows.any(axis=1)].with_outcomes(tied(HELD), Y)
    assert len(e) > 10
    assert e.outcomes["rule_after"].notna().all()
    for i, rule in enumerate(e.outcomes["rule_after"]):
        assert i in query(e.counterfactuals, rule)


def test_rows_without_a_change_have_no_rule(explanation):
    stuck = explain(immutable=list(TRAIN), n_rows=3).with_outcomes(HELD, Y)
    assert stuck.outcomes.isna().all(axis=None)
    assert sentences(stuck) == [""] * 3
    assert explanation[:0].with_outcomes(HELD, Y).outcomes.shape == (0, 6)


def test_training_rows_and_missing_targets_are_refused(explanation):
    X = HELD[["tenure", "noise", "proxy"]]
    tree = FrozenEstimator(DecisionTreeClassifier(random_state=0).fit(X, Y))
    e = CLUEExplainer(tree, quick_imputer(), random_state=0).fit(X).explain(X[:2])
    with pytest.raises(ValueError, match="trained on"):
        e.with_outcomes(X, Y)
    with pytest.raises(ValueError, match="y is missing"):
        explanation.with_outcomes(HELD, np.append(Y[1:], np.nan))


def test_the_sentence_is_true(by_plan):
    e = pickle.loads(pickle.dumps(by_plan.with_outcomes(HELD, Y)))
    form = r"Of (\d+) held-out rows with (.+), churn was 1 in (\d+)%{0}; "
    form += r"of (\d+) with (plan = .+) instead, in ([\d.]+)%{0}\."
    form = form.format(r"(?:, where the model expected [\d.]+%)?")
    said = [re.fullmatch(form, s).groups() for s in sentences(e, "churn") if s]
    assert len(said) > 40

    def meets(clause):
        name, *rest = clause.split(" ", 1)
        match rest[0].split():
            case ["=", *level]:
                return HELD[name].astype(str) == " ".join(level)
            case ["missing"]:
                return HELD[name].isna()
            case ["at", "most", x]:
                return HELD[name] <= float(x)
            case ["above", x]:
                return HELD[name] > float(x)
            case ["of", low, "to", high]:
                return HELD[name].between(float(low), float(high))

    for n_old, clauses, old, n_new, clause, new in said:
        main, *context = map(meets, re.split(", | and ", clauses))
        for n, first, rate in (n_old, main, old), (n_new, meets(clause), new):
            mask = np.all([first, *context], axis=0)
            assert mask.sum() == int(n)
            assert_allclose(100 * Y[mask].mean(), float(rate), atol=0.5)
    assert any(sentence in str(e) for sentence in sentences(e) if sentence)


def test_a_calibrated_model_is_not_contradicted(by_plan):
    for seed in range(8):
        e = by_plan.with_outcomes(HELD, draw(chance(HELD), seed), held_out=True)
        assert not contradicts(e).any()


def test_a_pattern_that_new_rows_lack_is_contradicted(by_plan):
    y = draw(chance(HELD.assign(plan=np.roll(HELD["plan"], 1))))
    e = by_plan.with_outcomes(HELD, y, held_out=True)
    e = e[e.outcomes["rule_before"].notna().to_numpy()]
    assert contradicts(e).mean() > 0.8
    said = sentences(e[contradicts(e)])
    assert all(s.startswith("Real outcomes disagree with the model") for s in said)
    assert all(s.count("where the model expected") == 2 for s in said)
    assert np.mean(["overrates the effect of plan" in s for s in said]) > 0.5


def test_a_few_groups_that_err_together_contradict_nothing(by_plan):
    rng = np.random.default_rng(0)
    groups = rng.integers(40, size=len(Y))
    # Calibrated, but a whole group shares one throw of the dice.
    throws = np.append(np.linspace(0, 0.6, 34), np.linspace(0.7, 1, 6))
    y = (throws[groups] < chance(HELD)).astype(int)
    assert contradicts(by_plan.with_outcomes(HELD, y, held_out=True)).any()
    e = by_plan.with_outcomes(HELD, y, groups=groups, held_out=True)
    assert e.outcomes["rule_before"].notna().mean() > 0.5
    assert not contradicts(e).any()


@pytest.mark.slow
def test_a_regressors_errors():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(3000, 3)), columns=[*"abc"])
    noise, mean = rng.laplace(size=len(X)), X.sum(axis=1).to_numpy()
    y = mean + noise * np.where(X["a"] > 0.5, 1, 0.2)
    model = LinearRegression().fit(X[:1500], y[:1500])
    explainer = CLUEExplainer(FrozenEstimator(model), quick_imputer(), random_state=0)
    found = explainer.fit(X[:1500], y[:1500]).explain(X[1500:], top=20)
    e = found.with_outcomes(X[1500:], y[1500:])
    errors = pd.Series(abs(y - model.predict(X)))
    for side in SIDES:
        means = [
            errors[X[1500:].query(r).index].mean() for r in e.outcomes[f"rule_{side}"]
        ]
        assert_allclose(e.outcomes[f"observed_{side}"], means)
    assert not contradicts(e).any()
    assert all("the model was off by" in s for s in sentences(e))

    e = found.with_outcomes(X[1500:], (mean + noise)[1500:], held_out=True)
    assert_array_equal(contradicts(e), True)
    for part in "overrates the effect of a", "% smaller", "fell in its 90% intervals":
        assert all(part in s for s in sentences(e))


def test_the_two_rules_never_share_an_end():
    def model(X):
        return special.softmax(np.outer(X[:, 0], [-2, 0, 2]) + np.array([0, 1, 0]), 1)

    rng = np.random.default_rng(0)
    X, others = rng.normal(size=(2, 1500, 2))
    y = np.sum(model(X).cumsum(axis=1) < rng.random((len(X), 1)), axis=1)
    explainer = CLUEExplainer(
        model, quick_imputer(), task="classification", random_state=0
    )
    e = explainer.fit(others).explain(others[:20]).with_outcomes(X, y)
    grid = pd.DataFrame({"x0": np.arange(-400, 400) / 100})
    lines = zip(e.outcomes.itertuples(), e.prediction_after, sentences(e), strict=True)
    lines = [line for line in lines if line[2]]
    assert len(lines) > 10
    for line, k, sentence in lines:
        assert grid.query(line.rule_before).query(line.rule_after).empty
        assert f"{line.observed_before:.0%} were class {k};" in sentence


def test_images_have_no_rules():
    X = np.random.default_rng(0).random((600, 4))
    y = draw(X[:, 0])
    explainer = quick_explainer(quick_classifier(), image_shape=(2, 2), method="dense")
    e = explainer.fit(X[:200], y[:200]).explain(X[:5])
    assert e.changed.any()
    assert e.with_outcomes(X[200:], y[200:]).outcomes.isna().all(axis=None)
