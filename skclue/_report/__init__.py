"""HTML, drawn from results."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..explain._cards import Card

_TEMPLATES = Environment(
    loader=PackageLoader(__name__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_cards(cards: list[Card], n_omitted: int) -> str:
    """Write a table for each card, for a notebook."""
    return _TEMPLATES.get_template("cards.html").render(
        cards=cards, n_omitted=n_omitted
    )
