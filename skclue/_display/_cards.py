"""A card: words and numbers, ready to be printed, drawn or put in a page."""

import math
from dataclasses import dataclass, replace
from typing import Self

from .._typing import Array

_MAX_FOLLOWER_LINES = 2


@dataclass(frozen=True)
class Line:
    """A quantity before and after. A label has no percentiles."""

    label: str
    old: str
    new: str
    percentiles: tuple[float, float] | None = None
    #: Of the drop in uncertainty.
    share: float = math.nan
    #: Whether it moves only to keep a tie.
    follows: bool = False

    @property
    def share_text(self) -> str:
        """The share as it is shown."""
        if self.follows:
            return "follows"
        return "" if math.isnan(self.share) else f"{self.share:z.0%}"

    @property
    def shift(self) -> float:
        """The move in percentile points; infinite for a label."""
        if self.percentiles is None:
            return math.inf
        return abs(self.percentiles[1] - self.percentiles[0])

    @property
    def ranks(self) -> tuple[str, str]:
        """The percentiles as they are shown."""
        if self.percentiles is None:
            return "", ""
        return f"({self.percentiles[0]:.0f})", f"({self.percentiles[1]:.0f})"


@dataclass(frozen=True)
class Card:
    """The explanation of a row or of a group, in words and numbers."""

    #: Which row or group it is.
    subject: str
    #: The first line.
    title: str
    #: Why the model is unsure, in a sentence or two.
    cause: str
    #: The prediction and the uncertainty.
    figures: list[Line]
    #: The most important first.
    changes: list[Line]
    #: What was left out, if anything.
    note: str
    #: For an image, a `triptych` in place of the changes.
    picture: Array | None = None
    share_heading: str = "share"
    #: A card for each class to be reached. They are shown in place of its own lines.
    sides: tuple["Card", ...] = ()
    #: The followers that have no lines of their own.
    followers: str = ""
    #: A row's changes and their effect, or that there are none, in a sentence or two.
    remedy: str = ""
    #: What happened to similar held-out rows, and whether that belies the model.
    outcome: str = ""
    is_contradicted: bool = False

    @property
    def sentences(self) -> list[str]:
        """What follows the title, line by line. Outcomes that belie it come first."""
        lines = [self.cause, self.remedy, *(side.remedy for side in self.sides)]
        lines.insert(0 if self.is_contradicted else len(lines), self.outcome)
        return list(filter(None, lines))

    def cut_to(self, most: int) -> Self:
        """Keep at most so many changes and count the rest; fold up many followers."""
        if self.sides:
            return replace(self, sides=tuple(side.cut_to(most) for side in self.sides))
        lines, summary = self.changes, ""
        if len(followers := [c for c in lines if c.follows]) > _MAX_FOLLOWER_LINES:
            lines = [line for line in lines if not line.follows]
            moves = [f"{c.label} {c.old} -> {c.new}" for c in followers[:most]]
            moves += [f"and {len(followers) - most:,} more"] * (len(followers) > most)
            summary = "; ".join(moves)
        note = self.note
        if len(lines) > most:
            note = f"... and {len(lines) - most:,} more. {note}".strip()
        return replace(self, changes=lines[:most], followers=summary, note=note)


def describe_effect(old: float, new: float) -> str:
    """Say what happens to an uncertainty."""
    if old == 0 or math.isclose(old, new):
        return "rises" if new > 0 == old else "stays the same"
    return f"{'falls' if new < old else 'rises'} by {abs(new / old - 1):.0%}"
