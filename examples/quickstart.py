"""Fit a Bayesian network on a raw table, and read why it is unsure about a row."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from skclue import BayesianMLPClassifier, CLUEExplainer

tumours = load_breast_cancer(as_frame=True)
X = tumours.data.filter(like="mean ")
y = tumours.target_names[tumours.target]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

explainer = CLUEExplainer(BayesianMLPClassifier(), verbose=True, random_state=0)
explainer.fit(X_train, y_train)

model = explainer.estimator_
uncertainty = model.predict_uncertainty(X_test)
order = np.argsort(-uncertainty.total)
unsure, sure = np.split(order, [len(order) // 5])
explanation = explainer.explain(X_test.iloc[unsure])

right = model.predict(X_test) == y_test
print(f"\nAccuracy on the most uncertain fifth of new rows: {right[unsure].mean():.0%}")
print(f"Accuracy on the rest: {right[sure].mean():.0%}\n")
print("What would make the model sure about the three most uncertain rows?\n")
print(explanation[:3])
