"""Choose lambda_0 by a ground truth, and draw what it trades."""

import argparse
from pathlib import Path

from sklearn.datasets import load_diabetes
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from skclue import BayesianMLPRegressor, CLUEExplainer, GroundTruth
from skclue.metrics import ground_truth_report, make_ground_truth_scorer
from skclue.plot import plot_trade_off

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", default="trade_off.png", help="the picture to write")
parser.add_argument("--quick", action="store_true", help="short fits")
options = parser.parse_args()
Path(options.output).parent.mkdir(parents=True, exist_ok=True)  # Fail before the fit.
settings = {"n_steps": 300 if options.quick else "auto", "random_state": 0}

# In a look-alike of the data, the true noise of every row is known.
truth = GroundTruth(**settings).fit(*load_diabetes(return_X_y=True, as_frame=True))
X, y = truth.sample(3000, random_state=0)
X_new, _ = truth.sample(60 if options.quick else 300, random_state=1)

# A frozen model is trained once, however many settings are tried.
explainer = CLUEExplainer(
    FrozenEstimator(BayesianMLPRegressor(**settings).fit(X, y)),
    uncertainty="aleatoric",
    random_state=0,
)
grid = {"lambda_0": [0.03, 0.3, 1, 3]}
scorer = make_ground_truth_scorer(truth)
# Most rows go to fit, as confirming a change takes many.
cv = ShuffleSplit(2, test_size=100 if options.quick else 500, random_state=0)
search = GridSearchCV(explainer, grid, scoring=scorer, cv=cv, n_jobs=2)
best = search.fit(X, y).best_estimator_

print(f"Best: {search.best_params_}. On new rows:")
print(ground_truth_report(truth, best.explain(X_new)).round(3).to_string())

explanations = {
    f"λ₀ = {value}": best.set_params(lambda_0=value).explain(X_new)
    for value in grid["lambda_0"]
}
plot_trade_off(explanations, truth).figure.savefig(options.output)
