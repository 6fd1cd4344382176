"""Read a target, and tell which task it poses."""

import warnings
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from .._typing import Array, State, TableLike
from ._container import Table
from ._inference import FEW_LEVELS, are_codes, check_text, warn_of_spellings
from ._names import listing
from ._outliers import describe_values, find_outliers
from ._reading import warn_if_reordered, wrap

TASKS = ("auto", "regression", "classification")
#: What stands for `Target.facts` when no target was seen.
UNSEEN_TARGET: State = {"name": None, "is_amount": False, "n_rows": None}
_FEW_WHOLE_VALUES = 20


class Target(NamedTuple):
    """A complete target, and whether it is stored as labels rather than numbers."""

    values: Array
    is_labels: bool
    #: Whether it is text without a category dtype.
    is_text: bool = False
    name: str | None = None

    def check_text(self, *, is_classification: bool = False) -> None:
        """Refuse what a column of X would be refused for, such as a stray ``"?"``.

        Where classes are asked for, a few labels or any number of codes will do.
        """
        if self.is_text:
            labels, counts = np.unique(self.values, return_counts=True)
            distinct = labels.tolist()
            is_plain = len(distinct) <= FEW_LEVELS or are_codes(distinct)
            if not (is_classification and is_plain):
                check_text("The target y", distinct, counts, "give y a category dtype")

    def classes(self) -> Array:
        """Return the sorted labels of a classification."""
        self.check_text(is_classification=True)
        classes = np.unique(self.values)
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class, {listing(classes)}. Classification needs two "
                "or more."
            )
        if not self.is_labels and len(classes) > 2 and np.any(classes % 1):
            examples = listing(classes[classes % 1 > 0][:3])
            raise ValueError(
                f"y is continuous, with values such as {examples}. Use "
                "BayesianMLPRegressor or task='regression', or give y a category dtype."
            )
        return classes

    def numbers(self) -> Array:
        """Return the target of a regression."""
        if self.values.dtype.kind not in "biuf":
            self.check_text()
            raise ValueError(
                f"Regression needs numbers, but y holds {str(self.values[0])!r}. "
                "Convert y to numbers, or use BayesianMLPClassifier or "
                "task='classification'."
            )
        return self.values.astype(np.float64)

    def inlier_rows(self, values: Array) -> Array:
        """Mark all but the gross outliers, and warn of those. ``values`` are X's."""
        numbers = self.numbers()
        outliers = find_outliers(numbers, lambda: [*values.T, numbers], is_target=True)
        is_inlier = ~np.isin(numbers, outliers)
        if outliers:
            rest = numbers[is_inlier]
            warnings.warn(
                "y has values that look like slips or codes: "
                f"{describe_values(outliers)}, where it otherwise runs from "
                f"{rest.min():g} to {rest.max():g}. "
                f"Training leaves out their {np.sum(~is_inlier):,} row(s). Drop or "
                "correct them; if they are real, set drop_outliers=False.",
                UserWarning,
                stacklevel=4,
            )
        return is_inlier

    def facts(self) -> State:
        """Return its name, length and whether it is non-negative, for display."""
        is_amount = not self.is_labels and bool(np.all(self.values >= 0))
        return {"name": self.name, "is_amount": is_amount, "n_rows": len(self.values)}

    def take(self, rows: Array | slice) -> Self:
        """Keep some rows."""
        return self._replace(values=self.values[rows])


def read_target(y: Any, X: TableLike, owner: str) -> Target:
    """Return ``y`` as a vector with one known value for each row of ``X``."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    X = X.native if isinstance(X, Table) else X
    n_rows = (X if hasattr(X, "shape") else np.asarray(X, dtype=object)).shape[0]
    values, has_category_dtype, name = _read_vector(y)
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(values)}.")
    if not n_rows:
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    warn_if_reordered("y", y, getattr(X, "index", None))
    is_missing = pd.isna(values)
    if values.dtype.kind in "OU":
        is_missing[[isinstance(c, str) and not c.strip() for c in values]] = True
    if (missing := np.flatnonzero(is_missing)).size:
        raise ValueError(
            f"y is missing (NaN) or blank in {missing.size} of {n_rows} rows, first at "
            f"position {missing[0]}. Drop those rows before fitting."
        )

    content = pd.api.types.infer_dtype(values)
    if content in {"floating", "mixed-integer-float", "decimal"}:
        values = values if values.dtype.kind == "f" else values.astype(np.float64)
        if np.isinf(values).any():
            raise ValueError("y contains infinity. Drop those rows before fitting.")
    elif content in {"integer", "boolean"}:
        values = np.array(values.tolist()) if values.dtype == object else values
    elif content == "complex":
        raise ValueError(f"Complex data not supported: y holds {values[0]}.")
    elif content != "string" and not has_category_dtype:
        raise ValueError(
            f"Unknown label type: y holds {content} values, such as {values[0]!r}. It "
            "must be all real numbers, all text or all truth values."
        )
    if content == "string":
        warn_of_spellings("The target y", sorted(set(values.tolist())))
    is_labels = has_category_dtype or content in {"string", "boolean"}
    is_text = content == "string" and not has_category_dtype
    return Target(values, is_labels, is_text, name)


def _read_vector(y: Any) -> tuple[Array, bool, str | None]:
    """Return a target's cells, whether it has a category dtype, and its name."""
    column = nw.from_native(y, pass_through=True, allow_series=True)
    if isinstance(column, nw.Series):
        y = y.to_frame() if isinstance(y, pd.Series) else column.to_frame().to_native()
    if isinstance(column, nw.Series | nw.DataFrame) and y.shape[1] == 1:
        table = wrap(y)
        name = label if isinstance(label := table.labels[0], str) and label else None
        return table.cells(0), table.has_category_dtype(0), name
    # Beside text in a list, NumPy would turn NaN into the label "nan".
    array = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if array.ndim == 2 and array.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but has {array.shape[1]} columns. Fit a model "
            "for each target. For classes, pass one column of labels."
        )
    values = column_or_1d(array, warn=True) if array.ndim != 1 else array
    return values, isinstance(getattr(y, "dtype", None), pd.CategoricalDtype), None


def infer_task(target: Target) -> str:
    """Tell classification from regression."""
    target.check_text()
    distinct = np.unique(target.values)
    if target.is_labels or len(distinct) == 2:
        return "classification"
    if len(distinct) <= _FEW_WHOLE_VALUES and not np.any(distinct % 1):
        warnings.warn(
            f"y holds only {len(distinct)} different whole numbers, and is treated as "
            "a quantity. Pass task='classification' if they are classes, or "
            "task='regression' to silence this warning.",
            UserWarning,
            stacklevel=3,
        )
    return "regression"
