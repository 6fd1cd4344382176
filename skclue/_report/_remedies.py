"""What would make a model surer: known cells, more labels, or nothing."""

from typing import Any, NamedTuple

import numpy as np

from .._table import quietly
from .._wording import one_line
from ..explain import CLUEExplainer, Explanation, details_of
from ..inspection import select_for_labelling, value_of_measuring
from ._held_out import HeldOut

_MOST_ROWS_VALUED, _N_COLUMNS, _N_TO_LABEL = 300, 5, 10
# Of a row's uncertainty. Less is not worth a telephone call.
_LEAST_GAIN = 0.02


class Request(NamedTuple):
    """A column to ask for."""

    column: str
    #: Among the uncertain rows.
    n_missing: int
    #: The mean share of their uncertainty that should go.
    gain: float


def unfamiliarity(e: Explanation) -> float | None:
    """Return the share of the uncertainty that more data would remove, if known."""
    aleatoric, epistemic = details_of(e).additive_parts
    # Row by row, or one wild row would speak for all.
    share = np.mean(epistemic / (aleatoric + epistemic).clip(min=np.finfo(float).tiny))
    return None if np.isnan(share) else share


def requests(explainer: Any, rows: HeldOut | None) -> list[Request] | None:
    """Return the missing cells that are worth asking for; None if none is missing."""
    if rows is None or not isinstance(explainer, CLUEExplainer):
        return None
    is_gap = rows.table.missing()[rows.uncertain]
    if not len(gappy := rows.uncertain[is_gap.any(axis=1)]):
        return None
    some = gappy[:: -(-len(gappy) // _MOST_ROWS_VALUED)]
    with quietly():
        values = value_of_measuring(explainer, rows.table.take(some))
    gains = (
        values.div(rows.predictions.uncertainty.total[some], axis=0)
        .mean()
        .clip(upper=1)
    )
    found = [
        Request(one_line(name), int(count), gain)
        for (name, gain), count in zip(gains.items(), is_gap.sum(axis=0), strict=True)
        if count and gain >= _LEAST_GAIN
    ]
    return sorted(found, key=lambda r: -r.gain * r.n_missing)[:_N_COLUMNS]


def rows_to_label(explainer: Any, rows: HeldOut | None) -> list[str]:
    """Return the labels of the rows that the model would learn most from."""
    if rows is None or not isinstance(explainer, CLUEExplainer):
        return []
    with quietly():
        count = min(_N_TO_LABEL, len(rows.uncertain))
        chosen = select_for_labelling(explainer, rows.table, count)
    return [one_line(label) for label in rows.table.index[chosen]]
