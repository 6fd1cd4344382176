"""A model's record on some rows, from which segments are found and described."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._models import HeldOutRows, Model, nearest_level
from ..._table import as_frame, meeting_all, select_columns
from ..._task import Classification
from ..._typing import Array
from ._conditions import conditions_on, groups_of
from ._scan import Segment, p_value_in, scan

#: Without targets, the event is to be among this share of the most uncertain rows.
_UNCERTAIN_SHARE = 0.2


@dataclass(frozen=True)
class Evidence:
    """Rows with their uncertainty and, if the targets are known, the model's errors."""

    rows: HeldOutRows
    frame: pd.DataFrame
    #: The mask of columns that the model reads as categories, whatever their dtype.
    is_label: Array
    uncertainty: Array
    #: Whether the model errs, and the chance that it gave to that.
    errors: Array | None = None
    expected: Array | None = None

    @classmethod
    def of(cls, model: Model, rows: HeldOutRows, is_label: Array) -> Self:
        """Take a wrong class for an error, or a target outside its interval."""
        table, found, truth = rows.table, rows.predictions, rows.truth
        plain = cls(rows, as_frame(table), is_label, found.uncertainty.total)
        if truth is None:
            return plain
        if isinstance(model.task, Classification):
            decisions = model.task.to_decisions(found.prediction)
            chances = found.output[np.arange(len(truth)), decisions].astype(float)
            return replace(
                plain, errors=decisions != truth, expected=1 - chances.clip(0, 1)
            )
        level = nearest_level(model.interval_levels)
        low, high = model.intervals(table, level).T
        expected = np.full(len(truth), 1 - level)
        return replace(plain, errors=(truth < low) | (high < truth), expected=expected)

    def search(self, alpha: float, rng: np.random.Generator) -> pd.DataFrame:
        """Describe the confirmed segments."""
        conditions = [
            condition
            for j, (_, cells) in enumerate(self.frame.items())
            if j not in self.rows.clusters.unread
            for condition in conditions_on(cells, self.is_label[j])
        ]
        find = partial(scan, self.rows, self.frame, conditions, alpha=alpha, rng=rng)
        if self.errors is not None and self.expected is not None:
            return self._describe(find(self.errors, self.expected))
        cut = np.quantile(self.uncertainty, 1 - _UNCERTAIN_SHARE)
        is_top = self.uncertainty == self.uncertainty.max()
        events = (self.uncertainty > cut) | is_top
        expected = np.full(len(events), events.mean())
        lines = self._describe(find(events, expected))
        return lines.sort_values("uncertainty", ascending=False, ignore_index=True)

    def groups(self, by: Any) -> pd.DataFrame:
        """Describe each group of some columns, which ``by`` names or else is."""
        if isinstance(by, pd.Series | pd.DataFrame):
            frame = pd.DataFrame(by)
            if len(frame) != len(self.frame):
                raise ValueError(
                    f"by has {len(frame):,} rows, but X has {len(self.frame):,}."
                )
            if frame.index.is_unique and self.frame.index.isin(frame.index).all():
                frame = frame.loc[self.frame.index]
            own = replace(self, frame=frame, is_label=np.zeros(frame.shape[1], bool))
            return own.groups(frame.columns)
        names = [by] if isinstance(by, str | int) else by
        columns = self.frame.columns.tolist()
        groups = [
            conditions
            for j in np.flatnonzero(
                select_columns(names, columns, "by", names_first=True)
            )
            for conditions in groups_of(self.frame.iloc[:, j], self.is_label[j])
        ]
        found = []
        for conditions in groups:
            mask, p = meeting_all(conditions, self.frame), np.nan
            if self.errors is not None and self.expected is not None:
                p = p_value_in(self.rows, mask, self.errors, self.expected)
                p = min(p * len(groups), 1)
            found += [Segment(conditions, mask, p)] * bool(mask.any())
        lines = self._describe(found)
        badness = "uncertainty" if self.errors is None else "error - expected_error"
        return lines.iloc[np.argsort(-lines.eval(badness), kind="stable")].reset_index(
            drop=True
        )

    def _describe(self, segments: list[Segment]) -> pd.DataFrame:
        """Return the frame of `find_segments`, and each rule in ``words``."""
        figures = {"uncertainty": self.uncertainty}
        if self.errors is not None and self.expected is not None:
            figures |= {"error": self.errors, "expected_error": self.expected}
        lines = [
            [
                " and ".join(condition.query() for condition in conditions),
                " and ".join(condition.words() for condition in conditions),
                mask.sum(),
                mask.mean(),
                *(figure[mask].mean() for figure in figures.values()),
                p,
            ]
            for conditions, mask, p in segments
        ]
        types = {"rule": str, "words": str, "n_rows": int}
        types |= dict.fromkeys(["share", *figures, "p_value"], float)
        frame = pd.DataFrame(lines, columns=list(types)).astype(types)
        return frame.drop(columns=["p_value"] * (self.errors is None))
