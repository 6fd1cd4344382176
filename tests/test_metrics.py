"""The metrics, on cases that are small enough to work out by hand."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from skclue import Uncertainty
from skclue.datasets import make_uncertain_classification, make_uncertain_regression
from skclue.metrics import (
    ground_truth_report,
    ground_truth_score,
    make_ground_truth_scorer,
)
from skclue.pipeline import make_pipeline

from .helpers import (
    quick_classifier,
    quick_explainer,
    quick_imputer,
    quick_regressor,
    quick_sensitivity,
)

# Two columns of unit variance, and a constant one that must not count.
TRAINING = np.array([[-1.0, -1, 0], [1, 1, 0], [-1, 1, 0], [1, -1, 0]])


class Truth:
    """Its noise is the first column, and its mean the second."""

    def predict(self, X):
        return X[:, 1]

    def predict_uncertainty(self, X):
        return Uncertainty(X[:, 0], X[:, 0], np.zeros(len(X)))


class TruthWithDensity(Truth):
    def score_samples(self, X):
        return -np.abs(X[:, 1])


class TruthOfClasses(Truth):
    """The second column is the chance of "a"."""

    classes_ = np.array(["c", "b", "a"])

    def predict_proba(self, X):
        return np.column_stack([np.zeros(len(X)), 1 - X[:, 1], X[:, 1]])


def explanation(old, new, kind="aleatoric", predictions=None, probas=None):
    """Make up an explanation of these rows, given without their constant column."""
    old, new = (np.column_stack([rows, np.zeros(len(rows))]) for rows in (old, new))
    model = quick_classifier() if probas else quick_regressor()
    y = ["a", "b", "a", "b"] if probas else [0.5, 1, 2, 3]
    real = quick_sensitivity(model, uncertainty=kind).fit(TRAINING, y).explain(old)
    sides = {}
    for i, name in enumerate(["before", "after"]):
        side = getattr(real._details, name)
        output = np.array((probas or predictions or np.zeros((2, len(old))))[i])
        made_up = replace(
            side.predictions,
            uncertainty=Uncertainty(*np.full((3, len(old)), [[9], [5 - i], [2 - i]])),
            prediction=real._details.task.predict(output),
            output=output,
        )
        sides[name] = replace(side, predictions=made_up)
    return replace(
        real,
        counterfactuals=new,
        delta=new - old,
        _details=replace(real._details, **sides),
    )


def test_an_aleatoric_explanation():
    e = explanation([[3, 0], [1, 2]], [[2, 0], [1, 1.5]])
    # Rows that move by 1 and 0.5 weigh 3 and 1, and two columns vary.
    score = 1 - np.hypot(3 / 4, (3 * 1 + 1 * 0.5) / 4 / 2)
    assert ground_truth_score(Truth(), e) == pytest.approx(score)
    assert ground_truth_report(TruthWithDensity(), e).to_dict() == pytest.approx(
        {
            "model_uncertainty_before": 5,
            "model_uncertainty_after": 4,
            "true_uncertainty_before": 2,
            "true_uncertainty_after": 1.5,
            "error_before": np.sqrt(4 / 2),
            "error_after": np.sqrt(2.25 / 2),
            "log_likelihood_before": -1,
            "log_likelihood_after": -0.75,
            "drop": 0.5,
            "distance": 0.25,
            "figure_of_merit": 2,
            "score": score,
        }
    )
    assert np.isnan(ground_truth_report(Truth(), e)["log_likelihood_after"])


@pytest.mark.parametrize("kind", ["total", "aleatoric", "epistemic"])
@pytest.mark.parametrize("rows", [[[3, 1], [1, 2]], [[0, 0], [0, 0]]])
def test_changing_nothing_scores_zero(kind, rows):
    report = ground_truth_report(TruthWithDensity(), explanation(rows, rows, kind))
    assert report[["drop", "distance", "figure_of_merit", "score"]].tolist() == [0] * 4


def test_removing_all_uncertainty_by_hardly_moving_scores_one():
    e = explanation([[1e-9, 0]], [[0, 0]])
    assert ground_truth_score(Truth(), e) == pytest.approx(1)


def test_an_epistemic_regression_is_judged_by_the_root_mean_square_gap():
    e = explanation([[1, 0], [1, 0]], [[1, 1], [1, 0]], "epistemic", [[3, -4], [1, 1]])
    report = ground_truth_report(Truth(), e)
    assert report["drop"] == pytest.approx(np.sqrt(12.5) - np.sqrt(0.5))
    assert report["score"] == pytest.approx(1 - np.hypot(1 / 5, 3 / 7 / 2))


def test_an_epistemic_classification_is_judged_by_total_variation():
    probas = [[[0.4, 0.6], [0.1, 0.9]], [[0.7, 0.3], [0.1, 0.9]]]
    e = explanation(
        [[1, 0.8], [1, 0.2]], [[1, 0.6], [1, 0.2]], "epistemic", None, probas
    )
    report = ground_truth_report(TruthOfClasses(), e)
    assert report[["error_before", "error_after", "drop"]].tolist() == [0.5, 0, 0.5]
    assert report["score"] == pytest.approx(1 - np.hypot(0.2 / 0.5, 0.8 * 0.2 / 2))


@pytest.mark.parametrize(
    ("row", "new", "after"),
    [
        (0, [0, 5], 0),
        (0, [0, 9.9], 1),
        (0, [3, 9.9], 3),
        (1, [0, 9.9], 0),
        (1, [0, 11], 1),
    ],
    ids=["still usual", "unlikely", "and worse", "as unlikely as before", "more so"],
)
def test_an_implausible_counterfactual_earns_no_drop(row, new, after):
    # The originals' 5th percentile of log-density is -9.5.
    old = np.array([[1.0, 0], [1, 10]])
    moved = old.copy()
    moved[row] = new
    expected = 1 - np.hypot((1 + after) / 2, np.abs(moved - old).sum() / 2 / 2)
    score = ground_truth_score(TruthWithDensity(), explanation(old, moved))
    assert score == pytest.approx(expected)


def test_mistaken_arguments_are_named():
    numeric = explanation([[1, 0]], [[1, 0]])
    labels = explanation([[1, 0]], [[1, 0]], probas=[[[1, 0]]] * 2)
    with pytest.raises(TypeError, match="truth is the first argument"):
        ground_truth_score(numeric, Truth())
    with pytest.raises(ValueError, match="no rows"):
        ground_truth_score(Truth(), numeric[:0])
    with pytest.raises(ValueError, match="regressor, but the truth is of classes"):
        ground_truth_score(TruthOfClasses(), numeric)
    with pytest.raises(ValueError, match="has no predict_proba"):
        ground_truth_score(Truth(), labels)


@pytest.mark.slow
def test_the_scorer_tunes_an_explainer_with_no_target():
    X, y, truth = make_uncertain_regression(600, 3, random_state=0)
    explainer = quick_sensitivity(
        FrozenEstimator(quick_regressor(n_steps=800).fit(X, y))
    )
    scorer = pickle.loads(pickle.dumps(make_ground_truth_scorer(truth)))
    search = GridSearchCV(explainer, {"delta_0": [0, 0.3, 3]}, scoring=scorer, cv=2)
    scores = search.fit(X).cv_results_["mean_test_score"]
    assert scores[2] < scores[0] == 0 < 0.2 < scores[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "imputer", [quick_imputer(), SimpleImputer().set_output(transform="pandas")]
)
def test_the_scorer_tunes_an_explainer_after_an_imputer(imputer):
    X, y, truth = make_uncertain_regression(120, 3, random_state=0)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
    model, rows = make_pipeline(imputer, quick_explainer()), np.arange(120)
    search = GridSearchCV(
        model,
        {"clueexplainer__lambda_0": [0.1]},
        scoring=make_ground_truth_scorer(truth),
        cv=[(rows, rows[:20])],
    ).fit(X, y)
    expected = ground_truth_score(truth, search.best_estimator_.explain(X[:20]))
    assert search.best_score_ == expected != 0


@pytest.mark.parametrize("step", [StandardScaler(copy=False), PCA(2)])
def test_the_scorer_refuses_a_step_that_changes_known_cells(step):
    X, y, truth = make_uncertain_regression(60, 3, random_state=0)
    X = np.array(X)
    model = make_pipeline(SimpleImputer(), step, quick_sensitivity()).fit(X, y)
    with pytest.raises(ValueError, match=f"after the step .*{type(step).__name__}"):
        make_ground_truth_scorer(truth)(model, X)


def test_the_scorer_needs_an_explainer_of_the_raw_columns():
    X, y, truth = make_uncertain_classification(100, 3, random_state=0)
    scorer = make_ground_truth_scorer(truth)
    first = make_pipeline(quick_sensitivity(quick_classifier()), KMeans(2)).fit(X, y)
    assert scorer(first, X, y) == ground_truth_score(truth, first[0].explain(X))
    last = make_pipeline(StandardScaler(), first[0]).fit(X, y)
    with pytest.raises(ValueError, match=r"'standardscaler'.*CLUEExplainer\(make_pipe"):
        scorer(last, X)
    with pytest.raises(TypeError, match="needs an explainer"):
        scorer(quick_classifier(), X)
