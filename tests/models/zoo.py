"""Other people's models, small, and the tables that each takes."""

import numpy as np
import torch
from catboost import CatBoostClassifier, CatBoostRegressor
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as make_imbalanced_pipeline
from lightgbm import LGBMClassifier, LGBMRegressor
from ngboost import NGBRegressor
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from skorch import NeuralNetClassifier
from xgboost import XGBClassifier, XGBRegressor

from ..helpers import customers, quick_regressor

NUMBERS, LABELS = ["income", "debt", "age"], ["plan", "owner"]
CATBOOST_QUIETLY = {"iterations": 60, "verbose": False, "allow_writing_files": False}
CATBOOST_QUIETLY |= {"thread_count": 1, "depth": 3}
CATBOOST = CATBOOST_QUIETLY | {"cat_features": ["plan"]}
LIGHTGBM = {"n_estimators": 40, "num_leaves": 6, "n_jobs": 1, "verbose": -1}
XGBOOST = {"n_estimators": 20, "max_depth": 2, "n_jobs": 1, "enable_categorical": True}


def plain(X):
    return X


def with_gaps(X):
    """Category dtypes, and a gap in every ninth income."""
    plans = X["plan"].astype("category").cat.set_categories(["Basic", "Plus", "Pro"])
    return X.assign(plan=plans, income=X["income"].mask(X.index % 9 == 0))


def with_identifier(X):
    return X.assign(customer=[f"C{i:05}" for i in X.index])


def as_floats(X):
    numbers = (X[NUMBERS] - [50_000, 0.8, 50]) / [10_000, 0.3, 13]
    return numbers.to_numpy(np.float32)


def columns(**params):
    parts = (OneHotEncoder(), LABELS), (StandardScaler(), NUMBERS)
    return make_column_transformer(*parts, **params)


def prepared(model, **params):
    return make_pipeline(columns(**params), model)


def torch_net():
    torch.manual_seed(0)
    layers = torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2)
    return NeuralNetClassifier(
        torch.nn.Sequential(*layers),
        criterion=torch.nn.CrossEntropyLoss,
        lr=0.3,
        max_epochs=30,
        train_split=None,
        verbose=0,
    )


def shifted_log(model):
    return TransformedTargetRegressor(model, func=np.arcsinh, inverse_func=np.sinh)


#: The model, the form of its table, and whether it can split its uncertainty.
CLASSIFIERS = {
    "LightGBM": (LGBMClassifier(**LIGHTGBM), with_gaps, False),
    "XGBoost": (XGBClassifier(**XGBOOST), with_gaps, False),
    "CatBoost": (CatBoostClassifier(**CATBOOST), with_gaps, False),
    "CatBoost, sampling": (
        CatBoostClassifier(**CATBOOST, posterior_sampling=True),
        plain,
        True,
    ),
    "histograms": (
        ensemble.HistGradientBoostingClassifier(max_iter=25, max_depth=3),
        with_gaps,
        False,
    ),
    "forest": (prepared(ensemble.RandomForestClassifier(30)), plain, True),
    "sparse encoder": (
        prepared(LogisticRegression(), sparse_threshold=1),
        plain,
        False,
    ),
    "identifier": (prepared(LogisticRegression()), with_identifier, False),
    "imbalanced-learn": (
        make_imbalanced_pipeline(
            columns(),
            RandomOverSampler(),
            ensemble.ExtraTreesClassifier(20, max_depth=5),
        ),
        plain,
        True,
    ),
    "search": (
        GridSearchCV(prepared(LogisticRegression()), {"logisticregression__C": [1, 9]}),
        plain,
        False,
    ),
    "calibrated": (CalibratedClassifierCV(prepared(LinearSVC()), cv=2), plain, False),
    "skorch": (torch_net(), as_floats, False),
}
REGRESSORS = {
    "LightGBM": (LGBMRegressor(**LIGHTGBM), with_gaps, False),
    "XGBoost": (XGBRegressor(**XGBOOST), with_gaps, False),
    "CatBoost": (
        CatBoostRegressor(**CATBOOST, loss_function="RMSEWithUncertainty", eta=0.1),
        with_gaps,
        False,
    ),
    "NGBoost": (
        NGBRegressor(n_estimators=40, learning_rate=0.1, verbose=False),
        as_floats,
        False,
    ),
    "forest": (prepared(ensemble.RandomForestRegressor(30)), plain, True),
    "identifier": (prepared(Ridge()), with_identifier, False),
    "transformed network": (shifted_log(quick_regressor(n_steps=500)), plain, True),
}
#: Their noise is the same everywhere, so they are unsure only far from the data.
EVEN_NOISE = {
    "process": GaussianProcessRegressor(
        RBF() + WhiteKernel(0.1), normalize_y=True, optimizer=None
    ),
    "Bayesian ridge": BayesianRidge(),
}
MODELS = {
    f"{name} {task}": case
    for task, cases in [("classifier", CLASSIFIERS), ("regressor", REGRESSORS)]
    for name, case in cases.items()
}


def table_for(name, n_rows=500, seed=0):
    X, y = customers(n_rows, seed)
    return MODELS[name][1](X), (y > 6).astype(int) if "classifier" in name else y
