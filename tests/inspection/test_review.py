import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skclue.inspection import review_curve

from .formulas import Classifier, Regressor, explainer_of, normals

ROWS = pd.DataFrame({"a": [3.0, 0.0, -1.0, 1.0], "b": 0.0, "c": 0.0})


@pytest.fixture(scope="module")
def classifier():
    return explainer_of(Classifier(lambda X: X.a.round()), normals(100), 100)


def test_a_regressors_curve():
    explainer = explainer_of(Regressor(noise=lambda X: 1 + X.a.abs()), normals(100))
    curve = review_curve(explainer, ROWS, [4, 1, 2, -2])
    assert_allclose(curve["share_reviewed"], [0, 0.25, 0.75, 1])
    assert_allclose(curve["threshold"], [np.inf, 4, 2, 1])
    assert_allclose(curve["errors_caught"], [0, 16 / 25, 24 / 25, 1])
    assert_allclose(curve["error"], [2.5, 3**0.5, 1, np.nan])


def test_a_classifiers_curve(classifier):
    curve = review_curve(classifier, ROWS.assign(a=[3, 0, -1, 2]), ["yes"] * 4)
    assert curve["threshold"][1] == pytest.approx(np.log(2))
    assert_allclose(curve["errors_caught"], [0, 0.5, 1, 1, 1])
    assert_allclose(curve["error"], [0.5, 1 / 3, 0, 0, np.nan])


def test_without_errors_none_is_caught(classifier):
    curve = review_curve(classifier, ROWS, ["yes", "no", "no", "yes"])
    assert curve["errors_caught"].isna().all()


@pytest.mark.parametrize(
    ("y", "message"), [([0, 1, 1, 0], "as in training"), (["no"], "4")]
)
def test_bad_targets(classifier, y, message):
    with pytest.raises(ValueError, match=message):
        review_curve(classifier, ROWS, y)
