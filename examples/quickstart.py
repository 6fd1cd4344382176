"""Fit a Bayesian network on a raw table, and read why it is unsure about a row."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from skclue import BayesianMLPClassifier, CLUEExplainer, CLUESummariser, write_report

tumours = load_breast_cancer(as_frame=True)
X = tumours.data.filter(like="mean ")
y = tumours.target_names[tumours.target]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

explainer = CLUEExplainer(BayesianMLPClassifier(), verbose=True, random_state=0)
explainer.fit(X_train, y_train)
explanation = explainer.explain(X_test)

order = np.argsort(-explanation.uncertainty_before.total)
unsure, sure = np.split(order, [len(order) // 5])
right = explanation.prediction_before == y_test
print(f"\nAccuracy on the most uncertain fifth of new rows: {right[unsure].mean():.0%}")
print(f"Accuracy on the rest: {right[sure].mean():.0%}\n")
print("What would make the model sure about the three most uncertain rows?\n")
print(explanation[unsure[:3]])

summary = CLUESummariser(random_state=0).fit(explanation).summarise(explanation)
print(f"\nAnd what is the main cause, over all rows?\n\n{summary[0]}")
write_report("report.html", explanation, summary)
print("\nThere is more in report.html.")
