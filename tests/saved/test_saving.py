import gzip
import inspect
import io
import pickle
import pickletools
import subprocess
import sys
from dataclasses import asdict
from itertools import product

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeRegressor

import skclue
from skclue import _saving

from ..helpers import customers, quick_sensitivity
from ..ties.tables import kept, orders
from .specimens import FOLDER, behaviour, make_specimens, rows

PUBLIC = {getattr(skclue, name) for name in skclue.__all__}
PUBLIC |= {skclue.inspection.Attribution}
VERSIONS = range(1, _saving.current_format() + 1)
#: A saved explainer holds a twin of each of these specimens.
NETWORK_WITHIN = {
    "sparse": "regressor",
    "dense": "classifier",
    "ufido": "regressor",
    "sensitivity": "regressor",
}


@pytest.fixture(scope="module")
def specimens():
    return make_specimens()


def read_file(version):
    """Return each specimen's pickle, and what it gave when it was saved."""
    saved = pickle.loads(
        gzip.decompress((FOLDER / f"format_{version}.pickle.gz").read_bytes())
    )
    if pd.__version__.startswith("2."):  # It cannot read the frames of pandas 3.
        results = "attribution", "explanation", "summary"
        saved = {k: v for k, v in saved.items() if not k.endswith(results)}
    if not sklearn.__version__.startswith("1.9"):  # It promises nothing for its models.
        saved = {k: v for k, v in saved.items() if not k.startswith("any ")}
    return saved


class Stored:
    """The state of one of skclue's objects, just as the file has it."""

    def __setstate__(self, state):
        self.state = state


class StateReader(pickle.Unpickler):
    def find_class(self, module, name):
        is_ours = module.startswith("skclue")
        return Stored if is_ours else super().find_class(module, name)


def columns_in(item):
    """Yield the bytes of each number, vector and matrix column in some state."""
    if isinstance(item, dict | list):
        for part in item.values() if isinstance(item, dict) else item:
            yield from columns_in(part)
    elif isinstance(item, np.ndarray | float | bool):
        yield from (column.tobytes() for column in np.column_stack([item]).T)


def assert_holds(loaded, stored, outer=None):
    if isinstance(stored, Stored):
        assert_holds(loaded.__getstate__(), stored.state)
    elif isinstance(stored, dict):
        for key in stored.keys() - {"_skclue_format"}:
            if key in loaded:
                assert_holds(loaded[key], stored[key], loaded)
            else:  # A migration has renamed it, split it up, or moved it up.
                home = outer if key == "surrogate" else loaded
                assert set(columns_in(stored[key])) <= set(columns_in(home)), key
    elif isinstance(stored, list | tuple):
        for pair in zip(loaded, stored, strict=True):
            assert_holds(*pair)
    elif isinstance(stored, DecisionTreeRegressor) and isinstance(loaded, dict):
        # The errors' forest keeps the splits, which are all that it uses.
        nodes = stored.tree_.__getstate__()["nodes"]
        for name in (
            "left_child",
            "right_child",
            "feature",
            "threshold",
            "missing_go_to_left",
        ):
            assert_array_equal(loaded[name], nodes[name])
    elif isinstance(stored, BaseEstimator):
        assert_holds(vars(loaded), vars(stored))
    elif type(stored).__name__ == "Tree":
        assert_holds(loaded.__getstate__(), stored.__getstate__())
    elif isinstance(stored, pd.DataFrame):
        pd.testing.assert_frame_equal(loaded, stored)
    elif getattr(stored, "dtype", None) == np.dtype(object):  # NaN may be among them.
        assert_array_equal(loaded.astype(str), stored.astype(str), strict=True)
    elif stored is not None:  # Or a migration may fill it in.
        assert_array_equal(loaded, stored, strict=True)


@pytest.mark.parametrize("version", VERSIONS)
def test_files_of_every_format_open_whole(version):
    for data, _ in read_file(version).values():
        assert_holds(pickle.loads(data), StateReader(io.BytesIO(data)).load())


def test_format_1_gets_the_rows_and_the_grid_that_it_implied():
    explainer = pickle.loads(read_file(1)["sparse"][0])
    assert_allclose(explainer._training_values, explainer._examples.values)
    assert_equal(asdict(explainer._ties.grid), asdict(explainer._schema.grid))
    assert explainer.ties_.empty


@pytest.mark.parametrize("version", VERSIONS)
def test_files_of_every_format_predict_as_they_did(version):
    saved = read_file(version)
    for name, (data, expected) in saved.items():
        item = pickle.loads(data)
        if name in NETWORK_WITHIN:  # Searches may improve, so theirs is not pinned.
            item, expected = item.estimator_, saved[NETWORK_WITHIN[name]][1]
        if name == "any explainer":
            found = item.predict_uncertainty(rows()).total
            assert_allclose(found, saved["any classifier"][1][::3], 1e-6)
        else:
            assert_allclose(behaviour(item), expected, 1e-6, 1e-9, err_msg=name)


@pytest.mark.parametrize(
    ("version", "name"), [*product(VERSIONS, NETWORK_WITHIN), (2, "any explainer")]
)
def test_explainers_of_every_format_still_explain(version, name):
    if name not in (saved := read_file(version)):
        pytest.skip("it holds a model of another scikit-learn")
    explainer = pickle.loads(saved[name][0]).set_params(min_drop=0.01)
    explanation = explainer.explain(rows())
    assert explanation.changed.any()
    after = explainer.predict_uncertainty(explanation.counterfactuals)
    assert_allclose(explanation.uncertainty_after.total, after.total)


@pytest.mark.parametrize(
    ("version", "name"),
    [*product([1, 2, 3], ["sparse", "dense"]), (3, "any explainer")],
)
def test_older_explainers_of_few_rows_confirm_only_if_asked(version, name):
    if name not in (saved := read_file(version)):
        pytest.skip("it holds a model of another scikit-learn")
    explainer = pickle.loads(saved[name][0])
    assert explainer.get_params()["confirm"] is False
    explainer.set_params(method="sparse", lambda_0=0.05, min_drop=0.01)
    assert explainer.explain(rows()).changed.any()
    e = explainer.set_params(confirm=True).explain(rows())
    assert_array_equal(e.status == "explained", e.changed.any(axis=1))
    assert explainer._witnesses_state is not None
    assert_array_equal(pickle.loads(pickle.dumps(explainer)).transform(rows()), e.delta)


@pytest.mark.parametrize("n_rows", [499, 500])
def test_an_older_explainer_of_many_rows_confirms(n_rows):
    state = StateReader(io.BytesIO(read_file(3)["sparse"][0])).load().state
    stored = state["_exemplars"]
    stored["rows"] = np.resize(stored["rows"], (n_rows, stored["rows"].shape[1]))
    loaded = skclue.CLUEExplainer.__new__(skclue.CLUEExplainer)
    loaded.__setstate__(state)
    assert loaded.confirm is (n_rows == 500)


def test_a_regressor_of_format_1_stays_gaussian_and_can_be_fitted_again():
    saved = read_file(1)
    model = pickle.loads(saved["regressor"][0])
    assert model.likelihood_ == model.get_params()["likelihood"] == "gaussian"
    mixture = stats.norm(*model.predict_samples(rows(), return_std=True))
    median = model.predict_quantiles(rows(), [0.5])[:, 0]
    assert_allclose(mixture.cdf(median).mean(axis=0), 0.5)

    explainer = clone(pickle.loads(saved["sparse"][0])).fit(*customers(80))
    assert explainer.estimator_.likelihood_ == "gaussian"


def test_what_format_2_saved_keeps_the_entropy_of_a_threshold_model():
    if "any classifier" not in (saved := read_file(2)):
        pytest.skip("it holds a model of another scikit-learn")
    for name in ("any classifier", "any explainer"):
        assert pickle.loads(saved[name][0]).error_costs is None
    state = StateReader(io.BytesIO(saved["any classifier"][0])).load().state
    state["estimator_"] = FixedThresholdClassifier(state["estimator_"], threshold=0.1)
    loaded = skclue.UncertaintyClassifier.__new__(skclue.UncertaintyClassifier)
    loaded.__setstate__(state)
    found = loaded.predict_uncertainty(rows()).to_frame()
    assert_allclose(np.ravel(found), saved["any classifier"][1], 1e-6)


def test_ties_of_format_2_are_kept():
    # Written by release 493a262, for a table with a tie of each kind that it knew.
    saved = pickle.loads(
        gzip.decompress((FOLDER / "format_2_ties.pickle.gz").read_bytes())
    )
    explainer, X = pickle.loads(saved["explainer"]), orders(40, seed=1)[0]
    assert explainer.ties_.to_numpy().tolist() == saved["ties"]
    X["refund"] = -2.5 * (X["online"] != "no")
    X["voucher"] = np.where(X["plan"] == "Basic", None, "a")
    fixed = ["price", "quantity", "returned", "hours", "term"]
    e = explainer.set_params(immutable=fixed, lambda_0=0.05).explain(X)
    new = e.counterfactuals
    assert (
        e.follows[:, X.columns.get_indexer(["cost", "support", "segment_b"])]
        .any(axis=0)
        .all()
    )
    assert kept(new).all(axis=None)
    assert ((new["refund"] == 0) == (new["online"] == "no")).all()
    assert (new["voucher"].isna() == (new["plan"] == "Basic")).all()
    if not pd.__version__.startswith("2."):
        shares = pickle.loads(saved["explanation"]).to_frame()["share"]
        assert_allclose(shares, saved["shares"])


def test_every_public_class_is_a_specimen(specimens):
    classes = set(filter(inspect.isclass, PUBLIC)) - {skclue.Uncertainty}
    assert set(map(type, specimens.values())) == classes


@pytest.mark.slow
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
                if name.startswith(("skclue.", "sklearn.")) or name == "numpy.dtype"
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


def test_an_index_of_columns_survives_skops():
    X, y = customers(80)
    columns = X.columns[3:]
    explainer = quick_sensitivity(immutable=columns, categorical_features=columns)
    data = skops.io.dumps(explainer.fit(X, y))
    loaded = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    assert loaded.immutable == ["plan", "owner"]
    assert_array_equal(loaded.transform(rows()), explainer.transform(rows()))
