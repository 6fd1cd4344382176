"""Show which strokes make a classifier unsure about handwritten digits."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skclue import BayesianMLPClassifier, CLUEExplainer, VAEImputer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", default="digits.png", help="the picture to write")
parser.add_argument("--quick", action="store_true", help="short fits")
options = parser.parse_args()
Path(options.output).parent.mkdir(parents=True, exist_ok=True)  # Fail before the fit.
n_steps = 500 if options.quick else "auto"

X_train, X_test, y_train, y_test = train_test_split(
    *load_digits(return_X_y=True), random_state=0
)
network = BayesianMLPClassifier(n_steps=n_steps)
vae = VAEImputer(decoder_variance=0.2, n_steps=n_steps)
explainer = CLUEExplainer(network, vae, image_shape=(8, 8), random_state=0)
model = explainer.fit(X_train, y_train).estimator_

unsure = np.argsort(-model.predict_uncertainty(X_test).total)[:6]
explanation = explainer.explain(X_test[unsure])
explanation.plot().figure.savefig(options.output)
print(f"Test accuracy: {model.score(X_test, y_test):.0%}\n\n{explanation[:2]}")
