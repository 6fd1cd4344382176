"""The user's model is loaded, and gets the values that it was trained on."""

import io
import os
from pathlib import Path

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    StandardScaler,
)

from skclue import BayesianMLPClassifier
from skclue._command._data import read_data
from skclue._command._matching import UsersModel
from skclue._command._model import load_model
from skclue._command._options import parse_options

LEVELS = {
    "code": ["007", "010", "7"],
    "pool": ["NA", "None", "Süd", "Île"],
    "job": [" Private", " State"],
    "grade": [3, 5, 9],
}
CODED = list(LEVELS)


def rows(n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"net debt": rng.normal(size=n).round(2)})
    score = X["net debt"] + rng.normal(size=n)
    for name, levels in LEVELS.items():
        X[name] = pd.Categorical(rng.choice(levels, n), levels)
        score += 3 * (X[name].cat.codes % 2 - 0.4)
    return X, (score > 0).astype(int)


def lgbm():
    return lightgbm.LGBMClassifier(n_estimators=10, verbose=-1)


def xgb():
    return xgboost.XGBClassifier(n_estimators=10, enable_categorical=True)


def cat():
    return catboost.CatBoostClassifier(
        30, cat_features=CODED, verbose=0, allow_writing_files=False
    )


def encoded(*steps):
    encoder = make_pipeline(*steps, OneHotEncoder())
    columns = make_column_transformer((encoder, CODED), (StandardScaler(), [0]))
    return make_pipeline(columns, LogisticRegression())


def passed_through():
    columns = make_column_transformer((StandardScaler(), [0]), remainder="passthrough")
    return make_pipeline(columns.set_output(transform="pandas"), lgbm())


def read(model, table, *flags, **writing):
    table.to_csv("in.csv", index=False, **writing)
    options = parse_options(["in.csv", "y", "--model", "m", *flags])
    return read_data(options, UsersModel(model))


MODELS = {
    "lightgbm": lgbm,
    "xgboost": xgb,
    "catboost": cat,
    "histograms": lambda: HistGradientBoostingClassifier(max_iter=10),
    "encoder": encoded,
    "imputer": lambda: encoded(SimpleImputer(strategy="most_frequent")),
    "passthrough": passed_through,
    "function": lambda: make_pipeline(FunctionTransformer(pd.DataFrame.copy), lgbm()),
    "calibrated": lambda: CalibratedClassifierCV(encoded(), cv=2),
    "vote": lambda: VotingClassifier([("a", lgbm()), ("b", encoded())], voting="soft"),
    "network": lambda: BayesianMLPClassifier(n_steps=100, random_state=0),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Column 'code' has categories that differ")
@pytest.mark.parametrize("kind", MODELS)
def test_a_model_gets_the_values_of_its_training(kind):
    model, (X, y) = MODELS[kind]().fit(*rows()), rows(60, seed=1)
    # With a level of each column gone, codes made from the file would shift.
    kept = (X["pool"] != "NA") & (X["grade"] != 3)
    for table in (X, X[kept]):
        clean = table.assign(y=y)
        other = clean.assign(job=table["job"].str.strip(), note="x").iloc[:, ::-1]
        for data in [
            read(model, clean),
            read(model, clean, "--categorical", "code", "grade"),
            read(model, other.rename(columns=str.upper), sep=";", decimal=","),
        ]:
            found = model.predict_proba(data.X)
            np.testing.assert_array_equal(found, model.predict_proba(table))
            assert data.y.tolist() == clean["y"].tolist()
            assert sorted(data.categorical) == sorted(CODED)


@pytest.mark.parametrize("kind", ["lightgbm", "encoder"])
def test_a_model_that_was_trained_on_what_pandas_reads(kind):
    X, y = rows()
    as_read = pd.read_csv(io.StringIO(X.to_csv(index=False)))
    as_read = as_read.astype({"pool": "category", "job": "category"})
    model = MODELS[kind]().fit(as_read, y)
    data = read(model, X.assign(y=y))
    assert set(data.X["code"]) == {7, 10}
    assert data.X["pool"].isna().tolist() == X["pool"].isin(["NA", "None"]).tolist()
    assert np.array_equal(model.predict_proba(data.X), model.predict_proba(as_read))


def test_catboost_that_was_trained_on_codes_as_numbers():
    X, y = rows()
    X = X[X["code"] != "7"]
    model = cat().fit(numbers := X.assign(code=X["code"].astype(int)), y[X.index])
    data = read(model, X.assign(y=y))
    assert np.array_equal(model.predict_proba(data.X), model.predict_proba(numbers))


def test_lightgbm_with_an_ordered_category():
    X, y = rows()
    X["pool"] = X["pool"].cat.reorder_categories(LEVELS["pool"][::-1], ordered=True)
    model = lgbm().fit(X, y)
    data = read(model, X.assign(y=y))
    assert np.array_equal(model.predict_proba(data.X), model.predict_proba(X))


def test_bins_are_not_taken_for_levels():
    X, y = pd.DataFrame({"n": np.arange(50)}), np.arange(50) % 2
    bins = KBinsDiscretizer(3, encode="ordinal", strategy="uniform")
    model = make_pipeline(bins, OneHotEncoder(), LogisticRegression()).fit(X, y)
    data = read(model, X.assign(y=y))
    assert (data.X["n"].tolist(), data.categorical) == (list(range(50)), [])


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "catboost", "encoder"])
def test_a_column_of_other_levels_is_refused(kind):
    X, y = rows()
    other = X.assign(y=y, job=X["job"].cat.rename_categories(["P", "S"]))
    with pytest.raises(ValueError, match="none of the levels of column 'job'"):
        read(MODELS[kind]().fit(X, y), other)


def test_a_new_level_is_named_and_missing():
    X, y = rows()
    other = X.assign(y=y, job=["Army", *X["job"][1:]])
    with pytest.warns(UserWarning, match="'job' .* line 2: 'Army'"):
        data = read(xgb().fit(X, y), other)
    assert np.flatnonzero(data.X["job"].isna()).tolist() == [0]


def test_a_model_without_levels_is_given_no_codes():
    X, y = rows()
    codes = X.assign(**{name: X[name].cat.codes for name in CODED})
    with pytest.raises(ValueError) as caught:  # noqa: PT011
        read(lgbm().fit(codes.to_numpy(), y), X.assign(y=y), "--na-values")
    assert "no levels for the text in 'pool'" in caught.value.__notes__[0]
    types = {"feature_types": list("qcccc"), "feature_names": list(X)}
    matrix = xgboost.DMatrix(codes.to_numpy(), y, enable_categorical=True, **types)
    booster = xgboost.train({"objective": "binary:logistic"}, matrix, 2)
    with pytest.raises(ValueError, match="not know the levels of column 'code'"):
        read(booster, X.assign(y=y))


def test_a_model_gets_only_its_own_columns():
    X, y = rows()
    model = encoded().fit(X.assign(email="a@b.c"), y)
    assert list(read(model, X.assign(y=y, shop=1), "--groups", "shop").X) == list(X)
    assert list(read(model, X.assign(y=y), "--groups", "job").X) == list(X)
    with pytest.raises(ValueError, match="takes 'job', which the file lacks"):
        read(lgbm().fit(X, y), X.assign(y=y).drop(columns="job"))


def test_the_target_is_written_in_the_models_classes():
    X, y = rows()
    model = lgbm().fit(X, codes := y.map({0: "01", 1: "NA"}))
    assert read(model, X.assign(y=codes)).y.tolist() == codes.tolist()
    named = X.assign(y=y.map({0: "good", 1: "bad"}))
    with pytest.warns(UserWarning, match="0, 1 are taken to be 'good', 'bad'"):
        assert read(lgbm().fit(X, y).booster_, named).y.tolist() == y.tolist()


@pytest.mark.parametrize(
    ("kind", "name", "save"),
    [
        ("lightgbm", "m.txt", lambda m, path: m.booster_.save_model(path)),
        ("lightgbm", "m.model", lambda m, path: m.booster_.save_model(path)),
        ("lightgbm", "m.pkl", lambda m, path: joblib.dump(m.booster_, path)),
        ("xgboost", "m.json", lambda m, path: m.save_model(path)),
        ("xgboost", "m.ubj", lambda m, path: m.get_booster().save_model(path)),
        ("xgboost", "m.pkl", lambda m, path: joblib.dump(m.get_booster(), path)),
        ("catboost", "m.cbm", lambda m, path: m.save_model(path)),
        *(
            (kind, "m.skops", skops.io.dump)
            for kind in ["lightgbm", "xgboost", "histograms", "imputer"]
        ),
    ],
)
def test_a_saved_model_predicts_as_it_did(kind, name, save):
    X, y = rows()
    save(model := MODELS[kind]().fit(X, y), name)
    loaded = UsersModel(load_model(Path(name)))
    found = loaded._output(read(loaded.estimator, X.assign(y=y)).X)
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-6)


def test_a_skops_file_runs_no_function():
    X, y = np.eye(4), [0, 1, 0, 1]
    skops.io.dump(RandomForestClassifier(2).fit(X, y), "forest.skops")
    assert len(load_model(Path("forest.skops")).estimators_) == 2
    skops.io.dump(FunctionTransformer(os.getcwd), "function.skops")
    with pytest.raises(ValueError, match=r"would run '\w+.getcwd'"):
        load_model(Path("function.skops"))
    joblib.dump(LogisticRegression(), "pickle.skops")
    with pytest.raises(ValueError, match=r"pickle\.skops cannot be loaded"):
        load_model(Path("pickle.skops"))
