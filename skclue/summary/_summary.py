"""The result of `summarise`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from .._display import (
    GroupFacts,
    group_card,
    plot_group,
    plot_shares,
    render_cards,
    render_text,
    sentence,
)
from .._saving import Versioned
from .._typing import Array, State
from ..explain import Explanation, details_of
from ._groups import Extent, Group

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_GROUPS_SHOWN = 5
_LEAST_COMMON = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Versioned):
    """Groups of rows that are uncertain for the same reason, the weightiest first.

    `CLUESummariser` makes it. Print it to read it. Indexing is by rank, with an
    integer or a slice, and always gives a `Summary`.

    Attributes
    ----------
    n_rows : int
        The number of rows that were summarised.
    n_unchanged : int
        How many of them had no change, and so belong to no group.
    typical_rows : Explanation
        For each group, the row whose change is most typical.
    """

    n_rows: int
    n_unchanged: int
    _groups: list[Group]
    _explanation: Explanation

    @property
    def typical_rows(self) -> Explanation:
        """The most typical row of each group."""
        return self._explanation[[group.typical for group in self._groups]]

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[Self]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: int | slice) -> Self:
        groups = self._groups[key] if isinstance(key, slice) else [self._groups[key]]
        return replace(self, _groups=groups)

    def to_frame(self) -> pd.DataFrame:
        """List the groups.

        Returns
        -------
        pandas.DataFrame
            A line per group: its label ``group``, its ``size``, the ``share`` of all
            the rows' uncertainty that its changes remove, the mean ``uncertainty`` and
            the mean or commonest ``prediction``, each ``_before`` and ``_after``, the
            index label of its ``typical_row``, and a ``description``.
        """
        names = ["group", "size", "share", "uncertainty_before", "uncertainty_after"]
        names += ["prediction_before", "prediction_after", "typical_row", "description"]
        lines = [
            (
                g.label,
                g.n_rows,
                g.share,
                *g.uncertainties,
                *g.predictions,
                g.typical_label,
                sentence(g),
            )
            for g in groups_of(self)
        ]
        return pd.DataFrame(lines, columns=names)

    def changes(self) -> pd.DataFrame:
        """List each group's significant changes: the largest first, and followers last.

        These are up to six that a third of its rows make, or else the largest. With
        the published methods, a shift of under 15 percentile points does not count.
        Images have none.

        Returns
        -------
        pandas.DataFrame
            A line per group and feature: ``group``, ``feature``, the ``frequency`` of
            the change among the group's rows and, among the rows that make it, the
            median ``value``, ``new_value``, ``percentile`` and ``new_percentile``. For
            a category, it is the commonest new one and the commonest that it
            replaces, with no percentiles.
        """
        names = details_of(self._explanation).schema.names
        fields = ["frequency", "value", "new_value", "percentile", "new_percentile"]
        lines = [
            (g.label, names[c.column], *(getattr(c, field) for field in fields))
            for g in self._groups
            for c in g.changes
        ]
        return pd.DataFrame(lines, columns=["group", "feature", *fields])

    def ranges(self) -> pd.DataFrame:
        """Say which inputs each group covers. Its changes may not apply beyond them.

        Returns
        -------
        pandas.DataFrame
            A line for each group and every feature: ``group``, ``feature``, and either
            a number's 5th and 95th percentiles, ``low`` and ``high``, or the
            ``categories`` that at least 5% of all the group's rows have. Last is the
            share of them whose cell is ``missing``, or is an imputer's guess.
        """
        names = list(enumerate(details_of(self._explanation).schema.names))
        lines = [
            (g.label, name, *g.extent(j)) for g in self._groups for j, name in names
        ]
        return pd.DataFrame(lines, columns=["group", "feature", *Extent._fields])

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the groups' shares or, for one such as ``summary[0]``, its changes.

        The changes are box plots of the group before and after, beside all the rows.
        For images they are the mean pictures. It needs matplotlib.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw; by default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            What was drawn on.
        """
        groups = groups_of(self)
        if len(self) == 1:
            return plot_group(
                groups[0], details_of(self._explanation).before.values, ax
            )
        return plot_shares(groups, ax)

    def __repr__(self) -> str:
        cards = [group_card(group) for group in groups_of(self[:_MAX_GROUPS_SHOWN])]
        return render_text(cards, len(self) - len(cards), self._heading())

    def _repr_html_(self) -> str:
        cards = [group_card(group) for group in groups_of(self[:_MAX_GROUPS_SHOWN])]
        return render_cards(cards, len(self) - len(cards), self._heading())

    def _heading(self) -> str:
        counts = (
            f"Rows summarised: {self.n_rows:,}. With no change: {self.n_unchanged:,}."
        )
        sizes = [len(group.positions) for group in self._groups]
        if not sizes or max(sizes) >= _LEAST_COMMON * self.n_rows:
            return counts
        return f"{counts} No group here is common: none has a tenth of the rows."

    def _to_state(self) -> State:
        groups = [[group.label, group.positions] for group in self._groups]
        return vars(self) | {"_groups": groups}

    def _from_state(self, state: State) -> State:
        everything = state["_explanation"]
        return state | {
            "_groups": [
                Group.of(label, everything, at) for label, at in state["_groups"]
            ]
        }


def groups_of(summary: Summary) -> list[GroupFacts]:
    """Return what is shown of each group, for the rest of skclue."""
    return [group.facts(summary._explanation) for group in summary._groups]


def explanation_of(summary: Summary) -> Explanation:
    """Return what was summarised, for the rest of skclue."""
    return summary._explanation


def labels_of(summary: Summary) -> Array:
    """Return the group of each summarised row, or -1."""
    labels = np.full(summary.n_rows, -1)
    for group in summary._groups:
        labels[group.positions] = group.label
    return labels


def make_summary(explanation: Explanation, labels: Array) -> Summary:
    """Describe the groups that these labels make."""
    groups = [
        Group.of(int(label), explanation, np.flatnonzero(labels == label))
        for label in np.unique(labels[labels >= 0])
    ]
    groups.sort(key=lambda group: -group.share)
    n_unchanged = int(np.sum(~explanation.changed.any(axis=1)))
    return Summary(len(explanation), n_unchanged, groups, explanation)
