"""The default search fits, asks and keeps only what it needs."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.overrides import TorchFunctionMode

from skclue import VAEImputer, inspection
from skclue.explain import _clue

from .test_confirming import (
    classifier,
    explained,
    explainer_of,
    normals,
    scatter,
    toss,
)

X = normals(500, 3)
LABELS, NUMBERS = toss(2 * X.x0 - X.x1), X.x1 + scatter(np.exp(X.x0))
NAMED = X.assign(customer=[f"C{i:05}" for i in range(len(X))])


class TorchCalls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        found = func(*args, **kwargs or {})
        if hasattr(found, "requires_grad"):
            self.made.append(func)
        return found


def dropping(model):
    return make_pipeline(make_column_transformer((StandardScaler(), list(X))), model)


PROBLEMS = {
    "classifier": (LogisticRegression(), X, LABELS),
    "regressor": (Ridge(), X, NUMBERS),
    "identifier": (dropping(LogisticRegression()), NAMED, LABELS),
}


@pytest.mark.parametrize("confirm", [True, False])
@pytest.mark.parametrize("name", PROBLEMS)
def test_a_users_model_is_explained_and_shown_with_no_tensor(name, confirm):
    model, rows, y = PROBLEMS[name]
    explainer = explainer_of(model, confirm=confirm).fit(rows, y)
    with TorchCalls() as calls:
        e = explainer.explain(rows, top=10)
        assert str(e)
        assert e._repr_html_()
        assert len(e.to_frame())
    assert explained(e) > 0.8
    assert not calls.made


@pytest.mark.parametrize("name", PROBLEMS)
def test_neither_a_fit_nor_a_repr_trains_a_network(name):
    model, rows, y = PROBLEMS[name]
    with TorchCalls() as calls:
        explainer = explainer_of(model).fit(rows, y)
        assert repr(explainer)
        assert explainer._repr_html_()
        assert explainer._repr_mimebundle_()
        assert {"explain", "ties_"} <= {*dir(explainer)}
        pickle.dumps(explainer)
    assert not calls.made
    assert "generator_" not in vars(explainer)
    assert explainer._surrogate is None
    with TorchCalls() as calls, pytest.MonkeyPatch.context() as patch:
        patch.setitem(_clue._QUICK_VAE, "n_steps", 2)
        assert isinstance(explainer.generator_, VAEImputer)
    assert calls.made
    assert "generator_" in dir(explainer)


def paths(explainer, rows):
    e = explainer.explain(rows, keep_paths=True)
    assert explained(e) > 0.8
    return [path.latent[-1] for path in e.paths]


def radius(explainer, rows):
    near, far = (explainer.explain_diverse(rows, 1, radius=r)[0] for r in (1e-9, 99))
    assert explained(near) == 0
    return far.delta


def measuring(explainer, rows):
    return inspection.value_of_measuring(explainer, rows.assign(x0=np.nan))["x0"]


def dense(explainer, rows):
    return explainer.set_params(method="dense", lambda_0=0.1).explain(rows).delta


@pytest.mark.slow
@pytest.mark.parametrize("name", ["classifier", "identifier"])
@pytest.mark.parametrize("use", [paths, radius, measuring, dense])
def test_what_was_not_fitted_is_when_asked_for_even_after_saving(
    use, name, monkeypatch
):
    monkeypatch.setitem(_clue._QUICK_VAE, "n_steps", 30)
    rows = NAMED if name == "identifier" else X
    model = make_pipeline(SimpleImputer(), LogisticRegression())
    explainer = explainer_of(dropping(model) if name == "identifier" else model)
    loaded = pickle.loads(pickle.dumps(explainer.fit(rows, LABELS)))
    rows = explainer.explain(rows, top=5).original
    expected = use(explainer, rows)
    assert np.any(expected)
    assert np.isfinite(expected).all()
    assert_array_equal(use(loaded, rows), expected)
    assert isinstance(vars(loaded)["generator_"], VAEImputer)


def test_a_refit_forgets_the_generator(monkeypatch):
    monkeypatch.setitem(_clue._QUICK_VAE, "n_steps", 2)
    explainer = explainer_of(LogisticRegression())
    assert explainer.fit(X, LABELS).generator_.n_features_in_ == 3
    assert explainer.fit(X[["x0"]], LABELS).generator_.n_features_in_ == 1


@pytest.mark.parametrize("n_rows", [1, 30])
def test_the_model_is_asked_at_most_three_times(n_rows, monkeypatch):
    explainer = explainer_of(LogisticRegression()).fit(X, LABELS)
    rows, asked = explainer.explain(X, top=n_rows).original, []
    predict_proba = LogisticRegression.predict_proba

    def counted(self, X):
        asked.append(len(X))
        return predict_proba(self, X)

    monkeypatch.setattr(LogisticRegression, "predict_proba", counted)
    e = explainer.explain(rows)
    assert str(e)
    assert len(e.to_frame())
    assert explained(e) == 1
    assert 0 < len(asked) <= 3


def test_confirmation_can_be_turned_on_after_the_fit():
    model = classifier(lambda t: 2 * t.x0 + np.sin(300 * t.x1))
    explainer = explainer_of(model, confirm=False).fit(X)
    assert explainer._witnesses_state is None
    assert explainer.explain(X, top=40).changed[:, 1].any()
    e = explainer.set_params(confirm=True).explain(X, top=40)
    assert_array_equal(e.changed.any(axis=0), [True, False, False])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "y"), [(LogisticRegression(), LABELS), (Ridge(), NUMBERS)]
)
def test_the_witnesses_hold_nothing_of_a_dropped_column(model, y):
    # It gives the target away, so they would use it if they could.
    first, second = (
        explainer_of(dropping(model)).fit(X.assign(secret=cells), y)
        for cells in (9e5 + abs(y) + X.x2 / 9, 7e5 - X.x2)
    )
    state = pickle.loads(pickle.dumps(first))._witnesses_state
    assert set(state["boosters"]["ramps"][0]) <= {0, 1, 2}
    assert np.abs(state["boosters"]["ramps"]).max() < 10
    assert state["importances"][0] > 0 == state["importances"][3]
    assert_equal(state, second._witnesses_state)
