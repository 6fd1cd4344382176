"""The kinds of row in which a model errs, or is unsure."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._search import UsualUncertainty
from .._task import Regression, Task
from .._typing import Array
from ..explain import Explanation, details_of, model_of
from ..inspection import _Evidence
from ._held_out import HeldOut

_ALPHA, _MOST_SEGMENTS, _MOST_GROUPS = 0.05, 4, 40
# A model that is too sure everywhere is so in any segment. One that is shown errs
# beyond its expectation by this much more than the other rows do.
_LEAST_CONTRAST = 1.25
# Milder ratios, of errors to those expected and of doubt to its mean, are no news.
_LEAST_EXCESS, _LEAST_DOUBT = 1.3, 1.15


def segments(
    e: Explanation, rows: HeldOut, by: Any, is_level: bool
) -> dict[str, Any] | None:
    """Return the confirmed segments of errors and of doubt, and the named groups."""
    if (schema := details_of(e).schema).image_shape is not None:
        return None
    is_label, rng = schema.categorical, np.random.default_rng(0)
    evidence = _Evidence.of(model_of(e), rows, is_label)
    amounts = _for_their_size(details_of(e).task, rows) if is_level else rows.amounts
    doubt = replace(evidence, uncertainty=amounts, errors=None, expected=None)
    wrong = None
    if evidence.errors is not None and evidence.expected is not None:
        found = evidence.search(_ALPHA, rng)
        observed = evidence.errors.mean() - found["share"] * found["error"]
        expected = evidence.expected.mean() - found["share"] * found["expected_error"]
        found["error_elsewhere"] = observed / (1 - found["share"])
        contrast = found["error"] / found["expected_error"] / (observed / expected)
        wrong = found[~(contrast < _LEAST_CONTRAST)][:_MOST_SEGMENTS].to_dict("records")
    unsure = doubt.search(_ALPHA, rng)
    unsure["times"] = unsure["uncertainty"] / (amounts.mean() or 1)
    groups = [] if by is None else evidence.groups(by).to_dict("records")
    return {
        "wrong": wrong,
        "failing": [
            line
            for line in ([] if wrong is None else groups + wrong)
            if line["p_value"] <= _ALPHA
            and line["error"] >= _LEAST_EXCESS * line["expected_error"]
        ],
        "unsure": unsure[unsure["times"] >= _LEAST_DOUBT][:_MOST_SEGMENTS].to_dict(
            "records"
        ),
        "groups": groups[:_MOST_GROUPS],
        "n_groups": len(groups),
        "mean_uncertainty": evidence.uncertainty.mean(),
        "alpha": _ALPHA,
    }


def _for_their_size(task: Task, rows: HeldOut) -> Array:
    """Set aside that a regressor is less sure of larger amounts, which is no news."""
    assert isinstance(task, Regression)
    raw = task.to_raw(rows.predictions.output)
    return rows.amounts / np.exp(UsualUncertainty.fit(raw, rows.amounts).log(raw))
