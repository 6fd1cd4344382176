"""What each kind of model says of its uncertainty, against known answers."""

from types import SimpleNamespace

import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from ngboost import NGBRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import ensemble
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC

from skclue import UncertaintyClassifier, UncertaintyRegressor
from skclue._models._ensembles import out_of_bag

from ..helpers import quick_regressor

CATBOOST = {"iterations": 50, "verbose": False, "allow_writing_files": False}


def noisy_line(n_rows, seed=0):
    """The noise is 0.2, or 1 where the second column is positive."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 2))
    return X, rng.normal(X[:, 0], np.where(X[:, 1] > 0, 1, 0.2))


X, Y = noisy_line(400)
NEW = noisy_line(200, seed=1)[0]


def uncertainty_of(model, y=Y, rows=NEW, **params):
    kind = (
        UncertaintyClassifier
        if hasattr(model, "predict_proba")
        else UncertaintyRegressor
    )
    wrapper = kind(model, random_state=0, **params).fit(X, y)
    return wrapper.estimator_, wrapper.predict_uncertainty(rows)


def information(members, weights=None):
    mean = np.average(members, axis=0, weights=weights)
    own = np.average(stats.entropy(members, axis=2), axis=0, weights=weights)
    return stats.entropy(mean, axis=1) - own


def test_a_plain_classifier_has_only_its_entropy():
    model, found = uncertainty_of(LogisticRegression(), Y > 0)
    assert_allclose(found.total, stats.entropy(model.predict_proba(NEW), axis=1))
    assert np.isnan([found.aleatoric, found.epistemic]).all()


def test_votes_are_weighted_and_may_be_dropped():
    members = [("a", LogisticRegression(C=0.01)), ("b", "drop"), ("c", GaussianNB())]
    voting = ensemble.VotingClassifier(members, voting="soft", weights=[1, 5, 3])
    model, found = uncertainty_of(voting, np.where(Y > 0, "up", "down"))
    proba = np.array([member.predict_proba(NEW) for member in model.estimators_])
    assert_allclose(found.epistemic, information(proba, [1, 3]), atol=1e-12)
    assert_allclose(found.aleatoric + found.epistemic, found.total)


def test_bagged_members_may_lack_columns_and_classes():
    class Unweighted(GaussianNB):  # Bagging then leaves rows out, not weights them.
        def fit(self, X, y):
            return super().fit(X, y)

    y = np.where(np.arange(400) < 8, 0, 1 + (Y > 0))
    bag = ensemble.BaggingClassifier(
        Unweighted(var_smoothing=0.1), max_samples=40, max_features=1, random_state=0
    )
    model, found = uncertainty_of(bag, y)
    proba = np.zeros((10, len(NEW), 3))
    for k, member in enumerate(model.estimators_):
        proba[k][:, member.classes_] = member.predict_proba(
            NEW[:, model.estimators_features_[k]]
        )
    assert {len(member.classes_) for member in model.estimators_} == {2, 3}
    assert_allclose(proba.mean(axis=0), model.predict_proba(NEW))
    assert_allclose(found.epistemic, information(proba), atol=1e-12)


@pytest.mark.parametrize(
    "kind", [ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier]
)
def test_a_grown_forest_calls_noisy_labels_aleatoric(kind):
    coin = np.random.default_rng(0).random(len(X)) < 0.5
    _, found = uncertainty_of(kind(random_state=0), coin)
    assert np.mean(found.epistemic > found.aleatoric) < 0.05


def test_a_grown_forest_calls_an_unseen_corner_epistemic():
    rng = np.random.default_rng(0)
    labels = rng.random(300) < 0.5
    rows = rng.normal(0, 0.1, (300, 2)) + labels[:, None]
    forest = UncertaintyClassifier(ensemble.RandomForestClassifier(random_state=0))
    found = forest.fit(rows, labels).predict_uncertainty([[0, 1], [1, 0]])
    assert np.all(found.epistemic > 0.6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestRegressor(random_state=0),
        ensemble.RandomForestRegressor(min_samples_leaf=5, random_state=0),
        ensemble.RandomForestRegressor(30, criterion="absolute_error", max_depth=4),
        ensemble.BaggingRegressor(LinearRegression(), random_state=0),
        NGBRegressor(n_estimators=30, learning_rate=0.1, verbose=False),
        LinearRegression(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_regressor_finds_the_planted_noise(model):
    wrapper = UncertaintyRegressor(model, random_state=0).fit(*noisy_line(1500))
    found = wrapper.predict_uncertainty(NEW)
    assert found.total[NEW[:, 1] > 0.1].mean() == pytest.approx(1, abs=0.2)
    assert found.total[NEW[:, 1] < -0.1].mean() == pytest.approx(0.25, abs=0.1)
    assert not np.mean(found.epistemic > found.aleatoric) > 0.1


def test_a_frozen_forest_recognises_its_training_rows():
    forest = ensemble.RandomForestRegressor(40, oob_score=True, random_state=0).fit(
        X, Y
    )
    for y in (Y, None):
        assert_allclose(out_of_bag(forest, X, y), [forest.oob_prediction_, Y])
    assert out_of_bag(forest, X[::-1], Y) is None
    assert out_of_bag(forest, NEW, None) is None

    # Given other rows, it falls back on the targets that share a leaf with each.
    found = (
        UncertaintyRegressor(FrozenEstimator(forest)).fit(NEW).predict_uncertainty(NEW)
    )
    assert_allclose(found.total, np.std([t.predict(NEW) for t in forest], axis=0), 1e-6)
    assert out_of_bag(forest.set_params(max_depth=3).fit(X, Y), X, None) is None
    assert out_of_bag(ensemble.ExtraTreesRegressor(5).fit(X, Y), X, Y) is None


def test_residuals_come_from_rows_that_the_model_has_not_seen():
    memoriser = KNeighborsRegressor(1)
    _, found = uncertainty_of(memoriser)
    # The neighbour's noise adds to the row's own.
    assert found.total[NEW[:, 1] > 0.1].mean() == pytest.approx(2**0.5, abs=0.3)

    frozen = UncertaintyRegressor(FrozenEstimator(memoriser.fit(X, Y)), random_state=0)
    found = frozen.fit(*noisy_line(1000, seed=2)).predict_uncertainty(NEW)
    assert found.total[NEW[:, 1] > 0.1].mean() == pytest.approx(2**0.5, abs=0.3)
    with pytest.warns(UserWarning, match="predicts these rows exactly"):
        frozen.fit(X, Y)


@pytest.mark.parametrize("normalize_y", [False, True])
@pytest.mark.parametrize(("white", "alpha"), [(0.3, 1e-10), (1e-10, 0.3), (0.1, 0.2)])
def test_a_process_has_the_same_noise_wherever_it_is_put(white, alpha, normalize_y):
    process = GaussianProcessRegressor(
        RBF() + WhiteKernel(white), alpha=alpha, normalize_y=normalize_y, optimizer=None
    )
    _, found = uncertainty_of(process, 10 * Y)
    unit = np.std(10 * Y) if normalize_y else 1
    across = RBF()(NEW, X)
    known = across * np.linalg.solve(RBF()(X) + 0.3 * np.eye(len(X)), across.T).T
    assert_allclose(found.aleatoric, unit * 0.3**0.5)
    assert_allclose(found.epistemic, unit * np.sqrt(1 - known.sum(axis=1)), rtol=1e-5)


def test_bayesian_ridge():
    model, found = uncertainty_of(BayesianRidge(fit_intercept=False))
    assert_allclose(found.aleatoric, model.alpha_**-0.5)
    assert_allclose(found.epistemic**2, np.diag(NEW @ model.sigma_ @ NEW.T), rtol=1e-6)


@pytest.mark.parametrize(
    "y", [Y > 0, np.digitize(Y, [-0.5, 0.5])], ids=["two", "three"]
)
def test_catboosts_classes(y):
    model, found = uncertainty_of(
        CatBoostClassifier(**CATBOOST, posterior_sampling=True), y
    )
    data, total = model.virtual_ensembles_predict(NEW, "TotalUncertainty").T
    assert_allclose(found.epistemic, total - data, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("sampling", [False, True])
def test_catboosts_numbers(sampling):
    params = {"loss_function": "RMSEWithUncertainty", "posterior_sampling": sampling}
    model, found = uncertainty_of(CatBoostRegressor(**CATBOOST, **params))
    _, knowledge, _ = model.virtual_ensembles_predict(NEW, "TotalUncertainty").T
    assert_allclose(found.total**2, model.predict(NEW)[:, 1] + sampling * knowledge)
    assert_allclose(found.epistemic**2, knowledge if sampling else np.nan)


def test_a_transformed_target_is_carried_back():
    # With an intercept, return_std is wrong before scikit-learn 1.9.
    logged = TransformedTargetRegressor(
        BayesianRidge(fit_intercept=False), func=np.log, inverse_func=np.exp
    )
    model, found = uncertainty_of(logged, np.exp(Y), rows=5 * NEW)
    mean, std = model.regressor_.predict(5 * NEW, return_std=True)
    assert_allclose(
        found.total, stats.lognorm(std, scale=np.exp(mean)).std(), rtol=1e-3
    )
    noise = 1 / model.regressor_.alpha_
    means = stats.lognorm(np.sqrt(std**2 - noise), scale=np.exp(mean + noise / 2))
    assert_allclose(found.epistemic, means.std(), rtol=1e-3)


def test_a_rescaled_network_keeps_its_parts():
    scaled = TransformedTargetRegressor(
        quick_regressor(), func=lambda y: y / 8, inverse_func=lambda y: y * 8
    )
    model, found = uncertainty_of(scaled)
    assert_allclose(
        found.to_frame(), 8 * model.regressor_.predict_uncertainty(NEW).to_frame()
    )


def test_refits_give_the_standard_error_of_least_squares():
    _, found = uncertainty_of(LinearRegression(), n_refits=200, rows=[[0, 0], [0, 0.5]])
    assert found.epistemic[0] == pytest.approx(np.sqrt(0.52 / len(X)), rel=0.2)
    assert_allclose(found.total, np.hypot(found.aleatoric, found.epistemic))
    assert_array_equal(
        found.total,
        uncertainty_of(LinearRegression(), rows=[[0, 0], [0, 0.5]])[1].total,
    )


def test_refits_of_a_frozen_classifier_may_lack_a_class():
    y = np.digitize(Y, [-0.5, 0.5])
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    wrapper = UncertaintyClassifier(frozen, n_refits=8, random_state=0)
    with pytest.warns(UserWarning, match="Pass fit its training rows"):
        wrapper.fit(X[y > 0], y[y > 0])
    found = wrapper.predict_uncertainty([[0, 0], [0, 9]])
    assert 0 < 5 * found.epistemic[0] < found.epistemic[1]
    assert_array_equal(wrapper.predict_proba(NEW), frozen.predict_proba(NEW))


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ([5.0], [5, np.nan, np.nan]),
        (SimpleNamespace(total=[5], aleatoric=[3]), [5, 3, 4]),
        (SimpleNamespace(total=[5], aleatoric=[1], epistemic=[2]), [5, 1, 2]),
    ],
)
def test_a_models_own_uncertainty_is_kept(answer, expected):
    model = SimpleNamespace(
        predict=lambda X: X[:, 0], predict_uncertainty=lambda X: answer
    )
    wrapper = UncertaintyRegressor(model).fit(X)
    assert_allclose(wrapper.predict_uncertainty(X[:1]).to_frame().iloc[0], expected)
    with pytest.raises(ValueError, match="one number for each of the 2 rows"):
        wrapper.predict_uncertainty(X[:2])


@pytest.mark.parametrize(
    ("wrapper", "error", "message"),
    [
        (
            UncertaintyClassifier(SVC()),
            TypeError,
            "SVC has no predict_proba.*Calibrated",
        ),
        (UncertaintyClassifier(BayesianRidge()), TypeError, "Use UncertaintyRegressor"),
        (UncertaintyRegressor(GaussianNB()), TypeError, "Use UncertaintyClassifier"),
        (UncertaintyRegressor(KMeans()), TypeError, "must be a classifier"),
        (UncertaintyRegressor(BayesianRidge), TypeError, "must be a classifier"),
        (UncertaintyRegressor(BayesianRidge(), n_refits=1), ValueError, "n_refits"),
        (
            UncertaintyRegressor(FrozenEstimator(BayesianRidge())),
            NotFittedError,
            "Ridge",
        ),
        (
            UncertaintyRegressor(
                SimpleNamespace(predict=lambda X: X[:, 0] / 9 + 0.5), n_refits=2
            ),
            ValueError,
            "cannot be trained again",
        ),
        (
            UncertaintyRegressor(SimpleNamespace(predict=lambda X: X)),
            ValueError,
            "predicts 2 numbers for each row",
        ),
    ],
)
def test_what_cannot_work_is_refused(wrapper, error, message):
    with pytest.raises(error, match=message):
        wrapper.fit(X, Y > 0)
    assert not hasattr(wrapper, "estimator_")
