"""The steps from each saved format to the next.

They write arrays out rather than call the code that fits them, which will change.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._typing import Array, State, TableLike


def to_format_2(cls: type, state: State) -> State:
    """Give each object the parts that it lacks, each set to do nothing."""
    state = dict(state)
    is_regressor = hasattr(cls, "predict_quantiles")
    if is_regressor:
        state["likelihood"] = "gaussian"
    if hasattr(cls, "explain") and "estimator_" in state:
        state |= {"_external_state": None, "_training_facts": _no_training_facts()}
    if hasattr(cls, "explain_diverse"):
        state |= {"ties": "auto", "derived": None, "valid": None, "relative": False}
    is_imputer = hasattr(cls, "sample_imputations") and "_weights" in state
    if is_imputer or "_exemplars" in state:
        state["_ties_state"] = None
    if "_exemplars" in state:
        state["_exemplars"] = state["_exemplars"] | {"sample": None}
    if is_imputer:
        no_spikes = np.full((2, state["n_features_in_"]), np.nan)
        state["_spikes"] = {"rows": no_spikes, "gaps": no_spikes}
    if "directions_" in state:
        state["_delta_names"] = None
    if "counterfactuals" in state:
        return _explanation_to_format_2(state)
    return _network_to_format_2(state, is_regressor) if "_samples" in state else state


def to_format_3(cls: type, state: State) -> State:
    """Keep the entropy, name what was kept by position, and rename private fields."""
    state = dict(state)
    if hasattr(cls, "explain") or (
        "n_refits" in state and hasattr(cls, "predict_proba")
    ):
        state["error_costs"] = None
        if "estimator_" in state:
            state["_task_state"] = None
    if "integer_features" in state:
        state["drop_outliers"] = True
    if "n_refits" in state:
        state["cv"] = 5
    if "_residuals_state" in state:
        state = _renamed(state, _residuals_state="_errors_state")
        state["_limits"] = -np.inf, np.inf
    external = state.get("_external_state") or state.get("_model", {})
    if "wrapper" in external and state["_training_facts"]["target"]["is_amount"]:
        # The cards used to stop its intervals at zero.
        vars(external["wrapper"])["_limits"] = 0.0, np.inf
    if "_samples" in state:
        state = _renamed(state, _strays="_extrapolation")
        state["_features_state"] = _renamed(state["_features_state"], voids="holes")
    if "_references" in state:
        references = _renamed(state["_references"], values="value")
        total, aleatoric, epistemic, *output = references.pop("figures")
        kinds = {"total": [total], "aleatoric": [aleatoric], "epistemic": [epistemic]}
        state["_references"] = references | kinds | {"output": output}
    if "_spikes" in state:
        state["_keeps_gaps"] = False
    for name in ("_ties", "_ties_state"):
        if state.get(name) is not None:
            ties = [
                new for old in state[name]["ties"] for new in _tie_to_format_3(*old)
            ]
            state[name] = state[name] | {"ties": ties}
    if "_exemplars" in state:
        state["_exemplars"] = _renamed(state["_exemplars"], locations="raw")
    if (external := state.get("_external_state")) is not None:
        surrogate = _renamed(external["surrogate"], total_is_entropy="total_from_proba")
        surrogate["features"] = _renamed(surrogate["features"], voids="holes")
        surrogate["kinds"] = ["total", "aleatoric", "epistemic"]
        state["_external_state"] = external | {"surrogate": surrogate}
    if "counterfactuals" in state:
        if "network" in state["_model"]:
            state["_model"] = state["_model"] | {"task_state": None}
        state |= {
            side: _snapshot_to_format_3(state[side]) for side in ("_before", "_after")
        }
    return state


def to_format_4(cls: type, state: State) -> State:
    """Fill in what was not known, such as the training rows and the errors' weights."""
    state = dict(state)
    if "_samples" in state or "refits_" in state:
        state["_training_rows"] = None
    if state.get("likelihood_") == "gaussian":
        state["_likelihood_state"] = state["_likelihood_state"] | {"surprise": 0.0}
    no_sines = {"with_sines": np.zeros(0, dtype=np.int64)}
    if "_samples" in state:
        state["_features_state"] = state["_features_state"] | no_sines
    if hasattr(cls, "sample_imputations"):
        state["keep_impossible"] = state.pop("_keeps_gaps", False)
    if "_spikes" in state:
        state["_dates"] = []
    if "_learns_variance" in state:
        state["_variance"] = None if state.pop("_learns_variance") else 1.0
    if "_training_facts" in state:
        columns = state.get("_schema", {}).get("columns", [])
        empty = [j for j, column in enumerate(columns) if column.get("empty")]
        dropped = list(state.get("_ignored", empty))
        state["_training_facts"] = state["_training_facts"] | {"dropped": dropped}
    if hasattr(cls, "explain_diverse"):
        # Targets drawn for a few stored rows would confirm next to nothing.
        state["confirm"] = (
            "_exemplars" not in state or len(state["_exemplars"]["rows"]) >= 500
        )
        state["change_costs"] = None
    if state.get("_ties_state", {}) is None:
        state["_ties_state"] = _no_ties(state["_schema_state"]["columns"])
    if stored := state.get("_exemplars"):
        state["_witnesses_state"] = None
        if stored["sample"] is None:
            sample = _decoded(stored["rows"], state["_schema_state"]["columns"])
            state["_exemplars"] = stored | {"sample": sample}
    if "_external_state" in state:
        state.setdefault("_seed", 0)
        external = state["_external_state"] and dict(state["_external_state"])
        surrogate = external and external.pop("surrogate")
        if surrogate:
            surrogate = surrogate | {"features": surrogate["features"] | no_sines}
        state |= {"_external_state": external, "_surrogate": surrogate}
    if "counterfactuals" in state:
        unknown = "_gap_falls", "_interval_level", "_guessed", "_diagnosis", "_outcomes"
        state |= {"_is_confirmed": False} | dict.fromkeys(unknown)
        for side in ("_before", "_after"):
            state[side] = state[side] | {"intervals": None}
    if "_errors_state" in state:
        state |= {"_ignores_spread": False, "_earlier_copy": None}
    if "forest" in (errors := state.get("_errors_state") or {}):
        forest, n_rows = errors["forest"], len(errors["scores"])
        trees = [*map(_tree_to_format_4, forest["trees"])]
        state["_errors_state"] = errors | {
            "forest": forest | {"trees": trees, "power": 0.0},
            "piled_share": 0.0,
            "weights": np.ones(n_rows),
            "periods": np.zeros(n_rows, dtype=np.int64),
        }
    return state


@dataclass(frozen=True)
class BoostedErrorModel:
    """Format 2's model of a regressor's errors, which no later one can stand for."""

    #: Turns a table and its predictions into the trees' inputs.
    encode: Callable[[TableLike, Array], Array]
    #: Predicts the squared error, over ``scale`` squared.
    trees: Any
    scale: float

    def std(self, X: TableLike, predicted: Array) -> Array:
        """Return the root mean square error that is expected of each row."""
        return self.scale * np.sqrt(self.trees.predict(self.encode(X, predicted)))


def _no_ties(columns: list[State]) -> State:
    """Return no ties, and a grid that rounds only the whole numbers."""
    size = np.array([column.get("whole", False) for column in columns], float)
    few = np.full((len(size), 20), np.nan)
    grid = {"size": size, "origin": 0 * size, "scale": 0 * size + 1, "few": few}
    return {"steps": grid, "ties": []}


def _decoded(rows: Array, columns: list[State]) -> Array:
    """Turn standard scores into numbers, and one-hot levels into positions."""
    ends = np.cumsum([len(column.get("levels", [0])) for column in columns])
    values = np.full((len(rows), len(columns)), np.nan)
    for j, (column, cells) in enumerate(
        zip(columns, np.hsplit(rows, ends[:-1]), strict=True)
    ):
        if "levels" not in column:
            numbers = cells[:, 0] * column["scale"] + column["centre"]
            numbers = numbers.clip(column["low"], column["high"])
            values[:, j] = numbers.round() if column["whole"] else numbers
        elif column["levels"]:
            values[:, j] = cells @ np.arange(cells.shape[1])
    return values


def _tree_to_format_4(regressor: Any) -> State:
    tree = regressor.tree_
    return {
        "n_features": tree.n_features,
        "left_child": tree.children_left,
        "right_child": tree.children_right,
        "feature": tree.feature,
        "threshold": tree.threshold,
        "missing_go_to_left": tree.missing_go_to_left,
    }


def _renamed(state: State, **new_names: str) -> State:
    return {new_names.get(name, name): value for name, value in state.items()}


def _tie_to_format_3(kind: str, tie: State) -> Iterator[list[Any]]:
    """List each tie's columns, and state dummies and exclusions as dependences."""
    if kind == "ordering":
        yield [kind, {"columns": [tie["lesser"], tie["greater"]]}]
    elif kind == "formula":
        tie = dict(tie)
        columns = [tie.pop("column"), *tie.pop("inputs")]
        yield [kind, tie | {"columns": columns}]
    elif kind == "dummies":
        n = len(tie["columns"])
        examples, scale = np.eye(n + (not tie["is_complete"]), n), [[0, 1], [0, 1e3]]
        yield _dependence(kind, tie["columns"], [scale] * n, examples)
    else:
        yield from _exclusions_to_format_3(**tie)


def _exclusions_to_format_3(
    fields: State, clashes: Array, affinity: Array
) -> Iterator[list[Any]]:
    owners, cells = fields["owners"], fields["values"]
    is_known, is_nonzero = ~np.isnan(cells), fields["tests"] == 1

    def scale(j: int) -> list[Any]:
        if is_nonzero[owners == j].any():
            return [[-1e-300, 0, 1e-300], [1e3, 0, 1e3]]
        levels = cells[is_known & (owners == j)]
        return [levels, 1e3 * np.arange(len(levels))]

    # A state that is equivalent to an earlier one needs only its tie to that one.
    is_allowed = ~clashes & is_known
    implies = is_allowed & (is_allowed.astype(float) @ (owners[:, None] == owners) == 1)
    source = owners[(implies & implies.T | np.eye(len(owners), dtype=bool)).argmax(1)]
    is_needed = (source == owners)[:, None] | (source[:, None] == owners)
    pairs = owners[np.argwhere(np.triu(clashes & is_needed & is_needed.T))]
    for a, b in np.unique(pairs, axis=0).tolist():
        met = np.argwhere(~clashes & (owners == a)[:, None] & (owners == b))
        met = met[np.argsort(-(affinity + affinity.T)[*met.T], kind="stable")]
        yield _dependence("exclusion", [a, b], [scale(a), scale(b)], cells[met])


def _dependence(
    kind: str, columns: list[int], scales: list[Any], examples: Array
) -> list[Any]:
    scales = [np.array(scale, float) for scale in scales]
    tie = {"kind": kind, "columns": columns, "scales": scales, "examples": examples}
    return ["dependence", tie]


def _snapshot_to_format_3(state: State) -> State:
    state = _renamed(state, members="per_member")
    proba, ranks = state.pop("proba"), state.pop("figure_percentiles")
    return state | {
        "output": state["prediction"] if proba is None else proba,
        "total_percentiles": ranks[:, :1],
        "aleatoric_percentiles": ranks[:, 1:2],
        "epistemic_percentiles": ranks[:, 2:3],
        "output_percentiles": ranks[:, 3:],
    }


def _no_training_facts() -> State:
    target = {"name": None, "is_amount": False, "n_rows": None}
    return {"target": target, "typical": None, "gap_shares": None}


def _explanation_to_format_2(state: State) -> State:
    n_rows = len(state["changed"])
    for side in ("_before", "_after"):
        state[side] = state[side] | {"members": np.zeros((n_rows, 0))}
    return state | {
        "follows": np.zeros_like(state["changed"]),
        "support": np.full(n_rows, np.nan),
        "_level_shares": np.zeros(n_rows),
        "_table": copy.deepcopy(state["original"]),
        "_training_facts": _no_training_facts(),
        "sides": None,
        "_ties": None,
        "_known_shares": None,
    }


def _network_to_format_2(state: State, is_regressor: bool) -> State:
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
    state["_target_facts"] = _no_training_facts()["target"]
    state["_n_for_gaps"] = n_samples
    if is_regressor:
        state["likelihood_"] = "gaussian"
        state["_likelihood_state"] = {
            "name": "gaussian",
            "centre": state.pop("_centre"),
            "unit": state.pop("_uncertainty_unit"),
        }
    return state
