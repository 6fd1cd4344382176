"""Settings that a booster's own fit decided, such as the round at which it stopped."""

from typing import Any

from ..._typing import State

# As the libraries' documentation lists them, with all their synonyms.
_ROUNDS = {
    *("iterations", "max_iter", "n_estimators", "n_iter", "nrounds", "num_boost_round"),
    *("num_iteration", "num_iterations", "num_round", "num_rounds"),
    *("num_tree", "num_trees"),
}
_PATIENCE = {"early_stopping_round", "early_stopping_rounds"}
_LIGHTGBM_PATIENCE = _PATIENCE | {"early_stopping", "n_iter_no_change"}


def learnt_settings(model: Any, given: set[str]) -> State:
    """Return the parameters with which a copy is trained as a fitted model was.

    With a validation set, each copy stops by itself. Without one, it stops where the
    model did.
    """
    params = model.get_params(deep=False)
    has_validation_set = bool(given & {"eval_set", "eval_X", "X_val"})

    def stop_at(n_rounds: int, patience: set[str] = _PATIENCE) -> State:
        names = _ROUNDS & params.keys() or {"iterations"}
        return dict.fromkeys(names, n_rounds) | dict.fromkeys(patience & params.keys())

    if getattr(model, "tree_count_", None):
        rounds = stop_at(model.tree_count_, set()) | {"use_best_model": False}
        return _catboost_settings(model, given | params.keys()) | (
            {} if has_validation_set else rounds
        )
    if hasattr(model, "best_iteration"):  # XGBoost's, only if it stopped early.
        callbacks = params.get("callbacks") or []
        # A callback that has stopped once remembers the best score, and stops at once.
        kept = [c for c in callbacks if not hasattr(c, "stopping_history")]
        if has_validation_set and kept == callbacks:
            return {}
        return stop_at(model.best_iteration + 1) | {"callbacks": kept}
    if has_validation_set:
        return {}
    if getattr(model, "best_iteration_", 0):
        return stop_at(model.best_iteration_, _LIGHTGBM_PATIENCE)
    # These hold out rows of their own. In a resample those have twins among the rest,
    # so that a copy would never stop.
    if "validation_fraction" in params:
        for name in ("n_iter_", "n_estimators_"):
            if hasattr(model, name):
                return stop_at(int(getattr(model, name)))
    if getattr(model, "base_models", None):  # NGBoost's.
        return stop_at(len(model.base_models), set())
    return {}


def _catboost_settings(model: Any, known: set[str]) -> State:
    """Return its automatic learning rate, and the columns that its fit was told of."""
    rate = "eta" if "eta" in known else "learning_rate"
    columns = {
        "cat_features": model.get_cat_feature_indices(),
        "text_features": model.get_text_feature_indices(),
    }
    told = {
        name: found for name, found in columns.items() if found and name not in known
    }
    return {rate: model.learning_rate_} | told
