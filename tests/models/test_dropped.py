"""A column that the pipeline drops is neither shown, stored nor changed."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skclue import CLUESummariser, write_report

from ..helpers import (
    customers,
    quick_classifier,
    quick_explainer,
    quick_imputer,
    quick_sensitivity,
)
from .test_explaining import explainer_of
from .zoo import NUMBERS

PRIVATE = ["email", "faith", "clinic", "salary", "tenant"]


def people(n_rows, seed=0, secret="secret"):
    X, y = customers(n_rows, seed=seed)
    rng = np.random.default_rng(list(secret.encode()))
    X = X[NUMBERS].assign(
        email=[f"{secret}{i}@example.org" for i in range(n_rows)],
        faith=np.where(X["debt"] > 0.8, f"{secret} {seed}", f"{secret}ive"),
        clinic=pd.Categorical(rng.choice([f"{secret} a", f"{secret} b"], n_rows)),
        salary=np.where(rng.random(n_rows) < 0.2, np.nan, 987654 + rng.random(n_rows)),
        tenant=secret,
    )
    return X, (y > 6).to_numpy(int)


def pipeline(model=None):
    columns = make_column_transformer((StandardScaler(), NUMBERS))
    return make_pipeline(columns, model or LogisticRegression())


X, Y = people(300)
NEW, NEW_Y = people(150, seed=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: explainer_of(pipeline(), categorical_features=["faith"]),
        lambda: explainer_of(CalibratedClassifierCV(pipeline(), cv=2)),
        lambda: explainer_of(pipeline(quick_classifier())),
        lambda: quick_sensitivity(pipeline()),
    ],
)
def test_the_saved_explainer_is_the_same_whatever_they_hold(make):
    one, other = (make().fit(*people(300, secret=s)) for s in ("secret", "hidden"))
    assert b"secret" not in pickle.dumps(one)
    assert pickle.dumps(one) == pickle.dumps(other)


def test_they_are_not_shown_and_come_back_as_they_were(tmp_path):
    explainer = explainer_of(pipeline()).fit(X, Y)
    e = explainer.explain(NEW, top=60)
    assert np.mean(e.status == "explained") > 0.9
    pd.testing.assert_frame_equal(
        e.counterfactuals[PRIVATE], NEW.loc[e.original.index, PRIVATE]
    )
    summary = CLUESummariser(random_state=0).fit(e).summarise(e)
    write_report(path := tmp_path / "report.html", e, summary)
    queue = e.to_frame(per="row").to_csv()
    for text in (e.to_string(max_rows=None), str(summary), queue, path.read_text()):
        assert "income" in text
        assert not [word for word in ["secret", "98765", *PRIVATE] if word in text]


def test_a_frozen_generator_that_knows_them_does_not_bring_them_back(tmp_path):
    rows, new = (frame.drop(columns="email") for frame in (X, NEW.assign(faith=None)))
    generator = FrozenEstimator(quick_imputer(n_steps=50).fit(rows))
    e = quick_explainer(pipeline(), generator).fit(rows, Y).explain(new, top=40)
    assert not e.changed[:, 3:].any()
    write_report(path := tmp_path / "report.html", e)
    assert not [word for word in ["secret", *PRIVATE] if word in path.read_text()]


@pytest.mark.slow
def test_the_users_own_rules_may_name_them():
    rows = X.assign(household=1.0 + np.arange(len(X)) % 4)
    rows["each"] = rows["income"] / rows["household"]
    explainer = explainer_of(
        pipeline(),
        derived={"each": lambda X: X["income"] / X["household"]},
        valid=lambda X: X["clinic"].eq("secret a") | X["income"].ge(30_000),
        bounds={"faith": ["secretive"]},
    )
    e = explainer.fit(rows, Y).explain(rows, top=40)
    found = e.counterfactuals
    assert e.changed[:, 0].mean() > 0.5
    assert_allclose(found["each"], found["income"] / found["household"])
    assert_array_equal(found["household"], e.original["household"])
    moved = found[e.changed[:, 0]]
    assert moved.query("clinic == 'secret b'")["income"].min() >= 30_000
    saved = pickle.dumps(explainer.set_params(derived=None, valid=None))
    assert b"example.org" not in saved
