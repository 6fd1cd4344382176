"""One small fitted object of each public class, and what each must go on doing.

``python -m tests.saved.specimens`` writes the file of the current format. Run it once
for each new format, and never change an old file.
"""

import gzip
import pickle
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skclue import (
    CLUESummariser,
    Explanation,
    Summary,
    UncertaintyClassifier,
    UncertaintyRegressor,
)
from skclue._saving import current_format
from skclue.inspection import Attribution, attribute

from .. import helpers

FOLDER = Path(__file__).parent
SMALL = {"hidden_layer_sizes": (4,), "n_posterior_samples": 4, "n_steps": 200}


def rows():
    return helpers.new_customers(12)


def make_specimens():
    X, y = helpers.customers(80)
    X.loc[::9, "debt"] = np.nan
    labels = np.where(y > 6, "high", "low")
    vae, vaeac = helpers.quick_imputer(width=4), helpers.quick_vaeac(width=4)
    regressor, classifier = (
        helpers.quick_regressor(**SMALL),
        helpers.quick_classifier(**SMALL),
    )
    specimens = {
        "sparse": helpers.quick_explainer(
            regressor, vae, bounds={"age": (25, None)}
        ).fit(X, y),
        "dense": helpers.quick_dense(classifier, vae).fit(X, labels),
        "ufido": helpers.quick_ufido(regressor, vaeac).fit(X, y),
        "sensitivity": helpers.quick_sensitivity(regressor).fit(X, y),
        "truth": helpers.quick_truth(width=4).fit(X, labels),
        "regressor": regressor.fit(X, y),
        "classifier": classifier.fit(X, labels),
        "vae": vae.set_params(two_level=True).fit(X),
        "vaeac": vaeac.fit(X),
    }
    for name, target in {
        "amount": np.exp(y.clip(upper=7) - 5) * (y > 4.5),
        "count": np.exp(y - 6).round().clip(upper=30),
        "score": y.round(),
    }.items():
        model = helpers.quick_regressor(likelihood=name, **SMALL)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*slips or codes")
            specimens[name] = model.fit(X.replace({"age": {X["age"][0]: -999}}), target)
    numbers = make_column_transformer((StandardScaler(), ["debt", "age"]))
    linear = make_pipeline(numbers, SimpleImputer(), LogisticRegression())
    ridge = make_pipeline(numbers, SimpleImputer(), Ridge())
    specimens |= {
        "any classifier": UncertaintyClassifier(linear, n_refits=2, random_state=0).fit(
            X, labels
        ),
        "any regressor": UncertaintyRegressor(ridge).fit(X, y),
        "any explainer": helpers.quick_explainer(linear, clone(vae)).fit(X, labels),
    }
    costs = {"high": 3, "low": 1}
    specimens["costs"] = helpers.quick_sensitivity(
        clone(classifier), error_costs=costs
    ).fit(X, labels)
    specimens["costs explanation"] = specimens["costs"].explain(rows(), keep_paths=True)
    specimens["any threshold"] = UncertaintyClassifier(
        FixedThresholdClassifier(linear, threshold=0.2)
    ).fit(X, labels)
    specimens["any explanation"] = specimens["any explainer"].explain(
        rows(), keep_paths=True
    )
    explanation = specimens["dense"].explain(rows(), keep_paths=True)
    summariser = CLUESummariser(random_state=0).fit(explanation)
    return specimens | {
        "attribution": attribute(specimens["dense"], rows(), of="prediction"),
        "explanation": explanation,
        "summariser": summariser,
        "summary": summariser.summarise(explanation),
    }


def behaviour(item):
    """Return a flat array of what an object gives."""
    if isinstance(item, Explanation):
        frame = item.to_frame()[["percentile", "new_percentile", "share"]]
        parts = [frame, item.delta, item.proba_after, item.paths[0].loss]
    elif isinstance(item, Attribution):
        parts = [item.to_frame(), item.base_values, item.target_class == "low"]
    elif isinstance(item, Summary):
        parts = [item.to_frame().select_dtypes("number"), item.changes()["frequency"]]
    elif isinstance(item, CLUESummariser):
        parts = [item.predict(np.eye(8)), item.labels_]
    elif hasattr(item, "refits_"):
        parts = [item.predict_uncertainty(rows()).to_frame()]
    else:
        names = ["predict_samples", "predict_proba", "encode", "score_samples"]
        names += ["transform"] * hasattr(item, "explain")
        parts = [getattr(item, name)(rows()) for name in names if hasattr(item, name)]
    if "forest" in (getattr(item, "_errors_state", None) or {}):
        parts.append(item.predict_interval(rows()))
    if getattr(item, "likelihood_", "gaussian") != "gaussian":
        unfamiliar = rows().assign(age=-999, debt=50)
        parts += [item.predict_quantiles(X, [0.1, 0.9]) for X in (rows(), unfamiliar)]
    return np.concatenate([np.ravel(part) for part in parts])


if __name__ == "__main__":
    saved = {
        k: (pickle.dumps(item), behaviour(item)) for k, item in make_specimens().items()
    }
    with gzip.open(FOLDER / f"format_{current_format()}.pickle.gz", "xb") as file:
        pickle.dump(saved, file)
