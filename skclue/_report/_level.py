"""Set aside that a regressor is less sure of larger amounts, which is no news."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .._search import UsualUncertainty
from .._table import quietly
from .._task import Regression, Task
from ..explain import CLUEExplainer, Explanation, details_of
from ._held_out import HeldOut

_MOST_ROWS = 400
# Enough to keep a row near its prediction, and so among the rows of its size.
_LAMBDA_Y = 3.0


def is_about_level(e: Explanation) -> bool:
    """Tell whether most of the rows owe most of their drop to a lower prediction."""
    return bool(np.mean(details_of(e).level_shares > 0.5) > 0.5)


def for_their_size(task: Task, rows: HeldOut) -> HeldOut:
    """Divide each row's uncertainty by what is usual at its prediction."""
    assert isinstance(task, Regression)
    raw = task.to_raw(rows.predictions.output)
    usual = UsualUncertainty.fit(raw, rows.amounts, torch.device("cpu"))
    return replace(
        rows, amounts=rows.amounts / usual.log(torch.tensor(raw)).exp().numpy()
    )


def explain_for_their_size(explainer: Any, rows: HeldOut) -> Explanation | None:
    """Explain the uncertain rows with ``relative=True``, if the explainer can."""
    if not (isinstance(explainer, CLUEExplainer) and explainer.method == "sparse"):
        return None
    chosen = rows.uncertain[:_MOST_ROWS]
    with quietly():
        e = (
            copy.copy(explainer)
            .set_params(relative=True, lambda_y=_LAMBDA_Y)
            .explain(rows.table.take(chosen))
        )
    # An array's rows are known by their positions in the whole of it.
    return replace(e, _details=replace(details_of(e), labels=rows.table.index[chosen]))
