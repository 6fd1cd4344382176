"""Learn how far off a regressor is, from its errors on rows that it has not seen."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor

from ..._table import Schema, as_table, quietly, without_unusable
from ..._typing import Array, State, TableLike

# With fewer rows, all get the same uncertainty.
_MIN_ROWS = 100
# Of the mean square. The loss takes the logarithm of each error.
_FLOOR = 1e-6


@dataclass(frozen=True)
class ResidualModel:
    """Predicts the root mean square error from a row and its prediction."""

    schema: Schema
    #: Predicts the squared error, over ``scale`` squared.
    trees: Any
    scale: float

    @classmethod
    def fit(cls, X: TableLike, predicted: Array, y: Array, seed: int) -> Self:
        table = as_table(_dense(X))
        with quietly():
            schema = Schema.infer(without_unusable(table)[0])
        squares = (y - predicted) ** 2
        squares = squares[is_known := ~np.isnan(squares)]
        # The gamma loss is the likelihood of a normal's variance, on a log scale.
        trees = HistGradientBoostingRegressor(
            loss="gamma",
            learning_rate=0.05,
            max_iter=300,
            max_depth=3,
            min_samples_leaf=max(20, len(y) // 100),
            early_stopping=True,
            validation_fraction=0.2,
            random_state=seed,
        )
        model = cls(
            schema,
            trees if len(y) >= _MIN_ROWS else DummyRegressor(),
            float(np.sqrt(squares.mean())),
        )
        relative = (squares / (squares.mean() or 1)).clip(min=_FLOOR)
        model.trees.fit(model._inputs(X, predicted)[is_known], relative)
        return model

    def predict(self, X: TableLike, predicted: Array) -> Array:
        """Return each row's standard deviation."""
        return self.scale * np.sqrt(self.trees.predict(self._inputs(X, predicted)))

    def to_state(self) -> State:
        """Return the model, in terms that name no private class of skclue."""
        return vars(self) | {"schema": self.schema.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `to_state`."""
        return cls(Schema.from_state(state["schema"]), state["trees"], state["scale"])

    def _inputs(self, X: TableLike, predicted: Array) -> Array:
        with quietly():
            encoded = self.schema.encode(self.schema.read(as_table(_dense(X))))
        return np.column_stack([predicted, encoded])


def _dense(X: TableLike) -> TableLike:
    return X.toarray() if sparse.issparse(X) else X
