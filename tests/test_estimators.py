"""What holds for every estimator."""

import pickle
import sys

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator

from .helpers import (
    customers,
    numbers,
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

pytestmark = pytest.mark.slow

MAKERS = [
    quick_regressor,
    quick_classifier,
    quick_imputer,
    quick_vaeac,
    quick_truth,
    quick_dense,
    quick_explainer,
    quick_sensitivity,
    quick_ufido,
]
every_estimator = pytest.mark.parametrize("make", MAKERS)
X, Y = customers()
Y = Y.median() < Y


def output(estimator, table):
    for method in ["predict_samples", "encode", "transform", "predict_proba"]:
        if hasattr(estimator, method):
            return getattr(estimator, method)(table)
    raise AssertionError


@every_estimator
def test_the_seed_decides_the_result(make):
    def result(seed):
        estimator = make(random_state=seed)
        if hasattr(estimator, "estimator"):
            estimator.set_params(estimator__random_state=None)
        return output(estimator.fit(X, Y), X)

    assert_array_equal(result(1), result(1))
    assert not np.allclose(result(1), result(2))
    for kind in [np.random.RandomState, np.random.default_rng]:
        assert_array_equal(result(kind(1)), result(kind(1)))


@every_estimator
@pytest.mark.parametrize("seed", [0, None])
def test_global_generators_are_untouched(make, seed):
    def states():
        return joblib.hash((np.random.get_state(), torch.get_rng_state().numpy()))  # noqa: NPY002

    before = states()
    output(make(random_state=seed).fit(X, Y), X)
    assert states() == before


def leaves(item):
    if isinstance(item, BaseEstimator):
        item = vars(item)
    if isinstance(item, dict):
        assert all(isinstance(key, str) for key in item)
        item = list(item.values())
    if isinstance(item, list | tuple):
        for child in item:
            yield from leaves(child)
    else:
        yield item


@every_estimator
def test_fitted_state_is_plain_and_survives_pickling(make):
    table = X.astype({"plan": "category"})
    estimator = make().fit(table, Y)
    plain = {np.ndarray, str, int, float, bool, type(None)}
    assert set(map(type, leaves(estimator))) <= plain
    fingerprint = joblib.hash(estimator)
    restored = pickle.loads(pickle.dumps(estimator))
    assert_array_equal(output(restored, table), output(estimator, table))
    assert joblib.hash(estimator) == fingerprint


@every_estimator
@pytest.mark.parametrize(
    "arrange",
    [np.copy, np.asfortranarray, lambda a: a[::-1, ::-1].copy()[::-1, ::-1]],
    ids=["C", "Fortran", "negative strides"],
)
def test_any_read_only_memory_layout_gives_the_same_result(make, arrange):
    array = numbers()[0]
    array[::9, 0] = np.nan
    odd, y = arrange(array), Y.to_numpy()[::-1].copy()[::-1]
    odd.flags.writeable = y.flags.writeable = False
    assert_allclose(
        output(make().fit(odd, y), odd), output(make().fit(array, Y), array)
    )
    assert_array_equal(odd, array)


@every_estimator
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_works_where_the_caller_has_switched_gradients_off(make, mode):
    with mode():
        result = output(make().fit(X, Y), X)
    assert_array_equal(result, output(make().fit(X, Y), X))


@every_estimator
@pytest.mark.parametrize("verbose", [False, True])
def test_progress_bars_appear_only_when_asked_for(make, verbose, terminal, capsys):
    output(make(verbose=verbose).fit(X, Y), X)
    out, err = capsys.readouterr()
    assert not out
    assert "100%" in err if verbose else not err


def test_progress_bars_stay_out_of_files_and_pipes_but_not_notebooks(
    capsys, monkeypatch
):
    quick_regressor(verbose=True).fit(X, Y)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    quick_regressor(verbose=True).fit(X, Y)
    assert "100%" in capsys.readouterr().err


@every_estimator
def test_a_missing_gpu_is_an_error_in_fit_and_a_warning_after(make, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="finds no CUDA GPU"):
        make(device="cuda").fit(X, Y)
    estimator = make().fit(X, Y)
    expected = output(estimator, X)
    with pytest.warns(UserWarning, match="Running on the CPU"):
        assert_array_equal(output(estimator.set_params(device="cuda"), X), expected)


BAD_PARAMETERS = {
    quick_regressor: {
        "hidden_layer_sizes": (8, 0),
        "inference": "magic",
        "n_posterior_samples": 1.5,
        "n_chains": True,
        "n_steps": 2,
        "batch_size": "large",
        "step_size": np.nan,
        "callbacks": print,
        "device": "tpu",
        "random_state": -1,
        "categorical_features": "plan",
        "integer_features": [True],
    },
    quick_imputer: {
        "latent_dim": 0,
        "decoder_variance": None,
        "n_steps": -1,
        "width": "wide",
        "two_level": "yes",
        "depth": 0,
    },
    quick_truth: {"task": "ranking", "latent_dim": 0.5},
    quick_sensitivity: {"delta_0": -1, "immutable": ["agee"]},
    quick_ufido: {"lambda_0": "auto", "step_size": 0, "max_steps": 0, "n_draws": 0},
    quick_dense: {
        "method": "magic",
        "lambda_0": -1,
        "immutable": ["agee"],
        "uncertainty": "all",
        "task": "ranking",
        "min_drop": 1,
        "step_size": 0,
        "max_steps": 0,
        "memory": 3,
        "n_jobs": 0,
        "image_shape": 5,
    },
}


@pytest.mark.parametrize(
    ("make", "name"), [(m, name) for m, bad in BAD_PARAMETERS.items() for name in bad]
)
def test_bad_parameters_are_refused_by_name(make, name):
    with pytest.raises(ValueError, match=name):
        make(**{name: BAD_PARAMETERS[make][name]}).fit(X, Y)
