"""A target is checked as a column is, wherever one is read."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from skclue import UncertaintyClassifier, UncertaintyRegressor, inspection
from skclue._table import Schema, as_table, infer_task, read_target

from ..helpers import (
    customers,
    quick_classifier,
    quick_explainer,
    quick_regressor,
    quick_sensitivity,
    quick_truth,
)

X, Y = customers()
X = X[["debt", "age"]]
CLASSIFIERS = [
    quick_classifier(),
    quick_truth(),
    quick_explainer(quick_classifier()),
    UncertaintyClassifier(LogisticRegression()),
    quick_explainer(LogisticRegression()),
]
REGRESSORS = [
    quick_regressor(),
    UncertaintyRegressor(Ridge()),
    quick_explainer(Ridge()),
]
DEFAULT = quick_explainer().set_params(estimator=None)


@pytest.mark.parametrize("estimator", [DEFAULT, *CLASSIFIERS, *REGRESSORS])
@pytest.mark.parametrize(
    ("y", "shown"),
    [
        (Y.round(2).astype(str).mask(Y.index == 7, "?"), r"'\?'"),
        (Y.map("${:.2f}".format), r"'\$"),
    ],
)
def test_numbers_as_text_are_refused(estimator, y, shown):
    with pytest.raises(ValueError, match=f"y looks like numbers .* such as {shown}"):
        estimator.fit(X, y)


def test_classes_that_are_asked_for_may_look_like_numbers():
    codes, bands = (X.index % 30).astype(str), np.where(Y > 6, "10%", "20%")
    for y in (codes, bands, Y.map("{:.1f}".format).astype("category")):
        assert len(read_target(y, X, "").classes()) == len(set(y))
    with pytest.raises(ValueError, match="category dtype"):
        infer_task(read_target(codes, X, ""))


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_spellings_give_one_warning_and_a_blank_is_missing(estimator):
    with pytest.warns(UserWarning, match="y has .*'Yes', 'yes'") as caught:
        estimator.fit(X, np.where(Y > 6, ["Yes", "yes"] * 60, "No"))
    assert sum("'yes'" in str(warning.message) for warning in caught) == 1
    with pytest.raises(
        ValueError, match="blank in 40 of 120 rows, first at position 2"
    ):
        estimator.fit(X, ["Yes", "No", " "] * 40)


@pytest.mark.parametrize(
    "y",
    [
        pd.DataFrame({"grade": pd.Categorical([1, 2, 3] * 40)}),
        pa.chunked_array([[1, 2, 3] * 40]).dictionary_encode(),
        pl.DataFrame({"grade": ["1", "2", "3"] * 40}),
    ],
)
def test_a_category_dtype_in_any_container_means_classes(y):
    assert infer_task(read_target(y, X, "")) == "classification"


@pytest.mark.slow
@pytest.mark.parametrize("estimator", REGRESSORS)
def test_a_reordered_target_is_paired_by_position_with_a_warning(estimator):
    with pytest.warns(UserWarning, match="another order") as caught:
        estimator.set_params(random_state=0).fit(X, Y.set_axis(Y.index[::-1]))
    assert sum("another order" in str(warning.message) for warning in caught) == 1
    found = estimator.predict_uncertainty(X).total
    assert np.allclose(estimator.fit(X, Y).predict_uncertainty(X).total, found)


def test_other_labels_or_none_give_no_warning():
    for rows, y in [(X.to_numpy(), Y[::-1]), (X, Y.set_axis(Y.index + 1))]:
        assert np.array_equal(read_target(y, rows, "").values, y)


def test_a_reordered_mask_is_paired_by_position_with_a_warning(sparse):
    rows = customers(4)[0]
    mask = pd.Series([True, False, False, False], index=[3, 2, 1, 0])
    for result in (sparse.explain(rows), inspection.attribute(sparse, rows)):
        with pytest.warns(UserWarning, match="mask has .* another order"):
            picked = result[mask]
        assert str(picked).startswith("Row 0")


@pytest.mark.slow
def test_a_fold_that_lacks_a_class_names_the_remedy():
    explainer, iris = quick_sensitivity(quick_classifier()), load_iris(return_X_y=True)
    with pytest.warns(UserWarning, match="StratifiedKFold"):
        GridSearchCV(explainer, {}, cv=3, refit=False).fit(*iris)
    search = GridSearchCV(explainer, {}, cv=StratifiedKFold(3), error_score="raise")
    assert np.isfinite(search.fit(*iris).best_score_)


def test_identifiers_that_begin_with_digits_are_identifiers():
    rng = np.random.default_rng(0)
    letters = ["".join(rng.choice(list("ABCDOR"), 5)) for _ in range(60)]
    ids = [f"{k + 6000}-{ending}" for k, ending in enumerate(letters)]
    with pytest.raises(ValueError, match=r"'id' has 60 different .* identifier"):
        Schema.infer(as_table(pd.DataFrame({"id": ids})))


def test_a_few_codes_in_text_are_categories():
    (column,) = Schema.infer(as_table(pd.DataFrame({"sex": ["1", "2"] * 9}))).columns
    assert column.levels == ["1", "2"]
    with pytest.raises(ValueError, match="numbers stored as text"):
        Schema.infer(as_table(pd.DataFrame({"sex": ["1", "2", "?"] * 9})))


def test_a_frozen_network_minds_no_target():
    explainer = quick_explainer(FrozenEstimator(quick_regressor().fit(X, Y)))
    assert explainer.fit(X, Y.mask(Y > 6)).n_features_in_ == 2
