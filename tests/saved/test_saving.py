import gzip
import inspect
import pickle
import pickletools
import subprocess
import sys

import joblib
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import BaseEstimator

import skclue
from skclue import _saving

from ..helpers import customers
from .specimens import FOLDER, behaviour, make_specimens, rows

PUBLIC = {getattr(skclue, name) for name in skclue.__all__}


@pytest.fixture(scope="module")
def specimens():
    return make_specimens()


@pytest.mark.parametrize("version", range(1, _saving.current_format() + 1))
def test_files_of_every_format_still_load_and_work(version):
    saved = pickle.loads(
        gzip.decompress((FOLDER / f"format_{version}.pickle.gz").read_bytes())
    )
    if pd.__version__.startswith("2."):  # It cannot read the frames of pandas 3.
        del saved["explanation"], saved["summary"]
    for name, (data, expected) in saved.items():
        assert_allclose(
            behaviour(pickle.loads(data)), expected, 1e-6, 1e-9, err_msg=name
        )


def test_a_regressor_of_format_1_stays_gaussian_and_can_be_fitted_again():
    saved = pickle.loads(gzip.decompress((FOLDER / "format_1.pickle.gz").read_bytes()))
    model = pickle.loads(saved["regressor"][0])
    assert model.likelihood_ == model.get_params()["likelihood"] == "gaussian"
    mixture = stats.norm(*model.predict_samples(rows(), return_std=True))
    median = model.predict_quantiles(rows(), [0.5])[:, 0]
    assert_allclose(mixture.cdf(median).mean(axis=0), 0.5)

    explainer = pickle.loads(saved["sparse"][0]).fit(*customers(80))
    assert explainer.estimator_.likelihood_ == "gaussian"


def test_every_public_class_is_a_specimen(specimens):
    classes = set(filter(inspect.isclass, PUBLIC)) - {skclue.Uncertainty}
    assert set(map(type, specimens.values())) == classes


def test_pickle_and_joblib_give_identical_results_in_a_new_process(specimens, tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(specimens))
    joblib.dump(specimens, tmp_path / "joblib")
    program = """
import joblib, pathlib, pickle, sys, torch
from tests.saved.specimens import behaviour
torch.set_num_threads(1)
folder = pathlib.Path(sys.argv[1])
pickled = pickle.loads((folder / "pickle").read_bytes())
loaded = pickled, joblib.load(folder / "joblib", mmap_mode="r")
joblib.dump([{k: behaviour(v) for k, v in d.items()} for d in loaded], folder / "out")
"""
    subprocess.run(
        [sys.executable, "-c", program, tmp_path], cwd=FOLDER.parents[1], check=True
    )
    for results in joblib.load(tmp_path / "out"):
        for name, item in specimens.items():
            assert_array_equal(results[name], behaviour(item), err_msg=name)


def test_estimators_survive_skops(specimens):
    for item in specimens.values():
        if isinstance(item, BaseEstimator):
            data = skops.io.dumps(item)
            ours = [
                name
                for name in skops.io.get_untrusted_types(data=data)
                if name.startswith("skclue.")
            ]
            assert_array_equal(
                behaviour(skops.io.loads(data, trusted=ours)), behaviour(item)
            )


def test_no_private_class_is_saved(specimens):
    opcodes = pickletools.genops(pickle.dumps(specimens, protocol=2))
    named = {arg for op, arg, _ in opcodes if op.name == "GLOBAL" and "skclue" in arg}
    assert {name.split()[1] for name in named} == {
        type(item).__name__ for item in specimens.values()
    }


def test_older_state_is_migrated_and_newer_state_is_refused(specimens, monkeypatch):
    first = {name: pickle.dumps(item) for name, item in specimens.items()}
    with monkeypatch.context() as patch:
        later = [*_saving.MIGRATIONS, lambda cls, state: state | {"seen": cls}]
        patch.setattr(_saving, "MIGRATIONS", later)
        upgraded = [pickle.loads(data) for data in first.values()]
        second = [pickle.dumps(item) for item in upgraded]
    for item, data in zip(upgraded, second, strict=True):
        assert item.seen is type(item)
        with pytest.raises(
            ValueError, match=rf"format {len(later) + 1},.*Upgrade skclue"
        ):
            pickle.loads(data)
