"""scikit-learn's own conformance checks."""

import inspect

import pytest
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import skclue
from skclue import CLUESummariser, UncertaintyClassifier, UncertaintyRegressor
from skclue.pipeline import Pipeline, make_pipeline

from .helpers import (
    quick_classifier,
    quick_dense,
    quick_explainer,
    quick_imputer,
    quick_regressor,
    quick_sensitivity,
    quick_truth,
    quick_ufido,
    quick_vaeac,
)

# The checks feed odd data on purpose, and assert the warnings that they care about.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

ESTIMATORS = [
    CLUESummariser(),
    UncertaintyClassifier(LogisticRegression()),
    UncertaintyRegressor(Ridge()),
    quick_regressor(n_steps=200),
    quick_classifier(),
    quick_truth(n_steps=5),
    quick_imputer(),
    quick_vaeac(n_steps=10),
    quick_sensitivity(n_steps=20),
    quick_ufido(n_steps=20),
    quick_dense(n_steps=20, max_steps=6),
    quick_explainer(n_steps=20),
]


@parametrize_with_checks(
    [
        *ESTIMATORS,
        UncertaintyClassifier(RandomForestClassifier(5, random_state=0), n_refits=2),
        UncertaintyRegressor(RandomForestRegressor(5, random_state=0), n_refits=2),
    ]
)
def test_estimator(estimator, check):
    check(estimator)


@parametrize_with_checks(
    [make_pipeline(StandardScaler(), quick_regressor(n_steps=200))],
    expected_failed_checks=lambda _: dict.fromkeys(
        ["check_dont_overwrite_parameters", "check_estimators_overwrite_params"],
        "scikit-learn's own Pipeline fits its steps in place",
    ),
)
def test_pipeline(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
def test_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency("", estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS[6:], ids=lambda e: type(e).__name__)
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
    ],
)
def test_transformer_output(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_explainer_set_output(library):
    check = getattr(estimator_checks, f"check_set_output_transform_{library}")
    check("CLUEExplainer", ESTIMATORS[-1])


PUBLIC_CLASSES = [
    Pipeline,
    *filter(inspect.isclass, (getattr(skclue, name) for name in skclue.__all__)),
]


def test_every_public_estimator_is_checked():
    public = {cls for cls in PUBLIC_CLASSES if issubclass(cls, BaseEstimator)}
    assert public == {Pipeline, *map(type, ESTIMATORS)}


@pytest.mark.parametrize("cls", PUBLIC_CLASSES)
def test_parameters_and_methods_are_documented(cls):
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_") and method.__module__.startswith("skclue"):
            assert "Returns\n" in method.__doc__, name
    if issubclass(cls, BaseEstimator) and cls is not Pipeline:
        for name in inspect.signature(cls).parameters:
            assert f"\n{name} : " in inspect.getdoc(cls), name
