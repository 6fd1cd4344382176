"""Reasons that hold up: planted causes are named, and a fit's quirks are not."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import special
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from skclue import CLUEExplainer

from ..helpers import quick_regressor, with_params

LIGHT = {"n_jobs": 1, "verbose": -1, "random_state": 0}


def normals(n_rows, n_columns=6, seed=0):
    cells = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    return pd.DataFrame(cells).add_prefix("x")


def toss(logits):
    return np.random.default_rng(7).random(len(logits)) < special.expit(logits)


def scatter(sizes):
    return np.random.default_rng(7).normal(0, sizes)


def classifier(logits):
    def predict_proba(X):
        chance = special.expit(np.asarray(logits(X), dtype=float))
        return np.column_stack([1 - chance, chance])

    return predict_proba


def explainer_of(model, **params):
    return CLUEExplainer(model, **{"random_state": 0} | params)


def explained(e):
    return np.mean(e.status == "explained")


X, NEW = normals(1000), normals(200, seed=1)
LABELS = toss(2 * X.x0 - X.x1)


@cache
def overfitted():
    """It is shared: change only a copy. All columns but the first are decoys."""
    model = LGBMClassifier(n_estimators=100, min_child_samples=3, **LIGHT)
    return explainer_of(model).fit(X, toss(X.x0))


def test_decoys_are_named_only_without_confirmation():
    e = overfitted().explain(NEW, top=60)
    assert explained(e) > 0.8
    assert not e.changed[:, 1:].any()
    quirks = with_params(overfitted(), confirm=False).explain(NEW, top=60)
    assert quirks.changed[:, 1:].any(axis=1).mean() > 0.3


def test_named_changes_truly_help():
    e = overfitted().explain(NEW, top=60)
    e = e[e.status == "explained"]
    before, after = (abs(t.x0) for t in (e.original, e.counterfactuals))
    assert np.mean(after > before) > 0.9


def test_a_change_on_which_the_witnesses_differ_is_not_named():
    explainer = explainer_of(Ridge()).fit(X, scatter(np.exp(X.x0)))
    split = pickle.loads(pickle.dumps(explainer))
    assert explained(explainer.explain(NEW, top=30)) > 0.9
    # On average they say what they did, but half of them now say the opposite.
    weights = split._witnesses_state["boosters"]["weights"]
    weights[:] = weights.mean(axis=0) * np.resize([6, -4], (len(weights), 1, 1))
    assert explained(split.explain(NEW, top=30)) == 0


@pytest.mark.parametrize("slope", [0, 10])
@pytest.mark.parametrize(
    "model", [LGBMRegressor(n_estimators=30, **LIGHT), quick_regressor(n_steps=400)]
)
def test_flat_noise_has_no_reason(model, slope):
    explainer = explainer_of(model, lambda_0=0.1)
    explainer.fit(X, slope * (X.x0 - X.x1) + scatter(np.ones(len(X))))
    e = explainer.explain(NEW.clip(-1.5, 1.5)[:60])
    assert set(e.status) == {"no_improvement"}
    assert_frame_equal(e.counterfactuals, e.original)
    assert "holds up" in str(e[0])
    # Another model's uncertainty is learnt from its errors, and is flat already.
    if hasattr(model, "predict_uncertainty"):
        assert explainer.set_params(confirm=False).explain(e.original).changed.any()


def test_labels_that_are_coin_tosses_have_no_reason():
    explainer = explainer_of(LGBMClassifier(n_estimators=30, **LIGHT))
    assert explained(explainer.fit(X, toss(0 * X.x0)).explain(NEW[:60])) == 0
    assert explained(explainer.set_params(confirm=False).explain(NEW[:60])) > 0.5


def test_without_targets_the_witnesses_learn_from_the_model():
    model = classifier(lambda t: 2 * t.x0 + 0.4 * np.sin(300 * t.x1))
    e = explainer_of(model).fit(X).explain(NEW, top=60)
    assert e.changed[:, 0].mean() > 0.9
    assert not e.changed[:, 1:].any()


@pytest.mark.parametrize("y", [LABELS, None], ids=["y", "no y"])
def test_the_model_is_never_refitted(y, monkeypatch):
    model = LogisticRegression().fit(X, LABELS)
    monkeypatch.setattr(
        LogisticRegression, "fit", lambda *_, **__: pytest.fail("refitted")
    )
    explainer = explainer_of(FrozenEstimator(model)).fit(X, y)
    assert explained(explainer.explain(NEW, top=20)) == 1


def test_a_model_that_is_not_frozen_is_fitted_once(monkeypatch):
    sizes, fit = [], LogisticRegression.fit

    def counted(self, X, y, sample_weight=None):
        sizes.append(len(X))
        return fit(self, X, y, sample_weight)

    monkeypatch.setattr(LogisticRegression, "fit", counted)
    explainer_of(LogisticRegression()).fit(X, LABELS).explain(NEW[:5])
    assert sizes == [len(X)]


def test_a_pure_interaction_is_found_among_decoys():
    model = LGBMClassifier(n_estimators=60, **LIGHT)
    e = explainer_of(model).fit(X, toss(3 * X.x0 * X.x1)).explain(NEW, top=40)
    assert explained(e) > 0.8
    assert not e.changed[:, 2:].any()
    before, after = (abs(t.x0 * t.x1).mean() for t in (e.original, e.counterfactuals))
    assert after > 3 * before


def test_a_model_that_reads_only_a_weak_column_is_explained_by_it():
    model = classifier(lambda t: 0.8 * t.x1)
    e = explainer_of(model).fit(X, toss(3 * X.x0 + 1.3 * X.x1)).explain(NEW, top=40)
    assert e.changed[:, 1].mean() > 0.8
    assert not np.delete(e.changed, 1, axis=1).any()


@pytest.mark.parametrize("kind", ["epistemic", "total"])
@pytest.mark.parametrize("cell", [0.0, 12.0], ids=["gap", "far"])
def test_an_unfamiliar_row_is_brought_back(cell, kind):
    rows = normals(600, 3).assign(x0=lambda t: t.x0.clip(-2, 2) / 4 + 2 * np.sign(t.x0))
    y = 3 * np.sign(rows.x0) * (abs(rows.x0) - 1) + scatter(np.full(600, 0.1))
    model = quick_regressor(n_steps=1000)
    explainer = explainer_of(model, uncertainty=kind, lambda_0=0.1).fit(rows, y)
    e = explainer.explain(rows[:20].assign(x0=cell))
    assert abs(e.counterfactuals.x0).between(1.5, 2.5).mean() > 0.8


@pytest.mark.parametrize("confirm", [True, False])
def test_a_row_does_not_leave_the_data_to_please_the_model(confirm):
    # The model reads only the first column, but the second always goes with it.
    rows = normals(600, 2).assign(x1=lambda t: t.x0 + t.x1 / 20)
    y, doubtful = toss(2 * rows.x0), rows[abs(rows.x0) < 0.2]
    model = classifier(lambda t: 2 * t.x0 + 1e-3 * t.x1)
    params = {"ties": None, "immutable": ["x1"], "min_drop": 0.3, "confirm": confirm}
    explainer = explainer_of(model, **params)
    assert explained(explainer.fit(rows, y).explain(doubtful)) == 0
    rows["x1"] = normals(600, seed=2).x0
    assert explained(explainer.fit(rows, y).explain(doubtful)) > 0.9


def test_a_total_follows_its_part():
    rows = (10 * normals(600, 2)).round().eval("total = x0 + x1")
    e = explainer_of(classifier(lambda t: t.x0 / 4)).fit(rows).explain(rows, top=20)
    assert explained(e) > 0.9
    assert e.follows.any(axis=1).mean() > 0.9
    assert e.counterfactuals.eval("total == x0 + x1").all()


def test_a_cell_that_would_clash_with_a_change_follows_it():
    rng = np.random.default_rng(0)
    rain = rng.integers(0, 10, 1500)
    rows = pd.DataFrame({"rain": rain, "wind": rng.integers(0, 99, 1500)})
    rows["humidity"] = rng.integers(np.where(rain > 6, 4, 0), 10)
    rows["damp"] = 2 * rows["humidity"]
    rows[["a", "b", "c", "d"]] = rng.normal(size=(1500, 4))
    model = classifier(lambda t: 4 * (t.rain > 6) + 1e-3 * t.humidity)
    dry = rows.query("rain == 6 and humidity < 4")
    e = explainer_of(model).fit(rows).explain(dry)
    new = e.counterfactuals[e.status == "explained"]
    assert explained(e) > 0.9
    assert new.eval("rain > 6 and humidity == 4 and damp == 8").all()
    assert_array_equal(e.follows[:, 2], e.changed[:, 2])


def test_class_weights_move_the_witnesses_boundary_with_the_models():
    rows = normals(2000, 3)
    model = LogisticRegression(class_weight="balanced")
    explainer = explainer_of(model).fit(rows, toss(2 * rows.x0 - 4))
    e = explainer.explain(rows, top=40)
    assert explained(e) > 0.9
    assert not e.changed[:, 1:].any()
    logits = explainer._witnesses.boosters.predict(e.original.to_numpy()).mean(axis=1)
    assert abs(np.mean(logits[:, 1] - logits[:, 0])) < 0.7
    for label in (False, True):
        assert explained(explainer.explain(e.original, target_class=label)) > 0.9


def test_rows_of_a_group_do_not_vouch_for_each_other():
    groups = np.repeat(np.arange(60), 15)
    rows = normals(60, 3).iloc[groups].reset_index(drop=True) + normals(900, 3) / 100
    y, model = toss(np.zeros(60))[groups], LGBMClassifier(n_estimators=5, **LIGHT)
    explainer = explainer_of(model).fit(rows, y)
    assert explainer._witnesses.importances.any()
    explainer.fit(rows, y, groups=groups)
    assert not explainer._witnesses.importances.any()
    assert explained(explainer.explain(rows[::15])) == 0


def test_copies_of_a_row_do_not_vouch_for_each_other():
    copies = np.repeat(np.arange(60), 15)
    rows, y = normals(60, 3).iloc[copies], toss(np.zeros(60))[copies]
    explainer = explainer_of(LGBMClassifier(n_estimators=5, **LIGHT)).fit(rows, y)
    assert explained(explainer.explain(rows[::15])) == 0
    assert explained(explainer.set_params(confirm=False).explain(rows[::15])) > 0.3


@pytest.mark.parametrize("slight", [0, 1e-3])
def test_weights_reach_the_witnesses(slight):
    is_even = X.index % 2 == 0
    y = toss(3 * np.where(is_even, X.x0, X.x1))
    for weights, column in [(is_even + slight, 0), (~is_even + slight, 1)]:
        explainer = explainer_of(LogisticRegression()).fit(X, y, sample_weight=weights)
        assert_array_equal(np.flatnonzero(explainer._witnesses.importances), [column])


@pytest.mark.parametrize("confirm", [True, False])
def test_an_answer_does_not_depend_on_its_batch_or_shard(confirm, monkeypatch):
    explainer = with_params(overfitted(), confirm=confirm)
    rows = NEW[:40].mask(normals(40, seed=2) > 1.3)
    together = explainer.explain(rows)
    assert explained(together) > 0.3
    for i in range(8):
        alone = explainer.explain(rows[i : i + 1])
        assert_frame_equal(alone.counterfactuals, together[i].counterfactuals)
    monkeypatch.setattr("skclue._search.SelectionSearch.shard_size", lambda *_: 7)
    sharded = explainer.explain(rows[::-1])[::-1]
    assert_frame_equal(sharded.counterfactuals, together.counterfactuals)
    assert_allclose(sharded.to_frame()["share"], together.to_frame()["share"])


FOREST = RandomForestClassifier(5, random_state=0)
TREES = RandomForestRegressor(30, random_state=0)
FEW = normals(60, 3)
ODD = {
    **{f"{n} rows": (FOREST, FEW[:n], np.arange(n) % 2) for n in (2, 5, 10)},
    **{f"{n} numbers": (quick_regressor(), FEW[:n], FEW.x0[:n]) for n in (2, 5, 10)},
    "one class": (
        FrozenEstimator(LogisticRegression().fit(X, LABELS)),
        X,
        0 * LABELS > 0,
    ),
    "a model of one class": (FOREST, FEW, np.zeros(60, int)),
    "a constant target": (Ridge(), FEW, np.ones(60)),
    "constant columns": (FOREST, 0 * FEW, FEW.x0 > 0),
    "constant columns and numbers": (TREES, 0 * FEW, FEW.x0),
    "a missing column": (FOREST, FEW.assign(x1=np.nan), FEW.x0 > 0),
    "missing columns and numbers": (TREES, FEW.assign(x1=np.nan, x2=np.nan), FEW.x0),
    "30 classes": (FOREST, X[:300], pd.qcut(X.x0[:300], 30, labels=False)),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("confirm", [True, False])
@pytest.mark.parametrize("name", ODD)
def test_odd_problems_neither_crash_nor_warn(name, confirm):
    model, rows, y = ODD[name]
    e = explainer_of(model, confirm=confirm).fit(rows, y).explain(rows[:10])
    assert_array_equal(e.status == "explained", e.changed.any(axis=1))
    assert np.isfinite(e.delta).all()
    assert "nan%" not in str(e)


def test_a_table_with_no_cell_is_refused():
    with pytest.raises(ValueError, match="Every cell of X is missing"):
        explainer_of(FOREST).fit(FEW * np.nan, FEW.x0 > 0)


def test_a_column_that_matters_in_a_small_segment_is_not_taken_for_idle():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "unread"])
    # No evenly spaced sample of 64 rows need meet one of these.
    table["segment"] = (table.index % 32 == 7) * 1

    def chance(rows):
        return special.expit(np.where(rows["segment"], 5 * rows["b"], 2 * rows["a"]))

    explainer = CLUEExplainer(chance, task="classification", random_state=0)
    explainer.fit(table, rng.random(3000) < chance(table))
    e = explainer.explain(table.query("segment == 1 and abs(b) < 0.3"))
    assert e.changed[:, 1].mean() > 0.5


def test_a_row_can_be_moved_into_a_rare_class_in_a_columns_tail():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(4000, 1))
    y = rng.random(4000) < special.expit(6 * (table[:, 0] - 2.2))
    explainer = CLUEExplainer(LogisticRegression(C=100), random_state=0).fit(table, y)
    e = explainer.explain(np.array([[2.1], [2.2]]), target_class=True)
    assert (e.proba_after[:, 1] > 0.8).all()


def test_rounding_error_has_no_reason():
    table = np.random.default_rng(0).normal(size=(600, 2))
    explainer = CLUEExplainer(LinearRegression(), confirm=False, random_state=0)
    assert not explainer.fit(table, table @ [2, 1]).explain(table[:60]).changed.any()
