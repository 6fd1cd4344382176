"""Read why a boosted model is unsure about some tumours."""

from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split

from skclue import CLUEExplainer, write_report

tumours = load_breast_cancer(as_frame=True)
X = tumours.data.filter(like="mean ")
y = tumours.target.map({0: "malignant", 1: "benign"}).rename("diagnosis")
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = HistGradientBoostingClassifier(max_iter=50).fit(X_train, y_train)

explainer = CLUEExplainer(FrozenEstimator(model), verbose=True, random_state=0)
explanation = explainer.fit(X_train, y_train).explain(X_test, top=0.2)

is_unsure = X_test.index.isin(explanation.original.index)
right = model.predict(X_test) == y_test
print(f"\nAccuracy on the most uncertain fifth: {right[is_unsure].mean():.0%}")
print(f"Accuracy on the rest: {right[~is_unsure].mean():.0%}\n")
print("What would make the model sure about the three most uncertain rows?\n")
print(explanation[:3])

write_report("report.html", explanation, explainer=explainer, X=X_test, y=y_test)
print("\nThere is more in report.html.")
