"""Read, check and save the ``error_costs`` parameter."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._saving import Versioned
from .._table import listing
from .._typing import Array, State


def has_explicit_costs(error_costs: Any) -> bool:
    """Tell costs from None and ``"auto"``, and refuse any that are not usable."""
    if error_costs is None or (isinstance(error_costs, str) and error_costs == "auto"):
        return False
    if isinstance(error_costs, pd.DataFrame):
        entries = [
            (f"deciding {decision!r} for a true {true!r}", cost)
            for true, row in zip(
                error_costs.index.tolist(), error_costs.to_numpy(object), strict=True
            )
            for decision, cost in zip(error_costs.columns.tolist(), row, strict=True)
        ]
    elif isinstance(error_costs, Mapping | pd.Series):
        entries = [(f"missing {true!r}", cost) for true, cost in error_costs.items()]
    else:
        raise ValueError(
            "error_costs must be 'auto', None, a dict with the cost of missing each "
            f"class, or a DataFrame of true classes by decisions; got {error_costs!r}."
        )
    if faults := [
        f"{what} costs {listing([cost])}"
        for what, cost in entries
        if not (isinstance(cost, Real) and 0 <= float(cost) < math.inf)
    ]:
        raise ValueError(
            "error_costs must be finite numbers, and not negative, but "
            f"{'; '.join(faults[:5])}."
        )
    if entries and not any(cost for _, cost in entries):
        raise ValueError(
            f"error_costs are all zero, for {listing(error_costs.keys())}, so no "
            "decision is better than another. Make at least one positive."
        )
    return True


def cost_matrix(error_costs: Any, classes: Array) -> Array:
    """Return explicit costs as true classes by decisions, in the classes' order."""
    if isinstance(error_costs, pd.DataFrame):
        rows = _positions("error_costs' rows", error_costs.index, classes)
        columns = _positions("error_costs' columns", error_costs.columns, classes)
        return error_costs.to_numpy(float)[np.ix_(rows, columns)]
    costs = np.array([cost for _, cost in error_costs.items()], dtype=float)
    order = _positions("error_costs' keys", error_costs.keys(), classes)
    return costs[order, None] * (1 - np.eye(len(classes)))


def _positions(what: str, keys: Any, classes: Array) -> list[int]:
    given, labels = list(keys), classes.tolist()
    faults = {
        "unknown": [key for key in given if key not in labels],
        "missing": [label for label in labels if label not in given],
        "repeated": [label for label in labels if given.count(label) > 1],
    }
    if found := [f"{fault}: {listing(them)}" for fault, them in faults.items() if them]:
        raise ValueError(
            f"{what} must be the model's classes, {listing(labels, limit=50)} "
            f"({'; '.join(found)})."
        )
    return [given.index(label) for label in labels]


class SavesErrorCosts(Versioned):
    """Saves ``error_costs`` as lists: skops stores no frame, and only keys of text."""

    def _to_state(self) -> State:
        state = super()._to_state()
        if isinstance(costs := state["error_costs"], pd.DataFrame):
            state["error_costs"] = {"frame": costs.to_dict("split")}
        elif isinstance(costs, Mapping | pd.Series):
            state["error_costs"] = {"items": [list(item) for item in costs.items()]}
        return state

    def _from_state(self, state: State) -> State:
        match state["error_costs"]:
            case {"frame": frame}:
                state["error_costs"] = pd.DataFrame(**frame)
            case {"items": items}:
                state["error_costs"] = dict(items)
        return super()._from_state(state)
