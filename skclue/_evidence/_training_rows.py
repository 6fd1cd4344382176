"""Recognise training rows: by their hashes, or else by a model's predictions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils import _safe_indexing, indexable

from .._table import Schema, Table, as_table, quietly, without_unusable
from .._typing import Array, State, TableLike
from ._clusters import Clusters, compare_rows

_CHANCE = 1e-5

# In standard errors: of the mean error, and of the two covariances below.
_MAX_MEAN_ERROR, _MIN_COVARIANCE, _MIN_PARTIAL_COVARIANCE = 0.001, 3.2, 2.5
_MIN_ROWS, _MAX_ROWS, _MAX_CLASSES = 50, 3000, 5
_MIN_LEAVES = 8
# A label is a surprise if the reference misses it by so much. So many are needed.
_SURPRISE, _MIN_SURPRISES = 0.7, 15


class Match(NamedTuple):
    """How some rows compare with those of a `record_rows`."""

    #: The mask of the copies of recorded rows.
    is_copy: Array
    #: Whether there are too many of those for new rows, and whether beyond doubt.
    is_suspect: bool
    is_certain: bool


def record_rows(clusters: Clusters) -> State:
    """Return what is needed to know these rows again, which is none of their cells."""
    duplicates = clusters.duplicates
    order = duplicates.hashes.argsort()
    return {
        "hashes": duplicates.hashes[order],
        "is_distinctive": duplicates.is_distinctive[order],
        "unread": list(clusters.unread),
    }


def match_rows(record: State, X: TableLike, y: Any) -> Match:
    """Compare rows with a record. New ones match as often as its own do each other."""
    known, is_distinctive = record["hashes"], record["is_distinctive"]
    hashes = compare_rows(X, y, record["unread"]).hashes
    has_twin = pd.Series(known).duplicated(keep=False).to_numpy()
    is_known, is_copy = np.isin(hashes, known), np.isin(hashes, known[is_distinctive])
    is_certain = is_known.all() and (
        np.array_equal(np.sort(hashes), known) or _is_commoner(is_known, has_twin)
    )
    is_suspect = is_copy.mean() > 0.5 or _is_commoner(
        is_copy, has_twin & is_distinctive
    )
    return Match(is_copy, bool(is_certain or is_suspect), bool(is_certain))


def _is_commoner(mask: Array, other: Array) -> bool:
    counts = [[np.sum(side), np.sum(~side)] for side in (mask, other)]
    return stats.fisher_exact(counts, alternative="greater").pvalue < _CHANCE


def sign_of_training_rows(
    X: TableLike, truth: Array, output: Array, leaves: Array | None, clusters: Clusters
) -> str | None:
    """Say what suggests that a model was trained on these rows, if anything does.

    ``truth`` holds numbers or positions of classes, ``output`` means or probabilities,
    and ``leaves`` the predictions of a forest's trees, as (trees, rows).

    Small models are cross-validated on the rows, as a reference. Training has moved the
    model from such a prediction part of the way towards each row's own target, so the
    error that is left lies further the same way. On new rows, a model that departs from
    the reference overshoots at least as often as it falls short, however good it is.
    """
    if len(np.unique(truth)) < 2:
        return None
    if output.ndim == 1:
        errors = truth - output
        if _recalls(output[None], truth):
            return "predicts these rows exactly"
        if leaves is not None and _recalls(leaves, truth):
            return "has these rows' targets in its leaves"
        if abs(errors.mean()) < _MAX_MEAN_ERROR * errors.std() / np.sqrt(len(truth)):
            return "has errors that add up to zero on these rows"
    if _cancel_at_each_prediction(*_as_matrices(truth, output)):
        return "has errors that add up to zero at each of its predictions"
    originals = np.flatnonzero(clusters.duplicates.is_original)
    rows = np.random.default_rng(0).permutation(originals)[:_MAX_ROWS]
    if len(rows) < _MIN_ROWS:
        return None
    ideal, own = _as_matrices(truth[rows], output[rows])
    X, is_classes = _safe_indexing(*indexable(X), rows), output.ndim > 1
    reference = _reference(X, ideal, clusters.unread, is_classes)
    if is_classes and _is_infallible(ideal, own, reference):
        return "is right even in the most surprising of these rows"
    if _has_fitted_noise(ideal, own, reference, clusters.labels[rows]):
        return "has fitted the noise in these rows"
    return None


def _recalls(predictions: Array, y: Array) -> bool:
    """Tell whether most targets are hit exactly, counting each distinct value once."""
    is_hit = np.isclose(predictions, y, rtol=0, atol=1e-9 * np.ptp(y))
    return pd.Series(is_hit.mean(axis=0)).groupby(y).mean().mean() > 0.5


def _cancel_at_each_prediction(ideal: Array, own: Array) -> bool:
    """Tell whether errors cancel beyond chance, as in the leaves of a single tree."""
    _, leaves = np.unique(own, axis=0, return_inverse=True)
    errors = (ideal - own)[:, 0]
    sums, squares = (np.bincount(leaves.ravel(), e) for e in (errors, errors**2))
    terms = sums[squares > 0] ** 2 / squares[squares > 0]
    return (
        len(terms) >= _MIN_LEAVES and stats.chi2.cdf(terms.sum(), len(terms)) < _CHANCE
    )


def _is_infallible(ideal: Array, own: Array, reference: Array) -> bool:
    """Tell whether a classifier gets the surprises right, which takes their labels."""
    gaps = abs(ideal - own).max(axis=1)[abs(ideal - reference).max(axis=1) > _SURPRISE]
    if len(gaps) < _MIN_SURPRISES:
        return False
    # Rows with equal cells may differ in class, but then none of them is ruled out.
    is_often_certain = np.sum(gaps == 0) >= max(_MIN_SURPRISES, len(gaps) / 4)
    return bool(np.mean(gaps < 0.5) >= 0.9 or (is_often_certain and gaps.max() < 1))


def _as_matrices(truth: Array, output: Array) -> tuple[Array, Array]:
    """Return a column for a number, or for each of the commonest classes."""
    if output.ndim == 1:
        return truth[:, None], output[:, None]
    ideal = truth[:, None] == np.arange(output.shape[1])
    kept = np.argsort(-ideal.sum(axis=0))[: 1 if ideal.shape[1] == 2 else _MAX_CLASSES]
    return ideal[:, kept].astype(float), output[:, kept]


def _reference(
    X: TableLike, ideal: Array, unread: Sequence[int], is_classes: bool
) -> Array:
    """Predict each row from the others."""
    centre, unit = ideal.mean(axis=0), ideal.std() or 1
    try:
        inputs = encode(infer_schema(X, unread), X)
    except ValueError:  # No column is of use to trees, as with free text alone.
        return np.broadcast_to(centre, ideal.shape)
    booster = HistGradientBoostingRegressor(
        learning_rate=0.12,
        max_iter=40,
        max_leaf_nodes=8,
        min_samples_leaf=10,
        max_bins=63,
        early_stopping=False,
    )
    # Clean classes that a small booster alone fails to part would look like noise.
    others = [Ridge(), KNeighborsRegressor()] if is_classes else []
    # A gap may say much, so it is marked before it is filled.
    inputs = SimpleImputer(add_indicator=True, keep_empty_features=True).fit_transform(
        inputs
    )
    targets = (ideal - centre) / unit
    predicted = [
        [cross_val_predict(model, inputs, y) for y in targets.T]
        for model in (booster, *others)
    ]
    return centre + unit * np.mean(predicted, axis=0).T


def _has_fitted_noise(
    ideal: Array, own: Array, reference: Array, labels: Array
) -> bool:
    """Tell whether a model's errors lie the way that it departs from the reference."""
    errors, departures = (
        values.clip(*np.quantile(values, [0.02, 0.98], axis=0))
        for values in (ideal - own, own - reference)
    )
    if _standard_errors(errors * departures, labels) < _MIN_COVARIANCE:
        return False
    # A timid model falls short too, but then its own prediction says by how much.
    partial = _beyond(errors, own) * _beyond(departures, own)
    return _standard_errors(partial, labels) > _MIN_PARTIAL_COVARIANCE


def _beyond(values: Array, own: Array) -> Array:
    """Subtract from each column what a smooth function of the prediction explains."""
    left = []
    for column, predicted in zip(values.T, own.T, strict=True):
        powers = np.vander(stats.rankdata(predicted) / len(predicted), 4)
        scaled = (predicted - predicted.mean()) / (predicted.std() or 1)
        basis = np.column_stack([powers, scaled])
        left.append(column - basis @ np.linalg.lstsq(basis, column)[0])
    return np.transpose(left)


def _standard_errors(products: Array, labels: Array) -> float:
    sums = np.bincount(labels, products.sum(axis=1))
    return sums.sum() / (np.linalg.norm(sums) or 1)


def infer_schema(X: TableLike, unread: Sequence[int]) -> Schema:
    """Describe the columns, setting aside the unread, identifiers, dates and text."""
    table = _table(X).emptied(unread) if unread else _table(X)
    with quietly():
        return Schema.infer(without_unusable(table)[0], drop_outliers=False)


def encode(schema: Schema, X: TableLike, *first: Array) -> Array:
    """Return any ``first`` columns, and then the encoded rows."""
    with quietly():
        return np.column_stack([*first, schema.encode(schema.read(_table(X)))])


def _table(X: TableLike) -> Table:
    return as_table(X.toarray() if sparse.issparse(X) else X)
