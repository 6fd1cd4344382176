"""What all estimators that read tables have in common."""

import copy
import operator
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._parameters import check_flag
from ._saving import Versioned
from ._table import Schema, Table, Target, as_table, check_default_width
from ._training import fits_in_memory, gradients_enabled, resolve_device
from ._typing import Array, ColumnSpec, ImageShape, Seed, State, TableLike

_T = TypeVar("_T")
# The measured peak, per encoded entry and per cell.
_BYTES_TO_PREDICT = 32, 10
#: What each estimator has built from its attributes, until one of them is set.
_KEPT: WeakKeyDictionary[object, dict[Hashable, tuple[Any, Any]]] = WeakKeyDictionary()


@contextmanager
def all_or_nothing(estimator: BaseEstimator) -> Iterator[None]:
    """Restore an estimator's attributes if its fit fails or is interrupted."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


class TableEstimator(Versioned, BaseEstimator):
    """Base of the estimators that take a raw table and run on a device.

    Fitted state holds only arrays, built-in types and public estimators. Schemas
    and networks are rebuilt from it and kept elsewhere, so a fitted estimator is never
    written to, and does not depend on where it was trained.
    """

    #: The measured peak, per encoded entry and per cell.
    _bytes_to_train: ClassVar[tuple[int, int]] = 56, 56

    categorical_features: ColumnSpec
    integer_features: ColumnSpec
    image_shape: ImageShape
    drop_outliers: bool
    device: str | torch.device
    verbose: bool
    random_state: Seed

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        _KEPT.pop(self, None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A new ``device`` also holds for the fitted parts.

        Parameters
        ----------
        **params : dict
            The parameters, as in scikit-learn.

        Returns
        -------
        self : object
            The estimator.
        """
        super().set_params(**params)
        if "device" in params:
            for name in vars(self).keys() - self.get_params(deep=False).keys():
                setattr(self, name, on_device(getattr(self, name), self.device))
        return self

    def _to_state(self) -> State:
        # skops cannot store an Index, and a list of columns means the same.
        return {
            name: value.tolist() if isinstance(value, pd.Index) else value
            for name, value in super()._to_state().items()
        }

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Enable gradients, and undo everything if the fit fails or is interrupted."""
        try:
            with all_or_nothing(self), gradients_enabled():
                yield
        finally:
            _KEPT.pop(self, None)

    def _kept(self, key: Hashable, build: Callable[[], _T], source: Any = None) -> _T:
        """Build something once, and again after an attribute or ``source`` changes."""
        built = _KEPT.setdefault(self, {})
        if key not in built or built[key][0] != source:
            # Tensors made in a caller's inference mode could pass no gradient back.
            with gradients_enabled():
                built[key] = source, build()
        return built[key][1]

    @property
    def _schema(self) -> Schema:
        def build() -> Schema:
            check_is_fitted(self)
            return Schema.from_state(self._schema_state)

        return self._kept("schema", build)

    def _keep_schema(self, schema: Schema) -> None:
        self._schema_state = schema.to_state()
        self.n_features_in_ = len(schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if schema.library != "numpy" and all(isinstance(n, str) for n in schema.names):
            self.feature_names_in_ = np.array(schema.names, dtype=object)

    def _learn_table(
        self, X: TableLike, target: Target | None = None
    ) -> tuple[Schema, Array]:
        """Learn the columns of a training table, and return it encoded."""
        table = as_table(X)
        self._check_trainable(table)
        schema = Schema.infer(
            table,
            self.categorical_features,
            self.integer_features,
            self.image_shape,
            drop_outliers=check_flag("drop_outliers", self.drop_outliers),
            target=None if target is None else target.values,
        )
        self._keep_schema(schema)
        self._check_trainable(table, schema)
        return schema, schema.encode(schema.read(table))

    @property
    def _chooses_steps(self) -> bool:
        """Whether the user has left the length of the training to us."""
        return getattr(self, "n_steps", None) == "auto"

    def _check_trainable(self, table: Table, schema: Schema | None = None) -> None:
        """Refuse too large a table; without its schema, one that is plainly so."""
        n_entries = table.n_columns if schema is None else len(schema.owners)
        if self._chooses_steps and self.image_shape is None:
            check_default_width(
                n_entries, 0 if schema is None else schema.categorical.sum()
            )
        _check_memory(table, n_entries, *self._bytes_to_train)

    def _read_table(self, X: TableLike) -> tuple[Schema, Table, Array]:
        """Check a table against the fit, and return its values."""
        schema, table = self._schema, as_table(X)
        schema.check_columns(table, type(self).__name__)
        _check_memory(table, len(schema.owners), *_BYTES_TO_PREDICT)
        values = schema.read(table)
        return (
            schema,
            schema.with_training_dtypes(table, values, only_levels=True),
            values,
        )

    def _inlier_rows(self, encoded: Array, target: Target) -> Array:
        """Return the positions of the rows on which to train a regression."""
        if not self.drop_outliers:
            return np.arange(len(encoded))
        values = self._schema.decode(encoded, clip=False)
        return np.flatnonzero(target.inlier_rows(values))

    @property
    def _run_device(self) -> torch.device:
        """The device on which a fitted estimator works."""
        return resolve_device(self.device, fall_back=True)


def _check_memory(table: Table, n_entries: int, per_entry: int, per_cell: int) -> None:
    """Raise if rows of so many encoded entries cannot be worked on in memory."""
    needed = table.n_rows * (per_entry * n_entries + per_cell * table.n_columns)
    if not fits_in_memory(needed):
        raise MemoryError(
            f"X's {table.n_rows:,} rows, with {n_entries:,} numbers and levels each, "
            f"need about {needed / 1e9:,.1f} GB of memory, which this process cannot "
            "get. Pass fewer rows, or group rare levels."
        )


def fitted_schema(estimator: TableEstimator) -> Schema:
    """Return what an estimator has learnt of its table's columns."""
    return estimator._schema


def on_device(item: Any, device: str | torch.device) -> Any:
    """Return it, or a shallow copy in which skclue's estimators have this device."""
    if type(item) in (list, tuple):
        parts = [on_device(part, device) for part in item]
        return item if all(map(operator.is_, parts, item)) else type(item)(parts)
    if type(item) is dict:
        parts = on_device(values := list(item.values()), device)
        return item if parts is values else dict(zip(item, parts, strict=True))
    if not isinstance(item, BaseEstimator):
        return item
    attributes = on_device(vars(item), device)
    if isinstance(item, TableEstimator) and item.device != device:
        attributes = attributes | {"device": device}
    if attributes is vars(item):
        return item
    twin = copy.copy(item)
    vars(twin).update(attributes)
    return twin


def read_like(estimator: TableEstimator, X: TableLike) -> tuple[Schema, Table, Array]:
    """Check a table against an estimator's fit, and return it with its values."""
    return estimator._read_table(X)
