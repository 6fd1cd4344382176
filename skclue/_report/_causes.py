"""What makes a model unsure, counted over the rows that it is unsure of."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from .._display import Card, GroupFacts, group_card, remedy
from .._table import CategoricalColumn, Column
from .._typing import Array
from .._wording import format_cell, format_pair, one_line
from ..explain import Explanation, details_of, most_uncertain
from ..summary import (
    CLUESummariser,
    Summary,
    groups_of,
    labels_of,
    make_summary,
)
from ._held_out import UNCERTAIN_SHARE, HeldOut

_N_CAUSES, _N_TRAITS, _MOST_COLUMNS = 6, 2, 1000
# A trait tells a group apart if its share differs by this much, and not by chance.
_LEAST_CONTRAST, _CHANCE = 0.25, 0.01
# New rows are a little more uncertain than training rows, or a little less.
_UNCERTAIN_PERCENTILE = 75


class Cause(NamedTuple):
    """A group of uncertain rows that need the same changes."""

    group: GroupFacts
    remedy: str
    #: How its rows differ from the other uncertain ones.
    traits: list[str]
    card: Card


class Causes(NamedTuple):
    """The uncertain rows, and the commonest causes among them."""

    rows: Explanation
    causes: list[Cause]
    #: For each row, the number of its cause, from 1; or else 0.
    numbers: Array

    @property
    def n_unexplained(self) -> int:
        return int(np.sum(~self.rows.changed.any(axis=1)))


def find_causes(e: Explanation, uncertain: Array, summary: Summary | None) -> Causes:
    """Group some of the rows, as the summary of them all does if there is one."""
    rows = e[uncertain]
    if summary is None:
        labels = CLUESummariser(random_state=0).fit(rows).labels_.copy()
        # Groups that differ only in their followers, or in degree, are one cause.
        firsts: dict[frozenset[str], int] = {}
        for group in groups_of(make_summary(rows, labels.copy())):
            if key := frozenset(group.headline):
                labels[labels == group.label] = firsts.setdefault(key, group.label)
    else:
        labels = labels_of(summary)[uncertain]
    groups = sorted(groups_of(make_summary(rows, labels)), key=lambda g: -g.n_rows)
    if details_of(rows).schema.image_shape is None:
        groups = [group for group in groups if group.headline]
    causes, numbers = [], np.zeros(len(rows), dtype=int)
    for number, group in enumerate(groups[:_N_CAUSES], 1):
        numbers[is_own := labels == group.label] = number
        traits = _traits(rows, is_own)
        causes.append(Cause(group, remedy(group), traits, group_card(group)))
    return Causes(rows, causes, numbers)


def uncertain_rows(e: Explanation, held: HeldOut | None) -> Array:
    """Return the positions of the uncertain rows, the most uncertain first."""
    amounts = getattr(e.uncertainty_before, e.kind)
    if held is None:
        ranks = details_of(e).before.percentiles[e.kind].ravel()
        is_uncertain = ranks >= _UNCERTAIN_PERCENTILE
    else:
        is_uncertain = amounts >= held.amounts[held.uncertain[-1]] * (1 - 1e-9)
    count = max(int(is_uncertain.sum()), round(UNCERTAIN_SHARE * len(e)), 1)
    return most_uncertain(amounts, count)


def _traits(rows: Explanation, is_own: Array) -> list[str]:
    schema, values = details_of(rows).schema, details_of(rows).before.values
    found = [
        trait
        for j in np.flatnonzero(~schema.pixels)[:_MOST_COLUMNS]
        for trait in _contrast(schema.columns[j], values[is_own, j], values[~is_own, j])
    ]
    # Tied columns tell the same story, with the same figure.
    best = dict(sorted(found, reverse=True))
    return list(best.values())[:_N_TRAITS]


def _contrast(column: Column, own: Array, rest: Array) -> Iterator[tuple[float, str]]:
    own, rest, name = own[~np.isnan(own)], rest[~np.isnan(rest)], one_line(column.name)
    if not (len(own) and len(rest)):
        return
    medians = [float(np.quantile(side, 0.5, method="lower")) for side in (own, rest)]
    if isinstance(column, CategoricalColumn) or medians[0] == medians[1]:
        level = stats.mode(own).mode
        own, rest = own == level, rest == level
        size, (cell,) = own.mean() - rest.mean(), column.cells(np.array([level]))
        shares = f"{own.mean():.0%} (against {rest.mean():.0%})"
        words = f'{name} is "{format_cell(cell)}" in {shares}'
    else:
        size = stats.ks_2samp(own, rest, method="asymp").statistic
        words = "{} is typically {} (against {})".format(name, *format_pair(*medians))
    if size >= _LEAST_CONTRAST and stats.mannwhitneyu(own, rest).pvalue < _CHANCE:
        yield float(size), words
