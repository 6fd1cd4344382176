"""Which columns a pipeline drops."""

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    OneHotEncoder,
    StandardScaler,
)

from skclue import UncertaintyClassifier
from skclue._models import unread_columns

N_ROWS = 300
DROPPED = [0, 2, 4, 6, 8]


@pytest.fixture(scope="module")
def data():
    rng, rows = np.random.default_rng(0), np.arange(N_ROWS)
    X = pd.DataFrame(
        {
            "email": [f"person{i}@example.org" for i in rows],
            "x": rng.normal(size=N_ROWS),
            "joined": pd.date_range("2020", periods=N_ROWS, tz="UTC"),
            "plan": np.where(rows == 17, "rare", "usual"),
            "tags": [["a"] * (i % 3) for i in rows],
            "debt": np.where(rows == 5, 9.0, rng.random(N_ROWS)),
            "faith": pd.Categorical(rng.choice(["one", "other"], N_ROWS)),
            "year": 2020,
            "tenant": "acme",
        }
    )
    return X, (X["x"] + rng.normal(size=N_ROWS) > 0).to_numpy(int)


def pipeline(model=None, **settings):
    columns = make_column_transformer(
        (StandardScaler(), ["x", "year"]),
        (OneHotEncoder(handle_unknown="ignore"), ["plan"]),
        (Binarizer(threshold=5), ["debt"]),
        **settings,
    )
    return make_pipeline(columns, model or LogisticRegression())


@pytest.mark.parametrize("n_rows", [1, 3, N_ROWS])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_rare_and_constant_columns_are_told_from_dropped_ones(data, library, n_rows):
    X, y = data
    if library == "polars":
        pytest.importorskip(library)
        X = nw.from_dict(X.to_dict("list"), backend=library).to_native()
    assert unread_columns(pipeline().fit(X, y), X[:n_rows]) == DROPPED


@pytest.mark.parametrize(
    "nest",
    [
        lambda: pipeline(sparse_threshold=1),
        lambda: GridSearchCV(pipeline(), {}, cv=2),
        lambda: FixedThresholdClassifier(pipeline()),
        lambda: UncertaintyClassifier(pipeline(), n_refits=2),
        lambda: CalibratedClassifierCV(pipeline(), cv=2),
        lambda: TransformedTargetRegressor(pipeline(Ridge())),
        lambda: StackingClassifier([("a", pipeline())], cv=2),
    ],
)
def test_pipelines_are_seen_inside_other_estimators(data, nest):
    X, y = data
    assert unread_columns(FrozenEstimator(nest().fit(X, y)), X) == DROPPED


def test_a_column_is_read_if_any_member_reads_it(data):
    X, y = data
    faith = make_column_transformer((OneHotEncoder(), ["faith"]))
    members = [("a", pipeline()), ("b", make_pipeline(faith, LogisticRegression()))]
    assert unread_columns(VotingClassifier(members).fit(X, y), X) == [0, 2, 4, 8]


def test_any_transformer_may_drop_a_column(data):
    X, y = data[0][["email", "x", "debt"]], data[1]
    drop = FunctionTransformer(lambda X: X.drop(columns="email"))
    assert unread_columns(make_pipeline(drop, Ridge()).fit(X, y), X) == [0]
    array = X[["debt", "x"]].to_numpy()
    model = make_pipeline(SelectKBest(k=1), Ridge()).fit(array, y)
    assert unread_columns(model, array) == [0]
    assert unread_columns(model, array[:1]) == []
    assert unread_columns(model, sparse.csr_array(array)) == []
    assert unread_columns(Ridge().fit(array, y), array) == []
