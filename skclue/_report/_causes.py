"""Why a model is unsure, counted over the explained rows."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._display import CAUSES, Card, GroupFacts, group_card, remedy
from .._typing import Array
from .._wording import one_line
from ..explain import Explanation, cards_of, details_of
from ..summary import (
    CLUESummariser,
    Summary,
    explanation_of,
    groups_of,
    labels_of,
    make_summary,
)

_N_COLUMNS, _N_GROUPS = 3, 5
# A column, or a change, is common if this share of the rows have it.
_COMMON_COLUMN, _COMMON_CHANGE, _FEWEST_IN_GROUP = 0.1, 0.05, 3


class Cause(NamedTuple):
    """The rows that have one cause. The words are those of `CAUSES`."""

    name: str
    meaning: str
    action: str
    n_rows: int
    #: The columns that it commonly rests on, each with its number of rows.
    columns: list[tuple[str, int]]


class Group(NamedTuple):
    """Some rows that the same change would make the model surer of."""

    facts: GroupFacts
    remedy: str
    causes: list[Cause]
    #: That of a typical row with its commonest cause, or of its mean image.
    card: Card


class Checked(NamedTuple):
    """How the explained rows' changes fare against real outcomes."""

    #: Of the rows that have enough real ones on both sides of their change.
    n_rows: int
    #: The positions of those that are contradicted.
    contradicted: Array


def check_outcomes(e: Explanation) -> Checked | None:
    """Count the rows that real outcomes contradict, if those are known."""
    if (frame := e.outcomes) is None or (found := details_of(e).outcomes) is None:
        return None
    return Checked(int(frame["n_before"].count()), np.flatnonzero(found["contradicts"]))


def count_causes(diagnosis: pd.DataFrame) -> list[Cause]:
    """Return the causes, the commonest first; rows that have none come last."""
    found = []
    for key in _commonest_first(diagnosis):
        rests_on = diagnosis["columns"][diagnosis["cause"] == key]
        counts = Counter(name for names in rests_on for name in names)
        columns = [
            (one_line(name), count)
            for name, count in counts.most_common(_N_COLUMNS)
            if count >= _COMMON_COLUMN * len(rests_on)
        ]
        found.append(Cause(*CAUSES[key], len(rests_on), columns))
    return found


def _commonest_first(diagnosis: pd.DataFrame) -> list[str]:
    sizes = Counter(diagnosis["cause"])
    return sorted(sizes, key=lambda key: (key == "none", -sizes[key], key))


def group_by_change(e: Explanation) -> Summary:
    """Group the rows that have a cause by their main change, if that is confirmed."""
    details, labels = details_of(e), np.full(len(e), -1)
    if details.schema.image_shape is not None:
        return CLUESummariser(random_state=0).fit(e).summarise(e)
    if details.is_confirmed:
        is_counted = (e.status == "explained") & (e.diagnosis["cause"] != "none")
        rows = np.flatnonzero(is_counted)
        _, own, sizes = np.unique(
            _main_changes(e[rows]),
            axis=0,
            return_inverse=True,
            return_counts=True,
        )
        is_common = sizes >= max(_FEWEST_IN_GROUP, _COMMON_CHANGE * len(rows))
        labels[rows] = np.where(is_common[own], own, -1)
    return make_summary(e, labels)


def _main_changes(e: Explanation) -> Array:
    """Return each row's main changed column, and its new level or its direction."""
    details, shares = details_of(e), np.full(e.changed.shape, -np.inf)
    shares[e.changed] = e.to_frame()["share"]
    columns = shares.argmax(axis=1)
    cells = np.arange(len(columns)), columns
    old, new = details.before.values[cells], details.after.values[cells]
    is_level = details.schema.categorical[columns]
    return np.column_stack([columns, np.where(is_level, new, new > old)])


def describe_groups(summary: Summary, target_name: str | None) -> list[Group]:
    """Describe the largest groups whose rows have a change in common."""
    e, labels, found = explanation_of(summary), labels_of(summary), []
    is_image, diagnosis = details_of(e).schema.image_shape is not None, e.diagnosis
    groups = [facts for facts in groups_of(summary) if is_image or facts.headline]
    for facts in sorted(groups, key=lambda facts: -facts.n_rows)[:_N_GROUPS]:
        own = diagnosis[is_own := labels == facts.label]
        if is_image:
            card = group_card(facts)
        else:
            is_usual = is_own & (diagnosis["cause"] == _commonest_first(own)[0])
            row = make_summary(e, np.where(is_usual, 0, -1)).typical_rows
            [card] = cards_of(replace(row, sides=None), target_name=target_name)
        found.append(Group(facts, remedy(facts), count_causes(own), card))
    return found


def unfamiliarity(e: Explanation) -> float | None:
    """Return the share of the uncertainty that more data would remove, if known."""
    aleatoric, epistemic = details_of(e).additive_parts
    # Row by row, or one wild row would speak for all.
    share = np.mean(epistemic / (aleatoric + epistemic).clip(min=np.finfo(float).tiny))
    return None if np.isnan(share) else share
