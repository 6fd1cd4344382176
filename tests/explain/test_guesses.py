"""What an imputer before the explainer fills in is marked, and never changed."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skclue import CLUEExplainer, CLUESummariser
from skclue.explain import details_of
from skclue.pipeline import make_pipeline

from ..helpers import quick_dense, quick_sensitivity, quick_ufido, quick_vaeac
from ..inspection.formulas import normals

FULL = normals(300)
Y = 2 * FULL.a + FULL.b + normals(300, seed=1).a > 0
X = FULL.assign(a=FULL.a.mask(np.arange(300) % 3 == 0))
GAPS = X.isna().to_numpy()


def clue(**params):
    return CLUEExplainer(LogisticRegression(), random_state=0, **params)


@pytest.fixture(scope="module")
def steps():
    return make_pipeline(quick_vaeac(), clue()).fit(X, Y)


def test_guesses_are_marked_and_stay(steps):
    unaware = steps[-1].explain(steps[0].transform(X))
    assert unaware.changed[GAPS].any()
    assert details_of(unaware).guessed is None
    for e in [steps.explain(X), *steps.explain_diverse(X, 2)]:
        assert_array_equal(details_of(pickle.loads(pickle.dumps(e))).guessed, GAPS)
        assert e.changed.any()
        assert not e.changed[GAPS].any()
        assert_array_equal(~np.isnan(details_of(e).gap_falls), GAPS)
    top = steps.explain(X, top=20)
    assert_array_equal(details_of(top).guessed, GAPS[top.original.index])
    assert details_of(steps.explain(FULL[:5])).guessed is None


def test_scikit_learns_methods_know_them_too(steps):
    delta = steps.explain(X).delta
    assert_array_equal(steps.transform(X), delta)
    assert steps.score(X) < steps[-1].score(steps[0].transform(X))
    again = make_pipeline(quick_vaeac(), clue()).set_output(transform="pandas")
    assert_array_equal(again.fit_transform(X, Y), delta)
    assert not hasattr(steps, "predict")


def test_and_so_does_a_summary(steps):
    summariser = CLUESummariser(random_state=0)
    longer = make_pipeline(*map(FrozenEstimator, steps), summariser).fit(X, Y)
    expected = CLUESummariser(random_state=0).fit(steps.explain(X))
    assert_array_equal(summariser.directions_, expected.directions_)
    assert_array_equal(longer.predict(X), expected.labels_)
    assert set(longer.summarise(X[::3]).changes()["feature"]) == {"b"}


@pytest.mark.slow
@pytest.mark.parametrize("make", [quick_dense, quick_sensitivity, quick_ufido])
def test_with_every_explainer(make):
    explainer = make(LogisticRegression())
    e = make_pipeline(SimpleImputer(), explainer).fit(X, Y).explain(X[:30])
    assert e.changed[:, 0].any()
    assert not e.changed[GAPS[:30]].any()


def test_a_guess_does_not_follow():
    rows = X.assign(total=(FULL.b + FULL.c).mask(np.arange(300) % 2 == 0))
    imputer = SimpleImputer().set_output(transform="pandas")
    explainer = clue(derived={"total": lambda t: t.b + t.c})
    e = make_pipeline(imputer, explainer).fit(rows, Y).explain(rows)
    assert e.follows[:, 3].any()
    assert not e.changed[rows.isna()].any()


def columns(*parts):
    return make_column_transformer(*parts, remainder="passthrough")


def in_place():
    return SimpleImputer(copy=False)


#: The steps, and where ``a`` ends up.
STEPS = {
    "scaled": ([StandardScaler(), KNNImputer(), StandardScaler()], 0),
    "indicator": ([SimpleImputer(add_indicator=True)], 0),
    "reordered": ([columns(("passthrough", [2]), (SimpleImputer(), [0]))], 1),
    "frames": ([columns((SimpleImputer(), [1, 0])).set_output(transform="pandas")], 1),
    "nested": ([make_pipeline(FunctionTransformer(np.negative), in_place())], 0),
    "function": ([FunctionTransformer(np.nan_to_num)], 0),
    "in place": ([in_place()], 0),
    "mixed up": ([SimpleImputer(), PCA(3)], None),
}


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("name", STEPS)
def test_columns_are_followed_by_name_or_place(name, as_array):
    def rows():
        return X.to_numpy(copy=True) if as_array else X.copy()

    before, j = STEPS[name]
    steps = make_pipeline(*before, clue(confirm=False)).fit(rows(), Y)
    e = steps.explain(rows())
    assert_array_equal(steps.transform(rows()), e.delta)
    if j is None:
        assert details_of(e).guessed is None
    else:
        assert_array_equal(details_of(e).guessed[:, j], GAPS[:, 0])
        assert details_of(e).guessed.sum() == GAPS.sum()


def test_a_code_for_a_gap_counts():
    coded = X.fillna(-999)
    steps = make_pipeline(SimpleImputer(missing_values=-999), clue()).fit(coded, Y)
    assert_array_equal(details_of(steps.explain(coded)).guessed, GAPS)


@pytest.mark.filterwarnings("ignore:.*-999")
def test_and_so_does_a_slip():
    slips = GAPS & (np.arange(300) < 4)[:, None]
    rows = FULL.mask(slips, -999)
    steps = make_pipeline(quick_vaeac(), clue()).fit(rows, Y)
    assert_array_equal(details_of(steps.explain(rows[:9])).guessed, slips[:9])
