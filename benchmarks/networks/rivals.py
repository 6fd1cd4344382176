"""Compare the default networks' loss with LightGBM's, CatBoost's and RealMLP's.

The loss is the log loss of a classifier, and the RMSE of a regressor.
"""

import time
import warnings

import catboost
import pandas as pd
from joblib import Memory
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.common.boosters import booster_for, fit_lightgbm
from benchmarks.common.data import is_classification, split
from benchmarks.common.options import parse_options
from skclue import BayesianMLPClassifier, BayesianMLPRegressor

#: Settings were chosen on other splits of these,
TABLES = ["lending_club", "hotel_rates", "hpc_data", "mlc_churn", "loans_full_schema"]
TABLES += ["weather", "credit_data", "cells", "CPS1988", "Computers", "HMDA", "College"]
#: and not on these at all.
TABLES += ["SwissLabor", "taxi", "GSOEP9402", "Chile"]
TABLES += ["Sacramento", "births14", "BudgetUK", "NMES1988"]


def loss_of(model, X, y):
    """Return a fitted model's loss on some rows."""
    if is_classification(y):
        return log_loss(y, model.predict_proba(X), labels=model.classes_)
    return root_mean_squared_error(y, model.predict(X))


def network_for(y, seed):
    """Return skclue's network at its defaults."""
    kind = BayesianMLPClassifier if is_classification(y) else BayesianMLPRegressor
    return kind(random_state=seed, device="cpu")


def network(data, seed):
    """Fit on the raw table."""
    model = network_for(data.y_train, seed).fit(data.X_train, data.y_train)
    return loss_of(model, data.X_test, data.y_test)


def lightgbm(data, seed):
    """Stop early on a tenth of the training rows."""
    model = fit_lightgbm(type(booster_for(data.y_train)), data, seed)
    return loss_of(model, data.X_test, data.y_test)


def catboost_(data, seed):
    """Use the defaults, with native categories and gaps."""
    labels = data.X_train.select_dtypes("category").columns.tolist()
    X, X_test = (X.assign(**{n: X[n].cat.codes for n in labels}) for X in data[:2])
    is_classifier = is_classification(data.y_train)
    model = (
        catboost.CatBoostClassifier if is_classifier else catboost.CatBoostRegressor
    )(
        cat_features=labels,
        random_seed=seed,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    return loss_of(model.fit(X, data.y_train), X_test, data.y_test)


def realmlp(data, seed):
    """Use the tuned defaults, and for classes the settings that suit the log loss."""
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    settings = {"random_state": seed, "n_threads": 1, "device": "cpu"}
    if is_classification(data.y_train):
        model = RealMLP_TD_Classifier(
            val_metric_name="cross_entropy", use_ls=False, **settings
        )
    else:
        model = RealMLP_TD_Regressor(**settings)
    # It takes no missing numbers.
    numbers = data.X_train.select_dtypes("number")
    gappy = numbers.columns[numbers.isna().any()]
    X, X_test = (
        X.join(X[gappy].isna().astype(float), rsuffix=" is missing").fillna(
            numbers.median().fillna(0)
        )
        for X in data[:2]
    )
    return loss_of(model.fit(X, data.y_train), X_test, data.y_test)


RIVALS = {"LightGBM": lightgbm, "CatBoost": catboost_, "RealMLP": realmlp}


def run(folder, name, k, label):
    """Return one model's loss on one split, and its processor time."""
    data, start = split(folder, name, k), time.process_time()
    return RIVALS.get(label, network)(data, k), time.process_time() - start


def main():
    """Print means over the splits. The cache keeps only the rivals' results."""
    rivals = {"nargs": "*", "choices": RIVALS, "default": list(RIVALS)}
    options = parse_options(__doc__.splitlines()[0], TABLES, rivals=rivals)
    warnings.filterwarnings("ignore", "X has categories unseen")
    cached = Memory(options.cache, verbose=0).cache(run)
    runs = {"skclue": run} | dict.fromkeys(options.rivals, cached)
    lines = [
        (name, label, *function(options.data, name, k, label))
        for name in options.sets
        for k in options.seeds
        for label, function in runs.items()
    ]
    frame = pd.DataFrame(lines, columns=["table", "model", "loss", "seconds"])
    means = frame.pivot_table(["loss", "seconds"], "table", "model", sort=False)
    print(means.to_string(float_format="{:.5g}".format))
