"""
Handwritten digits
==================

Which strokes would make a network sure? The images are Alpaydin and Kaynak's, as
scikit-learn ships them.
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skclue import CLUEExplainer

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
explainer = CLUEExplainer(image_shape=(8, 8), task="classification", random_state=0)
explainer.fit(X_train, y_train)
print(f"Accuracy: {explainer.estimator_.score(X_test, y_test):.0%}")

# %%
# The five most uncertain digits, and the strokes that would settle them:
ax = explainer.explain(X_test, top=5).plot()

# %%
# :doc:`/benchmarks/published` shows the same for MNIST.
