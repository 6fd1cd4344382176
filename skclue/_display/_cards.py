"""A card's words and numbers, and their layout as text and as HTML."""

import base64
import io
import math
from dataclasses import dataclass, replace
from textwrap import indent
from typing import Self

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from PIL import Image

from .._table import Schema
from .._typing import Array

_MAX_FOLLOWER_LINES = 2

# Pictures are shown at about this size, and a page must stay small.
_MAX_SIDE = 128

PANELS = ("original", "counterfactual", "red added, blue removed")
_ADDED, _REMOVED = np.array([0.85, 0.1, 0.1]), np.array([0.1, 0.35, 0.9])
_MISSING = np.array([1.0, 0.9, 0.6])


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


def render_text(
    cards: list[Card], n_omitted: int, heading: str = "", *, tables: bool = True
) -> str:
    """Write each card's sentences, and perhaps its table."""
    blocks = [heading]
    for card in cards:
        lines = [card.title, *card.sentences, *(_figures(card) if tables else [])]
        blocks.append("\n".join(filter(None, lines)))
    if n_omitted:
        blocks.append(f"... and {n_omitted:,} more. Index it, or use to_frame().")
    return "\n\n".join(filter(None, blocks)) or "An explanation of no rows."


def _figures(card: Card) -> list[str]:
    followers = card.followers and f"and these follow: {card.followers}"
    lines = [*_table(card), followers, card.note]
    for side in card.sides:
        if side.changes:
            lines += [indent(line, "  ") for line in [side.title, *_figures(side)]]
    return lines


def _table(card: Card) -> list[str]:
    if not (card.figures or card.changes):
        return []
    last = card.share_heading if card.changes else ""
    heading = ("", "now", "(percentile)", "", "would be", "(percentile)", last)
    body = [_cells(line) for line in [*card.figures, *card.changes]]
    widths = [max(map(len, column)) for column in zip(heading, *body, strict=True)]
    lines = [
        "  ".join(
            format(cell, f"{align}{width}")
            for cell, align, width in zip(cells, "<><<><>", widths, strict=True)
        ).rstrip()
        for cells in [heading, *body]
    ]
    if card.figures and card.changes:
        lines.insert(1 + len(card.figures), "with these changes:")
    return lines


def _cells(line: Line) -> tuple[str, ...]:
    old_rank, new_rank = line.ranks
    return (
        f"  {line.label}",
        line.old,
        old_rank,
        "->",
        line.new,
        new_rank,
        line.share_text,
    )


def _data_url(pixels: Array) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def template_environment(package: str) -> Environment:
    """Load a package's templates, which may use the cards' macros and filters."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(p, ".") for p in (package, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "data_url": _data_url,
        "thousands": "{:,}".format,
        "percent": "{:z.0%}".format,
    }
    environment.globals["panels"] = PANELS
    return environment


TEMPLATES = template_environment(__package__)


def render_cards(cards: list[Card], n_omitted: int, heading: str = "") -> str:
    """Write a table for each card, for a notebook."""
    template = TEMPLATES.get_template("cards.html")
    return template.render(cards=cards, n_omitted=n_omitted, heading=heading)


def triptych(schema: Schema, before: Array, after: Array) -> Array:
    """Return the `PANELS` of one row as RGB bytes, (3, height, width, 3)."""
    height, width, *_ = schema.image_shape or []
    black, white = schema.pixel_range
    old, new = (
        ((values.reshape(height, width, -1) - black) / (white - black or 1)).clip(0, 1)
        for values in (before, after)
    )
    change = np.nan_to_num(new - old)
    change = np.take_along_axis(change, np.abs(change).argmax(axis=2)[..., None], 2)
    faint = 1 - 0.3 * np.nan_to_num(old).mean(axis=2, keepdims=True)
    # The root keeps small changes visible, on a scale that all rows share.
    saliency = faint + np.abs(change) ** 0.5 * (
        np.where(change > 0, _ADDED, _REMOVED) - faint
    )
    panels = np.array([_colour(old), _colour(new), saliency])
    return (255 * panels).round().astype(np.uint8)


def _colour(shades: Array) -> Array:
    """Keep three channels as they are, and draw any other number as ink on paper."""
    if shades.shape[2] != 3:
        shades = 1 - shades.mean(axis=2, keepdims=True)
    return np.where(np.isnan(shades), _MISSING, shades)
