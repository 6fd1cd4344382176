"""Lay explanations out as plain text."""

from textwrap import indent

from .._wording import first_few, in_a_list
from ._cards import Card, Line

_MAX_NAMED = 4


def render_text(cards: list[Card], n_omitted: int, heading: str = "") -> str:
    """Write a table for each card."""
    blocks = [heading, *map(_card, cards)]
    if n_omitted:
        blocks.append(f"... and {n_omitted:,} more. Index it, or use to_frame().")
    return "\n\n".join(filter(None, blocks)) or "An explanation of no rows."


def reason(card: Card) -> str:
    """Sum a row's card up in a few sentences."""
    if card.sides:
        return " ".join([card.cause, *map(_side, card.sides)]).strip()
    if not card.changes:
        missed = "No plausible change was found that makes the model surer."
        note = missed if card.verdict.startswith("no ") else card.note
        return f"{card.cause} {note}".strip()
    return f"{card.cause} The changes: {_moves(card)}.".strip()


def _side(card: Card) -> str:
    subject = f"With {_moves(card)}" if card.changes else card.subject
    return f"{subject}, {card.verdict}"


def _moves(card: Card) -> str:
    leads = [
        f"{c.label} from {c.old} to {c.new}" for c in card.changes if not c.follows
    ]
    followers = [line.label for line in card.changes if line.follows]
    verb = "follows" if len(followers) == 1 else "follow"
    led, following = (in_a_list(first_few(p, _MAX_NAMED)) for p in (leads, followers))
    return f"{led} ({following} {verb})" if followers else led


def _card(card: Card) -> str:
    sides = (indent(_card(side), "  ") for side in card.sides)
    note = f"{card.note} {card.hint}".strip()
    followers = card.followers and f"and these follow: {card.followers}"
    lines = [card.title, card.cause, *_table(card), followers, note, *sides]
    return "\n".join(filter(None, lines))


def _table(card: Card) -> list[str]:
    if not (card.outcomes or card.changes):
        return []
    last = card.share_heading if card.changes else ""
    heading = ("", "now", "(percentile)", "", "would be", "(percentile)", last)
    body = [_cells(line) for line in [*card.outcomes, *card.changes]]
    widths = [max(map(len, column)) for column in zip(heading, *body, strict=True)]
    lines = [
        "  ".join(
            format(cell, f"{align}{width}")
            for cell, align, width in zip(cells, "<><<><>", widths, strict=True)
        ).rstrip()
        for cells in [heading, *body]
    ]
    if card.outcomes and card.changes:
        lines.insert(1 + len(card.outcomes), "with these changes:")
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
