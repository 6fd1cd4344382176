"""Lay explanations out as plain text."""

from textwrap import indent

from ._cards import Card, Line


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
