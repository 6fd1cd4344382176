"""Synthetic tables whose uncertainty, and its causes, are known exactly."""

import pandas as pd

from .._typing import Array, Seed
from ._truths import ClassificationTruth, RegressionTruth

__all__ = ["make_uncertain_classification", "make_uncertain_regression"]


def make_uncertain_regression(
    n_samples: int = 1000,
    n_features: int = 12,
    *,
    n_causes: int = 1,
    mixed: bool = False,
    random_state: Seed = None,
) -> tuple[pd.DataFrame, Array, RegressionTruth]:
    """Make a regression problem with planted causes of uncertainty.

    The columns ``x0``, ``x1``, ... are standard normal, and neighbours correlate by
    0.6. The noise rises from 0.1 to 1 where an *aleatoric cause* is high. Rows where
    the last of them, the *epistemic cause*, is above 1 are nearly all withheld, and
    the target's mean changes shape there.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    n_features : int, default=12
        The number of real-valued columns.
    n_causes : int, default=1
        The number of aleatoric causes, evenly spaced from ``x0``.
    mixed : bool, default=False
        Whether to add a category ``colour``, a truth value ``flag`` and an integer
        ``count``. They depend on the other columns, and shift the target.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the rows. The truth does not depend on it.

    Returns
    -------
    X : pandas.DataFrame
        The rows.
    y : ndarray of shape (n_samples,)
        The target.
    truth : object
        It has the methods of a fitted `GroundTruth`, all exact, and names the columns
        in ``aleatoric_causes`` and ``epistemic_cause``. Its ``sample`` and
        ``score_samples`` are of the whole population, with no rows withheld.

    Examples
    --------
    >>> X, y, truth = make_uncertain_regression(n_causes=2, random_state=0)
    >>> truth.aleatoric_causes, truth.epistemic_cause
    (['x0', 'x5'], 'x11')
    """
    truth = RegressionTruth(n_features, n_causes, mixed)
    return *truth._sample_with_gap(n_samples, random_state), truth


def make_uncertain_classification(
    n_samples: int = 1000,
    n_features: int = 12,
    *,
    n_causes: int = 1,
    mixed: bool = False,
    random_state: Seed = None,
) -> tuple[pd.DataFrame, Array, ClassificationTruth]:
    """Make a two-class problem with planted causes of uncertainty.

    The rows are those of `make_uncertain_regression`. The classes are sharply
    divided, but labels become coin tosses where an aleatoric cause is high.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    n_features : int, default=12
        The number of real-valued columns.
    n_causes : int, default=1
        The number of aleatoric causes.
    mixed : bool, default=False
        Whether to add a category, a truth value and an integer.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the rows.

    Returns
    -------
    X : pandas.DataFrame
        The rows.
    y : ndarray of shape (n_samples,)
        The labels, 0 and 1.
    truth : object
        As in `make_uncertain_regression`, with ``predict_proba`` and ``classes_``.

    Examples
    --------
    >>> X, y, truth = make_uncertain_classification(mixed=True, random_state=0)
    >>> truth.predict_proba(X).shape
    (1000, 2)
    """
    truth = ClassificationTruth(n_features, n_causes, mixed)
    return *truth._sample_with_gap(n_samples, random_state), truth
