"""The steps from each saved format to the next.

They write arrays out rather than call the code that fits them, which will change.
"""

import numpy as np

from ._typing import State


def to_format_2(cls: type, state: State) -> State:
    """Give networks and explainers the parts that they lack, each set to do nothing."""
    state = dict(state)
    is_regressor = hasattr(cls, "predict_quantiles")
    if is_regressor:
        state["likelihood"] = "gaussian"
    if hasattr(cls, "explain") and "estimator_" in state:
        state["_external_state"] = None
    if "_samples" not in state:
        return state

    nowhere, no_knots = np.zeros(0, dtype=np.int64), np.zeros((0, 2))
    n_samples = len(state["_samples"])
    state["_features_state"] = {
        "entries": nowhere,
        "sources": nowhere,
        "smooth": np.zeros((6, 0)),
        "voids": np.zeros((2, 0)),
        "ramps": np.zeros((4, 0)),
    }
    state["_gaps_state"] = state["_gaps_state"] | {
        "normal_scores": {
            "entries": nowhere,
            **dict.fromkeys(["grid", "quantiles", "scores"], no_knots),
        }
    }
    state["_strays"] = np.zeros((n_samples, state["_widths"][-1]))
    state["_n_for_gaps"] = n_samples
    if is_regressor:
        state["likelihood_"] = "gaussian"
        state["_likelihood_state"] = {
            "name": "gaussian",
            "centre": state.pop("_centre"),
            "unit": state.pop("_uncertainty_unit"),
        }
    return state
