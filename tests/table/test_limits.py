import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from skclue import BayesianMLPRegressor, CLUEExplainer, VAEImputer
from skclue._table import _inference

from ..helpers import numbers, quick_explainer, quick_imputer, quick_regressor

ESTIMATORS = [quick_regressor(), quick_imputer(), quick_explainer(Ridge())]


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_too_many_columns_or_levels_are_refused(estimator):
    with pytest.raises(ValueError, match="50,001 columns, and the limit is 50,000"):
        estimator.fit(np.zeros((3, 50_001)), [1, 2, 3])
    X = pd.DataFrame({"n": 1.0, "postcode": pd.Categorical(range(50_000))})
    with pytest.raises(ValueError, match=r"limit is 50,000\. Column 'postcode'"):
        estimator.fit(X, X["n"])


def test_too_many_categorical_columns_are_refused(monkeypatch):
    monkeypatch.setattr(_inference, "MAX_CATEGORICAL", 3)
    with pytest.raises(ValueError, match="4 categorical columns, and the limit is 3"):
        quick_imputer().fit(np.eye(4, dtype=bool))


def test_beyond_the_related_entries_a_gap_is_drawn_on_its_own(monkeypatch):
    monkeypatch.setattr("skclue.bnn._gaps._MAX_RELATED_ENTRIES", 2)
    X, _ = numbers(300)
    X[::20, 2] = np.nan
    model = quick_regressor(n_steps=500).fit(X, X[:, 0])
    means, stds = model.predict(X[:20] * np.nan, return_std=True)
    assert means == pytest.approx(X[:, 0].mean(), rel=0.05)
    assert stds == pytest.approx(X[:, 0].std(), rel=0.2)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_under_a_cap_on_memory_a_wide_table_works_and_a_huge_one_is_refused():
    program = """
import resource
import numpy as np, pandas as pd, psutil, torch
from tests.helpers import quick_explainer, quick_regressor
torch.set_num_threads(1)
cap = psutil.Process().memory_info().vms + 3 * 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
X = np.random.default_rng(0).normal(size=(100, 20_000))
network = quick_regressor(n_steps=20, n_posterior_samples=4)
explainer = quick_explainer(network, n_steps=10).fit(X, X[:, 0])
X[0, ::2] = np.nan
print(explainer.explain(X[:2]).changed.shape)
try:
    network.fit(pd.DataFrame({"c": pd.Categorical(range(40_000))}), range(40_000))
except MemoryError as error:
    print(error)
"""
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[2], text=True
    )
    assert "(2, 20000)\nX's 40,000 rows, with 40,000 numbers and levels" in output


@pytest.mark.parametrize("make", [BayesianMLPRegressor, VAEImputer, CLUEExplainer])
def test_default_fits_refuse_what_would_take_many_minutes(make):
    y = np.arange(20.0)
    with pytest.raises(ValueError, match=r"10,001 columns.*set n_steps"):
        make().fit(np.zeros((20, 10_001)), y)
    with pytest.raises(ValueError, match=r"1,001 categorical.*set n_steps"):
        make().fit(np.eye(20, 1001, dtype=bool), y)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_under_a_cap_a_long_table_works_or_is_refused():
    program = """
import resource
import numpy as np, pandas as pd, psutil
from tests.helpers import quick_explainer, quick_imputer, quick_regressor
# Before the cap, since Arrow reserves a gigabyte for its first string.
levels = pd.DataFrame({"c": pd.Categorical(np.arange(55_000) % 1000)})
cap = psutil.Process().memory_info().vms + 16 * 10**8
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
rng = np.random.default_rng(0)
for X in (rng.normal(size=(400_000, 100)), levels, rng.normal(size=(20_000, 100))):
    for make in (quick_regressor, quick_imputer, quick_explainer):
        try:
            print(make().fit(X, rng.normal(size=len(X))) and "fitted")
        except MemoryError as error:
            print(str(error)[:3])
"""
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[2], text=True
    )
    assert output.split() == ["X's"] * 6 + ["fitted"] * 3
