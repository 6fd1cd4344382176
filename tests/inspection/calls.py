"""Each function of `skclue.inspection`, called alike, and giving an array."""

import numpy as np

from skclue import inspection

CALLS = {
    "attribute": lambda e, X, y: inspection.attribute(e, X[:2]).values,
    "measuring": lambda e, X, y: inspection.value_of_measuring(e, X).fillna(-1),
    "labelling": lambda e, X, y: inspection.select_for_labelling(e, X, 5),
    "compare": lambda e, X, y: inspection.compare(e, X[:12], X[12:]).astype(float),
    "review": lambda e, X, y: inspection.review_curve(e, X, y)[1:-1],
}


def call_all(explainer, X, y):
    return np.concatenate([np.ravel(call(explainer, X, y)) for call in CALLS.values()])
